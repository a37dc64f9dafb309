package engine

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/testing/naive"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// smallWorlds is how many worlds a test plays that takes one request in each.
func smallWorlds() int { return *worlds * 70 }

// newSmallGame has a few nodes, and those of some pods that fit.
func newSmallGame(t *testing.T, seed, pods int) *game {
	g := newGame(t, seed, 3+seed%3, 20)
	if g.chance(40) {
		// Nodes that are alike are where a search takes short cuts.
		like, twins := g.node(""), &v1.ApplyRequest{}
		for i := range g.nodes {
			n := proto.CloneOf(like)
			if n.Name, n.Taints, n.Cordoned = fmt.Sprint("n", i), nil, nil; g.chance(50) {
				n.Labels["zone"] = pick(g.dice, "a", "b")
			}
			twins.Nodes = append(twins.Nodes, n)
		}
		must[*v1.ApplyResponse](g.cluster, twins)
	}
	r := &v1.PlaceRequest{NoQueue: true}
	for i := range 1 + g.IntN(pods) {
		r.Pods = append(r.Pods, &v1.Pod{Namespace: g.namespace(), Name: fmt.Sprint("p", i), Spec: g.tightSpec()})
	}
	must[*v1.PlaceResponse](g.cluster, r)
	return g
}

// tightSpec is mostly one that fits somewhere alone, but not with many others.
func (d *dice) tightSpec() *v1.PodSpec {
	if d.chance(35) {
		return d.spec()
	}
	spec := &v1.PodSpec{
		Labels:   d.labels([]string{"app", "tier"}, []string{"a", "b", "c"}, []string{"front", "back"}),
		Requests: d.labels([]string{"cpu"}, []string{"500m", "1", "2", "3", "-"}),
		Priority: pick[int32](d, 0, 0, 1, 2, -5),
	}
	pods, per := pick(d, "app=a", "app=b", "same(app)", "different(app)", "tier=front"), pick(d, nil, nil, []string{"zone"})
	switch d.IntN(6) {
	case 0:
		spec.Conflicts = []*v1.Conflict{{Pods: pods, Per: per}}
	case 1:
		spec.Limits = []*v1.Limit{{Pods: pods, Per: per, Max: d.maybe(100, 1, 2)}}
	case 2:
		spec.Affinities = []*v1.Affinity{{Pods: pods, Per: per}}
	case 3:
		spec.Spreads = []*v1.Spread{{Pods: pods, Per: per}}
	}
	d.specs = append(d.specs, spec)
	return spec
}

func (g *game) gang() (pods []*v1.Pod) {
	first, spec := 20+g.IntN(4)*10, g.tightSpec()
	for i := range 2 + g.IntN(3) {
		if g.chance(60) {
			spec = g.tightSpec()
		}
		pods = append(pods, &v1.Pod{Namespace: "default", Name: fmt.Sprint("p", first+i), Spec: spec})
		if g.chance(5) {
			pods[i].Node = g.nodeName()
		}
	}
	return pods
}

// withPlaced returns a world in which a pod is on a node.
func withPlaced(w *naive.World, p *v1.Pod, node string) *naive.World {
	placed, next := proto.CloneOf(p), *w
	placed.Status = &v1.PodStatus{Node: node, Group: p.GetStatus().GetGroup(), Uid: p.GetStatus().GetUid()}
	next.Pods = append(slices.DeleteFunc(slices.Clone(w.Pods), func(other *v1.Pod) bool { return other == p }), placed)
	return &next
}

func allAdmitted(w *naive.World, pods []*v1.Pod) bool {
	return !slices.ContainsFunc(pods, func(given *v1.Pod) bool {
		p := w.Pod(given.GetNamespace(), given.GetName())
		return !w.Admits(w.Node(p.GetStatus().GetNode()), p)
	})
}

// canPlaceAll tries every node for every pod.
func canPlaceAll(w *naive.World, pods []*v1.Pod) bool {
	var from func(*naive.World, int) bool
	from = func(w *naive.World, i int) bool {
		if i == len(pods) {
			return allAdmitted(w, pods)
		}
		return slices.ContainsFunc(w.Nodes, func(n *v1.Node) bool {
			next := withPlaced(w, pods[i], n.GetName())
			// More pods never mend an invariant.
			return next.Sound(next.Pods[len(next.Pods)-1]) && from(next, i+1)
		})
	}
	return from(w, 0)
}

