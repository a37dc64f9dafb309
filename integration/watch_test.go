//go:build unix

package integration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A change is what one revision did to one pod.
type change struct {
	Revision uint64
	Pod      string
	Removed  bool
}

// A churn is callers that place and release pods, and the changes they were told of.
type churn struct {
	t       *testing.T
	stopped atomic.Bool
	callers sync.WaitGroup

	mu      sync.Mutex
	changes []change
}

func startChurn(t *testing.T, c *client.Client) *churn {
	ch := &churn{t: t}
	t.Cleanup(func() { ch.stop() })
	for caller := range 3 {
		ch.callers.Go(func() {
			for turn := 0; !ch.stopped.Load(); turn++ {
				if err := ch.turn(t.Context(), c, caller, turn); err != nil && t.Context().Err() == nil {
					t.Errorf("caller %d: %v", caller, err)
					return
				}
				time.Sleep(10 * time.Millisecond) // so a watcher that moves stays within what members remember
			}
		})
	}
	return ch
}

// turn places two pods in one revision, and releases the two of five turns ago.
// Their names go round, so changes fall on both sides of any page's end.
func (ch *churn) turn(ctx context.Context, c *client.Client, caller, turn int) error {
	name := func(prefix string, turn int) string { return fmt.Sprintf("%s%d-%d", prefix, turn%10, caller) }
	placed, err := c.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: name("a", turn)}, {Name: name("b", turn)}}})
	if err != nil {
		return err
	}
	released, err := c.Release(ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: name("a", turn+5)}, {Name: name("b", turn+5)}}})
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for _, pod := range placed.GetPods() {
		ch.changes = append(ch.changes, change{placed.GetRevision(), pod.GetName(), false})
	}
	for _, ref := range released.GetReleased() {
		ch.changes = append(ch.changes, change{released.GetRevision(), ref.GetName(), true})
	}
	return err
}

func (ch *churn) count() int {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return len(ch.changes)
}

// stop returns every change, in order.
func (ch *churn) stop() []change {
	ch.stopped.Store(true)
	ch.callers.Wait()
	slices.SortStableFunc(ch.changes, func(a, b change) int { return cmp.Compare(a.Revision, b.Revision) })
	return ch.changes
}

// awaitGrowth waits until count has grown by n.
func awaitGrowth(t *testing.T, what string, n int, count func() int) {
	t.Helper()
	want := count() + n
	harness.Eventually(t, what, func() error {
		if got := count(); got < want {
			return fmt.Errorf("at %d of %d", got, want)
		}
		return nil
	})
}

// lastPod is placed to show watchers that they have seen everything.
const lastPod = "last"

// followUntilLast gives each change of a pod to see. A resync is an error.
func followUntilLast(ctx context.Context, c *client.Client, after uint64, see func(*v1.Event)) error {
	for changes, err := range c.Follow(ctx, &v1.WatchRequest{AfterRevision: after, Namespace: "default"}) {
		if err != nil {
			return err
		}
		if changes.GetResync() {
			return fmt.Errorf("a resync at revision %d", changes.GetRevision())
		}
		for _, e := range changes.GetEvents() {
			if e.GetPod().GetName() == lastPod {
				return nil
			}
			see(e)
		}
	}
	return errors.New("the watch ended with no error")
}

func TestMovedWatcherSeesEveryChangeOnce(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	c := cluster.Client()
	addNodes(t, c, "n1")
	start := cluster.Leader().Status().GetRevision()

	var target atomic.Value // of the newest stream
	watcher := cluster.Members[0].Client(client.WithDialOptions(grpc.WithStreamInterceptor(func(
		ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		target.Store(cc.Target())
		return open(ctx, desc, cc, method, opts...)
	})))
	var (
		got   []change
		seen  atomic.Int64
		ended = make(chan error, 1)
	)
	go func() {
		ended <- followUntilLast(t.Context(), watcher, start, func(e *v1.Event) {
			got = append(got, change{e.GetRevision(), e.GetPod().GetName(), e.GetRemoved()})
			seen.Add(1)
		})
	}()
	churn := startChurn(t, c)
	// awaitWatcher returns the watcher's member, once it has seen new changes.
	awaitWatcher := func() *harness.Member {
		t.Helper()
		awaitGrowth(t, "the watcher", churn.count()-int(seen.Load())+100, func() int {
			if len(ended) > 0 {
				t.Fatal(<-ended)
			}
			return int(seen.Load())
		})
		return cluster.Members[slices.IndexFunc(cluster.Members, func(m *harness.Member) bool {
			return strings.HasSuffix(target.Load().(string), m.Address)
		})]
	}

	for _, fault := range []struct {
		name     string
		victim   func() *harness.Member
		do, undo func(*harness.Member)
	}{
		{"the one member it was given is killed", awaitWatcher, (*harness.Member).Kill, (*harness.Member).Start},
		{"the leader is killed", cluster.Leader, (*harness.Member).Kill, (*harness.Member).Start},
		{"its member is stopped", awaitWatcher, (*harness.Member).Stop, (*harness.Member).Start},
		{"its member is frozen", awaitWatcher, (*harness.Member).Pause, (*harness.Member).Resume},
	} {
		t.Log(fault.name)
		victim := fault.victim()
		fault.do(victim)
		if awaitWatcher() == victim {
			t.Fatalf("the watcher is still on member %s", victim.Name)
		}
		fault.undo(victim)
		awaitGrowth(t, "member "+victim.Name+" to rejoin", 1, func() int { return int(victim.Status().GetRevision()) })
	}

	want := churn.stop()
	place(t, c, &v1.Pod{Name: lastPod})
	select {
	case err := <-ended:
		if err != nil {
			t.Fatal(err)
		}
	case <-time.After(harness.Patience):
		t.Fatal("the watcher did not see the last pod")
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("changes (-acknowledged +watched):\n%s", diff)
	}
	t.Logf("%d changes", len(got))
}

