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
	"github.com/schedd-project/schedd/internal/naive"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestPromisesHoldOverTime(t *testing.T) {
	skipIfShort(t)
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
	g.expectNothingPlaceable(after)
	g.expectGroupsInLine(after)
	if !g.hasCopies() {
		g.expectEnforced(after)
	}
}

func (d *dice) groupName() string { return pick(d, "g", "h", "i") }

func (d *dice) group() *v1.Group {
	g := &v1.Group{Name: d.groupName(), Spec: proto.CloneOf(d.spec()), Sticky: d.chance(20), Replicas: d.maybe(70, 0, 7)}
	if d.chance(50) {
		g.Spec.Peers = ""
	}
	g.Enforce, g.Together = !g.GetSticky() && d.chance(30), g.Replicas != nil && d.chance(20)
	g.Spec.Preempt = !g.GetTogether() && d.chance(20)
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
			mortal := editable(stored)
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
		return &v1.PlaceRequest{Pods: g.set(), Together: true}
	case n < 69:
		return &v1.PlaceRequest{Pods: []*v1.Pod{g.preemptor(g.podName())}}
	case n < 71:
		return &v1.DrainRequest{Nodes: []string{g.nodeName()}, Force: g.chance(50), DryRun: g.chance(10)}
	case n < 74:
		ref := g.storedPod()
		return &v1.MovePodsRequest{Force: true, Moves: []*v1.Move{{Namespace: ref.GetNamespace(), Name: ref.GetName(), To: g.nodeName()}}}
	case n < 78:
		return &v1.ResumeRequest{}
	default:
		return g.request()
	}
}

func (g *game) update() *v1.UpdatePodsRequest_Update {
	return &v1.UpdatePodsRequest_Update{Pod: g.storedPod(), Spec: g.spec()}
}

// recordsFacts reports whether a request may break an invariant: it adopts,
// forces, or changes what placed pods stand on.
func recordsFacts(request proto.Message) bool {
	if r, ok := request.(podAnswers); ok && slices.ContainsFunc(r.GetPods(), (*v1.Pod).GetAdopt) {
		return true
	}
	switch r := request.(type) {
	case *v1.ApplyRequest:
		return len(r.GetProfiles())+len(r.GetNamespaces()) > 0 || len(r.GetNodes()) > 0 && r.GetNodes()[0].GetTtl() == nil
	case *v1.UpdateNodesRequest:
		return r.GetSetLabels() != nil
	case *v1.UpdatePodsRequest:
		return r.GetForce()
	case *v1.DeleteRequest:
		return len(r.GetProfiles()) > 0
	default:
		return false
	}
}

// expectStillSound lets only those pods break an invariant that already did, on
// the same node.
func (g *game) expectStillSound(before, after *naive.World) {
	for _, p := range after.Pods {
		if isPending(p) || after.Sound(p) || g.hasCopies() {
			continue
		}
		old := before.Pod(p.GetNamespace(), p.GetName())
		if old.GetStatus().GetNode() != p.GetStatus().GetNode() || before.Sound(old) {
			g.Fatalf("%v breaks an invariant", p)
		}
	}
}

// hasCopies reports whether a kept copy and its original are both placed, which
// the reference knows nothing of.
func (g *game) hasCopies() bool {
	for p := range g.leader.Pods("", "") {
		if old := g.leader.Replaced(p); old != nil && old.Node != "" && p.Node != "" {
			return true
		}
	}
	return false
}

func (g *game) expectNothingPlaceable(w *naive.World) {
	for _, p := range w.Pods {
		if !isPending(p) {
			continue
		}
		stored, world := g.leader.Pod(p.GetNamespace(), p.GetName()), *w
		if stored.Set != 0 {
			g.expectSetStuck(w, stored)
			continue
		}
		if stored.Replaces.GetKeep() {
			// The checker of the indexes has seen to it that its class does not sleep.
			continue
		}
		if old := g.leader.Replaced(stored); old != nil {
			world.Pods = slices.DeleteFunc(slices.Clone(w.Pods), func(o *v1.Pod) bool { return o.GetStatus().GetUid() == uid(old) })
		}
		domain, err := selector.Parse(stored.Domain)
		if err != nil {
			g.Fatal(err)
		}
		for _, v := range world.Rank(p) {
			if g.leader.Node(v.Node).Matches(domain) {
				g.Fatalf("%v waits, and fits on %s", p, v.Node)
			}
		}
	}
}

