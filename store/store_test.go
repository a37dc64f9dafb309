package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/disk"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = Options{Level: FirstLevel, Log: slog.New(slog.DiscardHandler)}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type records []*storagev1.Record

func (r *records) load(batch ...*storagev1.Record) error {
	for _, record := range batch {
		*r = append(*r, proto.CloneOf(record))
	}
	return nil
}

// A model drives a store, and keeps in a map what it should hold.
type model struct {
	t     *testing.T
	path  string
	store *Store
	at    Position
	want  map[key]*storagev1.Record
}

func newModel(t *testing.T) *model {
	m := &model{t: t, path: filepath.Join(t.TempDir(), "state.db"), at: Position{Level: FirstLevel}, want: map[key]*storagev1.Record{}}
	var err error
	m.store, err = Create(m.path, quiet)
	must(t, err)
	t.Cleanup(m.close)
	return m
}

func (m *model) close() {
	if m.store != nil {
		must(m.t, m.store.Close())
		m.store = nil
	}
}

func (m *model) stage(fact *storagev1.Fact, specs ...[]byte) {
	m.at.Index += 2
	m.at.Revision++
	must(m.t, m.store.Stage(m.at.Index, &storagev1.Entry{Specs: specs, Transactions: []*storagev1.Transaction{
		{Revision: m.at.Revision, LastId: m.at.LastID, Facts: []*storagev1.Fact{fact}},
	}}))
}

func (m *model) add(kind storagev1.Kind, text string) key {
	m.at.LastID++
	k := key{kind, m.at.LastID}
	m.put(k, text)
	return k
}

func (m *model) put(k key, text string) {
	r := &storagev1.Record{Id: k.id, Revision: m.at.Revision + 1}
	switch k.kind {
	case storagev1.Kind_KIND_NAMESPACE:
		r.Object = &storagev1.Record_Namespace{Namespace: &v1.Namespace{Name: text}}
	case storagev1.Kind_KIND_PROFILE:
		r.Object = &storagev1.Record_Profile{Profile: &v1.Profile{Name: text}}
	case storagev1.Kind_KIND_NODE:
		r.Object = &storagev1.Record_Node{Node: &v1.Node{Name: text}}
	case storagev1.Kind_KIND_POD:
		r.Object = &storagev1.Record_Pod{Pod: &storagev1.Pod{Name: "p", SpecIndex: 1}}
	case storagev1.Kind_KIND_TASK:
		r.Object = &storagev1.Record_Task{Task: &storagev1.Task{Pod: &storagev1.Pod{Name: "p", SpecIndex: 1}, Message: text}}
	case storagev1.Kind_KIND_GROUP:
		r.Object = &storagev1.Record_Group{Group: &storagev1.Group{Spec: []byte(text)}}
	case storagev1.Kind_KIND_HOLD:
		r.Object = &storagev1.Record_Hold{Hold: &storagev1.Hold{Claims: []*storagev1.Hold_Claim{{Name: text}}}}
	case storagev1.Kind_KIND_CONTROL:
		r.Object = &storagev1.Record_Control{Control: &storagev1.Control{LostBeforeBrake: int32(len(text))}}
	default:
		r.Object = &storagev1.Record_Request{Request: &storagev1.Request{RequestId: text}}
	}
	m.stage(&storagev1.Fact{Change: &storagev1.Fact_Put{Put: r}}, []byte("another pod's"), []byte(text))
	m.want[k] = proto.CloneOf(r)
	for _, pod := range []*storagev1.Pod{m.want[k].GetPod(), m.want[k].GetTask().GetPod()} {
		if pod != nil {
			pod.Spec, pod.SpecIndex = []byte(text), 0
		}
	}
}

func (m *model) remove(k key) {
	m.stage(&storagev1.Fact{Change: &storagev1.Fact_Remove{Remove: &storagev1.Removal{Kind: k.kind, Id: k.id}}})
	delete(m.want, k)
}

func (m *model) fill(n int) {
	for i := range n {
		m.add(kinds[i%len(kinds)], fmt.Sprintf("record %d %s", i, strings.Repeat("x", 100)))
	}
}

func (m *model) keys() []key { return slices.SortedFunc(maps.Keys(m.want), key.compare) }

