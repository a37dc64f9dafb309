// Package raftfsm applies committed Raft entries to the placement state and the
// state file.
//
// It owns the state and its one lock. Whoever borrows the state through With
// must give it back unchanged, so that outside With it only ever holds what has
// been committed.
//
// A committed entry cannot be refused. On one that it cannot understand, the FSM
// halts: it applies, serves and snapshots nothing more, and its owner must stop
// the member.
package raftfsm

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/boltfile"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/store"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// entryFormat is the version of the log entries that this build writes and reads.
const entryFormat = 1

// FeatureLevel is the highest feature level that this build supports. Raise it
// with any new kind of fact, field or command that an older build would drop or
// misread, and write that only once the state's level allows it.
const FeatureLevel = store.FirstLevel

var (
	// ErrFenced is Apply's response to an entry that had no effect, because it
	// was decided in another term or on another revision.
	ErrFenced = errors.New("the entry was decided on a state that no longer holds")
	// ErrPanicked is returned by With when its function panicked.
	ErrPanicked = errors.New("panic")
)

// An FSM is a raft.FSM. It is safe for concurrent use.
type FSM struct {
	store *store.Store
	level uint32 // the highest that it supports
	log   *slog.Logger
	parts backupParts

	// mu is exclusive because even reads fill the state's caches.
	mu       sync.Mutex
	state    *placement.State
	observer Observer // may be nil
	// control is the state's, for those who cannot wait for the lock.
	control atomic.Pointer[storagev1.Control]

	haltOnce sync.Once
	halted   chan struct{}
	haltErr  error
}

// An Observer follows the state's changes. It is called under the state lock, so
// it must be quick and must not call the FSM.
type Observer interface {
	// Applied is given every revision once, in order.
	Applied([]placement.Revision)
	// Reset says that the state is at a revision that Applied did not lead up to.
	Reset(revision uint64)
}

// Observe sets the one observer, and resets it to the present revision.
func (f *FSM) Observe(o Observer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.observer = o
	o.Reset(f.state.Revision())
}

// Encode stamps an entry with the term it was decided in, and returns the bytes
// to give to Raft.
func Encode(e *storagev1.Entry, term uint64) ([]byte, error) {
	e.Format, e.Term = entryFormat, term
	return boltfile.Seal(e)
}

// Verify checks the checksum of bytes that came from Encode.
func Verify(data []byte) error { return boltfile.Verify(data) }