func (g *game) expectSetStuck(w *naive.World, member *placement.Pod) {
	set := g.leader.SetOf(member)
	if member != set[0] || len(set) > 3 || g.leader.AnyPostponed() {
		return
	}
	var pods []*v1.Pod
	for _, p := range set {
		pods = append(pods, w.Pod(p.Namespace, p.Name))
	}
	if canPlaceAll(w, pods) {
		g.Fatalf("the set of %s waits, and there is a way", member.Name)
	}
}

// expectEnforced lets a pod with enforce break an invariant only if it has nowhere
// to go, and finds Audit to list just the pods that do not hold.
func (g *game) expectEnforced(w *naive.World) {
	var want, got []string
	for _, p := range w.Pods {
		if isPending(p) || w.Holds(p) {
			continue
		}
		want = append(want, p.GetName())
		group := g.leader.Group(p.GetNamespace(), p.GetGroup())
		if group == nil || !group.Object.GetEnforce() || group.Object.GetEach() != nil || g.leader.MovesHeld() {
			continue
		}
		if node := w.Choose(p); node != "" && !w.Sound(p) {
			g.Fatalf("%v does not hold, and could go to %s", p, node)
		}
	}
	for _, v := range must[*v1.AuditResponse](g.cluster, &v1.AuditRequest{}).GetViolations() {
		got = append(got, v.GetName())
	}
	if !slices.Equal(got, want) {
		g.Fatalf("audit lists %v, not %v", got, want)
	}
}

func (g *game) expectGroupsInLine(w *naive.World) {
	for _, group := range w.Groups {
		members := slices.DeleteFunc(slices.Clone(w.Pods), func(p *v1.Pod) bool { return p.GetGroup() != group.GetName() })
		if group.GetEach() == nil && len(members) != int(group.GetReplicas()) {
			g.Fatalf("%v has %d pods", group, len(members))
		}
		have := map[string]int{}
		for _, p := range members {
			stored := g.leader.Pod(p.GetNamespace(), p.GetName())
			have[g.leader.DomainsOf(g.leader.Group(p.GetNamespace(), p.GetGroup()))(stored)]++
			if !isPending(p) && !group.GetSticky() && !g.leader.MovesHeld() && w.Expels(p) {
				g.Fatalf("%v stays on a node that expels it", p)
			}
		}
		for domain, want := range w.Quotas(group) {
			if held := group.GetSticky() || g.leader.MovesHeld(); have[domain] < want || have[domain] > want && !held {
				g.Fatalf("%v has %d pods in %s, not %d", group, have[domain], domain, want)
			}
		}
		if view := must[*v1.GetGroupResponse](g.cluster, &v1.GetGroupRequest{Name: group.GetName()}); view.GetGroup().GetStatus().GetWorking() {
			g.Fatalf("the leader is idle, and %v is not done", view.GetGroup())
		}
	}
}

// A watcher keeps a copy of what a watch shows, from its events alone.
type watcher struct {
	*game
	seen map[string]*v1.Event
}

func (g *game) startWatcher() *watcher {
	var err error
	g.watch, err = PrepareWatch(pick(g.dice,
		&v1.WatchRequest{}, &v1.WatchRequest{Node: "n1"}, &v1.WatchRequest{Namespace: "default", Selector: "app=a | .group=g"}))
	if err != nil {
		g.Fatal(err)
	}
	return &watcher{g, current(g.watch, g.leader)}
}

func current(w *Watch, s *placement.State) map[string]*v1.Event {
	events := map[string]*v1.Event{}
	for _, object := range w.Current(s) {
		e := EventOf(object, 0)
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
