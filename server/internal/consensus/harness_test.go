package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/testing/memnet"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/listener"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func names(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprintf("%s-%05d", prefix, i)
	}
	return all
}

// simulate runs a test in simulated time.
func simulate(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // the clock stops with the test, and Raft leaves goroutines asleep
		test(t)
	})
}

// A member is a Node with its files and its port, and nothing above it.
type member struct {
	*Node    // nil while it is down
	t        *testing.T
	network  *memnet.Network
	name     string
	path     string
	founders map[string]string
	settings Compaction
	stop     func()
}

type cluster []*member

func startCluster(t *testing.T, compaction Compaction, names ...string) (c cluster) {
	network, founders := memnet.New(), map[string]string{}
	compaction.SnapshotEntries = 8192
	for _, name := range names {
		founders[name] = network.FreeAddress()
		c = append(c, &member{t: t, network: network, name: name, path: t.TempDir(), founders: founders, settings: compaction})
	}
	for _, m := range c {
		m.start()
		t.Cleanup(m.shutDown)
	}
	return c
}

func (m *member) start() {
	log, metrics, address := slog.New(slog.DiscardHandler), telemetry.NewMetrics(), m.founders[m.name]
	port, err := listener.Listen(listener.Options{Address: address, Machine: m.network.Machine(), Metrics: metrics, Warnings: &telemetry.Warnings{Log: log}})
	must(m.t, err)
	dir, err := datadir.Open(datadir.Options{
		Path: m.path, Name: m.name, Advertise: address, Founders: m.founders, FeatureLevel: raftfsm.FeatureLevel,
		Disk: disk.OS{}, Log: log, RaftLog: NewLogger(log),
	})
	must(m.t, err)
	node, err := Start(Options{
		Dir: dir, Listener: port.Raft(), Advertise: address, Dial: m.network.Dial, ElectionTimeout: time.Second,
		Compaction: m.settings, Log: log, RaftLog: NewLogger(log), Metrics: metrics,
	})
	must(m.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { port.Serve(listener.Checks{Raft: node.Accept}) })
	running.Go(func() { node.CompactLog(ctx) })
	m.Node, m.stop = node, func() {
		cancel()
		err := errors.Join(port.Close(), node.Stop())
		running.Wait()
		must(m.t, errors.Join(err, dir.Close()))
	}
}

func (m *member) shutDown() {
	if m.Node != nil {
		m.Node = nil
		m.stop()
	}
}

// roles waits for a leader that has applied every earlier entry.
func (c cluster) roles() (leader *member, followers cluster) {
	t := c[0].t
	eventually(t, "one leads", func() bool {
		i := slices.IndexFunc(c, func(m *member) bool { return m.Node != nil && m.Barrier(t.Context(), m.Term()) == nil })
		if i >= 0 {
			leader, followers = c[i], slices.Delete(slices.Clone(c), i, i+1)
		}
		return i >= 0
	})
	return leader, followers
}

// tryPlace commits an entry that adds a pod.
func (m *member) tryPlace(name string) error {
	at := m.Dir.FSM.Position()
	pod := &storagev1.Record{Id: at.LastID + 1, Revision: at.Revision + 1, Object: &storagev1.Record_Pod{
		Pod: &storagev1.Pod{Namespace: "default", Name: name},
	}}
	data, err := raftfsm.Encode(&storagev1.Entry{BaseRevision: at.Revision, Specs: [][]byte{nil}, Transactions: []*storagev1.Transaction{
		{Revision: pod.Revision, LastId: pod.Id, Facts: []*storagev1.Fact{{Change: &storagev1.Fact_Put{Put: pod}}}},
	}}, m.Term())
	must(m.t, err)
	return m.Append(m.t.Context(), data)
}

func (m *member) place(names ...string) {
	m.t.Helper()
	for _, name := range names {
		must(m.t, m.tryPlace(name))
	}
}

func (m *member) awaitPods(want ...string) {
	m.t.Helper()
	eventually(m.t, m.name+" has the pods", func() (same bool) {
		must(m.t, m.Dir.FSM.With(func(s *placement.State) {
			same = s.Pods.Len() == len(want) && !slices.ContainsFunc(want, func(name string) bool { return s.Pod("default", name) == nil })
		}))
		return same
	})
}

// compactAway takes a snapshot that leaves no entry so far in the log, or in its cache.
func (m *member) compactAway() {
	m.t.Helper()
	last := m.raft.LastIndex()
	for range cachedEntries {
		must(m.t, m.Barrier(m.t.Context(), m.Term()))
	}
	must(m.t, m.TakeSnapshot())
	if first, _ := m.Dir.Log.FirstIndex(); first <= last {
		m.t.Fatalf("the log still starts at %d", first)
	}
}
