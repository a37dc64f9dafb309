package engine

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/naive"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (g *game) preemptor(name string) *v1.Pod {
	spec := proto.CloneOf(g.tightSpec())
	spec.Preempt, spec.Priority = true, pick[int32](g.dice, 1, 3, 9)
	if g.chance(50) {
		spec.Requests = map[string]string{"cpu": pick(g.dice, "2", "3", "4")}
	}
	return &v1.Pod{Namespace: "default", Name: name, Spec: spec}
}

func withoutPods(w *naive.World, gone []*v1.Pod) *naive.World {
	rest := *w
	rest.Pods = slices.DeleteFunc(slices.Clone(w.Pods), func(p *v1.Pod) bool { return slices.Contains(gone, p) })
	return &rest
}

func tollOf(victims []*v1.Pod) placement.Toll {
	toll := placement.Toll{Priority: math.MinInt32, Pods: len(victims)}
	for _, p := range victims {
		toll.Priority = max(toll.Priority, p.GetSpec().GetPriority())
	}
	return toll
}

// lightestToll tries every set of victims.
func lightestToll(w *naive.World, p *v1.Pod) (best placement.Toll, found bool) {
	lower := slices.DeleteFunc(slices.Clone(w.Pods), func(o *v1.Pod) bool { return o.GetSpec().GetPriority() >= p.GetSpec().GetPriority() })
	for set := range 1 << len(lower) {
		var victims []*v1.Pod
		for i, victim := range lower {
			if set&(1<<i) != 0 {
				victims = append(victims, victim)
			}
		}
		if toll := tollOf(victims); (!found || toll.Compare(best) < 0) && withoutPods(w, victims).Choose(p) != "" {
			best, found = toll, true
		}
	}
	return best, found
}

func TestPreemptionAgreesWithBruteForce(t *testing.T) {
	skipIfShort(t)
	var evicting, several, elsewhere int
	for seed := range smallWorlds() {
		g := newSmallGame(t, seed, 10)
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
		lightest, possible := lightestToll(before, p)
		exact := len(p.GetSpec().GetAffinities()) == 0
		switch {
		case node == "" && (len(victims) > 0 || possible && exact):
			t.Fatalf("seed %d: got %v, and the lightest toll is %v\nin %v", seed, r, lightest, before)
		case node == "":
		case !withoutPods(before, victims).Admits(before.Node(node), p):
			t.Fatalf("seed %d: the victims were not enough: %v\nin %v", seed, r, before)
		case exact && tollOf(victims) != lightest:
			t.Fatalf("seed %d: got %v, and the lightest toll is %v\nin %v", seed, r, lightest, before)
		}
		for i := range victims {
			if withoutPods(before, slices.Delete(slices.Clone(victims), i, i+1)).Admits(before.Node(node), p) {
				t.Fatalf("seed %d: %s was evicted needlessly", seed, victims[i].GetName())
			}
		}
		g.check()
	}
	t.Logf("%d evicted, %d of them several pods; %d victims were on other nodes", evicting, several, elsewhere)
	if several < smallWorlds()/100 || elsewhere < smallWorlds()/500 {
		t.Error("the worlds are too dull to show much")
	}
}

// With two resources and 60 different pods, the search cannot prove its answer.
func TestNoVictimIsNeedlessWhenTheBudgetRunsOut(t *testing.T) {
	c := newCluster(t)
	full := &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n", Capacity: map[string]string{"cpu": "1830", "memory": "1830"}}}}
	for i := range 60 {
		full.Pods = append(full.Pods, &v1.Pod{Name: fmt.Sprint("p", i), Spec: &v1.PodSpec{
			Requests: map[string]string{"cpu": fmt.Sprint(1 + i), "memory": fmt.Sprint(60 - i)},
		}})
	}
	must[*v1.ApplyResponse](c, full)
	before, start := worldOf(c.leader), c.leader.Effort()
	p := &v1.Pod{Namespace: "default", Name: "big", Spec: &v1.PodSpec{
		Priority: 1, Preempt: true, Requests: map[string]string{"cpu": "700", "memory": "700"},
	}}
	r := must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: []*v1.Pod{p}})
	if steps := c.leader.Effort() - start; isPending(r.GetPods()[0]) || steps < searchSteps || steps > 2*searchSteps {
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
