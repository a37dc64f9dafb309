package plan

import (
	"fmt"
	"testing"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/testing/fixture"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// planFor lets pods in with force, within some steps. Each node has 2 CPUs and a pod, and no two waiting pods are alike.
func planFor(t *testing.T, nodes, waiting int, placed *v1.PodSpec, limit int) (plan *v1.RebalanceResponse, steps int) {
	t.Helper()
	names := make([]string, nodes)
	for i := range names {
		names[i] = fmt.Sprint("n", i)
	}
	c := fixture.New(t, names...)
	for _, node := range names {
		c.Pod("on-"+node, node, placed)
	}
	for i := range waiting {
		spec := fixture.CPU("2")
		spec.Labels = map[string]string{"job": fmt.Sprint(i)}
		c.Pod(fmt.Sprint("w", i), "", spec)
	}
	state := c.Commit()
	op := newOp(func(x *sandbox) *v1.RebalanceResponse {
		x.finishWork()
		pl := x.newPlanner(selector.Everything(), disrupt.Moved.Force(true), meter.MaxObjects, limit)
		start := meter.Read(state.Work)
		pl.letIn()
		steps = start.Steps()
		return &v1.RebalanceResponse{Moves: pl.moves, Unsearched: int32(pl.unsearched)}
	})
	response, err := op(t.Context(), explain.Explainer{State: state})
	if err != nil {
		t.Fatal(err)
	}
	return response.(*v1.RebalanceResponse), steps
}

func TestManyWaitingPodsGetInByOneMoveEach(t *testing.T) {
	plan, steps := planFor(t, 400, 1_000, fixture.CPU("1"), meter.RoomSteps)
	if t.Logf("%d steps", steps); len(plan.GetMoves()) != 200 || plan.GetUnsearched() > 0 {
		t.Fatalf("got %d moves and %d pods unsearched, want 200 and none", len(plan.GetMoves()), plan.GetUnsearched())
	}
	for i, m := range plan.GetMoves() {
		if got := m.GetMovedFor().GetName(); got != fmt.Sprint("w", i) {
			t.Fatalf("move %d is for %s", i, got)
		}
	}
}

func TestSearchesInVainEndAtTheirLimit(t *testing.T) {
	const limit = 50_000
	// Much is free in all, and no pod fits beside another.
	plan, steps := planFor(t, 2_000, 3_000, fixture.CPU("1500m"), limit)
	if t.Logf("%d steps, %d unsearched", steps, plan.GetUnsearched()); plan.Moves != nil || plan.GetUnsearched() == 0 || steps > limit+meter.SearchSteps {
		t.Errorf("got %d moves, want none, and a search that says it stopped at its limit", len(plan.GetMoves()))
	}
}
