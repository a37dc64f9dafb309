//go:build unix

package integration

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Both limits bind: a rack is full before its nodes are.
const (
	racks        = 4
	nodesPerRack = 3
	maxPerNode   = 2
	maxPerRack   = 5
	slots        = racks * maxPerRack

	callers = 64

	// Every keepEvery'th winner keeps its slot for good, until maxKept are taken.
	// So there are pods to lose, and the contest is for fewer and fewer slots.
	keepEvery = 12
	maxKept   = slots - 4
)

func rackOf(node string) string { return node[:len("r0")] }

func buildPod(name string) *v1.Pod {
	return &v1.Pod{Name: name, Spec: &v1.PodSpec{
		Labels: map[string]string{"job": "build"},
		Limits: []*v1.Limit{
			{Pods: "job=build", Max: proto.Int32(maxPerNode)},
			{Pods: "job=build", Max: proto.Int32(maxPerRack), Per: []string{"rack"}},
		},
	}}
}

// A contest is callers that compete for the slots of two limits, and the history of
// what they were told. Any failed call fails the test.
type contest struct {
	t     *testing.T
	names atomic.Int64

	mu      sync.Mutex
	history history
	kept    int
}

func newContest(t *testing.T, c *client.Client) *contest {
	t.Helper()
	req := &v1.ApplyRequest{}
	for i := range racks * nodesPerRack {
		name := fmt.Sprintf("r%d-n%d", i/nodesPerRack, i%nodesPerRack)
		req.Nodes = append(req.Nodes, &v1.Node{Name: name, Labels: map[string]string{"rack": rackOf(name)}})
	}
	if _, err := c.Apply(harness.Context(t), req); err != nil {
		t.Fatal(err)
	}
	return &contest{t: t}
}

// An awaiter waits until a count, such as contest.placed, has grown by n.
type awaiter func(count func() int, n int)

// run shares the clients among the callers, who contend for as long as during runs.
func (r *contest) run(clients []*client.Client, during func(awaiter)) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.t.Context())
	group, ctx := errgroup.WithContext(ctx)
	defer func() {
		cancel()
		_ = group.Wait() // for when during ends the test
	}()
	var over atomic.Bool
	for i := range callers {
		group.Go(func() error {
			for !over.Load() {
				if err := r.turn(ctx, clients[i%len(clients)]); err != nil {
					return err
				}
			}
			return nil
		})
	}

	during(func(count func() int, n int) {
		r.t.Helper()
		// A slow machine may take long over it; only a standstill is a failure.
		for goal, seen := count()+n, count(); seen < goal; seen = count() {
			harness.Eventually(r.t, "the contest to go on", func() error {
				if ctx.Err() != nil {
					r.t.Fatal(context.Cause(ctx))
				}
				if count() == seen {
					return fmt.Errorf("it stands still with %d of %d to go", goal-seen, n)
				}
				return nil
			})
		}
	})
	over.Store(true)
	if err := group.Wait(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *contest) placed() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.history.grants)
}

func (r *contest) answered() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.history.grants) + len(r.history.denials)
}

// turn asks for a slot and, if it wins one, reads it back and gives it up.
func (r *contest) turn(ctx context.Context, c *client.Client) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	won, err := r.ask(ctx, c)
	if won == nil || r.keeps() {
		return err
	}

	got, err := c.GetPod(ctx, &v1.GetPodRequest{Name: won.pod})
	if err != nil {
		return fmt.Errorf("read back %s: %w", won.pod, err)
	}
	if s := got.GetPod().GetStatus(); s.GetNode() != won.node || s.GetUid() != won.uid {
		return fmt.Errorf("%s was placed on %s with uid %s, and now is %v", won.pod, won.node, won.uid, s)
	}

	won.releasing = time.Now()
	released, err := c.Release(ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: won.pod, Uid: won.uid}}})
	if err != nil {
		return fmt.Errorf("release %s: %w", won.pod, err)
	}
	if len(released.GetReleased()) != 1 {
		return fmt.Errorf("%s was gone before its release", won.pod)
	}
	won.until = released.GetRevision()
	return nil
}

// ask asks for a slot and records the answer. It returns nil if there was none.
func (r *contest) ask(ctx context.Context, c *client.Client) (*grant, error) {
	pod := buildPod(fmt.Sprint("build-", r.names.Add(1)))
	resp, err := c.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{pod}, NoQueue: true})
	if err != nil {
		return nil, fmt.Errorf("place %s: %w", pod.GetName(), err)
	}
	a := answer{pod: pod.GetName(), answered: time.Now(), revision: resp.GetRevision()}
	s := resp.GetPods()[0].GetStatus()

	r.mu.Lock()
	defer r.mu.Unlock()
	if s.GetNode() == "" {
		r.history.denials = append(r.history.denials, a)
		return nil, nil
	}
	won := &grant{answer: a, node: s.GetNode(), uid: s.GetUid()}
	r.history.grants = append(r.history.grants, won)
	return won, nil
}

func (r *contest) keeps() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	keep := r.kept < min(maxKept, len(r.history.grants)/keepEvery)
	if keep {
		r.kept++
	}
	return keep
}

// fill takes slots until one is denied.
func (r *contest) fill(c *client.Client) {
	r.t.Helper()
	for range slots + 1 {
		won, err := r.ask(harness.Context(r.t), c)
		if err != nil {
			r.t.Fatal(err)
		}
		if won == nil {
			return
		}
	}
	r.t.Fatalf("placed more than %d pods in a row", slots)
}

// check judges the history, and the pods that the cluster lists against it.
func (r *contest) check(c *client.Client) {
	r.t.Helper()
	if err := r.history.check(listPods(r.t, c)); err != nil {
		r.t.Fatal(err)
	}
}
