package engine

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestPromisesHoldOverTime(t *testing.T) {
	longTest(t)
	for seed := range *worlds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			g := newGame(t, seed, 3+seed%7, 20)
			g.copies = seed%3 == 0
			watcher := g.startWatcher()
			for range 80 {
				g.stepInTime()
				watcher.compare()
			}
		})
	}
}

// State.Check finds any pod that sleeps although the holds let it in.
func TestPromisesHoldOverTimeWithHolds(t *testing.T) {
	longTest(t)
	for seed := range *worlds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			g := newGame(t, 1000+seed, 3+seed%4, 30)
			g.setHolds(true)
			for range 80 {
				g.stepInTime()
			}
		})
	}
}

// stepInTime makes a random request or lets time pass, and checks the promises.
func (g *game) stepInTime() {
	request, before := g.requestInTime(), worldOf(g.leader)
	defer func() {
		if g.Failed() {
			g.Logf("after %T %v", request, request)
		}
	}()
	if g.chance(10) {
		g.loseBatch(request, g.requestInTime())
	}
	if g.chance(5) {
		g.failOver()
	}
	var refusal *apierror.Error
	if _, err := g.try(request); err != nil && !errors.As(err, &refusal) {
		g.Fatal(err)
	}
	g.drain()
	if _, beats := request.(*v1.HeartbeatRequest); beats {
		g.wait(2 * time.Second)
	}

	g.check()
	after := worldOf(g.leader)
	if !recordsFacts(request) {
		g.expectStillSound(before, after)
	}
	if g.leader.Holds.Len() == 0 {
		g.expectNothingPlaceable(after)
		g.expectGroupsInLine(after)
		g.expectEnforced(after)
	}
	g.expectDataInPlace(before, after, request)
}

func (d *dice) groupName() string { return pick(d, "g", "h", "i") }

func (d *dice) group() *v1.Group {
	g := &v1.Group{Name: d.groupName(), Spec: proto.CloneOf(d.spec()), Sticky: d.chance(20), Replicas: d.maybe(70, 0, 7)}
	if d.chance(50) {
		g.Spec.Peers = ""
	}
	g.Enforce, g.Together = !g.GetSticky() && d.chance(30), g.Replicas != nil && d.chance(20)
	g.Spec.Preempt, g.StrictNodes = d.chance(20), d.chance(15)
	if d.chance(15) {
		g.Spec.NumberLabel, g.FirstNumber = "extra", pick[int32](d, 0, 8)
	}
	switch {
	case g.Replicas == nil && d.chance(50):
		g.Each = &v1.Each{Per: pick(d, []string{"zone"}, []string{"zone", "rack"}), Count: d.maybe(40, 1, 2)}
	case g.Replicas == nil:
		g.Each = &v1.Each{Overrides: []*v1.Each_Override{{Nodes: "disk=ssd", Count: d.maybe(100, 0, 2)}}}
	case d.chance(25):
		g.Spec.Limits = append(g.Spec.Limits, &v1.Limit{Per: d.per(), MaxPercent: d.maybe(100, 20, 60)})
	}
	return g
}

