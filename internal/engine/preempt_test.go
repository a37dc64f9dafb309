package engine

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/testing/naive"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (g *game) preemptor(name string) *v1.Pod {
	spec := proto.CloneOf(g.tightSpec())
	spec.Preempt, spec.Priority = true, pick[int32](g.dice, 1, 3, 9)
	if g.chance(50) {
		spec.Requests = map[string]string{"cpu": pick(g.dice, "2", "3", "4")}
	}
	if g.chance(15) {
		spec.Victims = "*"
	} else {
		spec.PreemptWithinNamespace = g.chance(15)
	}
	return &v1.Pod{Namespace: "default", Name: name, Spec: spec}
}

func withoutPods(w *naive.World, gone []*v1.Pod) *naive.World {
	rest := *w
	rest.Pods = slices.DeleteFunc(slices.Clone(w.Pods), func(p *v1.Pod) bool { return slices.Contains(gone, p) })
	return &rest
}

func costOf(victims []*v1.Pod) placement.EvictionCost {
	cost := placement.EvictionCost{Priority: math.MinInt32, Pods: len(victims)}
	for _, p := range victims {
		cost.Priority = max(cost.Priority, p.GetSpec().GetPriority())
	}
	return cost
}

// eachChoice yields the pods of every combination of some units.
func eachChoice(units [][]*v1.Pod) iter.Seq[[]*v1.Pod] {
	return func(yield func([]*v1.Pod) bool) {
		for set := range 1 << len(units) {
			var pods []*v1.Pod
			for i, unit := range units {
				if set&(1<<i) != 0 {
					pods = append(pods, unit...)
				}
			}
			if !yield(pods) {
				return
			}
		}
	}
}

// unitsOf returns the evictable units that some victims make up, and whether they are nothing else.
func unitsOf(w *naive.World, victims []*v1.Pod, set ...*v1.Pod) (units [][]*v1.Pod, allowed bool) {
	units = slices.DeleteFunc(w.Evictable(set...), func(unit []*v1.Pod) bool {
		return slices.ContainsFunc(unit, func(p *v1.Pod) bool { return !slices.Contains(victims, p) })
	})
	return units, len(slices.Concat(units...)) == len(victims)
}

// sparing returns a world without some units, but for one.
func sparing(w *naive.World, units [][]*v1.Pod, i int) *naive.World {
	return withoutPods(w, slices.Concat(slices.Concat(units[:i], units[i+1:])...))
}

func admitsWithinQuota(w *naive.World, node string, p *v1.Pod) bool {
	return !w.OverQuota(p) && w.Admits(w.Node(node), p)
}

// waitingAfter returns how many victims find no node, in the order of the queue, once a
// pod has taken one. Those that go together all count.
func waitingAfter(w *naive.World, p *v1.Pod, node string, victims []*v1.Pod) (waiting int) {
	after, winner := withoutPods(w, victims), proto.CloneOf(p)
	winner.Status = &v1.PodStatus{Node: node}
	after.Pods = append(after.Pods, winner)
	age := func(p *v1.Pod) int { n, _ := strconv.Atoi(p.GetStatus().GetUid()); return n }
	for _, victim := range slices.SortedFunc(slices.Values(victims), func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(b.GetSpec().GetPriority(), a.GetSpec().GetPriority()), cmp.Compare(age(a), age(b)))
	}) {
		loose := proto.CloneOf(victim)
		if g := ownerOf(w, victim); g.GetSticky() || g.GetEach() != nil {
			loose.Node = victim.GetStatus().GetNode()
		}
		if loose.Status.Node = after.Choose(loose); isPending(loose) || after.OverQuota(loose) || len(w.GoesWith(victim)) > 1 {
			waiting++
		} else {
			after.Pods = append(after.Pods, loose)
		}
	}
	return waiting
}

