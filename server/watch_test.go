package server

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/watch"
)

// A mirror is a watcher that keeps the pods that it is told of, and checks the
// rules of the stream as it goes.
type mirror struct {
	t      testing.TB
	stream grpc.ServerStreamingClient[v1.WatchResponse]
	cancel func()

	revision          uint64
	pods              map[string]bool
	events            []string // since the last resync, such as "+web" and "-web"
	resyncs, messages int
}

func (m *member) watch(r *v1.WatchRequest) *mirror {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), 2*time.Minute)
	m.t.Cleanup(cancel)
	stream, err := m.Watch(ctx, r)
	must(m.t, err)
	return &mirror{t: m.t, stream: stream, cancel: cancel, revision: r.AfterRevision, pods: map[string]bool{}}
}

func (w *mirror) receive() error {
	w.t.Helper()
	message, err := w.stream.Recv()
	if err != nil {
		return err
	}
	if size := proto.Size(message); size > 1<<20+64<<10 {
		w.t.Errorf("a message has %d bytes", size)
	}
	if w.messages++; message.Resync {
		w.resyncs++
		w.revision, w.events, w.pods = 0, nil, map[string]bool{}
	}
	for _, e := range message.Events {
		if e.Revision <= w.revision || message.Revision != 0 && e.Revision > message.Revision {
			w.t.Errorf("an event of revision %d came between %d and %d", e.Revision, w.revision, message.Revision)
		}
		switch name := e.GetPod().GetName(); {
		case name == "":
		case e.Removed:
			delete(w.pods, name)
			w.events = append(w.events, "-"+name)
		default:
			w.pods[name] = true
			w.events = append(w.events, "+"+name)
		}
	}
	if message.Revision != 0 {
		if message.Revision < w.revision {
			w.t.Errorf("the revision went from %d back to %d", w.revision, message.Revision)
		}
		w.revision = message.Revision
	}
	return nil
}

// started waits for the first message.
func (w *mirror) started() *mirror {
	w.t.Helper()
	must(w.t, w.receive())
	return w
}

func (w *mirror) reach(revision uint64) {
	w.t.Helper()
	for w.revision < revision {
		must(w.t, w.receive())
	}
}

func (w *mirror) end() (err error) {
	for err == nil {
		err = w.receive()
	}
	return err
}

func (w *mirror) expect(resyncs int, events ...string) {
	w.t.Helper()
	if w.resyncs != resyncs || !slices.Equal(w.events, events) {
		w.t.Fatalf("got %d resyncs and %v, want %d and %v", w.resyncs, w.events, resyncs, events)
	}
}

func (m *member) revision() (revision uint64) {
	m.t.Helper()
	m.retry(func() (err error) {
		revision, err = m.services.Router.CommittedRevision(m.t.Context())
		return err
	})
	return revision
}

func (m *member) placePods(pods ...*v1.Pod) {
	m.t.Helper()
	m.retry(func() error {
		_, err := m.Place(m.t.Context(), &v1.PlaceRequest{Pods: pods})
		return err
	})
}

func (m *member) release(name string) {
	m.t.Helper()
	m.retry(func() error {
		_, err := m.Release(m.t.Context(), &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: name}}})
		return err
	})
}

func (m *member) apply(r *v1.ApplyRequest) {
	m.t.Helper()
	m.retry(func() error {
		_, err := m.Apply(m.t.Context(), r)
		return err
	})
}

func pinned(name, node string) *v1.Pod { return &v1.Pod{Name: name, Node: node, Spec: &v1.PodSpec{}} }

// bulky returns pods that take 32 KiB each.
func bulky(prefix string, n int) (pods []*v1.Pod) {
	spec := &v1.PodSpec{Annotations: map[string]string{"a": strings.Repeat("x", 32<<10)}}
	for _, name := range names(prefix, n) {
		pods = append(pods, &v1.Pod{Name: name, Spec: spec})
	}
	return pods
}

func TestWatchFromEveryMember(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{})
		leader, _ := c.roles()
		var watches []*mirror
		var want []string
		for _, m := range c.members {
			// The state that a watch starts with has every write acknowledged before.
			name := "before-" + m.config.Name
			leader.place(name)
			want = append(want, "+"+name)
			w := m.watch(&v1.WatchRequest{}).started()
			w.expect(1, want...)
			watches = append(watches, w)
		}
		leader.place("after")
		leader.release("before-a")
		for _, w := range watches {
			w.reach(leader.revision())
			w.expect(1, append(want, "+after", "-before-a")...)
		}
	})
}

