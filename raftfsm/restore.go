package raftfsm

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/collector"
	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store"
)

// A restore goes through the log: the backup in parts, and then one entry that
// brings it in. Raft's own Restore changes the leader before anything is
// committed, so losing leadership just then would leave the members different.

// ErrRestoring is why there can be no snapshot between the first part of a backup
// and the end of its restore. The parts would be cut from the log, which is the
// only place where a member that restarts or lags can find them.
var ErrRestoring = errors.New("a backup is being restored")

// Restoring reports whether parts of a backup await the entry that restores it.
func (f *FSM) Restoring() bool { return f.parts.some.Load() }

// LoadingBackup reports whether that entry is being applied, which holds up the next.
func (f *FSM) LoadingBackup() bool { return f.loadingBackup.Load() }

// A CheckedBackup is what a leader must know of a backup before it restores it.
type CheckedBackup struct {
	store.Position
	Denials denylist.List
}

// CheckBackup loads a backup into a state of its own, as a cluster at the given
// feature level would.
func CheckBackup(file backup.File, level uint32) (checked CheckedBackup, err error) {
	// What panics here would panic in Apply, on every member and at every restart.
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: its records do not fit together: %v", store.ErrDamaged, p)
		}
	}()
	_, snapshot, err := backup.Open(file)
	if err != nil {
		return checked, err
	}
	collector.WithCopy(func() {
		state := placement.New()
		checked.Position, err = store.ReadSnapshot(snapshot, level, state.Load)
		checked.Denials = state.Denials()
	})
	return checked, err
}

// restoreBackup takes the state lock only at the end, so the old state is served
// while the new one loads.
func (f *FSM) restoreBackup(l *raft.Log, e *storagev1.Entry, parts []part) error {
	f.loadingBackup.Store(true)
	defer f.loadingBackup.Store(false)
	_, snapshot, err := backup.Open(&loggedBackup{log: f.source.Log, parts: parts})
	// The leader checked the file, so a wrong checksum is a part missing from the
	// log, and every member finds the same.
	if len(parts) == 0 || errors.Is(err, backup.ErrDamaged) {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.passOver(l, ErrFenced)
	}
	if err == nil {
		collector.WithCopy(func() { err = f.loadBackup(l.Index, snapshot, e) })
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrNewerFormat):
		return f.haltAt(l, err)
	}
	// It has loaded the records too, so what failed is this member's disk.
	return f.trust.raise(&Fault{Kind: Damaged, Cause: cannotApply(l, err)})
}

func (f *FSM) loadBackup(index uint64, snapshot io.Reader, restore *storagev1.Entry) error {
	old, state := f.store.Position(), placement.New()
	at, err := f.store.RestoreAmended(index, snapshot, state.Load, func(saved store.Position) (*storagev1.Entry, error) {
		state.SetPosition(saved.Revision, saved.LastID)
		state.SetFeatureLevel(max(saved.Level, old.Level))
		e := jump(state, max(restore.GetRestore().GetFloor(), old.Revision, old.LastID), restore.GetRestore().GetDenials())
		e.ClusterId = restore.GetClusterId()
		_, err := state.Apply(e)
		return e, err
	})
	if err != nil {
		return err
	}
	state.SetFeatureLevel(at.Level)
	f.recorder.Restored(placement.Revision{Number: state.Revision(), Time: restore.GetTime(), Caller: restore.GetRestore().GetCaller()})
	failpoint.Crash("new file in use")
	f.replace(state)
	return nil
}

// jump returns the facts that pause a state, with a revision and a last id that
// are no lower than floor or than the state's own. They add denials to its deny list.
func jump(state *placement.State, floor uint64, denials denylist.List) *storagev1.Entry {
	revision, lastID := state.Revision(), state.LastID()
	defer state.SetPosition(revision, lastID)
	floor = max(floor, revision, lastID)
	state.SetPosition(floor, floor)
	tx := state.Begin()
	tx.PutControl(&storagev1.Control{Paused: true, Restored: !state.AtFirstLevel()})
	tx.PutDenials(denials.With(state.Denials()...))
	tx.Seal()
	return tx.Rollback()
}
