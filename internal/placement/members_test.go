package placement

import (
	"fmt"
	"strings"
	"testing"
)

// putMembers stores the next pods of a group, one on each of some nodes.
func (c *cluster) putMembers(g *Group, nodes ...string) {
	for i, name := range c.Members.FreeNames(g, len(nodes)) {
		c.put(new(c.NewPod(g, name)), nodes[i])
	}
}

func TestFreeNamesFillGapsAndAvoidBarePods(t *testing.T) {
	c := newCluster(t)
	g := c.putGroup("name: web", "")
	c.putMembers(g, "", "", "")
	c.tx.DeletePod(c.pod("web-1"))
	c.put(newPod("web-3", ""), "")
	expect(t, "names", strings.Join(c.Members.FreeNames(g, 2), " "), "web-1 web-4")
}

func TestMembersKnowWhichPodsAreOutdated(t *testing.T) {
	c := newCluster(t, "n")
	c.putMembers(c.putGroup("name: web", ""), "n", "")
	g := c.putGroup("name: web", db)
	c.putMembers(g, "n")
	members := c.Members.Of(g)
	expect(t, "placed", sortedNames(members.Placed.Flat()), "web-0 web-2")
	expect(t, "outdated", sortedNames(members.Outdated.Flat()), "web-0 web-1")
}

func TestTargetsOfAnEachGroup(t *testing.T) {
	c := newCluster(t, "a1 zone=a", "b1 zone=b", "c1 zone=c lost", "d1 zone=d old", "x")
	g := c.putGroup("name: agent, each: {per: [zone], overrides: [{nodes: zone=b, count: 3}]}", `nodes: "!old"`)
	expect(t, "targets", fmt.Sprint(c.Members.Targets(g, c.Nodes.AllBut(nil))), "map[zone=a:{1 true} zone=b:{3 true} zone=c:{1 false}]")
}

func TestWhichPodsAreToBeEvicted(t *testing.T) {
	c := newCluster(t, "fine ssd", "gone ssd lost", "tainted ssd t:NoExecute", "relabelled")
	c.putMembers(c.putGroup("name: lax", "nodes: ssd"), "fine", "gone", "tainted", "relabelled")
	c.putMembers(c.putGroup("name: strict, strictNodes: true", "nodes: ssd"), "fine", "relabelled")
	c.put(newPod("bare", ""), "gone")
	expect(t, "to evict", names(c.Members.ToEvict()), "lax-1 lax-2 strict-1")
	expect(t, "misplaced", sortedNames(c.Scheduler.Misplaced(c.Group("default", "lax"), Invariants)), "lax-2 lax-3")
}

func TestShrinkingTakesTheWorstPlacedPodsFirst(t *testing.T) {
	c := newCluster(t, "a1 zone=a ssd", "b1 zone=b ssd", "gone zone=b ssd lost", "wrong zone=b", "shut zone=b ssd cordoned")
	g := c.putGroup("name: web", "nodes: ssd")
	c.putMembers(g, "gone", "wrong", "shut", "a1", "a1", "b1")
	var removed []*Pod
	for shrinker := c.Scheduler.NewShrinker(g); len(removed) < 4; {
		removed = append(removed, shrinker.Next())
		c.tx.DeletePod(removed[len(removed)-1])
	}
	expect(t, "removed", names(removed), "web-0 web-1 web-2 web-4")
}