// lowestCost tries every set of victims, and every node. It also reports whether any
// other set of that size and priority would have left more waiting.
func lowestCost(w *naive.World, p *v1.Pod) (best placement.EvictionCost, found, mattered bool) {
	for victims := range eachChoice(w.Evictable(p)) {
		cost := costOf(victims)
		against := cost.Compare(placement.EvictionCost{Priority: best.Priority, Pods: best.Pods})
		if found && against > 0 || withoutPods(w, victims).OverQuota(p) {
			continue
		}
		for _, v := range withoutPods(w, victims).Rank(p) {
			cost.Waiting = waitingAfter(w, p, v.Node, victims)
			if !found || against < 0 {
				best, found, mattered, against = cost, true, false, 0
			}
			best.Waiting, mattered = min(best.Waiting, cost.Waiting), mattered || cost.Waiting != best.Waiting
		}
	}
	return best, found, mattered
}

// addSmallGroup adds a sticky group, one with a pod on a node, or a plain one.
func (g *game) addSmallGroup() {
	group := &v1.Group{Name: "g", Replicas: g.maybe(100, 1, 2), Sticky: g.chance(50), Spec: proto.CloneOf(g.tightSpec())}
	if g.chance(30) {
		group.Replicas, group.Each, group.Spec.Nodes = nil, &v1.Each{}, ".name in (n0,n1)"
	}
	must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{Groups: []*v1.Group{group}})
}

// addSetsAndQuota may add bare pods that are placed together, a group that is, and a quota.
func (g *game) addSetsAndQuota() {
	small := func() *v1.PodSpec {
		return &v1.PodSpec{Labels: map[string]string{"app": pick(g.dice, "a", "b")}, Requests: map[string]string{"cpu": pick(g.dice, "1", "2")}, Priority: pick[int32](g.dice, 0, 0, 0, 2)}
	}
	if g.chance(70) {
		set := &v1.PlaceRequest{Together: true, NoQueue: true}
		for i := range 2 + g.IntN(2) {
			set.Pods = append(set.Pods, &v1.Pod{Namespace: pick(g.dice, "default", "default", g.namespace()), Name: fmt.Sprint("s", i), Spec: small()})
		}
		must[*v1.PlaceResponse](g.cluster, set)
	}
	if g.chance(50) {
		must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{Groups: []*v1.Group{{Name: "t", Replicas: g.maybe(100, 2, 3), Together: true, Spec: small()}}})
	}
	if g.chance(40) {
		quota := map[string]string{pick(g.dice, "cpu", "cpu", "pods"): fmt.Sprint(3 + g.IntN(6))}
		must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{Namespaces: []*v1.Namespace{{Name: "default", Quota: quota}}})
	}
}

func TestPreemptionAgreesWithBruteForce(t *testing.T) {
	longTest(t)
	var evicting, several, elsewhere, ties, whole, forQuota int
	for seed := range smallWorlds() * 4 / 3 {
		var g *game
		if seed < smallWorlds() {
			g = newSmallGame(t, seed, 9)
		} else {
			g = newSmallGame(t, seed, 5)
			g.addSetsAndQuota()
		}
		if seed%2 == 0 {
			g.addSmallGroup()
		}
		p, before := g.preemptor("p99"), worldOf(g.leader)
		r := must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Pods: []*v1.Pod{p}})
		node := r.GetPods()[0].GetStatus().GetNode()
		var victims []*v1.Pod
		for _, e := range r.GetEvictions() {
			victims = append(victims, before.Pod(e.GetMove().GetNamespace(), e.GetMove().GetName()))
			if e.GetMove().GetFrom() != node {
				elsewhere++
			}
		}
		evicting, several = evicting+min(1, len(victims)), several+min(1, len(victims)/2)

		// Evicting all the pods that an affinity counts would waive it, which is no
		// way to meet it.
		lowest, possible, mattered := lowestCost(before, p)
		cost := costOf(victims)
		if cost.Waiting = waitingAfter(before, p, node, victims); mattered {
			ties++
		}
		units, allowed := unitsOf(before, victims, p)
		if whole += min(1, len(victims)-len(units)); node != "" && before.OverQuota(p) {
			forQuota++
		}
		exact := len(p.GetSpec().GetAffinities()) == 0
		switch {
		case node == "" && (len(victims) > 0 || possible && exact):
			t.Fatalf("seed %d: got %v, and the lowest cost is %v\nin %v", seed, r, lowest, before)
		case node == "":
		case !admitsWithinQuota(withoutPods(before, victims), node, p):
			t.Fatalf("seed %d: the victims were not enough: %v\nin %v", seed, r, before)
		case !allowed:
			t.Fatalf("seed %d: it may not evict them all: %v\nin %v", seed, r, before)
		case exact && cost != lowest:
			t.Fatalf("seed %d: got %v, and the lowest cost is %v\nin %v", seed, r, lowest, before)
		}
		for i, unit := range units {
			if admitsWithinQuota(sparing(before, units, i), node, p) {
				t.Fatalf("seed %d: %s was evicted needlessly", seed, unit[0].GetName())
			}
		}
		g.check()
	}
	t.Logf("%d evicted, %d of them several pods; %d victims were on other nodes; in %d the equal choices left more or fewer waiting",
		evicting, several, elsewhere, ties)
	t.Logf("%d evicted a set, and %d got under a quota", whole, forQuota)
	if min(ties, whole, forQuota) < smallWorlds()/100 || several < smallWorlds()/100 || elsewhere < smallWorlds()/500 {
		t.Error("the worlds are too dull to show much")
	}
}

