package raftfsm

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// expectFault also checks that nothing is served.
func (m *member) expectFault(kind FaultKind, cause string) {
	m.t.Helper()
	fault := m.Fault()
	if fault == nil || fault.Kind != kind || !strings.Contains(fault.Error(), cause) {
		m.t.Fatalf("the fault is %+v, want kind %d with %q", fault, kind, cause)
	}
	<-m.Faulted()
	_, snapshotErr := m.Snapshot()
	_, backupErr := m.WriteSnapshot(io.Discard)
	for _, err := range []error{m.With(func(*placement.State) {}), snapshotErr, backupErr} {
		if !errors.Is(err, fault) {
			m.t.Errorf("a read gave %v", err)
		}
	}
}

func TestAFenceThatNoCorrectClusterHasMakesTheStateSuspect(t *testing.T) {
	for _, revision := range []uint64{1, 3} {
		m := newMember(t)
		m.commitAll(1)
		// Its caller must not be told that it had no effect, as it may have on the others.
		if err := m.applyData(11, m.encode(entry(revision), term)); err == nil || errors.Is(err, ErrFenced) {
			t.Fatalf("got %v", err)
		}
		m.commitAll(2)
		m.Confirm(10)
		m.expectFault(Suspect, "entry 11 was decided on revision")
		if _, known := m.Checkpoint(11); !known {
			t.Error("it cannot be compared")
		}

		m.Distrust(Damaged, errCorrupted)
		must(t, m.Rebuild())
		m.expectFault(Suspect, "entry 11")
		m.Confirm(20)
		m.expect("ab", 20)
	}
}

func TestCheckpointsAreEqualOnlyForEqualStates(t *testing.T) {
	applied, restored, other := newMember(t), newMember(t), newMember(t)
	applied.commitAll(1, 2)
	applied.takeSnapshot(20)
	must(t, restored.restore(applied.read(applied.snapshotPath())))
	other.commitAll(1)
	cordoned := entry(2)
	cordoned.Transactions[0].Facts[0].GetPut().GetNode().Cordoned = new(true)
	must(t, other.applyData(20, other.encode(cordoned, term)))

	want := applied.LastCheckpoint()
	applied.commitAll(3)
	for m, same := range map[*member]bool{applied: true, restored: true, other: false} {
		if got, known := m.Checkpoint(20); !known || got == want != same {
			t.Errorf("got %+v and %t, beside %+v", got, known, want)
		}
	}
	if _, known := restored.Checkpoint(10); known {
		t.Error("it knows of an entry that it never applied")
	}
}

func TestCorruptedMemoryIsRebuiltFromSnapshotAndLog(t *testing.T) {
	for _, snapshot := range []bool{false, true} {
		m := newMember(t)
		if m.commitAll(1); snapshot {
			m.takeSnapshot(15)
		}
		m.commitAll(2)
		m.Scrub()
		must(t, m.With(func(s *placement.State) { s.Node("a").Object.Cordoned = new(true) }))
		m.Scrub()
		m.expectFault(Damaged, "in memory")
		if m.applyData(30, m.encode(entry(3), term)) == nil {
			t.Error("an entry was confirmed that has not been applied")
		}

		must(t, m.Rebuild())
		m.Scrub()
		m.expect("abc", 30)
		_, err := os.Stat(m.path + DamagedSuffix)
		must(t, err)
	}
}

func TestFactsThatNeverFitTakeAnotherMembersSnapshot(t *testing.T) {
	right, wrong := newMember(t), newMember(t)
	right.commitAll(1, 2)
	wrong.commitAll(1)
	other := entry(2)
	other.Transactions[0].Facts[0].GetPut().GetNode().Name = "g"
	must(t, wrong.applyData(20, wrong.encode(other, term)))

	update := entry(3)
	removal := &storagev1.Fact{Change: &storagev1.Fact_Remove{Remove: &storagev1.Removal{Kind: storagev1.Kind_KIND_NODE, Id: 2, Name: "b"}}}
	update.Transactions[0].Facts = append(update.Transactions[0].Facts, removal)
	must(t, right.applyData(30, right.encode(update, term)))
	if wrong.applyData(30, wrong.encode(update, term)) == nil {
		t.Fatal("it removed a node that it lacks")
	}
	wrong.expectFault(Damaged, "not there to remove")
	if wrong.Rebuild() == nil {
		t.Fatal("its own log mended it")
	}
	wrong.expectFault(Misfit, "not there to remove")
	wrong.PassOverMisfit()
	must(t, wrong.Rebuild())
	wrong.expectFault(Suspect, "does not fit")
	own, _ := wrong.Checkpoint(30)
	if theirs, _ := right.Checkpoint(30); own.Index != 30 || own == theirs {
		t.Fatalf("its checkpoint is %v, and the other's %v", own, theirs)
	}

	wrong.Distrust(Diverged, errors.New("it was outvoted"))
	right.takeSnapshot(30)
	wrong.storeSnapshot(1, right.read(right.snapshotPath()))
	must(t, wrong.Rebuild())
	if wrong.LastCheckpoint() != right.LastCheckpoint() {
		t.Errorf("it is at %v, and the other at %v", wrong.LastCheckpoint(), right.LastCheckpoint())
	}
	_, err := os.Stat(wrong.path + DivergedSuffix)
	must(t, err)
}