func TestListThenWatchMissesNothing(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{})
		leader, followers := c.roles()
		var writing sync.WaitGroup
		for writer := range 4 {
			writing.Go(func() {
				for i, name := range names(fmt.Sprint("w", writer), 30) {
					if leader.place(name); i%3 == 0 {
						leader.release(name)
					}
				}
			})
		}
		defer writing.Wait()
		eventually(t, "there are several pages", func() bool { return len(leader.pods(false)) > 12 })

		page, listed := &v1.ListPodsResponse{}, map[string]bool{}
		for more := true; more; more = page.NextPageToken != "" {
			request := &v1.ListPodsRequest{PageSize: 5, PageToken: page.NextPageToken}
			leader.retry(func() (err error) {
				page, err = leader.ListPods(t.Context(), request)
				return err
			})
			for _, p := range page.Pods {
				listed[p.Name] = true
			}
		}
		w := followers[0].watch(&v1.WatchRequest{AfterRevision: page.Revision})
		w.pods = listed
		writing.Wait()
		w.reach(leader.revision())
		want := leader.pods(false)
		if w.resyncs != 0 || len(w.pods) != len(want) || slices.ContainsFunc(want, func(name string) bool { return !w.pods[name] }) {
			t.Errorf("after %d resyncs the watcher has %v, want %v", w.resyncs, w.pods, want)
		}
	})
}

func TestNodeWatch(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{}, tuning{progressInterval: time.Hour, watchLimits: watch.Limits{Watchers: 9, Revisions: 5, Bytes: 1 << 20}})
		m.apply(&v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n2"}}})
		start := m.revision()
		m.placePods(pinned("early", "n2"), pinned("other", "n1"))

		t.Log("it can start before its node had a watcher")
		w := m.watch(&v1.WatchRequest{Node: "n2", AfterRevision: start}).started()
		w.expect(0, "+early")

		t.Log("changes elsewhere send it nothing, and do not leave it behind")
		for _, name := range names("elsewhere", 20) {
			m.placePods(pinned(name, "n1"))
		}
		m.release("early")
		w.reach(m.revision())
		w.expect(0, "+early", "-early")
		if w.messages != 2 {
			t.Errorf("got %d messages, want 2", w.messages)
		}

		t.Log("one that missed a forgotten change to its node starts over")
		for _, name := range names("later", 6) {
			m.placePods(pinned(name, "n1"))
		}
		m.watch(&v1.WatchRequest{Node: "n2", AfterRevision: w.revision - 1}).started().expect(1)
		m.watch(&v1.WatchRequest{Node: "n2", AfterRevision: w.revision}).started().expect(0)
	})
}

func TestFilteredWatchReportsProgress(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{}, tuning{progressInterval: 20 * time.Millisecond})
		for _, request := range []*v1.WatchRequest{{Node: "n2"}, {Namespace: "other"}, {Selector: "app=web"}} {
			w := m.watch(request).started()
			m.place(fmt.Sprint("unseen-", w.revision))
			w.reach(m.revision())
			w.expect(1)
		}
	})
}

func TestWatchSplitsLargeRevisionsAndStates(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		live := m.watch(&v1.WatchRequest{AfterRevision: m.revision()}).started()
		m.placePods(bulky("p", 100)...)
		for _, w := range []*mirror{live, m.watch(&v1.WatchRequest{})} {
			// Stopping at the first resume point shows that no part carries one.
			w.reach(m.revision())
			if len(w.pods) != 100 || len(w.events) != 100 || w.messages < 4 {
				t.Errorf("got %d pods in %d events and %d messages", len(w.pods), len(w.events), w.messages)
			}
		}
	})
}

func TestStalledWatcherDelaysNobodyAndResyncs(t *testing.T) {
	simulate(t, func(t *world) {
		const limit = 2 << 20
		m := startTuned(t, Config{}, tuning{watchLimits: watch.Limits{Watchers: 9, Revisions: 1000, Bytes: limit}})
		start := m.revision()
		// A window that is set does not grow, so the server soon blocks in Send.
		slow := &member{t: t, SchedulerServiceClient: v1.NewSchedulerServiceClient(m.connect(grpc.WithInitialWindowSize(1 << 16)))}
		stalled := slow.watch(&v1.WatchRequest{AfterRevision: start}).started()
		prompt := m.watch(&v1.WatchRequest{AfterRevision: start}).started()
		for i := range 20 {
			m.placePods(bulky(fmt.Sprint("p", i), 10)...)
			prompt.reach(m.revision())
		}
		stalled.reach(m.revision())
		if prompt.resyncs != 0 || len(prompt.pods) != 200 || stalled.resyncs != 1 || len(stalled.pods) != 200 {
			t.Errorf("the prompt watcher has %d pods after %d resyncs, and the stalled one %d after %d",
				len(prompt.pods), prompt.resyncs, len(stalled.pods), stalled.resyncs)
		}
	})
}