func TestTogetherAgreesWithBruteForce(t *testing.T) {
	longTest(t)
	var found, bySearch, impossible, hopeless, saidSo int
	for seed := range smallWorlds() {
		g := newSmallGame(t, seed, 4)
		pods, before := g.gang(), worldOf(g.leader)
		singly := must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Pods: pods, DryRun: true})
		r := must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Pods: pods, Together: true})
		pending := len(slices.DeleteFunc(slices.Clone(r.GetPods()), func(p *v1.Pod) bool { return !isPending(p) }))
		switch {
		case r.GetSearch() == v1.PlaceResponse_SEARCH_FOUND && pending == 0 && allAdmitted(worldOf(g.leader), pods):
			if found++; slices.ContainsFunc(singly.GetPods(), isPending) {
				bySearch++
			}
		case r.GetSearch() == v1.PlaceResponse_SEARCH_IMPOSSIBLE && pending == len(pods) && !canPlaceAll(before, pods):
			impossible++
			fitsAlone := canPlaceAll(withoutPods(before, before.Pods), pods)
			says := strings.HasPrefix(r.GetPods()[0].GetStatus().GetReason(), "together: impossible")
			if says && fitsAlone {
				t.Fatalf("seed %d: it would fit once others had left: %v\nin %v", seed, r, before)
			} else if says {
				saidSo++
			}
			if !fitsAlone {
				hopeless++
			}
		default:
			t.Fatalf("seed %d: wrong answer %v\nin %v", seed, r, before)
		}
		g.check()
	}
	t.Logf("%d found, %d of them only by searching; %d impossible now, and %d for good, of which %d say so", found, bySearch, impossible, hopeless, saidSo)
	if saidSo < hopeless/2 || bySearch < smallWorlds()/200 || impossible < smallWorlds()/10 {
		t.Error("the worlds are too dull to show much")
	}
}

func (g *game) preemptingGang() []*v1.Pod {
	pods := g.gang()
	pods = pods[:min(len(pods), 3)]
	for i, p := range pods {
		if i == 0 || g.chance(50) {
			p.Spec = g.preemptor("").GetSpec()
		} else {
			p.Spec = pods[i-1].GetSpec()
		}
	}
	return pods
}

func fitsWithinQuota(w *naive.World, pods []*v1.Pod) bool {
	return !w.OverQuota(pods...) && canPlaceAll(w, pods)
}

func TestASetThatPreemptsAgreesWithBruteForce(t *testing.T) {
	longTest(t)
	var evicting, fewest, whole, forQuota, waiting int
	for seed := range smallWorlds() / 2 {
		g := newSmallGame(t, seed, 7)
		if seed%2 == 0 {
			g.addSetsAndQuota()
		}
		pods, before := g.preemptingGang(), worldOf(g.leader)
		r := must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Pods: pods, Together: true})
		fail := func(why string) { t.Fatalf("seed %d: %s: %v\nin %v", seed, why, r, before) }
		var victims []*v1.Pod
		for _, e := range r.GetEvictions() {
			victims = append(victims, before.Pod(e.GetMove().GetNamespace(), e.GetMove().GetName()))
		}
		// An eviction can harm a pod with an affinity or a spread, and then the search may miss a way.
		exact := !slices.ContainsFunc(pods, func(p *v1.Pod) bool {
			return g.leader.Scheduler.DependsOnOtherPods(g.leader.Pod("default", p.GetName()))
		})
		fitsBelow := func(priority int32) bool {
			lower := slices.DeleteFunc(before.Evictable(pods...), func(unit []*v1.Pod) bool { return costOf(unit).Priority >= priority })
			return fitsWithinQuota(withoutPods(before, slices.Concat(lower...)), pods)
		}
		g.check()
		if r.GetSearch() != v1.PlaceResponse_SEARCH_FOUND {
			if waiting++; len(victims) > 0 || slices.ContainsFunc(r.GetPods(), func(p *v1.Pod) bool { return !isPending(p) }) {
				fail("it is not all or none")
			} else if r.GetSearch() != v1.PlaceResponse_SEARCH_IMPOSSIBLE || exact && fitsBelow(math.MaxInt32) {
				fail("there is a way")
			}
			continue
		}

		units, allowed := unitsOf(before, victims, pods...)
		after := withoutPods(before, victims)
		overQuota := after.OverQuota(pods...)
		for _, p := range r.GetPods() {
			after = withPlaced(after, p, p.GetStatus().GetNode())
		}
		switch {
		case !allowed:
			fail("it may not evict just those")
		case overQuota || !allAdmitted(after, pods):
			fail("the victims were not enough")
		case len(victims) == 0:
			continue
		case exact && fitsBelow(costOf(victims).Priority):
			fail("lower priorities would have done")
		}
		for i, unit := range units {
			if fitsWithinQuota(sparing(before, units, i), pods) {
				fail(unit[0].GetName() + " was evicted needlessly")
			}
		}
		evicting, fewest, whole = evicting+1, fewest+1, whole+min(1, len(victims)-len(units))
		for others := range eachChoice(before.Evictable(pods...)) {
			if costOf(others).Compare(costOf(victims)) < 0 && fitsWithinQuota(withoutPods(before, others), pods) {
				fewest--
				break
			}
		}
		if before.OverQuota(pods...) {
			forQuota++
		}
	}
	t.Logf("%d waited; %d evicted, %d of them the fewest pods, %d a set, and %d to get under a quota", waiting, evicting, fewest, whole, forQuota)
	if evicting < smallWorlds()/40 || min(whole, forQuota) < smallWorlds()/200 || fewest < evicting*9/10 {
		t.Error("the worlds are too dull to show much, or the victims too many")
	}
}

