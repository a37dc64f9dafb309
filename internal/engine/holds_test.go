package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestARolloutGoesOnWhenAHoldMovesLate(t *testing.T) {
	c := newCluster(t)
	lasting := func(name, node, cpu string, limit int) *v1.ApplyRequest {
		spec := needing(cpu)
		spec.TimeLimit = minutes(limit)
		return &v1.ApplyRequest{Pods: []*v1.Pod{{Name: name, Node: node, Spec: spec}}}
	}
	service := func(cpu string) *v1.ApplyRequest {
		return &v1.ApplyRequest{Groups: []*v1.Group{{Name: "g", Replicas: new(int32(1)), Spec: needing(cpu)}}}
	}
	large := needing("3")
	large.Priority = 1
	for _, r := range []*v1.ApplyRequest{
		nodeWith("n1", "4"), nodeWith("n2", "3"), lasting("a", "n1", "2", 60), lasting("b", "n2", "3", 120),
		service("1"), {Pods: []*v1.Pod{{Name: "large", Spec: large}}}, service("2"),
	} {
		must[*v1.ApplyResponse](c, r)
	}
	expect := func(held string, outdated int) {
		t.Helper()
		nodes := c.leader.Holds.Of(c.leader.Pod("default", "large")).Nodes()
		if n := c.leader.Members.Of(c.leader.Group("default", "g")).Outdated.Len(); n != outdated || !slices.Equal(nodes, []string{held}) {
			t.Fatalf("%v is held and %d pods are outdated, want %s and %d", nodes, n, held, outdated)
		}
	}
	// The throttle keeps the hold from moving in the revision that gives it cause to.
	c.setHolds(false)
	must[*v1.ApplyResponse](c, lasting("b", "n2", "3", 10))
	expect("n1", 1)
	c.setHolds(true)
	c.wait(time.Second)
	expect("n2", 0)
}

func TestAReleaseCostsTheSameHoweverLargeASetHoldsRoom(t *testing.T) {
	cost := func(size int) int {
		c := newCluster(t)
		must[*v1.ApplyResponse](c, nodeWith("n", fmt.Sprint(size)))
		must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "running", Spec: needing("1")}}})
		must[*v1.ApplyResponse](c, nodeWith("other", "0.5"))
		must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "brief", Node: "other", Spec: needing("0.5")}}})
		set := &v1.PlaceRequest{Together: true}
		for i := range size {
			set.Pods = append(set.Pods, &v1.Pod{Name: fmt.Sprint("set-", i), Spec: needing("1")})
		}
		if must[*v1.PlaceResponse](c, set); c.leader.Holds.Len() != 1 {
			t.Fatalf("a set of %d holds no room", size)
		}
		// Looking for better room is throttled, and so may cost more.
		c.setHolds(false)
		before := c.leader.Work.Visits()
		must[*v1.ReleaseResponse](c, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: "brief"}}})
		return c.leader.Work.Visits() - before
	}
	if small, large := cost(10), cost(500); large > 2*small {
		t.Errorf("a release costs %d visits while 10 pods hold room, and %d while 500 do", small, large)
	}
}
