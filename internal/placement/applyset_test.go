package placement

import (
	"testing"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestASetKeepsItsObjectsWhereverTheyGo(t *testing.T) {
	set := ApplySetNamed("default/shop")
	build := func(set ApplySet) (*State, *State) {
		c := newReferents(t)
		c.tx.PutNamespace(&v1.Namespace{Name: "x"})
		c.tx.PutProfile(*must(CompileProfile(&v1.Profile{Name: "x"})))
		pod := c.tx.PutPod(Pod{PodRecord: PodRecord{Name: "x", Spec: compileSpec("")}})
		for _, o := range []Object{c.Namespace("x"), c.Profile("x"), c.Node("x"), c.Group("", "x"), pod} {
			c.tx.PutInSet(o, set)
		}
		// A later version that is made afresh stays in the set.
		c.tx.PutNode(*must(CompileNode(&v1.Node{Name: "x", Address: "elsewhere"})))
		return c.State, loaded(t, asStored(c.commit())...)
	}
	applied, reloaded := build(set)
	for way, s := range map[string]*State{"facts and Apply": applied, "Load": reloaded, "Freeze and Thaw": applied.Freeze().Thaw()} {
		if members := s.ApplySets.Members(set); len(members) != 5 {
			t.Errorf("after %s the set has %d objects, want 5", way, len(members))
		}
	}
	if unmarked, _ := build(NoSet); unmarked.Digest() == applied.Digest() {
		t.Error("the set is not in the digest")
	}

	tx := applied.Begin()
	joined, deleting := *applied.Pod("", "x"), *applied.Group("", "x")
	joined.Group, deleting.Deleting = "x", true
	tx.PutPod(joined)
	tx.PutGroup(deleting)
	if members := applied.ApplySets.Members(set); len(members) != 3 {
		t.Errorf("the set has %d objects, but a group's pod and a deleted group should have left it", len(members))
	}
	if tx.Rollback(); len(applied.ApplySets.Members(set)) != 5 {
		t.Error("a rollback did not bring them back")
	}
}
