package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/raftfsm"
)

const (
	// Entries can be megabytes, and Raft bounds both of these by count alone.
	entriesPerRPC = 16
	cachedEntries = 64

	// A follower checks each request against the entry before it, and Raft looks for
	// that in a snapshot only if no entry follows it. So the log must reach back past all
	// that a leader may send again. Otherwise the follower refuses, gets a snapshot, and
	// refuses again, and two such followers stop the cluster. The inbox covers a snapshot
	// that was sent. This is also the least that users may set, so it must not rise.
	minTrailingEntries = 2 * entriesPerRPC

	snapshotRetryPause = 5 * time.Second
)

func raftConfig(cfg Config, self memberID) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(self)
	c.HeartbeatTimeout = cfg.ElectionTimeout
	c.ElectionTimeout = cfg.ElectionTimeout
	// No answer rests on the lease, so it can be as long as Raft allows.
	c.LeaderLeaseTimeout = cfg.ElectionTimeout
	c.MaxAppendEntries = entriesPerRPC
	c.NoSnapshotRestoreOnStart = true
	c.ShutdownOnRemove = false
	c.NoLegacyTelemetry = true
	// Raft's own trigger is periodic and blind to bytes; see compactLog.
	c.SnapshotThreshold = math.MaxUint64
	c.SnapshotInterval = time.Hour
	c.TrailingLogs = cfg.TrailingEntries
	return c
}

func (s *Server) startRaft() error {
	config := raftConfig(s.cfg, s.data.roster.self)
	config.Logger = s.raftLogger
	// A nanosecond to take back below.
	config.HeartbeatTimeout++
	config.ElectionTimeout++
	transport := newTransport(s.cfg, s.data, s.port.raft, s.raftLogger)
	log, err := newGaplessLog(s.data, transport)
	if err != nil {
		return errors.Join(err, transport.Close())
	}
	r, err := raft.NewRaft(config, s.data.fsm, log, s.data.log, s.data.snapshots, transport)
	if err != nil {
		return errors.Join(fmt.Errorf("start Raft: %w", err), transport.Close())
	}
	s.raft, s.transport = r, transport
	transport.raft.Store(r)

	if err = s.checkMembership(); err != nil {
		err = fmt.Errorf("data directory %s: %w", s.cfg.DataDir, err)
	} else if s.onlyVoter() {
		// Lowering the timeout, however little, makes Raft look for its leader at
		// once. A cluster of one has nobody to wait for.
		reload := r.ReloadableConfig()
		reload.HeartbeatTimeout = s.cfg.ElectionTimeout
		err = r.ReloadConfig(reload)
	}
	if err != nil {
		return errors.Join(err, s.stopRaft())
	}
	return nil
}

func (s *Server) stopRaft() error {
	s.raftLogger.quiet()
	s.data.fsm.Unblock()
	// Shutdown drops the entries that are queued for the FSM, and whoever waits for
	// one then waits for ever.
	for deadline := time.Now().Add(drainTimeout); s.raft.Stats()["fsm_pending"] != "0" && time.Now().Before(deadline); {
		time.Sleep(retryPause)
	}
	stopped := s.raft.Shutdown()
	defer s.transport.headStart.sending.Wait()
	// Shutdown waits for RPCs, so cut off any that a silent peer is holding up.
	return errors.Join(s.transport.Close(), stopped.Error())
}

// await waits for a Raft future, which has no deadline of its own.
func await(ctx context.Context, wait func() error) error {
	done := make(chan error, 1)
	go func() { done <- wait() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// compactLog takes a snapshot whenever the log has grown by enough entries or
// bytes. Raft then deletes the log up to the trailing entries.
func (s *Server) compactLog(ctx context.Context) {
	log := s.data.log
	enough := s.snapshotBytes()
	for log.grew.wait(ctx) {
		grown := log.sinceSnapshot()
		if grown.entries < s.cfg.SnapshotEntries && grown.bytes < enough {
			continue
		}
		if err := s.takeSnapshot(); err != nil {
			// Raft has logged any fault. Having applied nothing yet, or a restore, passes sooner than a fault.
			pause := snapshotRetryPause
			if errors.Is(err, raft.ErrNothingNewToSnapshot) || errors.Is(err, raftfsm.ErrRestoring) {
				pause = s.cfg.ElectionTimeout
			}
			sleep(ctx, pause)
			log.grew.raise()
			continue
		}
		log.snapshotted(grown)
		enough = s.snapshotBytes()
	}
}

// snapshotBytes grows with the state, so that writing snapshots never costs
// much more than writing the log that they replace.
func (s *Server) snapshotBytes() int64 {
	newest, _ := s.data.newestSnapshot() // the snapshot store logs its errors
	return max(s.cfg.snapshotBytes, newest.Size)
}

func (s *Server) takeSnapshot() error {
	if s.data.fsm.Restoring() {
		return raftfsm.ErrRestoring // as Raft would, but with nothing in the log
	}
	config := s.raft.ReloadableConfig()
	config.TrailingLogs = max(minTrailingEntries, s.data.log.tail(growth{entries: s.cfg.TrailingEntries, bytes: s.cfg.snapshotBytes}))
	if err := s.raft.ReloadConfig(config); err != nil {
		return err
	}
	return s.raft.Snapshot().Error()
}
