package placement

import "testing"

func TestWorkStopsAtItsLimit(t *testing.T) {
	var w Work
	outcome := w.Within(Limit{Visits: 100}, func() {
		for range 1000 {
			w.Charge(1)
		}
	})
	if outcome != OutOfVisits || w.Visits() != 101 {
		t.Errorf("outcome %d after %d visits", outcome, w.Visits())
	}
	w.Charge(1000) // no limit is left in force
}

func TestInnerWorkIsNotHeldAgainstTheOuterLimit(t *testing.T) {
	var w Work
	var inner Outcome
	outer := w.Within(Limit{Visits: 100}, func() {
		w.Charge(60)
		inner = w.Within(Limit{Visits: 500}, func() { w.Charge(501) })
		w.Charge(40)
	})
	if inner != OutOfVisits || outer != Finished {
		t.Errorf("the inner outcome is %d, and the outer %d", inner, outer)
	}
}

func TestBuildingStopsOnlyWhereItIsMostOfTheWork(t *testing.T) {
	for other, want := range map[int]int{0: 2, 500: 6} {
		var w Work
		built := 0
		outcome := w.Within(Limit{Building: 150}, func() {
			for w.Charge(other); built < 100; built++ {
				w.build(func() { w.Charge(100) })
			}
		})
		if outcome != OutOfBuilding || built != want || w.Built() != 100*want {
			t.Errorf("after %d other visits: outcome %d with %d caches, want %d", other, outcome, built, want)
		}
	}
}

func TestAFaultIsNotTakenForALimit(t *testing.T) {
	defer func() {
		if got := recover(); got != "fault" {
			t.Errorf("recovered %v", got)
		}
	}()
	new(Work).Within(Limit{Visits: 1}, func() { panic("fault") })
}
