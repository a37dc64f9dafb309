package raftfsm

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/store"
	"github.com/schedd-project/schedd/store/boltfile"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const term = 3

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A member is an FSM with its files. Revision n adds the node named by letter n.
type member struct {
	*FSM
	t         *testing.T
	dir, path string
	level     uint32
	snapshots *raft.FileSnapshotStore
	log       *raft.InmemStore
	disk      disk.Disk
}

const letters = "?abcdefg"

func newMember(t *testing.T) *member {
	m := &member{t: t, dir: t.TempDir(), level: FeatureLevel, log: raft.NewInmemStore()}
	m.path = filepath.Join(m.dir, "state.db")
	var err error
	m.snapshots, err = raft.NewFileSnapshotStore(m.dir, 2, io.Discard)
	must(t, err)
	must(t, m.open(1))
	t.Cleanup(m.close)
	return m
}

// A logEndingAt claims to end at an index.
type logEndingAt struct {
	raft.LogStore
	index uint64
}

func (l logEndingAt) LastIndex() (uint64, error) { return l.index, nil }

// GetLog has a barrier wherever the test has put nothing.
func (l logEndingAt) GetLog(index uint64, entry *raft.Log) error {
	if l.LogStore.GetLog(index, entry) != nil {
		*entry = raft.Log{Index: index, Term: term, Type: raft.LogBarrier}
	}
	return nil
}

func (m *member) open(lastLogIndex uint64) (err error) {
	source := Source{Log: logEndingAt{m.log, lastLogIndex}, Snapshots: m.snapshots}
	m.FSM, err = Open(m.path, source, store.Options{Level: m.level, Log: slog.New(slog.DiscardHandler), Disk: m.disk})
	return err
}

func (m *member) close() {
	if m.FSM != nil {
		must(m.t, m.Close())
		m.FSM = nil
	}
}

func entry(revision uint64) *storagev1.Entry {
	node := &storagev1.Record{Id: revision, Revision: revision, Object: &storagev1.Record_Node{Node: &v1.Node{Name: letters[revision : revision+1]}}}
	return &storagev1.Entry{BaseRevision: revision - 1, Transactions: []*storagev1.Transaction{
		{Revision: revision, LastId: revision, Facts: []*storagev1.Fact{{Change: &storagev1.Fact_Put{Put: node}}}},
	}}
}

func (m *member) encode(e *storagev1.Entry, decidedIn uint64) []byte {
	data, err := Encode(e, decidedIn)
	must(m.t, err)
	return data
}

func (m *member) applyData(index uint64, data []byte) error {
	entry := &raft.Log{Index: index, Term: term, Data: data}
	must(m.t, m.log.StoreLog(entry))
	err, _ := m.Apply(entry).(error)
	return err
}

// commitAll applies each revision at ten times its number in the log.
func (m *member) commitAll(revisions ...uint64) {
	m.t.Helper()
	for _, revision := range revisions {
		must(m.t, m.applyData(10*revision, m.encode(entry(revision), term)))
	}
}