func (m *model) check(at Position, got records) {
	m.t.Helper()
	if at != m.at {
		m.t.Fatalf("position %+v, want %+v", at, m.at)
	}
	var want records
	for _, k := range m.keys() {
		want = append(want, m.want[k])
	}
	if !slices.EqualFunc(want, got, func(a, b *storagev1.Record) bool { return proto.Equal(a, b) }) {
		m.t.Fatalf("records (-want +got):\n%s", cmp.Diff(want, got, protocmp.Transform()))
	}
}

func (m *model) reopen() {
	m.t.Helper()
	m.close()
	var got records
	var err error
	m.store, err = Open(m.path, got.load, quiet)
	must(m.t, err)
	m.check(m.store.Position(), got)
}

func (m *model) snapshot() []byte {
	var buffer bytes.Buffer
	_, err := m.store.WriteSnapshot(&buffer)
	must(m.t, err)
	return buffer.Bytes()
}

// edit changes the closed file behind the store's back.
func (m *model) edit(change func(*bbolt.Tx) error) {
	m.close()
	db, err := bbolt.Open(m.path, 0o600, nil)
	must(m.t, err)
	must(m.t, errors.Join(db.Update(change), db.Close()))
}

// limitSize makes the disk look full, or with 0 not.
func (m *model) limitSize(bytes int) {
	m.store.fileMu.Lock()
	defer m.store.fileMu.Unlock()
	m.store.db.MaxSize = bytes
}

func TestRandomChangesSurviveFlushesAndRestarts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	m := newModel(t)
	for i := range 2000 {
		text := fmt.Sprint("value ", i)
		switch roll, keys := random.IntN(100), m.keys(); {
		case roll < 40 || len(keys) == 0:
			m.add(kinds[random.IntN(len(kinds))], text)
		case roll < 60:
			m.put(keys[random.IntN(len(keys))], text)
		case roll < 96:
			m.remove(keys[random.IntN(len(keys))])
		case roll < 99:
			must(t, m.store.Flush())
		default:
			m.reopen()
		}
	}
	m.reopen()
}

func TestASlowLoaderGetsEveryPodIntact(t *testing.T) {
	m := newModel(t)
	for i := range 2 * (batchesAhead + 2) * batchRecords {
		m.add(storagev1.Kind_KIND_POD, fmt.Sprint("spec ", i))
	}
	var got records
	at, err := m.store.Load(func(batch ...*storagev1.Record) error {
		time.Sleep(5 * time.Millisecond) // lets the decoder get as far ahead as it can
		return got.load(batch...)
	})
	must(t, err)
	m.check(at, got)
}

func TestFlushesInTheBackground(t *testing.T) {
	m := newModel(t)
	m.fill(3)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		var got records
		var at Position
		must(t, m.store.db.View(func(tx *bbolt.Tx) (err error) {
			at, err = loadRecords(tx, FirstLevel, got.load)
			return err
		}))
		if at == m.at || time.Now().After(deadline) {
			m.check(at, got)
			return
		}
	}
}

