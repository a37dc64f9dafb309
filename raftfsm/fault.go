package raftfsm

import (
	"cmp"
	"errors"
	"sync"

	"github.com/schedd-project/schedd/internal/placement"
)

// A Fault is a reason not to trust the state. While there is one, the FSM serves
// and snapshots nothing.
type Fault struct {
	Kind  FaultKind
	Cause error
	// since is the index from which the state may be wrong.
	since uint64
}

func (f *Fault) Error() string { return "its state cannot be trusted: " + f.Cause.Error() }

func (f *Fault) Unwrap() error { return f.Cause }

// A FaultKind says what ends a fault.
type FaultKind int

const (
	// Suspect is a state that may differ from the other members'. Entries are still
	// applied, so that it can be compared with theirs and Confirm can be called.
	Suspect FaultKind = iota
	// Damaged is a state that Rebuild can make again from the member's own snapshot
	// and log. Until then entries are left in the log.
	Damaged
	// Misfit is like Damaged, but a rebuild has led to an entry whose facts do not fit.
	// Either this state is wrong or the one that they were decided on; see PassOverMisfit.
	Misfit
	// Diverged is like Damaged, but that snapshot and log lead to a wrong state. It
	// takes another member's snapshot in their place.
	Diverged
)

// trust holds the faults that stand. A rebuild from the member's own files says
// nothing about a suspicion, so that is kept apart.
type trust struct {
	mu                sync.Mutex
	suspicion, damage *Fault
	// raised is closed by a fault, and made anew once none stands.
	raised chan struct{}
}

func (t *trust) raise(f *Fault) *Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case f.Kind == Suspect:
		t.suspicion = f
	case t.damage == nil || f.Kind >= t.damage.Kind:
		t.damage = f
	}
	select {
	case <-t.raised:
	default:
		close(t.raised)
	}
	return f
}

func (t *trust) broken() *Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.damage
}

// mend ends the damage that a rebuild began with, and returns any that came since.
func (t *trust) mend(was *Fault) *Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.damage == was {
		t.damage = nil
	}
	return t.damage
}

// Fault returns the gravest fault that stands, or nil.
func (f *FSM) Fault() *Fault {
	t := &f.trust
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.damage, t.suspicion)
}

// Faulted returns a channel that is closed if a fault stands, or else at the next.
func (f *FSM) Faulted() <-chan struct{} {
	t := &f.trust
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.raised:
		if t.damage == nil && t.suspicion == nil {
			t.raised = make(chan struct{})
		}
	default:
	}
	return t.raised
}

// Distrust raises a fault that was found from outside.
func (f *FSM) Distrust(kind FaultKind, cause error) {
	_ = f.trust.raise(&Fault{Kind: kind, Cause: cause, since: f.Position().Index})
}

// Confirm says that a majority has the same state as of an entry. That ends a
// suspicion which began no later.
func (f *FSM) Confirm(index uint64) {
	t := &f.trust
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.suspicion != nil && t.suspicion.since <= index {
		t.suspicion = nil
	}
}

var errCorrupted = errors.New("a record in memory is not as it was applied")

// Scrub hashes every record in memory afresh, and raises a fault if one has changed
// by itself. It takes the state lock only to begin.
func (f *FSM) Scrub() {
	var frozen *placement.Frozen
	if f.With(func(state *placement.State) { frozen = state.Freeze() }) == nil && !frozen.Intact() {
		f.Distrust(Damaged, errCorrupted)
	}
}
