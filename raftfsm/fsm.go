// Package raftfsm applies committed Raft entries to the placement state and the
// state file.
//
// It owns the state and its one lock. Whoever borrows the state through With
// must give it back unchanged, or with its changes as a proposal. That is withdrawn
// before anything but its own entry reaches the state, so nobody else sees what
// has not been committed.
//
// A committed entry cannot be refused. On one that it cannot understand, the FSM
// halts: it applies, serves and snapshots nothing more, and its owner must stop
// the member. A state that is itself wrong, or may be, has a Fault instead, which
// its owner can end while the member runs.
//
// This package is outside the compatibility promise: its API may change in any release.
package raftfsm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/fifo"
	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store"
	"github.com/schedd-project/schedd/store/boltfile"
)

// entryFormat is the version of the log entries that this build writes and reads.
const entryFormat = 1

// FeatureLevel is the highest feature level that this build supports. Raise it
// with any new kind of fact, field or command that an older build would drop or
// misread, and write that only once the state's level allows it.
const FeatureLevel = 2

// ClusterIDLevel is the feature level from which an entry can carry a cluster id.
const ClusterIDLevel = 2

var (
	// ErrFenced is Apply's response to an entry that had no effect, because it
	// was decided in another term or on another revision.
	ErrFenced = errors.New("the entry was decided on a state that no longer holds")
	// ErrPanicked is returned by With when its function panicked.
	ErrPanicked = errors.New("panic")
)

// An FSM is a raft.FSM. It is safe for concurrent use.
type FSM struct {
	path   string
	store  *store.Store
	source Source
	level  uint32 // the highest that it supports
	log    *slog.Logger

	trust       trust
	checkpoints checkpoints

	// applying is held to apply entries or to replace the state. It comes before mu.
	applying fifo.Mutex
	// handed is the index of the last entry that Raft has given to Apply.
	handed        uint64
	parts         backupParts
	misfits       map[uint64]bool // see PassOverMisfit
	loadingBackup atomic.Bool
	proposed      atomic.Pointer[proposal]

	// mu is exclusive because even reads fill the state's caches.
	mu       fifo.Mutex
	state    *placement.State
	observer Observer // may be nil
	recorder Recorder
	// control is the state's, for those who cannot wait for the lock.
	control atomic.Pointer[storagev1.Control]

	// running ends when the FSM halts, with the reason as its cause.
	running context.Context
	stop    context.CancelCauseFunc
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

// A proposal is an entry that this member has made, and its encoding.
type proposal struct {
	entry *storagev1.Entry
	data  []byte
}

// Propose is Encode for the leader's next entry, which must not be changed afterwards. If
// those very bytes are applied next, they need no decoding, for which all callers would wait.
func (f *FSM) Propose(e *storagev1.Entry, term uint64) ([]byte, error) {
	data, err := Encode(e, term)
	if err == nil {
		f.proposed.Store(&proposal{e, data})
	}
	return data, err
}

func (f *FSM) entryOf(l *raft.Log) (*storagev1.Entry, error) {
	if p := f.proposed.Swap(nil); p != nil && bytes.Equal(p.data, l.Data) {
		return p.entry, nil
	}
	return decode(l.Data)
}

// Verify checks the checksum of bytes that came from Encode.
func Verify(data []byte) error { return boltfile.Verify(data) }

// Apply applies a committed entry. Its response is nil, ErrFenced, the error that
// halted the FSM, or a *Fault, after which the entry may yet take effect.
func (f *FSM) Apply(l *raft.Log) any {
	f.applying.Lock()
	defer f.applying.Unlock()
	f.handed = l.Index
	if fault := f.trust.broken(); fault != nil {
		return fault // Rebuild will find it in the log
	}
	return f.apply(l, Damaged)
}

// apply raises a fault of the kind ifMisfit when the entry's facts do not fit the state.
func (f *FSM) apply(l *raft.Log, ifMisfit FaultKind) error {
	if err := f.Err(); err != nil {
		return err
	}
	entry, err := f.entryOf(l)
	if err != nil {
		return f.haltAt(l, err)
	}
	// The parts of a backup are not in the file, so even a replay gathers them.
	parts := f.parts.gather(l, entry)
	// Raft replays everything since its snapshot, and the file is usually ahead.
	if l.Index <= f.store.Position().Index {
		return nil
	}
	f.store.WaitForRoom()
	if entry.GetRestore() != nil {
		return f.restoreBackup(l, entry, parts)
	}
	denials := f.Denials()
	err = f.applyFacts(l, entry, ifMisfit)
	if !denials.Same(f.Denials()) {
		// A member that restarts goes by the file's list until it has a leader, which may be never.
		// The entry stands even if this fails: the store keeps trying, and Acknowledged waits for it.
		_ = f.store.Flush()
	}
	return err
}

// applyFacts is the part of apply that holds the state lock.
func (f *FSM) applyFacts(l *raft.Log, entry *storagev1.Entry, ifMisfit FaultKind) error {
	// Any fault is raised before unlocking, or a reader could see half an entry.
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.state.Proposes(entry) {
		f.state.Withdraw()
	}
	if err := f.checkFence(l, entry); err != nil && !failpoint.Removed("fence") {
		return f.passOver(l, err)
	}
	switch command := entry.Command.(type) {
	case *storagev1.Entry_FeatureLevel:
		if err := store.CheckLevel(command.FeatureLevel, f.level); err != nil {
			return f.haltAt(l, err)
		}
		f.state.SetFeatureLevel(max(f.state.FeatureLevel(), command.FeatureLevel))
	case *storagev1.Entry_Recover:
		entry = jump(f.state, command.Recover.GetFloor(), nil)
		entry.Command = command
	}
	return f.commit(l, entry, ifMisfit)
}

func (f *FSM) haltAt(l *raft.Log, cause error) error { return f.halt(cannotApply(l, cause)) }

func cannotApply(l *raft.Log, cause error) error {
	return fmt.Errorf("cannot apply log entry %d: %w", l.Index, cause)
}

func decode(data []byte) (*storagev1.Entry, error) {
	entry := &storagev1.Entry{}
	if err := boltfile.Unseal(data, entry); err != nil {
		return nil, err
	}
	return entry, store.CheckFormat(uint64(entry.Format), entryFormat)
}

// checkFence returns nil if an entry was decided on this very state.
func (f *FSM) checkFence(l *raft.Log, entry *storagev1.Entry) error {
	// Revisions alone repeat: another leader can reach this revision with other
	// contents. The term ties the entry to the state it was decided on.
	if entry.Term != l.Term {
		return ErrFenced
	}
	if f.misfits[l.Index] {
		return f.trust.raise(&Fault{Kind: Suspect, since: l.Index, Cause: fmt.Errorf("log entry %d does not fit this member's records", l.Index)})
	}
	if entry.Command != nil || entry.BaseRevision == f.state.Revision() {
		return nil
	}
	// Within its term a leader decides on everything committed, so only a restore
	// can come between. That leaves the cluster paused, at a higher revision.
	if entry.BaseRevision < f.state.Revision() && f.state.JustPaused() {
		return ErrFenced
	}
	return f.trust.raise(&Fault{Kind: Suspect, since: l.Index, Cause: fmt.Errorf(
		"log entry %d was decided on revision %d, and found this member at %d", l.Index, entry.BaseRevision, f.state.Revision())})
}

// passOver moves past an entry that has no effect, and returns why.
func (f *FSM) passOver(l *raft.Log, why error) error {
	_ = f.store.Stage(l.Index, nil) // only facts can fail
	f.checkpoints.add(f.checkpoint())
	return why
}

// checkpoint needs the state lock.
func (f *FSM) checkpoint() Checkpoint {
	return Checkpoint{Index: f.store.Position().Index, Revision: f.state.Revision(), Digest: f.state.Digest()}
}

// StoreConfiguration makes the FSM a raft.ConfigurationStore. Raft counts a change
// of members as applied only for one of those, and takes no snapshot until it is.
func (f *FSM) StoreConfiguration(uint64, raft.Configuration) {}

// commit is the one place where facts take effect: on every member, once each,
// in revision order and under the state lock.
func (f *FSM) commit(l *raft.Log, e *storagev1.Entry, ifMisfit FaultKind) error {
	revisions, err := f.state.Apply(e)
	if err != nil {
		if err := store.CheckFacts(e); err != nil {
			return f.haltAt(l, err)
		}
		return f.trust.raise(&Fault{Kind: ifMisfit, since: l.Index, Cause: cannotApply(l, err)})
	}
	f.recorder.Applied(revisions)
	stage := f.store.Stage
	if !f.Denials().Same(f.state.Denials()) {
		stage = f.store.StageHeld
	}
	if err := stage(l.Index, e); err != nil {
		return f.haltAt(l, err)
	}
	f.checkpoints.add(f.checkpoint())
	f.control.Store(f.state.Control())
	if f.observer != nil {
		f.observer.Applied(revisions)
	}
	return nil
}

// With runs use on the state, under the lock. use must undo or propose what it changes,
// and must not wait for Raft, which needs the lock to make progress.
//
// If use panics, it may have left anything behind. The state is then loaded
// afresh from the file, so that a request that meets a bug costs a pause rather
// than one member after another.
//
// It returns a *Fault, without calling use, while the state cannot be trusted.
func (f *FSM) With(use func(*placement.State)) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.unusable(); err != nil {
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
			f.Distrust(Damaged, fmt.Errorf("cannot reload the state after a panic: %w", loadErr))
			return
		}
		f.state = state
	}()
	f.state.Withdraw()
	use(f.state)
	return nil
}

