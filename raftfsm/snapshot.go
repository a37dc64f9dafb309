package raftfsm

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/collector"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/store"
)

// Snapshot returns at once; the work happens in Persist, beside Apply.
//
// The snapshot may therefore hold more than Raft's label on it says. That is
// harmless, since it carries its own index and Apply skips up to there. Opening
// the view here instead could deadlock: before Persist, Raft asks its main loop
// for the membership, that loop may be waiting for Restore, and Restore waits
// for open views.
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) {
	if err := f.unusable(); err != nil {
		return nil, err
	}
	if f.Restoring() {
		return nil, ErrRestoring
	}
	return &snapshot{store: f.store, atLeast: f.store.Position().Index}, nil
}

type snapshot struct {
	store   *store.Store
	atLeast uint64
}

// Persist leaves closing or cancelling the sink to Raft.
func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	failpoint.Crash("snapshot begun")
	at, err := s.store.WriteSnapshot(sink)
	failpoint.Crash("snapshot written")
	if err == nil && at.Index < s.atLeast {
		return fmt.Errorf("a restore took the state back from index %d to %d", s.atLeast, at.Index)
	}
	return err
}

func (*snapshot) Release() {}

// Restore replaces the state and its file with the snapshot that Raft has just
// stored. It leaves closing r to the caller.
//
// Unless the FSM halts, a failure raises a fault and is kept from Raft. Raft would
// go on from its old log, and at the next start from this snapshot.
func (f *FSM) Restore(r io.ReadCloser) error {
	f.applying.Lock()
	defer f.applying.Unlock()
	if f.trust.broken() == nil { // or else Rebuild will find it
		if err := f.restore(r); err != nil {
			f.Distrust(Damaged, fmt.Errorf("cannot load the leader's snapshot: %w", err))
		}
	}
	return f.Err()
}

func (f *FSM) restore(r io.Reader) (err error) {
	collector.WithCopy(func() {
		err = f.load(func(load store.Loader) (store.Position, error) { return f.store.Restore(r, load) })
	})
	return err
}

// load goes on with the state that a new file is filled with.
func (f *FSM) load(fill func(store.Loader) (store.Position, error)) error {
	if err := f.Err(); err != nil {
		return err
	}
	state, err := loadState(fill)
	if errors.Is(err, store.ErrNewerFormat) {
		// The leader would only send it again.
		return f.halt(fmt.Errorf("cannot load a snapshot: %w", err))
	}
	if err != nil {
		return err
	}
	f.parts.drop()
	failpoint.Crash("new file in use")
	f.replace(state)
	return nil
}

func (f *FSM) replace(state *placement.State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state = state
	f.control.Store(state.Control())
	f.checkpoints.reset(f.checkpoint())
	f.recorder.Reset(state.Revision())
	if f.observer != nil {
		f.observer.Reset(state.Revision())
	}
}

// WriteSnapshot writes the state as of the call or later, in the form that a
// backup holds. w should be fast: until the call ends, the file cannot reuse pages.
func (f *FSM) WriteSnapshot(w io.Writer) (store.Position, error) {
	if err := f.unusable(); err != nil {
		return store.Position{}, err
	}
	return f.store.WriteSnapshot(w)
}
