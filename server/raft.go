package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// Entries can be megabytes, and Raft bounds both of these by count alone.
	entriesPerRPC = 16
	cachedEntries = 64

	handOverTimeout    = 3 * time.Second
	snapshotRetryPause = 5 * time.Second
)

func raftConfig(cfg Config) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(cfg.Name)
	c.HeartbeatTimeout = cfg.ElectionTimeout
	c.ElectionTimeout = cfg.ElectionTimeout
	// No answer rests on the lease, so it can be as long as Raft allows.
	c.LeaderLeaseTimeout = cfg.ElectionTimeout
	c.MaxAppendEntries = entriesPerRPC
	c.NoSnapshotRestoreOnStart = true
	c.NoLegacyTelemetry = true
	// Raft's own trigger is periodic and blind to bytes; see compactLog.
	c.SnapshotThreshold = math.MaxUint64
	c.SnapshotInterval = time.Hour
	c.TrailingLogs = cfg.TrailingEntries
	return c
}

func (s *Server) startRaft() error {
	config := raftConfig(s.cfg)
	config.Logger = s.raftLogger
	alone := len(s.cfg.Peers) == 1
	if alone {
		config.HeartbeatTimeout++
		config.ElectionTimeout++
	}
	cache, err := raft.NewLogCache(cachedEntries, s.data.log)
	if err != nil {
		return err
	}
	transport := newTransport(s.cfg, s.data.roster, s.port.raft, s.raftLogger)
	r, err := raft.NewRaft(config, s.data.fsm, cache, s.data.log, s.data.snapshots, transport)
	if err != nil {
		return errors.Join(fmt.Errorf("start Raft: %w", err), transport.Close())
	}
	s.raft, s.transport = r, transport
	transport.raft.Store(r)

	if err = s.checkMembership(); err == nil && alone {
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
	stopped := s.raft.Shutdown()
	// Shutdown waits for RPCs, so cut off any that a silent peer is holding up.
	return errors.Join(s.transport.Close(), stopped.Error())
}

// members returns the stored membership: names and addresses.
func (s *Server) members() map[string]string {
	members := map[string]string{}
	for _, m := range s.raft.GetConfiguration().Configuration().Servers {
		members[string(m.ID)] = string(m.Address)
	}
	// Nobody dials the member of a cluster of one, so it is free to move.
	if _, ok := members[s.cfg.Name]; ok && len(members) == 1 {
		members[s.cfg.Name] = s.cfg.Advertise
	}
	return members
}

func (s *Server) checkMembership() error {
	stored := s.members()
	switch {
	case maps.Equal(stored, s.cfg.Peers):
		return nil
	case len(stored) == 1:
		return fmt.Errorf("data directory %s belongs to a cluster of one, and this version cannot add members; "+
			"start without --peers, or use an empty directory", s.cfg.DataDir)
	}
	return fmt.Errorf("data directory %s belongs to a cluster with other members or addresses than given, and this version "+
		"cannot change them; start with --peers %s, or use an empty directory", s.cfg.DataDir, formatPeers(stored))
}

// handOver passes leadership on, which spares the others an election timeout.
func (s *Server) handOver() {
	if s.raft.State() != raft.Leader || len(s.members()) == 1 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	// Raft picks the member with the longest log. After a fresh entry, that is
	// one that is alive.
	err := await(ctx, func() error { return s.raft.Barrier(0).Error() })
	if err == nil {
		err = await(ctx, func() error { return s.raft.LeadershipTransfer().Error() })
	}
	// The transfer succeeds as soon as leadership is lost, to anyone or no one.
	for err == nil {
		view := s.leader.current()
		if view.name != "" && view.name != s.cfg.Name {
			s.cfg.Logger.Info("handed leadership over", "leader", view.name)
			return
		}
		select {
		case <-view.changed:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	s.cfg.Logger.Warn("could not hand leadership over", "error", err)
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
			// Raft has logged it. Having applied nothing yet passes sooner than a fault.
			pause := snapshotRetryPause
			if errors.Is(err, raft.ErrNothingNewToSnapshot) {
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
	config := s.raft.ReloadableConfig()
	config.TrailingLogs = s.data.log.tail(growth{entries: s.cfg.TrailingEntries, bytes: s.cfg.snapshotBytes})
	if err := s.raft.ReloadConfig(config); err != nil {
		return err
	}
	return s.raft.Snapshot().Error()
}