// unusable returns why the state must not be read, or nil.
func (f *FSM) unusable() error {
	if fault := f.Fault(); fault != nil {
		return fault
	}
	return f.Err()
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

// Acknowledged is the position to tell others: Position, short of any change of the deny list
// that a crash would undo. It does not wait for the state lock.
func (f *FSM) Acknowledged() store.Position { return f.store.Acknowledged() }

// Control says whether the cluster is paused or braked, and may be nil if it is
// neither. It does not wait for the state lock.
func (f *FSM) Control() *storagev1.Control { return f.control.Load() }

// Denials returns the deny list as of the last entry that was applied. It does not wait for the state lock.
func (f *FSM) Denials() denylist.List { return f.Control().GetDenials() }

// Denies reports whether a certificate's id is on that list.
func (f *FSM) Denies(id string) bool { return f.Denials().Has(id) }

// FlushErr returns why the state file cannot be written at present, or nil.
func (f *FSM) FlushErr() error { return f.store.Err() }

// halt returns the reason that was given first.
func (f *FSM) halt(err error) error {
	f.stop(err)
	return f.Err()
}

// Halted is closed when the FSM has halted.
func (f *FSM) Halted() <-chan struct{} { return f.running.Done() }

// Err returns why the FSM halted, or nil if it has not.
func (f *FSM) Err() error { return context.Cause(f.running) }

// Unblock stops Apply from waiting for the disk. Call it before shutting Raft
// down, which waits for Apply.
func (f *FSM) Unblock() { f.store.Unblock() }

// Close flushes and closes the state file. Raft must have been shut down.
func (f *FSM) Close() error { return f.store.Close() }