func TestOnlyTheLastChangeToARecordIsWritten(t *testing.T) {
	const pod = storagev1.Kind_KIND_POD
	put := func(id uint64, name string, replicas ...string) *storagev1.Fact {
		record := &storagev1.Record{Id: id, Object: &storagev1.Record_Pod{Pod: &storagev1.Pod{Name: name, Node: "on-" + name}}}
		fact := &storagev1.Fact{Change: &storagev1.Fact_Put{Put: record}, ReplicaNames: replicas}
		for _, name := range replicas {
			fact.ReplicaNodes = append(fact.ReplicaNodes, "on-"+name)
		}
		return fact
	}
	remove := func(id uint64) *storagev1.Fact {
		return &storagev1.Fact{Change: &storagev1.Fact_Remove{Remove: &storagev1.Removal{Kind: pod, Id: id}}}
	}
	c := newChanges(Position{LastID: 5})
	for _, fact := range []*storagev1.Fact{put(6, "a", "b", "c", "d"), remove(6), put(8, "later"), put(5, "stored"), remove(5), put(2, "old")} {
		c.addFact(fact, [][]byte{[]byte("spec")})
	}
	var got []string
	for next := range c.net(pod) {
		value, err := next.seal(new(storedPod))
		must(t, err)
		if value == nil {
			got = append(got, fmt.Sprint(next.id, " is removed"))
			continue
		}
		var r storagev1.Record
		must(t, boltfile.Unseal(value, &r))
		got = append(got, fmt.Sprintf("%d %s %s %s", r.Id, r.GetPod().Name, r.GetPod().Node, r.GetPod().Spec))
	}
	if want := []string{"2 old on-old spec", "5 is removed", "7 b on-b spec", "8 later on-later spec", "9 d on-d spec"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryKindAndPodFieldIsStored(t *testing.T) {
	if want := len(storagev1.Kind_name) - 1; len(kinds) != want || !slices.IsSorted(kinds) {
		t.Errorf("kinds is %v; the proto has %d", kinds, want)
	}
	pod := &storagev1.Pod{
		Namespace: "ns", Name: "p", SpecIndex: 1, Node: "n", Pin: "n", Adopted: true, Group: "g", Domain: "zone=a", Basis: 3,
		Replaces: &storagev1.Replacement{}, Set: 7, Cohort: 7, Eviction: &storagev1.Eviction{}, Own: &v1.Own{}, Overstayed: true,
		Generation: 2, Created: 5, Placed: 6, Restarted: true, Substitute: true, Move: &storagev1.Move{}, Failures: &storagev1.Failures{},
	}
	stored := new(storedPod).withSpec(&storagev1.Record{Object: &storagev1.Record_Pod{Pod: pod}}, []byte("spec")).GetPod().ProtoReflect()
	fields := stored.Descriptor().Fields()
	for i := range fields.Len() {
		if f := fields.Get(i); stored.Has(f) == (f.Name() == protoreflect.Name("spec_index")) {
			t.Errorf("a stored pod has %s: %v", f.Name(), stored.Has(f))
		}
	}
}

func TestEveryFieldOfATaskIsStored(t *testing.T) {
	task := &storagev1.Task{
		Pod: &storagev1.Pod{}, PodId: 1, State: v1.Task_STATE_READY, Message: "m", Ports: []*storagev1.Port{{}}, Address: "a",
		Restarts: 1, ExitCode: 1, Sequence: 1, Coheirs: []*v1.PodRef{{}}, Heir: &v1.PodRef{}, CreateTime: 1, StartTime: 1, ReadyTime: 1, StopTime: 1,
		Started: true, Waiting: true, Available: true, Settled: true, Outgoing: true, Stop: true, Overlap: true, Overdue: true, NodeLost: true, Holder: "h", Failing: true,
	}
	stored := new(storedPod).withSpec(&storagev1.Record{Object: &storagev1.Record_Task{Task: task}}, []byte("spec")).GetTask().ProtoReflect()
	for i, fields := 0, stored.Descriptor().Fields(); i < fields.Len(); i++ {
		if !stored.Has(fields.Get(i)) {
			t.Errorf("a stored task lacks %s", fields.Get(i).Name())
		}
	}
}

func TestBadFactsStageNothing(t *testing.T) {
	put := func(r *storagev1.Record) *storagev1.Fact {
		return &storagev1.Fact{Change: &storagev1.Fact_Put{Put: r}}
	}
	node := &storagev1.Record_Node{Node: &v1.Node{Name: "n"}}
	pod := &storagev1.Record_Pod{Pod: &storagev1.Pod{}}
	m := newModel(t)
	for name, fact := range map[string]*storagev1.Fact{
		"no change":       {},
		"no object":       put(&storagev1.Record{Id: 2}),
		"unknown removal": {Change: &storagev1.Fact_Remove{Remove: &storagev1.Removal{Kind: 99, Id: 2}}},
		"missing spec":    put(&storagev1.Record{Id: 2, Object: &storagev1.Record_Pod{Pod: &storagev1.Pod{SpecIndex: 1}}}),
		"id not given":    put(&storagev1.Record{Id: 3, Object: node}),

		"replicas of a node":     {Change: put(&storagev1.Record{Id: 1, Object: node}).Change, ReplicaNames: []string{"b"}, ReplicaNodes: []string{"n"}},
		"replica with no node":   {Change: put(&storagev1.Record{Id: 1, Object: pod}).Change, ReplicaNames: []string{"b"}},
		"replica's id not given": {Change: put(&storagev1.Record{Id: 2, Object: pod}).Change, ReplicaNames: []string{"b"}, ReplicaNodes: []string{"n"}},
	} {
		facts := []*storagev1.Fact{put(&storagev1.Record{Id: 1, Object: node}), fact}
		if m.store.Stage(1, &storagev1.Entry{Specs: [][]byte{nil}, Transactions: []*storagev1.Transaction{{Revision: 1, LastId: 2, Facts: facts}}}) == nil {
			t.Errorf("%s: staged", name)
		}
	}
	m.reopen()
}

func TestFailedFlushKeepsItsChanges(t *testing.T) {
	m := newModel(t)
	m.limitSize(1)
	gone := m.add(storagev1.Kind_KIND_POD, "released before the disk has room")
	m.add(storagev1.Kind_KIND_POD, strings.Repeat("x", 20<<20))
	if err := m.store.Flush(); err == nil || m.store.Err() == nil {
		t.Fatalf("flush to a full disk: %v, and Err is %v", err, m.store.Err())
	}
	m.remove(gone)
	m.fill(5)

	m.limitSize(0)
	must(t, m.store.Flush())
	must(t, m.store.Err())
	m.reopen()
}

func TestBackPressure(t *testing.T) {
	for name, relieve := range map[string]func(*model){
		"disk has room again": func(m *model) { m.limitSize(0) },
		"shutting down":       func(m *model) { m.store.Unblock() },
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t)
			m.limitSize(1)
			defer m.limitSize(0)
			m.store.WaitForRoom()
			m.add(storagev1.Kind_KIND_POD, strings.Repeat("x", maxUnflushedBytes))
			passed := make(chan struct{})
			go func() {
				m.store.WaitForRoom()
				close(passed)
			}()
			select {
			case <-passed:
				t.Fatal("there was room although nothing could be flushed")
			case <-time.After(100 * time.Millisecond):
			}
			relieve(m)
			<-passed
		})
	}
}