func TestWatchResyncsAfterARestart(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		m.place("a")
		m.place("b")
		last := m.revision()
		m.shutDown()
		m.start()
		m.awaitHealth(serving)
		m.watch(&v1.WatchRequest{AfterRevision: last - 1}).started().expect(1, "+a", "+b")
		m.watch(&v1.WatchRequest{AfterRevision: last}).started().expect(0)
	})
}

func TestWatchResyncsAfterASnapshotRestore(t *testing.T) {
	simulate(t, func(t *world) {
		c := newTrio(t, Config{SnapshotEntries: 5, TrailingEntries: consensus.MinTrailingEntries})
		// Its long timeout makes the laggard sit out the partition with its watches open.
		laggard, writer := c.members[2], c.members[0]
		laggard.config.ElectionTimeout = time.Minute
		c.start()
		writer.place("released")
		all, node := laggard.watch(&v1.WatchRequest{}).started(), laggard.watch(&v1.WatchRequest{Node: "n1"}).started()
		c.isolate(laggard)
		behind := laggard.lastIndex()
		writer.release("released")
		var want []string
		for _, name := range names("p", 50+consensus.MinTrailingEntries) {
			writer.place(name)
			want = append(want, "+"+name)
		}
		for _, m := range c.members[:2] {
			eventually(t, "the entries it needs are gone", func() bool { return m.logStartsAfter(behind + consensus.MinTrailingEntries) })
		}
		c.heal()
		for _, w := range []*mirror{all, node} {
			w.reach(writer.revision())
			w.expect(2, want...)
		}
	})
}

func TestMemberBehindTheWatcherWaits(t *testing.T) {
	simulate(t, func(t *world) {
		leader, followers := startTrio(t, steady).roles()
		release := followers[0].lockState()
		leader.place("seen-1", "seen-2")
		w := followers[0].watch(&v1.WatchRequest{AfterRevision: leader.revision()}).started()
		release()
		leader.place("new")
		w.reach(leader.revision())
		w.expect(0, "+new")
	})
}

// If it waited, the cluster could get to that revision with another history.
func TestRevisionThatTheClusterNeverHadResyncsAtOnce(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{}, tuning{progressInterval: time.Hour})
		m.place("a")
		m.watch(&v1.WatchRequest{AfterRevision: m.revision() + 1}).started().expect(1, "+a")
	})
}

func TestWatchRefusals(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{}, tuning{watchLimits: watch.Limits{Watchers: 2, Revisions: 9, Bytes: 1 << 20}})
		expectReason(t, m.watch(&v1.WatchRequest{Selector: "a in ("}).end(), v1.ErrorReason_ERROR_REASON_INVALID)
		m.watch(&v1.WatchRequest{}).started()
		second := m.watch(&v1.WatchRequest{Node: "n1"}).started()
		expectReason(t, m.watch(&v1.WatchRequest{}).end(), v1.ErrorReason_ERROR_REASON_OVERLOADED)
		second.cancel()
		eventually(t, "there is room again", func() bool { return m.watch(&v1.WatchRequest{}).receive() == nil })
	})
}

func TestWatchEndsWhenTheMemberIsCutOff(t *testing.T) {
	simulate(t, func(t *world) {
		c := newTrio(t, Config{})
		for _, m := range c.members {
			m.tuning.progressInterval = time.Hour
		}
		c.start()
		leader, followers := c.roles()
		cut, kept := leader.watch(&v1.WatchRequest{}).started(), followers[0].watch(&v1.WatchRequest{}).started()
		c.isolate(leader)
		expectReason(t, cut.end(), v1.ErrorReason_ERROR_REASON_NO_LEADER)
		expectReason(t, leader.watch(&v1.WatchRequest{AfterRevision: cut.revision}).receive(), v1.ErrorReason_ERROR_REASON_NO_LEADER)

		t.Log("the majority's watchers ride out the election")
		followers[1].place("after")
		kept.reach(followers[1].revision())
		kept.expect(1, "+after")
	})
}

func TestCloseEndsWatches(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		slow := &member{t: t, SchedulerServiceClient: v1.NewSchedulerServiceClient(m.connect(grpc.WithInitialWindowSize(1 << 16)))}
		stalled := slow.watch(&v1.WatchRequest{}).started()
		m.placePods(bulky("p", 100)...)
		idle := m.watch(&v1.WatchRequest{Node: "n2"}).started()
		must(t, m.Close())
		expectReason(t, idle.end(), v1.ErrorReason_ERROR_REASON_NO_LEADER)
		if err := stalled.end(); len(stalled.pods) == 100 {
			t.Errorf("the watcher did not stall, and ended with %v", err)
		}
	})
}