func (m *member) persist(s raft.FSMSnapshot, label uint64) error {
	defer s.Release()
	sink, err := m.snapshots.Create(1, label, term, raft.Configuration{}, 0, nil)
	must(m.t, err)
	if err := s.Persist(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (m *member) takeSnapshot(label uint64) {
	s, err := m.Snapshot()
	must(m.t, err)
	must(m.t, m.persist(s, label))
}

func (m *member) storeSnapshot(label uint64, snapshot []byte) {
	time.Sleep(time.Millisecond) // Raft names it by the time
	sink, err := m.snapshots.Create(1, label, term, raft.Configuration{}, 0, nil)
	must(m.t, err)
	_, err = sink.Write(snapshot)
	must(m.t, errors.Join(err, sink.Close()))
}

func (m *member) snapshotPath() string {
	list, err := m.snapshots.List()
	must(m.t, err)
	return filepath.Join(m.dir, "snapshots", list[0].ID, "state.bin")
}

func (m *member) read(path string) []byte {
	data, err := os.ReadFile(path)
	must(m.t, err)
	return data
}

// restore stores a snapshot and loads it, as Raft does with one from the leader.
func (m *member) restore(snapshot []byte) error {
	at, err := store.SnapshotPosition(bytes.NewReader(snapshot))
	must(m.t, err)
	m.storeSnapshot(at.Index, snapshot)
	return m.Restore(io.NopCloser(bytes.NewReader(snapshot)))
}

func (m *member) expect(nodes string, index uint64) {
	m.t.Helper()
	got, n := "", uint64(len(nodes))
	must(m.t, m.With(func(s *placement.State) {
		for _, letter := range letters {
			if s.Node(string(letter)) != nil {
				got += string(letter)
			}
		}
		if s.Revision() != n || s.LastID() != n {
			m.t.Errorf("revision %d and last id %d, want %d", s.Revision(), s.LastID(), n)
		}
	}))
	if want := (store.Position{Index: index, Revision: n, LastID: n, Level: store.FirstLevel}); got != nodes || m.Position() != want {
		m.t.Fatalf("nodes %q at %+v, want %q at %+v", got, m.Position(), nodes, want)
	}
}

func TestFence(t *testing.T) {
	m := newMember(t)
	m.commitAll(1)
	// It has the right revision, by chance.
	if err := m.applyData(11, m.encode(entry(2), term-1)); !errors.Is(err, ErrFenced) {
		t.Fatalf("got %v, want ErrFenced", err)
	}
	m.expect("a", 11)
	m.commitAll(2)
	m.expect("ab", 20)
}

func TestReplayIsSkipped(t *testing.T) {
	m := newMember(t)
	m.commitAll(1, 2)
	m.close()
	must(t, m.open(30))
	m.commitAll(1)
	m.expect("ab", 20)
	m.commitAll(2, 3)
	m.expect("abc", 30)
}

func TestHaltsOnWhatItCannotUnderstand(t *testing.T) {
	seal := func(format uint32, change func(*storagev1.Transaction)) []byte {
		e := entry(2)
		e.Format, e.Term = format, term
		change(e.Transactions[0])
		data, err := boltfile.Seal(e)
		must(t, err)
		return data
	}
	asIs := func(*storagev1.Transaction) {}
	for cause, data := range map[string][]byte{
		"newer schedd":   seal(entryFormat+1, asIs),
		"wrong checksum": bytes.Replace(seal(entryFormat, asIs), []byte("\x01b"), []byte("\x01c"), 1),
		"kind":           seal(entryFormat, func(t *storagev1.Transaction) { t.Facts = append(t.Facts, &storagev1.Fact{}) }),
	} {
		t.Run(cause, func(t *testing.T) {
			m := newMember(t)
			m.commitAll(1)
			err := m.applyData(20, data)
			if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "entry 20") {
				t.Fatalf("got %v", err)
			}
			<-m.Halted()
			_, snapshotErr := m.Snapshot()
			later := []error{m.applyData(21, m.encode(entry(2), term)), m.With(func(*placement.State) {}), snapshotErr}
			if slices.Contains(later, nil) {
				t.Errorf("apply, read and snapshot after halting: %v", later)
			}
			m.close()
			must(t, m.open(21))
			m.expect("a", 10)
		})
	}
}

func TestPanicInWithReloadsTheState(t *testing.T) {
	m := newMember(t)
	m.commitAll(1)
	err := m.With(func(s *placement.State) {
		_, err := s.Apply(entry(2))
		must(t, err)
		panic("a bug, with a change not yet undone")
	})
	if !errors.Is(err, ErrPanicked) {
		t.Fatalf("got %v, want ErrPanicked", err)
	}
	m.expect("a", 10)
	m.commitAll(2)
	m.expect("ab", 20)
}

func TestRestore(t *testing.T) {
	leader, follower := newMember(t), newMember(t)
	leader.commitAll(1, 2, 3)
	leader.takeSnapshot(30)
	snapshot := leader.read(leader.snapshotPath())
	follower.commitAll(1)

	// Raft must go on from the snapshot that it has stored, whatever becomes of it here.
	must(t, follower.restore(snapshot[:len(snapshot)-5]))
	follower.expectFault(Damaged, "ends early")
	must(t, follower.restore(snapshot))
	must(t, follower.Rebuild())
	follower.expect("abc", 30)

	must(t, follower.restore(snapshot))
	follower.expect("abc", 30)
	follower.commitAll(4)
	follower.close()
	must(t, follower.open(40))
	follower.expect("abcd", 40)
}

func TestSnapshotMayHoldMoreThanItsLabelButNotLess(t *testing.T) {
	m := newMember(t)
	m.commitAll(1)
	s, err := m.Snapshot()
	must(t, err)
	m.commitAll(2)
	must(t, m.persist(s, 10))
	m.close()
	must(t, os.Remove(m.path))

	// A member that was sent this snapshot has no log beyond the label.
	for range 2 {
		must(t, m.open(10))
		m.expect("ab", 20)
		m.close()
	}
	must(t, m.open(30))
	m.commitAll(2, 3)
	m.expect("abc", 30)

	s, err = m.Snapshot()
	must(t, err)
	must(t, m.restore(m.read(m.snapshotPath())))
	if m.persist(s, 30) == nil {
		t.Error("a snapshot labelled 30 was written from the state at 20")
	}
}

func TestOpenRebuildsFromTheSnapshot(t *testing.T) {
	for name, spoil := range map[string]func(m *member, old []byte) error{
		"behind":    func(m *member, old []byte) error { return os.WriteFile(m.path, old, 0o600) },
		"deleted":   func(m *member, _ []byte) error { return os.Remove(m.path) },
		"emptied":   func(m *member, _ []byte) error { return os.Truncate(m.path, 0) },
		"truncated": func(m *member, _ []byte) error { return os.Truncate(m.path, 4*4096) },
		"flipped": func(m *member, _ []byte) error {
			return os.WriteFile(m.path, bytes.ReplaceAll(m.read(m.path), []byte("\x0a\x01c"), []byte("\x0a\x01g")), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMember(t)
			m.commitAll(1)
			m.close()
			old := m.read(m.path)
			must(t, m.open(10))
			m.commitAll(2)
			m.takeSnapshot(21)
			m.commitAll(3)
			m.close()

			must(t, spoil(m, old))
			must(t, m.open(30))
			m.expect("ab", 20)
			m.commitAll(3)
			m.expect("abc", 30)
		})
	}
}

func TestOpenWithADamagedSnapshot(t *testing.T) {
	m := newMember(t)
	m.commitAll(1)
	m.takeSnapshot(10)
	m.close()
	must(t, os.Truncate(m.snapshotPath(), 20))

	must(t, m.open(10))
	m.expect("a", 10)
	m.close()

	must(t, os.Remove(m.path))
	if err := m.open(10); err == nil || !strings.Contains(err.Error(), "load snapshot") {
		t.Fatalf("with neither a file nor a snapshot: %v", err)
	}
}

func TestOpenRefusesAFileAheadOfTheLog(t *testing.T) {
	m := newMember(t)
	m.commitAll(1)
	m.takeSnapshot(10)
	m.commitAll(2)
	m.close()
	if err := m.open(19); err == nil || !strings.Contains(err.Error(), "the Raft log ends at 19") {
		t.Fatalf("got %v", err)
	}
}

func TestAnotherLeadersEntryIsNotTakenForTheProposedOne(t *testing.T) {
	m := newMember(t)
	lost := entry(1)
	lost.GetTransactions()[0].GetFacts()[0].GetPut().GetNode().Name = "lost"
	_, err := m.Propose(lost, term)
	must(t, err)
	m.commitAll(1)
	data, err := m.Propose(entry(2), term)
	must(t, err)
	must(t, m.applyData(20, data))
	must(t, m.With(func(s *placement.State) {
		if s.Node("lost") != nil || s.Node("a") == nil || s.Node("b") == nil {
			t.Error("the state does not have just the nodes of the log")
		}
	}))
}
