package raftfsm

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/store"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A restore goes through the log: the backup in parts, and then one entry that
// brings it in. Raft's own Restore changes the leader before anything is
// committed, so losing leadership just then would leave the members different.

// ErrRestoring is why there can be no snapshot between the first part of a backup
// and the end of its restore. The parts would be cut from the log, which is the
// only place where a member that restarts or lags can find them.
var ErrRestoring = errors.New("a backup is being restored")

// backupParts is the backup that the log has carried so far. It depends on the
// log alone, so all members have the same.
type backupParts struct {
	term uint64
	data []byte
	// some is whether data has anything, for other goroutines than Apply's.
	some atomic.Bool
}

// gather is given every entry, and returns the backup if the entry restores it.
func (p *backupParts) gather(term uint64, e *storagev1.Entry) (whole []byte) {
	if term != p.term {
		// The leader that was sending it is gone.
		p.drop()
		p.term = term
	}
	switch part := e.GetBackupPart(); {
	case e.Term != term:
	case e.GetRestore() != nil:
		whole = p.data
		p.drop()
	case part != nil:
		if part.Offset != uint64(len(p.data)) {
			p.drop()
		}
		if part.Offset == uint64(len(p.data)) {
			p.data = append(p.data, part.Data...)
			p.some.Store(len(p.data) > 0)
		}
	}
	return whole
}

func (p *backupParts) drop() {
	p.data = nil
	p.some.Store(false)
}

// Restoring reports whether parts of a backup await the entry that restores it.
func (f *FSM) Restoring() bool { return f.parts.some.Load() }

// CheckBackup loads a backup into a state of its own, as a cluster at the given
// feature level would, and returns the position that it holds.
func CheckBackup(file []byte, level uint32) (at store.Position, err error) {
	// What panics here would panic in Apply, on every member and at every restart.
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: its records do not fit together: %v", store.ErrDamaged, p)
		}
	}()
	_, snapshot, err := backup.Open(file)
	if err != nil {
		return at, err
	}
	return store.ReadSnapshot(snapshot, level, placement.New().Load)
}

// restoreBackup takes the state lock only at the end, so the old state is served
// while the new one loads.
func (f *FSM) restoreBackup(l *raft.Log, e *storagev1.Entry, file []byte) error {
	_, snapshot, err := backup.Open(file)
	// The leader checked the file, so a wrong checksum is a part missing from the
	// log, and every member finds the same.
	if len(file) == 0 || errors.Is(err, backup.ErrDamaged) {
		return f.haltUnlessFenced(l, f.fence(l))
	}
	if err == nil {
		err = f.loadBackup(l.Index, snapshot, e.GetRestore().GetFloor())
	}
	return f.haltUnlessFenced(l, err)
}

func (f *FSM) loadBackup(index uint64, snapshot io.Reader, floor uint64) error {
	old, state := f.store.Position(), placement.New()
	at, err := f.store.RestoreAmended(index, snapshot, state.Load, func(saved store.Position) (*storagev1.Entry, error) {
		state.SetPosition(saved.Revision, saved.LastID)
		e := jump(state, max(floor, old.Revision, old.LastID))
		_, err := state.Apply(e)
		return e, err
	})
	if err != nil {
		return err
	}
	state.SetFeatureLevel(at.Level)
	f.replace(state)
	return nil
}

// jump returns the facts that pause a state, with a revision and a last id that
// are no lower than floor or than the state's own.
func jump(state *placement.State, floor uint64) *storagev1.Entry {
	revision, lastID := state.Revision(), state.LastID()
	defer state.SetPosition(revision, lastID)
	floor = max(floor, revision, lastID)
	state.SetPosition(floor, floor)
	tx := state.Begin()
	tx.PutControl(&storagev1.Control{Paused: true})
	tx.Seal()
	return tx.Rollback()
}
