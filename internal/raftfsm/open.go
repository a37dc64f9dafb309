package raftfsm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/store"
)

// Open loads the state file at path. If that is missing, damaged or behind the
// newest snapshot, it starts from the snapshot, or from nothing if there is
// none, and Raft's replay does the rest. lastLogIndex is the end of Raft's log.
//
// Raft must be started with NoSnapshotRestoreOnStart.
func Open(path string, snapshots raft.SnapshotStore, lastLogIndex uint64, o store.Options) (*FSM, error) {
	f := &FSM{level: o.Level, log: o.Log, halted: make(chan struct{})}
	if err := f.openFile(path, o, lastLogIndex > 1); err != nil {
		return nil, err
	}
	if err := f.catchUp(path, snapshots, lastLogIndex); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.control.Store(f.state.Control())
	return f, nil
}

func (f *FSM) openFile(path string, o store.Options, expected bool) (err error) {
	f.state, err = loadState(func(load store.Loader) (_ store.Position, err error) {
		if f.store, err = store.Open(path, load, o); err != nil {
			return store.Position{}, err
		}
		return f.store.Position(), nil
	})
	switch {
	case errors.Is(err, store.ErrDamaged):
		aside := path + ".damaged"
		f.log.Warn("rebuilding the state file from snapshot and log", "cause", err, "kept", aside)
		if err := os.Rename(path, aside); err != nil {
			return err
		}
	case errors.Is(err, fs.ErrNotExist):
		if expected {
			f.log.Warn("rebuilding the state file from snapshot and log", "cause", path+" is missing")
		}
	default:
		return err
	}
	f.state = placement.New()
	f.state.SetFeatureLevel(store.FirstLevel)
	f.store, err = store.Create(path, o)
	return err
}

// catchUp restores the newest snapshot if the file is behind it. Raft resumes
// after that snapshot whatever the file holds, and would silently skip the gap.
func (f *FSM) catchUp(path string, snapshots raft.SnapshotStore, lastLogIndex uint64) error {
	list, err := snapshots.List()
	if err != nil {
		return fmt.Errorf("list snapshots: %w", err)
	}
	have := f.store.Position().Index
	if len(list) > 0 && (have < list[0].Index || have > lastLogIndex) {
		// The label can be beyond the contents, as the FSM never sees barriers,
		// and short of them, as explained at Snapshot.
		id := list[0].ID
		at, err := snapshotPosition(snapshots, id)
		if err == nil && have < at.Index {
			err = f.restoreFrom(snapshots, id)
		}
		if err != nil {
			return fmt.Errorf("load snapshot %s, which %s cannot do without: %w", id, path, err)
		}
		if have <= at.Index {
			return nil
		}
	}
	if have > lastLogIndex {
		return fmt.Errorf("%s holds log entry %d, but the Raft log ends at %d: the log has lost entries, or the files "+
			"are from different times or members; put back a matching set, or replace the member; if it is the only one, "+
			"delete %[1]s to go on from the log alone",
			path, have, lastLogIndex)
	}
	return nil
}

func snapshotPosition(snapshots raft.SnapshotStore, id string) (store.Position, error) {
	_, r, err := snapshots.Open(id)
	if err != nil {
		return store.Position{}, err
	}
	defer r.Close()
	return store.SnapshotPosition(r)
}

func (f *FSM) restoreFrom(snapshots raft.SnapshotStore, id string) error {
	_, r, err := snapshots.Open(id)
	if err != nil {
		return err
	}
	defer r.Close()
	f.log.Info("restoring the state from a snapshot", "snapshot", id)
	return f.Restore(r)
}
