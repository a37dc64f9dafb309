package placement

import (
	"fmt"
	"testing"
)

func sized(cpu, priority int) string {
	return fmt.Sprintf(`requests: {cpu: "%d"}, priority: %d`, cpu, priority)
}

func anyPod(*Pod) bool { return true }

func TestCandidatesComeCheapestFirst(t *testing.T) {
	c := newCluster(t, "one cpu=2", "two cpu=2", "dear cpu=2", "equal cpu=2", "closed cpu=2 cordoned")
	c.put(newPod("a", sized(2, 1)), "one")
	c.put(newPod("b", sized(1, 1)), "two")
	c.put(newPod("c", sized(1, 1)), "two")
	c.put(newPod("d", sized(2, 3)), "dear")
	c.put(newPod("e", sized(2, 5)), "equal")
	c.put(newPod("f", sized(2, 0)), "closed")

	var got string
	finder := c.Scheduler.NewVictimFinder(newPod("p", sized(2, 5)))
	for _, nodes := range finder.Candidates() {
		got += fmt.Sprintf("%s: %d at %d; ", finder.TakeBest(nodes), nodes.AtLeast.Pods, nodes.AtLeast.Priority)
	}
	expect(t, "candidates", got, "one: 1 at 1; two: 2 at 1; dear: 1 at 3; ")
}

func TestBlockersAreWhatMustGo(t *testing.T) {
	c := newCluster(t, "a1 zone=a cpu=3", "a2 zone=a")
	c.put(newPod("small", sized(1, 0)), "a1")
	large := c.put(newPod("large", sized(2, 0)), "a1")
	carrier := c.put(newPod("carrier", "conflicts: [{pods: app=db, per: [zone]}]"), "a2")

	var got string
	finder := c.Scheduler.NewVictimFinder(newPod("p", db+", "+sized(2, 5)))
	all, possible := finder.BlockersOn("a1", anyPod)
	for _, blockers := range all {
		got += fmt.Sprintf("%d of %s; ", blockers.AtLeast, names(blockers.Pods))
	}
	expect(t, "blockers", got, "1 of large small; 1 of carrier; ")
	expect(t, "possible", possible, true)
	_, possible = finder.BlockersOn("a1", func(p *Pod) bool { return p != large })
	expect(t, "possible without the large one", possible, false)

	c.tx.DeletePod(large)
	expect(t, "admitted with one gone", finder.Admits("a1"), false)
	c.tx.DeletePod(carrier)
	expect(t, "admitted with both gone", finder.Admits("a1"), true)
}

func TestAStickyPodIsAVictimOnlyIfSelected(t *testing.T) {
	c := newCluster(t, "n cpu=1")
	c.put(new(c.NewPod(c.putGroup("name: db, sticky: true", db+", "+oneCPU), "db-0")), "n")
	for victims, want := range map[string]bool{"": false, "app=db": true, "app=web": false} {
		_, possible := c.Scheduler.NewVictimFinder(newPod("p", fmt.Sprintf("%s, victims: %q", sized(1, 5), victims))).BlockersOn("n", anyPod)
		expect(t, "victims "+victims, possible, want)
	}
}