// These are too large for each pod to get a search, or would begin in a zone with too few nodes.
func TestLargeSetsPreempt(t *testing.T) {
	const nodes = 1_500
	c := newCluster(t)
	must[*v1.ApplyResponse](c, cpuNodes(nodes, func(int) int { return 2 }))
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas("low", 2*nodes, cpuSpec(1))})
	must[*v1.UpdateNodesResponse](c, &v1.UpdateNodesRequest{Nodes: []string{"n0"}, SetLabels: map[string]string{"zone": "small"}})
	inOneZone := cpuSpec(2)
	inOneZone.Labels, inOneZone.Affinities = map[string]string{"app": "a"}, []*v1.Affinity{{Pods: "app=a", Per: []string{"zone"}}}
	for _, tc := range []struct {
		pods, victims int
		spec          *v1.PodSpec
	}{{300, 300, cpuSpec(1)}, {1_200, 2_400, cpuSpec(2)}, {1_200, 1_200, cpuSpec(1)}, {100, 200, inOneZone}, {nodes + 1, 0, cpuSpec(2)}} {
		r := must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas("high", tc.pods, mayPreempt(tc.spec)), Together: true, DryRun: true})
		if len(r.GetEvictions()) != tc.victims || isPending(r.GetPods()[0]) != (tc.victims == 0) {
			t.Errorf("%d pods evicted %d, want %d: %v", tc.pods, len(r.GetEvictions()), tc.victims, r.GetSearch())
		}
	}
}

func cpuNodes(n int, cpu func(i int) int) *v1.ApplyRequest {
	r := &v1.ApplyRequest{}
	for i := range n {
		r.Nodes = append(r.Nodes, &v1.Node{
			Name: fmt.Sprint("n", i), Labels: map[string]string{"zone": fmt.Sprint(i % 3)}, Capacity: map[string]string{"cpu": fmt.Sprint(cpu(i))},
		})
	}
	return r
}

func cpuSpec(cpu int) *v1.PodSpec {
	return &v1.PodSpec{Requests: map[string]string{"cpu": fmt.Sprint(cpu)}}
}

// hardGang fits by its sum, but no node takes three of its pods and there are more
// than two for each. With all sizes different and one tiny, nothing short-cuts
// the search.
func hardGang(c *cluster) *v1.PlaceRequest {
	must[*v1.ApplyResponse](c, cpuNodes(12, func(i int) int { return 2900 + i }))
	r := &v1.PlaceRequest{Together: true, Pods: []*v1.Pod{{Name: "tiny", Spec: cpuSpec(1)}}}
	for i := range 25 {
		r.Pods = append(r.Pods, &v1.Pod{Name: fmt.Sprint("p", i), Spec: cpuSpec(1000 + i)})
	}
	return r
}

