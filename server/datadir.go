package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/boltfile"
	"github.com/schedd-project/schedd/raftfsm"
)

const (
	lockFile     = "lock"
	logFile      = "raft.db"
	stateFile    = "state.db"
	snapshotsDir = "snapshots" // the name is Raft's choice

	retainedSnapshots = 2
)

// A clusterID keeps members of different clusters from talking to each other.
type clusterID [8]byte

// newClusterID derives the id from the first membership, so that the first
// members agree on it without talking, and only if they agree on that.
func newClusterID(peers map[string]string) clusterID {
	seed := formatPeers(peers)
	if len(peers) == 1 {
		seed = rand.Text()
	}
	sum := sha256.Sum256([]byte(seed))
	return clusterID(sum[:])
}

func (id clusterID) String() string { return hex.EncodeToString(id[:]) }

// A dataDir is a member's files, open and checked against each other.
type dataDir struct {
	lock      *flock.Flock
	log       *raftLog
	roster    *roster
	snapshots *raft.FileSnapshotStore
	fsm       *raftfsm.FSM
}

// openDataDir opens the files, or creates them for a cluster of cfg.Peers.
func openDataDir(cfg Config, logger *raftLogger) (*dataDir, error) {
	d := &dataDir{}
	if err := d.open(cfg, logger); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", cfg.DataDir, err), d.close())
	}
	return d, nil
}

func (d *dataDir) open(cfg Config, logger *raftLogger) (err error) {
	if d.lock, err = lockDir(cfg.DataDir); err != nil {
		return err
	}
	if d.snapshots, err = openSnapshots(cfg.DataDir, logger); err != nil {
		return err
	}
	snapshot, err := d.newestSnapshot()
	if err != nil {
		return err
	}
	logPath, statePath := filepath.Join(cfg.DataDir, logFile), filepath.Join(cfg.DataDir, stateFile)
	if !exists(logPath) {
		// A new log would give old indexes to new entries, and those would be skipped.
		if exists(statePath) || snapshot.Index > 0 {
			return fmt.Errorf("%s is missing and cannot be rebuilt from the other files; %s", logFile, lostLogAdvice)
		}
		if err := createRaftLog(logPath, cfg); err != nil {
			return fmt.Errorf("create %s: %w", logFile, err)
		}
	}
	if d.log, err = openRaftLog(logPath, cfg.Name, snapshot.Index); err != nil {
		return err
	}
	if d.roster, err = openRoster(d.log, cfg.Name); err != nil {
		return err
	}
	last, err := d.log.LastIndex()
	if err != nil {
		return err
	}
	d.fsm, err = raftfsm.Open(statePath, d.snapshots, last, cfg.Logger)
	return err
}

func lockDir(dir string) (*flock.Flock, error) {
	if !exists(dir) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		if err := boltfile.SyncDir(filepath.Dir(filepath.Clean(dir))); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), boltfile.LockTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(dir, lockFile))
	_, err := lock.TryLockContext(ctx, 20*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		err = boltfile.ErrLocked
	}
	return lock, err
}

func openSnapshots(dir string, logger *raftLogger) (*raft.FileSnapshotStore, error) {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, retainedSnapshots, logger)
	if err != nil {
		return nil, err
	}
	// Raft never removes a snapshot that a crash left half written.
	entries, err := os.ReadDir(filepath.Join(dir, snapshotsDir))
	for _, entry := range entries {
		if entry.IsDir() && strings.HasSuffix(entry.Name(), ".tmp") {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, snapshotsDir, entry.Name())))
		}
	}
	return snapshots, err
}

// newestSnapshot returns zeros if there is none.
func (d *dataDir) newestSnapshot() (raft.SnapshotMeta, error) {
	list, err := d.snapshots.List()
	if len(list) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *list[0], nil
}

func (d *dataDir) close() error {
	var errs []error
	if d.fsm != nil {
		errs = append(errs, d.fsm.Close())
	}
	if d.log != nil {
		errs = append(errs, d.log.Close())
	}
	if d.lock != nil {
		errs = append(errs, d.lock.Unlock())
	}
	return errors.Join(errs...)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