func TestListThenWatchMissesNothing(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	c, ctx := cluster.Client(), harness.Context(t)
	addNodes(t, c, "n1")
	churn := startChurn(t, c)
	awaitGrowth(t, "some pods", 50, churn.count)

	// Each member is listed, from its own state, with writes between the pages.
	var lists []*v1.ListPodsResponse
	for _, m := range cluster.Members {
		awaitGrowth(t, "member "+m.Name+" to keep up", 1, func() int { return int(m.Status().GetRevision()) })
		slow := m.Client(client.WithDialOptions(grpc.WithUnaryInterceptor(func(
			ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
		) error {
			if method == v1.SchedulerService_ListPods_FullMethodName {
				awaitGrowth(t, "writes between pages", 4, churn.count)
			}
			return invoke(ctx, method, req, reply, cc, opts...)
		})))
		for _, stale := range []bool{true, false} {
			list, err := slow.AllPods(ctx, &v1.ListPodsRequest{PageSize: 4, Stale: stale})
			if err != nil {
				t.Fatal(err)
			}
			lists = append(lists, list)
		}
	}
	all := churn.stop()
	want := map[string]string{}
	for _, pod := range listPods(t, c) {
		want[pod.GetName()] = pod.GetStatus().GetUid()
	}
	place(t, c, &v1.Pod{Name: lastPod})

	for i, list := range lists {
		mirror := map[string]string{}
		for _, pod := range list.GetPods() {
			mirror[pod.GetName()] = pod.GetStatus().GetUid()
		}
		var watched []change
		err := followUntilLast(ctx, cluster.Members[i%3].Client(), list.GetRevision(), func(e *v1.Event) {
			watched = append(watched, change{e.GetRevision(), e.GetPod().GetName(), e.GetRemoved()})
			if mirror[e.GetPod().GetName()] = e.GetPod().GetStatus().GetUid(); e.GetRemoved() {
				delete(mirror, e.GetPod().GetName())
			}
		})
		if err != nil {
			t.Fatal(err)
		}
		if !maps.Equal(mirror, want) {
			t.Errorf("list %d and its watch add up to %v, want %v", i, mirror, want)
		}
		checkNothingFellBetween(t, all, list, watched)
	}
}

// checkNothingFellBetween finds misses that later changes would hide. It checks
// that the watch has every change after the list's revision, and that each pod is
// listed as it was at some time since then.
func checkNothingFellBetween(t *testing.T, all []change, list *v1.ListPodsResponse, watched []change) {
	t.Helper()
	cut, _ := slices.BinarySearchFunc(all, list.GetRevision()+1, func(c change, r uint64) int { return cmp.Compare(c.Revision, r) })
	if diff := gocmp.Diff(all[cut:], watched, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("changes after revision %d (-acknowledged +watched):\n%s", list.GetRevision(), diff)
	}
	standing := map[string]change{}
	for _, c := range all[:cut] {
		standing[c.Pod] = c
	}
	for _, pod := range list.GetPods() {
		placed := change{pod.GetStatus().GetRevision(), pod.GetName(), false}
		if standing[placed.Pod] != placed && !slices.Contains(watched, placed) {
			t.Errorf("the list at revision %d has %v, which was gone by then", list.GetRevision(), placed)
		}
		delete(standing, placed.Pod)
	}
	for name, c := range standing {
		if !c.Removed && !slices.ContainsFunc(watched, func(later change) bool { return later.Pod == name }) {
			t.Errorf("neither the list at revision %d nor its watch has %v", list.GetRevision(), c)
		}
	}
}