func (g *game) requestInTime() proto.Message {
	switch n := g.IntN(100); {
	case n < 18:
		return &v1.ApplyRequest{Groups: []*v1.Group{g.group()}, DryRun: g.chance(5)}
	case n < 26:
		return &v1.ScaleRequest{Group: &v1.GroupRef{Name: g.groupName()}, Replicas: g.maybe(100, 0, 9)}
	case n < 28:
		return &v1.DeleteRequest{Groups: []*v1.GroupRef{{Name: g.groupName()}}}
	case n < 36:
		return &v1.UpdatePodsRequest{Force: g.chance(10), Updates: slices.Concat(
			[]*v1.UpdatePodsRequest_Update{g.update()}, some(g.dice, 30, g.update))}
	case n < 41:
		return &v1.PlaceRequest{Pods: []*v1.Pod{{Name: g.podName(), Spec: g.spec()}}, Replaces: g.storedPod(), Keep: g.copies && g.chance(70)}
	case n < 44:
		leased := proto.CloneOf(g.spec())
		leased.Ttl = durationpb.New(5 * time.Second)
		return &v1.PlaceRequest{Pods: []*v1.Pod{{Name: g.podName(), Spec: leased}}}
	case n < 51:
		if stored := g.leader.Node(g.nodeName()); stored != nil {
			mortal := view.EditableNode(stored)
			mortal.Ttl = durationpb.New(3 * time.Second)
			return &v1.ApplyRequest{Nodes: []*v1.Node{mortal}}
		}
		return &v1.PauseRequest{}
	case n < 63:
		r := &v1.HeartbeatRequest{}
		for i := range g.nodes {
			if i == 0 || g.chance(60) {
				r.Nodes = append(r.Nodes, "n"+strconv.Itoa(i))
			}
		}
		return r
	case n < 66:
		return &v1.PlaceRequest{Pods: pick(g.dice, g.gang, g.preemptingGang)(), Together: true}
	case n < 69:
		return &v1.PlaceRequest{Pods: []*v1.Pod{g.preemptor(g.podName())}}
	case n < 71:
		return &v1.DrainRequest{Nodes: []string{g.nodeName()}, Force: g.chance(50), DryRun: g.chance(10)}
	case n < 74:
		ref := g.storedPod()
		return &v1.MovePodsRequest{Force: true, Moves: []*v1.Move{{Namespace: ref.GetNamespace(), Name: ref.GetName(), To: g.nodeName()}}}
	case n < 78:
		return &v1.ResumeRequest{}
	case n < 81:
		name := g.groupName()
		own := &v1.Own{Nodes: pick(g.dice, "", "zone=a"), Labels: map[string]string{"tier": "back"}}
		return &v1.ApplyRequest{Pods: []*v1.Pod{{Name: name + pick(g.dice, "-0", "-1"), Group: name, Own: own}}}
	case n < 83:
		return &v1.UpdateNodesRequest{Nodes: []string{g.nodeName()}, AddTaints: []*v1.Taint{{Key: "gpu", Effect: v1.Taint_NoExecute}}}
	default:
		return g.request()
	}
}

func (g *game) update() *v1.UpdatePodsRequest_Update {
	return &v1.UpdatePodsRequest_Update{Pod: g.storedPod(), Spec: g.spec()}
}

// A watcher keeps a copy of what a watch shows, from its events alone.
type watcher struct {
	*game
	seen map[string]*v1.Event
}

func (g *game) startWatcher() *watcher {
	var err error
	g.watch, err = PrepareWatch(pick(g.dice,
		&v1.WatchRequest{}, &v1.WatchRequest{Node: "n1"}, &v1.WatchRequest{Namespace: "default", Selector: "app=a | .group=g"}), nil)
	if err != nil {
		g.Fatal(err)
	}
	return &watcher{g, current(g.watch, g.leader)}
}

func current(w *Watch, s *placement.State) map[string]*v1.Event {
	events := map[string]*v1.Event{}
	objects, _ := w.Current(s) // a refusal shows as events that are missing
	for _, object := range objects {
		e := w.EventOf(object, 0)
		events[subjectOf(e)] = e
	}
	return events
}

func subjectOf(e *v1.Event) string {
	return e.GetNode().GetName() + "/" + e.GetGroup().GetName() + "/" + e.GetPod().GetNamespace() + "/" + e.GetPod().GetName()
}

func (w *watcher) compare() {
	for _, e := range w.events {
		e.Revision, e.EvictedFor, w.seen[subjectOf(e)] = 0, nil, e
	}
	w.events = nil
	maps.DeleteFunc(w.seen, func(_ string, e *v1.Event) bool { return e.GetRemoved() })
	want := current(w.watch, w.leader)
	if !maps.EqualFunc(want, w.seen, func(a, b *v1.Event) bool { return proto.Equal(a, b) }) {
		w.Fatalf("the watch differs (-state +events):\n%s", gocmp.Diff(want, w.seen, protocmp.Transform()))
	}
}
