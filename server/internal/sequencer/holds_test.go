package sequencer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestANewLeaderGetsLongerToGoThroughItsState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSequencer(t)
		expectAfter := func(d time.Duration, stalled bool, when string) {
			time.Sleep(d)
			if err := s.DecisionStalled(); (err != nil) != stalled {
				t.Errorf("%s, got %v", when, err)
			}
		}
		s.holds.beginBatch()
		s.holdFor(takeoverWork)
		expectAfter(takeoverLimit, false, "within the takeover's limit")
		expectAfter(time.Second, true, "beyond it")
		s.holdFor(backgroundWork)
		expectAfter(StallLimit, false, "within the limit of the rest of the batch")
		expectAfter(time.Second, true, "beyond it")
	})
}

func TestCallsThatAreEachQuickEnoughCanStallTheirBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSequencer(t)
		var stalled error
		s.Holding = func(Request) {
			time.Sleep(StallLimit - time.Second)
			stalled = s.DecisionStalled()
		}
		run(t, s, place("p", &v1.PodSpec{}), place("q", &v1.PodSpec{}))
		if stalled == nil {
			t.Error("there was no stall")
		}
		must(t, s.DecisionStalled())
	})
}

func TestACallThatPanicsIsNoLongerTheHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSequencer(t)
		s.Holding = func(Request) { panic("a bug") }
		run(t, s, place("p", &v1.PodSpec{}))
		if p := s.holds.progress(); p.hold.work != otherWork || !p.batchSince.IsZero() {
			t.Errorf("the member is still %v", p.hold)
		}
	})
}

func TestNotingACallAllocatesNothing(t *testing.T) {
	s, _ := newSequencer(t)
	op, err := engine.Prepare(place("p", &v1.PodSpec{}))
	must(t, err)
	c := &call{ctx: t.Context(), op: op}
	if allocations := testing.AllocsPerRun(1000, func() { s.holdForCall(c) }); allocations > 0 {
		t.Errorf("each call makes %v allocations", allocations)
	}
}
