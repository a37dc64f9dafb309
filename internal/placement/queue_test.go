package placement

import (
	"fmt"
	"slices"
	"testing"
)

const oneCPU = `requests: {cpu: "1"}`

func TestTheOrderOfWaitingPods(t *testing.T) {
	want := []QueueKey{{Priority: 1, ID: 9}, {Constrained: true, ID: 8}, {ID: 1}, {ID: 2}, {Priority: -1}}
	got := slices.Clone(want)
	slices.Reverse(got)
	if slices.SortFunc(got, CompareWaiting); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	c := newCluster(t)
	c.put(newPod("old", oneCPU), "")
	c.put(newPod("other", ""), "")
	c.put(newPod("young", oneCPU), "")
	c.put(newPod("urgent", "priority: 1"), "")
	c.putNode("n cpu=2")
	expect(t, "placed", c.placeWaiting(), "urgent>n old>n other>n young>n")
}

func TestOneFailedTrySpeaksForAClass(t *testing.T) {
	c := newCluster(t, "n")
	for i := range 100 {
		c.put(newPod(fmt.Sprint("p", i), oneCPU), "")
	}
	steps := c.Work.SearchSteps()
	expect(t, "placed", c.placeWaiting(), "")
	expect(t, "decisions", c.Work.SearchSteps()-steps, 1)
}

func TestAClassWakesOnlyForWhatCouldHelpIt(t *testing.T) {
	changes := map[string]func(*cluster){
		"db leaves":                  func(c *cluster) { c.tx.DeletePod(c.pod("db")) },
		"the filler leaves":          func(c *cluster) { c.tx.DeletePod(c.pod("filler")) },
		"a cache comes":              func(c *cluster) { c.put(newPod("cache", "labels: {app: cache}"), "n") },
		"an ssd node comes":          func(c *cluster) { c.putNode("m ssd") },
		"a lost node comes":          func(c *cluster) { c.putNode("m ssd cpu=9 lost") },
		"the filler leaves in a try": func(c *cluster) { c.tx.Try(func() { c.tx.DeletePod(c.pod("filler")) }) },
	}
	for spec, helpful := range map[string]string{
		oneCPU:       "the filler leaves",
		"nodes: ssd": "an ssd node comes",
		"nodes: .name=n, conflicts: [{pods: app=db}]":     "db leaves",
		"nodes: .name=n, affinities: [{pods: app=cache}]": "a cache comes",
	} {
		for name, change := range changes {
			c := newCluster(t, "n cpu=1")
			c.put(newPod("db", db), "n")
			c.put(newPod("filler", oneCPU), "n")
			c.put(newPod("waiter", spec), "")
			expect(t, spec+": placed at first", c.placeWaiting(), "")
			change(c)
			_, awake := c.Queue.NextPriority()
			expect(t, spec+": awake once "+name, awake, name == helpful)
		}
	}
}

func TestFreedRoomWakesNoMoreClassesThanItServes(t *testing.T) {
	c := newCluster(t, "n cpu=1")
	c.put(newPod("filler", oneCPU), "n")
	for i := range 20 {
		c.put(newPod(fmt.Sprint("p", i), fmt.Sprintf("%s, priority: %d", oneCPU, i)), "")
	}
	c.placeWaiting()
	c.tx.DeletePod(c.pod("filler"))
	steps := c.Work.SearchSteps()
	expect(t, "placed", c.placeWaiting(), "p19>n")
	expect(t, "decisions", c.Work.SearchSteps()-steps, 1)
}

func TestANewGuardSplitsAClassOnceItIsInTheWay(t *testing.T) {
	c := newCluster(t, "n cordoned")
	c.put(newPod("db", ""), "")
	c.put(newPod("web", ""), "")
	c.put(newPod("quiet", "conflicts: [{pods: .name=db}]"), "n")
	expect(t, "classes", len(c.Queue.classes), 1)
	c.putNode("n")
	expect(t, "placed", c.placeWaiting(), "web>n")
}

func TestPostponedSearchesAreWokenInTurn(t *testing.T) {
	c := newCluster(t, "n")
	c.Scheduler.Postpone(c.put(newPod("first", oneCPU+", preempt: true, priority: 1"), ""))
	c.Scheduler.Postpone(c.put(newPod("second", oneCPU+", preempt: true, priority: 2"), ""))
	_, awake := c.Queue.NextPriority()
	expect(t, "awake", awake, false)
	expect(t, "woken", names([]*Pod{c.Queue.WakePostponed(), c.Queue.WakePostponed()}), "first second")
	expect(t, "any left", c.Queue.AnyPostponed(), false)
}
