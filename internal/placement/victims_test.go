package placement

import (
	"fmt"
	"testing"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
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
	finder := c.victimFinder(newPod("p", sized(2, 5)))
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
	finder := c.victimFinder(newPod("p", db+", "+sized(2, 5)))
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
		_, possible := c.victimFinder(newPod("p", fmt.Sprintf("%s, victims: %q", sized(1, 5), victims))).BlockersOn("n", anyPod)
		expect(t, "victims "+victims, possible, want)
	}
}

// sifted describes every node that is a candidate for a pod, by the closest bound on its cost.
func (c *cluster) sifted(p *Pod) (got string) {
	finder := c.victimFinder(p)
	for candidates := finder.Candidates(); len(candidates) > 0; candidates = candidates[1:] {
		candidates = finder.Sift(candidates)
		for node := finder.TakeBest(candidates[0]); node != ""; node = finder.TakeBest(candidates[0]) {
			cost := candidates[0].AtLeast
			got += fmt.Sprintf("%s: %d at %d, %d wait; ", node, cost.Pods, cost.Priority, cost.Waiting)
		}
	}
	return got
}

func TestSiftingCountsVictimsAndThoseWithNowhereToGo(t *testing.T) {
	c := newCluster(t, "uneven cpu=4", "halves cpu=4", "whole cpu=4", "spare cpu=1", "closed cpu=3 cordoned")
	for i, cpu := range []int{2, 1, 1} {
		c.put(newPod(fmt.Sprint("uneven-", i), sized(cpu, 0)), "uneven")
	}
	c.put(newPod("half-0", sized(2, 0)), "halves")
	c.put(newPod("half-1", sized(2, 0)), "halves")
	c.put(newPod("whole", sized(4, 0)), "whole")
	p := newPod("p", sized(4, 5))
	expect(t, "sifted", c.sifted(p), "whole: 1 at 0, 1 wait; halves: 2 at 0, 2 wait; uneven: 3 at 0, 1 wait; ")

	c.put(newPod("half-1", sized(2, 0)+", tolerations: [{}]"), "halves")
	expect(t, "with one that may go to the cordoned node", c.sifted(p), "whole: 1 at 0, 1 wait; halves: 2 at 0, 1 wait; uneven: 3 at 0, 1 wait; ")
}

func TestSiftingSeesThatALimitIsAsTightElsewhere(t *testing.T) {
	c := newCluster(t, "n1", "n2")
	const limited = db + ", limits: [{pods: app=db, max: 2}]"
	c.place("old", 4, limited)
	p := newPod("p", limited+", priority: 5")
	expect(t, "sifted", c.sifted(p), "n1: 1 at 0, 1 wait; n2: 1 at 0, 1 wait; ")
	c.putNode("n3")
	expect(t, "with a node that only the victims may go to", c.sifted(newPod("p", limited+", priority: 5, nodes: .name=n1")), "n1: 1 at 0, 0 wait; ")
}

func TestCandidatesFollowWhatProtectsAPod(t *testing.T) {
	c := newCluster(t, "grouped cpu=1", "bare cpu=1")
	c.put(new(c.NewPod(c.putGroup("name: db", oneCPU), "db-0")), "grouped")
	original, p := c.put(newPod("original", oneCPU), "bare"), newPod("p", sized(1, 5))
	const bare, grouped = "bare: 1 at 0, 1 wait; ", "grouped: 1 at 0, 1 wait; "
	expect(t, "at first", c.sifted(p), bare+grouped)

	copied := newPod("copy", oneCPU)
	copied.Replaces = &storagev1.Replacement{Namespace: original.Namespace, Name: original.Name, Id: original.ID, Keep: true}
	copied = c.put(copied, "")
	expect(t, "with a copy waiting", c.sifted(p), grouped)
	c.putGroup("name: db, sticky: true", oneCPU)
	expect(t, "and the group sticky", c.sifted(p), "")
	c.tx.DeletePod(copied)
	expect(t, "with the copy gone", c.sifted(p), bare)
}

func TestClosedNodesAreGivenUpOnBeforeAnyPodIsCounted(t *testing.T) {
	c := newCluster(t, "n cpu=1", "tainted cpu=1 gpu:NoSchedule")
	c.place("old", 1, db+", "+oneCPU)
	for _, closed := range []string{"affinities: [{pods: app=absent}]", "nodes: .name=tainted", "nodes: disk=ssd"} {
		expect(t, closed, c.sifted(newPod("p", sized(1, 5)+", conflicts: [{pods: app=db}], "+closed)), "")
	}
	expect(t, "censuses", len(c.Nodes.censuses.byKey), 0)
}

func TestCensusesAreBoundedAndChangeNoSteps(t *testing.T) {
	c := newCluster(t)
	for i := range 200 {
		c.putNode(fmt.Sprint("n", i, " cpu=2 zone=", i%2))
	}
	const limited = db + ", limits: [{pods: app=db, per: [zone], max: 200}], "
	c.place("old", 400, limited+oneCPU)
	steps := func(victims string) int {
		p, before := newPod("p", fmt.Sprintf("%s%s, victims: %q", limited, sized(2, 5), victims)), c.Work.SearchSteps()
		c.sifted(p)
		c.victimFinder(p).BlockersOn("n0", anyPod)
		return c.Work.SearchSteps() - before
	}
	cold := steps("app=db")
	expect(t, "steps with the censuses built", steps("app=db"), cold)
	for i := range 5 * fullCensuses {
		steps(fmt.Sprint("app=db | unseen=", i))
	}
	expect(t, "few are kept", len(c.Nodes.censuses.byKey) <= 2*fullCensuses, true)
}

func (c *cluster) victimFinder(p *Pod) *VictimFinder {
	return c.Scheduler.NewVictimFinder(p, c.Scheduler.WarrantOf(p))
}
