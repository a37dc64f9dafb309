package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/store"
	"github.com/schedd-project/schedd/store/boltfile"
)

const (
	lockFile     = "lock"
	logFile      = "raft.db"
	journalFile  = "raft.journal"
	stateFile    = "state.db"
	snapshotsDir = "snapshots" // the name is Raft's choice
)

// A dataDir is a member's files, open and checked against each other.
type dataDir struct {
	lock      *flock.Flock
	log       *raftLog
	roster    *roster
	snapshots *snapshotStore
	fsm       *raftfsm.FSM
}

// openDataDir opens the files, or creates them for a new member.
func openDataDir(ctx context.Context, cfg Config, logger *raftLogger) (*dataDir, error) {
	d := &dataDir{}
	if err := d.open(ctx, cfg, logger); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", cfg.DataDir, err), d.close())
	}
	return d, nil
}

func (d *dataDir) open(ctx context.Context, cfg Config, logger *raftLogger) error {
	snapshot, err := d.openSnapshots(cfg, logger)
	if err != nil {
		return err
	}
	logPath, statePath := filepath.Join(cfg.DataDir, logFile), filepath.Join(cfg.DataDir, stateFile)
	if !exists(logPath) {
		// A new log would give old indexes to new entries, and those would be skipped.
		if exists(statePath) || snapshot.Index > 0 {
			return fmt.Errorf("%s is missing and cannot be rebuilt from the other files; %s", logFile, lostLogAdvice)
		}
		if err := createMember(ctx, logPath, cfg); err != nil {
			return err
		}
	}
	if d.log, err = openRaftLog(cfg.machine.Disk, logPath, snapshot); err != nil {
		return err
	}
	identity, err := loadIdentity(d.log)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w; %s", logFile, err, lostLogAdvice)
	case identity.Name != cfg.Name:
		return fmt.Errorf("it belongs to member %q, not %q; start with --name %[1]q, or use another data directory", identity.Name, cfg.Name)
	case identity.Recovering:
		return errors.New("a recovery was interrupted; run 'schedd recover' on it again")
	}
	if d.roster, err = openRoster(d.log, identity, cfg.Advertise, cfg.featureLevel); err != nil {
		return err
	}
	if d.log.Incomplete() {
		cfg.Logger.Error("the end of the log is damaged, and entries that this member acknowledged may be lost; " +
			"it helps elect no leader until it has caught up or has heard from every other voter")
	}
	return d.openState(cfg, statePath)
}

func (d *dataDir) openState(cfg Config, path string) (err error) {
	source := raftfsm.Source{Log: d.log, Snapshots: d.snapshots, Refilling: d.log.Incomplete()}
	d.fsm, err = raftfsm.Open(path, source, store.Options{Level: cfg.featureLevel, Log: cfg.Logger, Disk: cfg.machine.Disk})
	return err
}

// createMember writes the log of a member that joins a cluster or founds one.
func createMember(ctx context.Context, logPath string, cfg Config) error {
	if len(cfg.Join) > 0 {
		identity, err := join(ctx, cfg)
		if err != nil {
			return err
		}
		return createRaftLog(cfg.machine.Disk, logPath, identity, nil)
	}
	founders := cfg.Peers
	if len(founders) == 0 {
		founders = map[string]string{cfg.Name: cfg.Advertise}
	}
	return createRaftLog(cfg.machine.Disk, logPath, founderIdentity(cfg.Name, founders), founders)
}

func lockDir(dir string) (*flock.Flock, error) {
	if !exists(dir) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		if err := disk.SyncDir(filepath.Dir(filepath.Clean(dir))); err != nil {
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

// openSnapshots locks the directory first. It returns the newest snapshot.
func (d *dataDir) openSnapshots(cfg Config, logger *raftLogger) (newest raft.SnapshotMeta, err error) {
	if d.lock, err = lockDir(cfg.DataDir); err != nil {
		return newest, err
	}
	if err := removeSpools(cfg.DataDir); err != nil {
		return newest, err
	}
	if d.snapshots, err = openSnapshotStore(cfg.DataDir, cfg.machine.Disk, logger); err != nil {
		return newest, err
	}
	return d.snapshots.newest()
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