// packedSpec asks for two resources, and may have a rule that many pods share.
func packedSpec(dice *rand.Rand, size int) *v1.PodSpec {
	spec := &v1.PodSpec{
		Labels:   map[string]string{"job": []string{"build", "web"}[dice.IntN(2)]},
		Requests: map[string]string{"cpu": fmt.Sprint(size + dice.IntN(3)), "memory": fmt.Sprint(size + dice.IntN(3))},
		Priority: dice.Int32N(3) / 2,
	}
	per := [][]string{nil, {"zone"}}[dice.IntN(2)]
	switch dice.IntN(8) {
	case 0, 1:
		spec.Limits = []*v1.Limit{{Pods: "job=build", Per: per, Max: proto.Int32(1 + dice.Int32N(2))}}
	case 2:
		spec.Conflicts = []*v1.Conflict{{Pods: "different(job)", Per: per}}
	case 3:
		spec.Spreads = []*v1.Spread{{Pods: "job=build", Per: per}}
	}
	return spec
}

// Where little is free, most nodes are ruled out by bounds and never searched. Each
// preemptor but the first meets the caches that the others left.
func TestPreemptionInAPackedClusterAgreesWithBruteForce(t *testing.T) {
	longTest(t)
	var several, waiting int
	for seed := range smallWorlds() / 4 {
		c, dice, nodes := newCluster(t), rand.New(rand.NewPCG(uint64(seed), 0)), &v1.ApplyRequest{}
		c.setHolds(false)
		for i := range 3 {
			nodes.Nodes = append(nodes.Nodes, &v1.Node{
				Name: fmt.Sprint("n", i), Labels: map[string]string{"zone": fmt.Sprint(i % 2)},
				Capacity: map[string]string{"cpu": fmt.Sprint(5 + dice.IntN(4)), "memory": fmt.Sprint(5 + dice.IntN(4))},
			})
		}
		must[*v1.ApplyResponse](c, nodes)
		for i := range 12 {
			p := &v1.Pod{Namespace: "default", Name: fmt.Sprint("p", i), Spec: packedSpec(dice, 1+i/9*2)}
			// The search tries only the youngest of a node's replicas, though an older one would
			// be ahead of other victims in the queue. So no two pods are replicas.
			if p.Spec.Labels["own"] = p.GetName(); i < 9 {
				r := &v1.PlaceRequest{Pods: []*v1.Pod{p}, Together: seed%2 == 1 && i%3 == 0}
				for j := 0; r.GetTogether() && j <= i/6; j++ {
					r.Pods = append(r.Pods, &v1.Pod{Name: fmt.Sprint(p.GetName(), "-", j), Spec: cpuSpec(1)})
				}
				must[*v1.PlaceResponse](c, r)
				continue
			}
			p.Spec.Priority, p.Spec.Preempt = 2, true
			before := worldOf(c.leader)
			node, victims := preemptionOf(c, p, before)
			cost := costOf(victims)
			cost.Waiting = waitingAfter(before, p, node, victims)
			if lowest, possible, _ := lowestCost(before, p); possible != (node != "") || possible && cost != lowest {
				t.Fatalf("seed %d: %v cost %v on %q, and the lowest cost is %v\nin %v", seed, p, cost, node, lowest, before)
			}
			several, waiting = several+min(1, cost.Pods/2), waiting+min(1, cost.Waiting)
		}
		if err := c.leader.Check(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	if several < smallWorlds()/20 || waiting < smallWorlds()/20 {
		t.Errorf("the worlds are too dull to show much: %d had several victims, and in %d some waited", several, waiting)
	}
}

// preemptionOf places a pod, and returns its node and those that went for it, as they were.
func preemptionOf(c *cluster, p *v1.Pod, before *naive.World) (node string, victims []*v1.Pod) {
	r := must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: []*v1.Pod{p}})
	for _, e := range r.GetEvictions() {
		victims = append(victims, before.Pod(e.GetMove().GetNamespace(), e.GetMove().GetName()))
	}
	return r.GetPods()[0].GetStatus().GetNode(), victims
}

