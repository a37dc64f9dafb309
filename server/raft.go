package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/wait"
	"github.com/schedd-project/schedd/raftfsm"
)

const (
	// Entries can be megabytes, and Raft bounds both of these by count alone.
	entriesPerRPC = 16
	cachedEntries = 64

	// minTrailingEntries spares a follower that is only a moment behind a snapshot.
	minTrailingEntries = 2 * entriesPerRPC

	// An election takes up to six commits of the stable store, one after another.
	// A candidate waits that long and more, but at most slowElectionRounds timeouts.
	commitsPerElection = 8
	slowElectionRounds = 16

	snapshotRetryPause = 5 * time.Second
)

// To go on as before would give out revisions and uids that callers may already hold.
var errAloneAndIncomplete = errors.New("the end of the log is damaged, and no other member has the writes that may be lost; " +
	"run 'schedd recover' on the directory to go on without them, or restore a backup into a new cluster")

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
	// Raft's own compaction is periodic and blind to bytes; see compactLog.
	c.SnapshotThreshold = math.MaxUint64
	c.SnapshotInterval = time.Hour
	c.TrailingLogs = math.MaxUint64
	return c
}

func (s *Server) startRaft() error {
	config := raftConfig(s.cfg, s.data.roster.self)
	config.Logger = s.raftLogger
	// A nanosecond to take back below.
	config.HeartbeatTimeout++
	config.ElectionTimeout++
	transport := newTransport(s.cfg, s.data, s.port.raft, s.raftLogger)
	log, err := raft.NewLogCache(cachedEntries, transport.log)
	if err != nil {
		return errors.Join(err, transport.Close())
	}
	r, err := raft.NewRaft(config, s.data.fsm, log, transport.log, s.data.snapshots, transport)
	if err != nil {
		return errors.Join(fmt.Errorf("start Raft: %w", err), transport.Close())
	}
	s.raft, s.transport = r, transport
	transport.attach(r, log)

	err = s.checkMembership()
	if err == nil && s.onlyVoter() && s.data.log.Incomplete() {
		err = errAloneAndIncomplete
	}
	if err != nil {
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

// paceElections gives a candidate time for the writes that an election takes. With a
// slow disk it would otherwise always start again before the votes were stored. How
// soon a silent leader is noticed stays the same.
func paceElections(r *raft.Raft, usual, write time.Duration, forElection bool) {
	config := r.ReloadableConfig()
	timeout := min(commitsPerElection*write, slowElectionRounds*usual)
	if !forElection {
		// An append syncs half as often, and shows only that the disk is quick again.
		timeout = min(2*timeout, config.ElectionTimeout)
	}
	if timeout = max(timeout, config.HeartbeatTimeout); timeout != config.ElectionTimeout {
		config.ElectionTimeout = timeout
		_ = r.ReloadConfig(config) // it fails only for a timeout below the heartbeats'
	}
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
// bytes. It then deletes the log up to the trailing entries.
func (s *Server) compactLog(ctx context.Context) {
	log := s.data.log
	enough := s.snapshotBytes()
	for log.grew.wait(ctx) {
		grown := log.sinceSnapshot()
		if grown.entries < s.cfg.SnapshotEntries && grown.bytes < enough {
			continue
		}
		if err := s.takeSnapshot(); err != nil {
			// Raft has logged any fault, or an alarm tells of it. Having applied nothing yet, or a restore, passes sooner than a fault.
			pause := snapshotRetryPause
			if errors.Is(err, raft.ErrNothingNewToSnapshot) || errors.Is(err, raftfsm.ErrRestoring) {
				pause = s.cfg.ElectionTimeout
			}
			wait.Sleep(ctx, pause)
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
	newest, _ := s.data.snapshots.newest() // the snapshot store logs its errors
	return max(s.cfg.snapshotBytes, newest.Size)
}

func (s *Server) takeSnapshot() error {
	s.data.snapshots.changing.Lock()
	defer s.data.snapshots.changing.Unlock()
	// Raft would refuse too, but with an error in the log.
	if s.data.fsm.Restoring() {
		return raftfsm.ErrRestoring
	}
	if fault := s.data.fsm.Fault(); fault != nil {
		return fault
	}
	if err := s.raft.Snapshot().Error(); err != nil {
		return err
	}
	log := s.data.log
	keep := max(minTrailingEntries, log.tail(growth{entries: s.cfg.TrailingEntries, bytes: s.cfg.snapshotBytes}))
	first, err := log.FirstIndex()
	last, _ := log.LastIndex() // it cannot fail
	if upTo := min(s.snapshotIndex(), max(last, keep)-keep); err == nil && first > 0 && upTo >= first {
		if err = log.DeleteRange(first, upTo); err != nil {
			s.raftLogger.Error("cannot compact the log", "error", err)
		}
	}
	return err
}

// snapshotIndex returns the label of the snapshot that Raft goes by, or 0.
func (s *Server) snapshotIndex() uint64 {
	index, _ := strconv.ParseUint(s.raft.Stats()["last_snapshot_index"], 10, 64)
	return index
}