func TestOpenRefusesALockedFile(t *testing.T) {
	m := newModel(t)
	_, err := Open(m.path, new(records).load, quiet)
	if !errors.Is(err, boltfile.ErrLocked) || errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v, want a lock error", err)
	}
}

func TestOpenRefusesANewerFormat(t *testing.T) {
	m := newModel(t)
	m.edit(func(tx *bbolt.Tx) error {
		sealed, err := boltfile.Seal(&storagev1.Header{Format: format + 1})
		return errors.Join(err, tx.Bucket(metaBucket).Put(headerKey, sealed), tx.DeleteBucket([]byte("KIND_POD")))
	})
	if _, err := Open(m.path, new(records).load, quiet); !errors.Is(err, ErrNewerFormat) || errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v, want only ErrNewerFormat", err)
	}
}

func TestOpenNoticesDamage(t *testing.T) {
	truncate := func(size int64) func(*model) {
		return func(m *model) { must(m.t, os.Truncate(m.path, size)) }
	}
	flipIn := func(text string) func(*model) {
		return func(m *model) {
			data, err := os.ReadFile(m.path)
			must(m.t, err)
			if !bytes.Contains(data, []byte(text)) {
				m.t.Fatalf("the file has no %q to damage", text)
			}
			must(m.t, os.WriteFile(m.path, bytes.ReplaceAll(data, []byte(text), []byte(strings.ToUpper(text))), 0o600))
		}
	}
	pod := key{storagev1.Kind_KIND_POD, 5}
	for name, damage := range map[string]func(*model){
		"empty":          truncate(0),
		"cut in a page":  truncate(5000),
		"cut midway":     truncate(40_000),
		"flipped value":  flipIn("record 124 "),
		"flipped bucket": flipIn("meta"),
		"not bbolt":      func(m *model) { must(m.t, os.WriteFile(m.path, bytes.Repeat([]byte("text"), 20_000), 0o600)) },
		"lost record": func(m *model) {
			m.edit(func(tx *bbolt.Tx) error { return tx.Bucket([]byte(pod.kind.String())).Delete(pod.bytes()) })
		},
		"record under another key": func(m *model) {
			m.edit(func(tx *bbolt.Tx) error {
				b := tx.Bucket([]byte(pod.kind.String()))
				return errors.Join(b.Put(key{id: 3}.bytes(), bytes.Clone(b.Get(pod.bytes()))), b.Delete(pod.bytes()))
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t)
			m.fill(500)
			m.close()
			damage(m)
			if _, err := Open(m.path, new(records).load, quiet); !errors.Is(err, ErrDamaged) {
				t.Fatalf("got %v, want ErrDamaged", err)
			}
		})
	}
	if _, err := Open(filepath.Join(t.TempDir(), "absent"), nil, quiet); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

// The start of a page holds its structure, where damage makes bbolt misbehave.
func TestFlippedBitIsHarmlessOrNoticed(t *testing.T) {
	m := newModel(t)
	m.fill(300)
	must(t, m.store.Flush())
	var used int64
	must(t, m.store.db.View(func(tx *bbolt.Tx) error { used = tx.Size(); return nil }))
	m.close()
	intact, err := os.ReadFile(m.path)
	must(t, err)

	random, pageSize, noticed := rand.New(rand.NewPCG(3, 4)), os.Getpagesize(), 0
	for i := range 400 {
		data := bytes.Clone(intact[:used])
		// Pages 0 and 1 have checksums, and bbolt falls back from one to the other.
		page := 2 + random.IntN(len(data)/pageSize-2)
		data[page*pageSize+random.IntN(64)] ^= 1 << random.IntN(8)
		path := fmt.Sprint(m.path, i)
		must(t, os.WriteFile(path, data, 0o600))
		var got records
		s, err := Open(path, got.load, quiet)
		if errors.Is(err, ErrDamaged) {
			noticed++
			continue
		}
		must(t, err)
		m.check(s.Position(), got)
		must(t, s.Close())
	}
	if noticed == 0 {
		t.Error("no flip did any damage, so nothing was tested")
	}
}

// unsyncedDisk fails the last sync of each commit while failing is set.
type unsyncedDisk struct {
	disk.OS
	failing *atomic.Bool
}

func (d unsyncedDisk) Commit(path string, commit func() error) error {
	return d.OS.Commit(path, func() error {
		if err := commit(); err != nil || !d.failing.Load() {
			return err
		}
		return syscall.EIO
	})
}

func TestAFileIsGivenUpAfterAFailedSync(t *testing.T) {
	m := newModel(t)
	m.fill(5)
	var snapshot bytes.Buffer
	_, err := m.store.WriteSnapshot(&snapshot)
	must(t, err)
	m.close()

	var failing atomic.Bool
	told, options := make(chan error, 2), quiet
	options.Disk, options.Damaged = unsyncedDisk{failing: &failing}, func(err error) { told <- err }
	m.store, err = Open(m.path, new(records).load, options)
	must(t, err)
	at, want := m.at, maps.Clone(m.want)
	failing.Store(true)
	m.fill(5)
	first := m.store.Flush()
	failing.Store(false)
	_, snapshotErr := m.store.WriteSnapshot(io.Discard)
	for _, err := range []error{first, <-told, m.store.Flush(), snapshotErr} {
		if !errors.Is(err, disk.ErrSync) {
			t.Errorf("got %v, want ErrSync", err)
		}
	}

	_, err = m.store.Restore(&snapshot, new(records).load)
	must(t, err)
	m.at, m.want = at, want
	m.fill(5)
	m.reopen()
}

func TestAFileFromBeforeAKindWasAddedOpens(t *testing.T) {
	withoutBucket := func(m *model, kind storagev1.Kind) {
		m.edit(func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte(kind.String())) })
	}
	m := newModel(t)
	m.add(storagev1.Kind_KIND_NODE, "n")
	withoutBucket(m, storagev1.Kind_KIND_CONTROL)
	var err error
	m.store, err = Open(m.path, new(records).load, quiet)
	must(t, err)
	m.add(storagev1.Kind_KIND_CONTROL, "c")
	m.reopen()

	withoutBucket(m, storagev1.Kind_KIND_CONTROL)
	if _, err := Open(m.path, new(records).load, quiet); !errors.Is(err, ErrDamaged) {
		t.Errorf("with a bucket lost that had a record: %v", err)
	}
}