func TestTogetherGivesUpAndSaysSo(t *testing.T) {
	c := newCluster(t)
	set, start := hardGang(c), c.leader.Work.SearchSteps()
	set.NoQueue = true
	r := must[*v1.PlaceResponse](c, set)
	if reason := r.GetPods()[0].GetStatus().GetReason(); r.GetSearch() != v1.PlaceResponse_SEARCH_GAVE_UP || !strings.Contains(reason, "gave up") {
		t.Errorf("got %v: %s", r.GetSearch(), reason)
	}
	if !c.leaderState.memory.Throttle.OpensAt.IsZero() {
		t.Error("one caller's search was charged to the sets that wait")
	}
	if steps := c.leader.Work.SearchSteps() - start; steps > meter.SearchSteps*11/10 {
		t.Errorf("it took %d steps", steps)
	}
}

func TestLargeGangsOfAlikePodsAreDecided(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, cpuNodes(600, func(i int) int { return 3 + 2*(i%2) }))
	worker, server := cpuSpec(3), cpuSpec(5)
	for _, tc := range []struct {
		pods []*v1.Pod
		want v1.PlaceResponse_Search
	}{
		// One by one, the workers would take half of the large nodes.
		{slices.Concat(replicas("worker", 300, worker), replicas("server", 300, server)), v1.PlaceResponse_SEARCH_FOUND},
		{slices.Concat(replicas("worker", 301, worker), replicas("server", 300, server)), v1.PlaceResponse_SEARCH_IMPOSSIBLE},
		{slices.Concat(replicas("worker", 401, worker), replicas("server", 200, server)), v1.PlaceResponse_SEARCH_IMPOSSIBLE},
	} {
		if r := must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: tc.pods, Together: true, DryRun: true}); r.GetSearch() != tc.want {
			t.Errorf("%d pods: got %v, want %v", len(tc.pods), r.GetSearch(), tc.want)
		}
	}
}

func TestFailingSearchesAreThrottledButNeverForgotten(t *testing.T) {
	c := newCluster(t)
	must[*v1.PlaceResponse](c, hardGang(c))
	c.leaderState.memory.Throttle.OpensAt = c.now.Add(time.Second)
	start := c.leader.Work.SearchSteps()
	for range 50 {
		must[*v1.PlaceResponse](c, placeOne(0, cpuSpec(1)))
		must[*v1.ReleaseResponse](c, &v1.ReleaseRequest{Selector: ".name=new-0"})
	}
	if steps := c.leader.Work.SearchSteps() - start; steps > meter.SearchSteps/5 {
		t.Errorf("with no time left for searches, releases took %d steps", steps)
	}

	// This gang takes a search: one by one, left has nobody to be with.
	pair := &v1.PlaceRequest{Together: true}
	for _, sides := range [][2]string{{"left", "right"}, {"right", "left"}} {
		pair.Pods = append(pair.Pods, &v1.Pod{Name: sides[0], Spec: &v1.PodSpec{Nodes: "late", Affinities: []*v1.Affinity{{Pods: ".name=" + sides[1]}}}})
	}
	must[*v1.PlaceResponse](c, pair)
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "late", Labels: map[string]string{"late": ""}}}})
	if len(c.leader.Nodes.PodsOn("late")) != 0 {
		t.Fatal("the pair did not wait for its turn")
	}
	if c.wait(3 * time.Second); len(c.leader.Nodes.PodsOn("late")) != 2 {
		t.Error("the pair still waits")
	}
}

func TestThrottlingKeepsAnEasyGangAheadOfLowerPriorities(t *testing.T) {
	c := newCluster(t)
	urgent := cpuSpec(1)
	urgent.Priority = 100
	must[*v1.ApplyResponse](c, cpuNodes(1, func(int) int { return 2 }))
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas("low", 2, cpuSpec(2))})
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas("urgent", 2, urgent), Together: true})
	c.leaderState.memory.Throttle.OpensAt = c.now.Add(time.Hour)
	must[*v1.ReleaseResponse](c, &v1.ReleaseRequest{Selector: ".name=low-00000"})
	if pods := c.leader.Nodes.PodsOn("n0"); len(pods) != 2 {
		t.Errorf("the room went to %s", pods[0].Name)
	}
}