// With two resources and 60 different pods, the search cannot prove its answer.
func TestNoVictimIsNeedlessWhenTheStepsRunOut(t *testing.T) {
	c := newCluster(t)
	full := &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n", Capacity: map[string]string{"cpu": "1830", "memory": "1830"}}}}
	for i := range 60 {
		full.Pods = append(full.Pods, &v1.Pod{Name: fmt.Sprint("p", i), Spec: &v1.PodSpec{
			Requests: map[string]string{"cpu": fmt.Sprint(1 + i), "memory": fmt.Sprint(60 - i)},
		}})
	}
	must[*v1.ApplyResponse](c, full)
	before, start := worldOf(c.leader), c.leader.Work.SearchSteps()
	p := &v1.Pod{Namespace: "default", Name: "big", Spec: &v1.PodSpec{
		Priority: 1, Preempt: true, Requests: map[string]string{"cpu": "700", "memory": "700"},
	}}
	r := must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: []*v1.Pod{p}})
	if steps := c.leader.Work.SearchSteps() - start; isPending(r.GetPods()[0]) || steps < meter.SearchSteps || steps > 2*meter.SearchSteps {
		t.Fatalf("after %d steps: %v", steps, r.GetPods()[0].GetStatus())
	}
	var victims []*v1.Pod
	for _, e := range r.GetEvictions() {
		victims = append(victims, before.Pod("default", e.GetMove().GetName()))
	}
	for i := range victims {
		if withoutPods(before, slices.Delete(slices.Clone(victims), i, i+1)).Choose(p) != "" {
			t.Errorf("%s was evicted needlessly", victims[i].GetName())
		}
	}
}

// In a cluster that is full of sets, every node seems to cost one victim, and there are too many to search.
func TestALoosePodIsFoundAmongManySets(t *testing.T) {
	const nodes, size = 1_000, 50
	c := newCluster(t)
	must[*v1.ApplyResponse](c, cpuNodes(nodes+1, func(int) int { return 1 }))
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "loose", Node: "n999", Spec: cpuSpec(1)}}})
	for i := range nodes / size {
		must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas(fmt.Sprint("set", i), size, cpuSpec(1)), Together: true})
	}
	for n, want := range []int{1, size} {
		start := c.leader.Work.SearchSteps()
		r := must[*v1.PlaceResponse](c, placeOne(n, mayPreempt(cpuSpec(1))))
		if steps := c.leader.Work.SearchSteps() - start; len(r.GetEvictions()) != want || steps > 1_000 {
			t.Errorf("it evicted %d pods in %d steps, want %d pods", len(r.GetEvictions()), steps, want)
		}
	}
}
