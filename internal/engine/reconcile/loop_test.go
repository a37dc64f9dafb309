package reconcile

import (
	"testing"
	"time"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/testing/fixture"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// start returns a loop on a state with one node, and its memory.
func start(t *testing.T, mode Mode) (*Loop, *Memory, fixture.Cluster) {
	c := fixture.New(t, "n1")
	s := c.Commit()
	l, m := &Loop{}, NewMemory(s, time.Time{})
	l.Start(s, m, time.Time{}, mode)
	l.CatchUp()
	c.Tx = l.Tx
	return l, m, c
}

func largeGroup() *v1.Group {
	return &v1.Group{Name: "g", Replicas: new(int32(meter.Chunk + 5)), Enforce: true}
}

func TestUndoTakesBackTheMemoryWithTheState(t *testing.T) {
	l, m, c := start(t, Live)
	mark := c.Mark()
	c.Group(largeGroup())
	if l.Run(AnyPriority); l.Groups.NewlyToMake() != 5 || !m.HasWork(c.State) {
		t.Fatalf("after one chunk, %d pods are left to make", l.Groups.NewlyToMake())
	}
	if l.Undo(mark); c.State.Pods.Len() != 0 || l.Groups.ToMake() != 0 || l.Groups.Acted() || m.HasWork(c.State) {
		t.Errorf("%d pods are left, and the memory is %+v", c.State.Pods.Len(), m)
	}
}

func TestACheckpointCanBeRestoredAgainAndAgain(t *testing.T) {
	l, _, c := start(t, Simulated)
	c.Group(largeGroup())
	l.Run(AnyPriority)
	l.Seal()
	restore := l.Checkpoint()
	for round := range 2 {
		if l.Finish(); c.State.Pods.Len() != meter.Chunk+5 || l.Groups.ToMake() != 0 {
			t.Fatalf("round %d finished with %d pods, and %d to make", round, c.State.Pods.Len(), l.Groups.ToMake())
		}
		if restore(); c.State.Pods.Len() != meter.Chunk || l.Groups.ToMake() != 5 {
			t.Fatalf("round %d went back to %d pods, and %d to make", round, c.State.Pods.Len(), l.Groups.ToMake())
		}
	}
}

func TestRunLeavesLowerPrioritiesForLater(t *testing.T) {
	l, _, c := start(t, Live)
	c.Group(&v1.Group{Name: "g", Replicas: new(int32(1))})
	c.Pod("waiting", "", &v1.PodSpec{})
	if l.Run(1); len(c.State.Nodes.PodsOn("n1")) != 0 {
		t.Error("pods of priority 0 did not wait")
	}
	if l.Run(AnyPriority); len(c.State.Nodes.PodsOn("n1")) != 2 {
		t.Error("they were then forgotten")
	}
}

func TestGroupsTakeTurns(t *testing.T) {
	name := func(n string) view.GroupName { return view.GroupName{Name: n} }
	due := &enforceProgress{recheck: true}
	groups := map[view.GroupName]*enforceProgress{name("a"): due, name("b"): {}, name("c"): due, name("d"): due}
	for last, want := range map[string]string{"": "acd", "a": "cda", "b": "cda", "d": "acd"} {
		got := ""
		for _, next := range inTurns(new(placement.Work), groups, 0, name(last)) {
			got += next.Name
		}
		if got != want {
			t.Errorf("after %q come %q, want %q", last, got, want)
		}
	}
}
