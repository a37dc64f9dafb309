package placement

import (
	"fmt"
	"slices"
	"testing"
)

// newGang queues pods p0, p1 and so on as one gang.
func (c *cluster) newGang(specs ...string) *Gang {
	for i, spec := range specs {
		p := newPod(fmt.Sprint("p", i), spec)
		p.Gang = 1
		c.put(p, "")
	}
	return c.Scheduler.NewGang(c.Queue.GangOf(c.pod("p0")), c.Nodes.AllBut(nil), 1<<62)
}

func TestAGangsPodsAreOfOneKindUnlessARuleTellsThemApart(t *testing.T) {
	gang := newCluster(t, "n").newGang("labels: {app: a}", "labels: {app: b}", db, "conflicts: [{pods: app=db}]")
	var kinds string
	for _, kind := range gang.Kinds {
		kinds += names(kind.pods) + "; "
	}
	expect(t, "kinds", kinds, "p0 p1; p2; p3; ")
}

func TestAGangCountsOnItsUnplacedPods(t *testing.T) {
	c := newCluster(t, "n1", "n2")
	gang := c.newGang("affinities: [{pods: app=db}]", db)
	web, database := gang.Kinds[0], gang.Kinds[1]
	node, already := gang.NodeFor(web)
	expect(t, "node", node, "n1")
	expect(t, "admitted already", already, false)

	placed := c.put(web.Next(), node)
	gang.MarkPlaced(web, placed)
	expect(t, "while the database is to come", gang.MayBeValid(placed), true)
	undo := gang.MarkPlaced(database, c.put(database.Next(), "n2"))
	expect(t, "once it is elsewhere", gang.MayBeValid(placed), false)
	undo()
	expect(t, "remaining", database.Remaining(), 1)
}

func TestAGangKnowsWhenThereIsTooLittleRoom(t *testing.T) {
	gang := newCluster(t, "a1 zone=a", "a2 zone=a", "b1 zone=b").newGang(onePerZone, onePerZone, onePerZone)
	expect(t, "room under a limit", gang.Room(gang.Kinds[0]), 2)

	for pods, want := range map[int]bool{2: false, 3: true} {
		gang = newCluster(t, "n1 cpu=3", "n2 cpu=3").newGang(slices.Repeat([]string{sized(2, 0)}, pods)...)
		expect(t, fmt.Sprint("short for ", pods), gang.ShortOfResources(), want)
	}
}

func TestRulingOutANodeRulesOutItsEquals(t *testing.T) {
	gang := newCluster(t, "n1 cpu=1", "n2 cpu=1", "n3 cpu=2").newGang(oneCPU, oneCPU)
	gang.RuleOut(gang.Kinds[0], "n1")
	node, _ := gang.NodeFor(gang.Kinds[0])
	expect(t, "the next node", node, "n3")
}

func TestAGangWakesWhenItLosesAPod(t *testing.T) {
	c := newCluster(t, "n cpu=1")
	c.newGang(oneCPU, oneCPU)
	expect(t, "placed", c.placeWaiting(), "")
	c.tx.DeletePod(c.pod("p1"))
	p, _ := c.Scheduler.NextToPlace(0, 1<<62)
	expect(t, "the next to try", p, c.pod("p0"))
}
