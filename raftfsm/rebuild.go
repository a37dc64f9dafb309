package raftfsm

import (
	"fmt"
	"os"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/store"
)

// The state file that a rebuild replaces is kept, with one of these after its name.
const (
	DamagedSuffix  = ".damaged"
	DivergedSuffix = ".diverged"
)

// Rebuild ends a Damaged fault. It makes the state and its file again from the newest
// snapshot, and from the entries that Raft has handed over since. For a Diverged one,
// that snapshot must first be replaced with another member's.
//
// No snapshot may be taken or installed meanwhile. After an error a fault stands. It is
// store.ErrDamaged if the snapshot or the log could not be read.
func (f *FSM) Rebuild() error {
	f.applying.Lock()
	defer f.applying.Unlock()
	fault := f.trust.broken()
	if fault == nil {
		return nil
	}
	kept := f.path + DamagedSuffix
	// The first has what the member told its callers, so another does not replace it.
	if _, err := os.Stat(f.path + DivergedSuffix); fault.Kind == Diverged && err != nil {
		kept = f.path + DivergedSuffix
	}
	if err := f.store.SetAside(kept); err != nil {
		return err
	}
	label, err := f.startOver()
	if err != nil {
		return err
	}
	fault = f.trust.restart(fault)
	for index := label + 1; index <= f.handed && f.trust.broken() == fault; index++ {
		if err := f.replay(index); err != nil {
			return err
		}
	}
	if again := f.trust.mend(fault); again != nil {
		return again
	}
	return nil
}

// PassOverMisfit makes Rebuild go on without the entry of a Misfit fault. That leaves a
// Suspect state, which can be compared with the other members'.
func (f *FSM) PassOverMisfit() {
	f.applying.Lock()
	defer f.applying.Unlock()
	if fault := f.trust.broken(); fault != nil && fault.Kind == Misfit {
		f.misfits[fault.since] = true
	}
}

// restart notes that the state is that of a sound snapshot, which leaves only the
// log to apply.
func (t *trust) restart(was *Fault) *Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	if was.Kind == Diverged {
		t.suspicion = nil
	}
	next := &Fault{Kind: Damaged, Cause: was.Cause}
	if t.damage.Kind <= was.Kind {
		t.damage = next
	}
	return next
}

// startOver loads the newest snapshot, or an empty state, and returns Raft's index for it.
func (f *FSM) startOver() (label uint64, err error) {
	list, err := f.source.Snapshots.List()
	if err != nil {
		return 0, err
	}
	if len(list) > 0 {
		return list[0].Index, f.restoreFrom(list[0].ID)
	}
	return 0, f.load(func(store.Loader) (store.Position, error) { return f.store.Clear() })
}

func (f *FSM) replay(index uint64) error {
	var entry raft.Log
	if err := f.source.Log.GetLog(index, &entry); err != nil && index <= f.Position().Index {
		return nil // the snapshot has what it did
	} else if err != nil {
		return fmt.Errorf("read log entry %d: %w: %w", index, store.ErrDamaged, err)
	}
	if entry.Type == raft.LogCommand {
		_ = f.apply(&entry, Misfit) // what is not a mere fence raises a fault or halts
	}
	return f.Err()
}
