package engine

import (
	"fmt"
	"testing"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// levelOnce applies a plan. It must move no pod twice, fill no node that it empties, and leave nothing to do.
func (g *game) levelOnce(t *testing.T, what, by string) (moves int) {
	t.Helper()
	plan := must[*v1.RebalanceResponse](g.cluster, &v1.RebalanceRequest{Force: true, By: by})
	moved, filled := map[string]bool{}, map[string]bool{}
	for _, m := range plan.GetMoves() {
		if moved[m.GetName()] || m.GetEmptiesNode() && filled[m.GetFrom()] {
			t.Errorf("%s: %s takes a detour in %v", what, m.GetName(), plan)
		}
		moved[m.GetName()], filled[m.GetTo()] = true, true
	}
	applied := must[*v1.MovePodsResponse](g.cluster, &v1.MovePodsRequest{Moves: plan.GetMoves(), Force: true, OnlyGains: true})
	g.expectEqual(what+": the moves made", applied, &v1.MovePodsResponse{Moves: plan.GetMoves(), Revision: applied.GetRevision()})
	if next := must[*v1.RebalanceResponse](g.cluster, &v1.RebalanceRequest{Force: true, By: by}); next.Moves != nil {
		t.Errorf("%s: after %v comes %v", what, plan, next)
	}
	return len(plan.GetMoves())
}

func (g *game) addGPUNodes(first, count int, sizes ...string) {
	r := &v1.ApplyRequest{}
	for i := range count {
		r.Nodes = append(r.Nodes, &v1.Node{Name: fmt.Sprint("n", first+i), Capacity: map[string]string{"gpu": pick(g.dice, sizes...)}})
	}
	must[*v1.ApplyResponse](g.cluster, r)
}

func packByDefault() *v1.ApplyRequest {
	return &v1.ApplyRequest{Profiles: []*v1.Profile{{Name: "default", Strategy: v1.Profile_PACK}}}
}

func TestEightPodsAreGatheredBySevenMoves(t *testing.T) {
	g := newGame(t, 0, 1, 20)
	g.addGPUNodes(0, 8, "8")
	must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{Groups: []*v1.Group{
		{Name: "web", Replicas: new(int32(8)), Spec: &v1.PodSpec{Requests: map[string]string{"gpu": "1"}}},
	}})
	must[*v1.ApplyResponse](g.cluster, packByDefault())
	if moves := g.levelOnce(t, "packing", ""); moves != 7 {
		t.Errorf("got %d moves, want 7", moves)
	}
}

func TestEmptyingAndEveningOutMoveNoPodTwice(t *testing.T) {
	longTest(t)
	var evened, emptied int
	worlds := smallWorlds() / 5
	for seed := range worlds {
		g, what := newGame(t, seed, 1, 20), fmt.Sprint("seed ", seed)
		g.addGPUNodes(0, 2+g.IntN(4), "8", "16", "24")
		r := &v1.PlaceRequest{NoQueue: true}
		for i := range 5 + g.IntN(20) {
			r.Pods = append(r.Pods, &v1.Pod{Name: fmt.Sprint("p", i), Spec: &v1.PodSpec{Requests: map[string]string{"gpu": pick(g.dice, "1", "1", "2", "3", "5")}}})
		}
		must[*v1.PlaceResponse](g.cluster, r)
		g.addGPUNodes(10, 1+g.IntN(5), "4", "8", "16")
		evened += g.levelOnce(t, what+", evening out", "gpu")
		must[*v1.ApplyResponse](g.cluster, packByDefault())
		emptied += g.levelOnce(t, what+", emptying", "")
	}
	if t.Logf("%d worlds, %d moves to even out, %d to empty", worlds, evened, emptied); min(evened, emptied) < worlds {
		t.Error("the worlds are too dull to show much")
	}
}