// Apply applies a committed entry. Its response is nil, ErrFenced, or the error
// that halted the FSM.
func (f *FSM) Apply(l *raft.Log) any {
	if err := f.Err(); err != nil {
		return err
	}
	// Raft replays everything since its snapshot, and the file is usually ahead.
	replayed := l.Index <= f.store.Position().Index
	entry, err := decode(l.Data)
	if err == nil {
		// The parts of a backup are not in the file, so even a replay gathers them.
		backup := f.parts.gather(l.Term, entry)
		if replayed {
			return nil
		}
		f.store.WaitForRoom()
		if entry.GetRestore() != nil {
			return f.restoreBackup(l, entry, backup)
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		err = f.applyUnlessFenced(l, entry)
	}
	// Halt before unlocking, or a reader could see half an entry.
	return f.haltUnlessFenced(l, err)
}

func (f *FSM) haltUnlessFenced(l *raft.Log, err error) error {
	if err == nil || errors.Is(err, ErrFenced) {
		return err
	}
	return f.halt(fmt.Errorf("cannot apply log entry %d: %w", l.Index, err))
}

func decode(data []byte) (*storagev1.Entry, error) {
	entry := &storagev1.Entry{}
	if err := boltfile.Unseal(data, entry); err != nil {
		return nil, err
	}
	if entry.Format != entryFormat {
		return nil, fmt.Errorf("%w: it has format %d and this version reads format %d; run the newer version",
			store.ErrNewerFormat, entry.Format, entryFormat)
	}
	return entry, nil
}

func (f *FSM) applyUnlessFenced(l *raft.Log, entry *storagev1.Entry) error {
	// Revisions alone repeat: another leader can reach this revision with other
	// contents. The term ties the entry to the state it was decided on.
	if entry.Term != l.Term || entry.Command == nil && entry.BaseRevision != f.state.Revision() {
		return f.fence(l)
	}
	switch command := entry.Command.(type) {
	case *storagev1.Entry_FeatureLevel:
		if err := store.CheckLevel(command.FeatureLevel, f.level); err != nil {
			return err
		}
		f.state.SetFeatureLevel(max(f.state.FeatureLevel(), command.FeatureLevel))
	case *storagev1.Entry_Recover:
		entry = jump(f.state, command.Recover.GetFloor())
	}
	return f.commit(l.Index, entry)
}

// fence passes over an entry.
func (f *FSM) fence(l *raft.Log) error { return cmp.Or(f.store.Stage(l.Index, nil), ErrFenced) }

// StoreConfiguration makes the FSM a raft.ConfigurationStore. Raft counts a change
// of members as applied only for one of those, and takes no snapshot until it is.
func (f *FSM) StoreConfiguration(uint64, raft.Configuration) {}

// commit is the one place where facts take effect: on every member, once each,
// in revision order and under the state lock.
func (f *FSM) commit(index uint64, e *storagev1.Entry) error {
	revisions, err := f.state.Apply(e)
	if err != nil {
		return err
	}
	if err := f.store.Stage(index, e); err != nil {
		return err
	}
	f.control.Store(f.state.Control())
	if f.observer != nil {
		f.observer.Applied(revisions)
	}
	return nil
}

// With runs use on the state, under the lock. use must undo what it changes,
// and must not wait for Raft, which needs the lock to make progress.
//
// If use panics, it may have left anything behind. The state is then loaded
// afresh from the file, so that a request that meets a bug costs a pause rather
// than one member after another.
func (f *FSM) With(use func(*placement.State)) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.Err(); err != nil {
		return err
	}
	defer func() {
		p := recover()
		if p == nil {
			return
		}
		f.log.Error("panic while using the state; reloading it", "panic", p, "stack", string(debug.Stack()))
		err = fmt.Errorf("%w: %v", ErrPanicked, p)
		state, loadErr := loadState(f.store.Load)
		if loadErr != nil {
			err = f.halt(fmt.Errorf("cannot reload the state after a panic: %w", loadErr))
			return
		}
		f.state = state
	}()
	use(f.state)
	return nil
}

// loadState builds a state from whatever passes it records.
func loadState(source func(store.Loader) (store.Position, error)) (*placement.State, error) {
	state := placement.New()
	at, err := source(state.Load)
	if err != nil {
		return nil, err
	}
	state.SetPosition(at.Revision, at.LastID)
	state.SetFeatureLevel(at.Level)
	return state, nil
}

// Position says what has been applied. It does not wait for the state lock.
func (f *FSM) Position() store.Position { return f.store.Position() }

// Control says whether the cluster is paused or braked, and may be nil if it is
// neither. It does not wait for the state lock.
func (f *FSM) Control() *storagev1.Control { return f.control.Load() }

// FlushErr returns why the state file cannot be written at present, or nil.
func (f *FSM) FlushErr() error { return f.store.Err() }

func (f *FSM) halt(err error) error {
	f.haltOnce.Do(func() {
		f.haltErr = err
		close(f.halted)
	})
	return f.haltErr
}

// Halted is closed when the FSM has halted.
func (f *FSM) Halted() <-chan struct{} { return f.halted }

// Err returns why the FSM halted, or nil if it has not.
func (f *FSM) Err() error {
	select {
	case <-f.halted:
		return f.haltErr
	default:
		return nil
	}
}

// Unblock stops Apply from waiting for the disk. Call it before shutting Raft
// down, which waits for Apply.
func (f *FSM) Unblock() { f.store.Unblock() }

// Close flushes and closes the state file. Raft must have been shut down.
func (f *FSM) Close() error { return f.store.Close() }
