package engine

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/testing/naive"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// newDriftedGame has pods that were placed on other nodes than there are now.
func newDriftedGame(t *testing.T, seed int) *game {
	g := newSmallGame(t, seed, 8)
	g.setHolds(true) // as a plan has them
	must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{Groups: []*v1.Group{g.group()}})
	for range 3 {
		must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{Nodes: []*v1.Node{g.node(fmt.Sprint("n", g.IntN(g.nodes+2)))}})
	}
	return g
}

func (g *game) expectStillValid(before, after *naive.World, what string) {
	for _, p := range before.Pods {
		if now := after.Pod(p.GetNamespace(), p.GetName()); !isPending(p) && before.Valid(p) && !after.Valid(now) {
			g.Fatalf("%s: %v no longer holds", what, now)
		}
	}
}

// dropPending keeps the queue from changing things behind a plan's moves.
func (g *game) dropPending() {
	for _, group := range worldOf(g.leader).Groups {
		if members := g.leader.Members.Of(g.leader.Group("default", group.GetName())); members.Pending.Len() > 0 || group.GetEnforce() {
			must[*v1.DeleteResponse](g.cluster, &v1.DeleteRequest{Groups: []*v1.GroupRef{{Name: group.GetName()}}})
		}
	}
}

func TestASecondPlanIsEmpty(t *testing.T) {
	longTest(t)
	moves := 0
	for seed := range smallWorlds() {
		g, what := newDriftedGame(t, seed), fmt.Sprint("seed ", seed)
		if g.chance(70) {
			g.dropPending()
		}
		request, before, undisturbed := &v1.RebalanceRequest{Force: g.chance(80)}, worldOf(g.leader), g.leader.Pods.PendingCount() == 0
		plan := must[*v1.RebalanceResponse](g.cluster, request)
		applied := must[*v1.MovePodsResponse](g.cluster, &v1.MovePodsRequest{Moves: plan.GetMoves(), Force: request.GetForce(), OnlyGains: true})
		g.expectEqual(what+": the moves made", applied, &v1.MovePodsResponse{Moves: plan.GetMoves(), Revision: applied.GetRevision()})
		g.expectEqual(what+": the second plan", must[*v1.RebalanceResponse](g.cluster, request),
			&v1.RebalanceResponse{Remaining: plan.GetRemaining(), WithForce: plan.GetWithForce(), Revision: g.leader.Revision()})
		if moves += len(plan.GetMoves()); undisturbed && !g.leader.Enforcing() {
			g.expectStillValid(before, worldOf(g.leader), what)
		}
		g.check()
	}
	if t.Logf("%d moves", moves); moves < smallWorlds()/4 {
		t.Error("the worlds are too dull to show much")
	}
}

func TestAStalePlanBreaksNothing(t *testing.T) {
	longTest(t)
	var moved, skipped int
	for seed := range smallWorlds() / 3 {
		g := newDriftedGame(t, seed)
		plan := must[*v1.RebalanceResponse](g.cluster, &v1.RebalanceRequest{Force: true})
		must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Pods: g.gang(), NoQueue: true})
		must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{Nodes: []*v1.Node{g.node(g.nodeName())}})
		g.dropPending()
		before := worldOf(g.leader)
		r := must[*v1.MovePodsResponse](g.cluster, &v1.MovePodsRequest{Moves: plan.GetMoves(), Force: true})
		if len(r.GetMoves())+len(r.GetSkipped()) != len(plan.GetMoves()) {
			t.Fatalf("seed %d: %v does not account for %v", seed, r, plan)
		}
		g.expectStillValid(before, worldOf(g.leader), fmt.Sprint("seed ", seed))
		moved, skipped = moved+len(r.GetMoves()), skipped+len(r.GetSkipped())
	}
	if t.Logf("%d moved, %d skipped", moved, skipped); min(moved, skipped) < smallWorlds()/60 {
		t.Error("the worlds are too dull to show much")
	}
}

func TestALargeGroupIsEvenedOutInFewMoves(t *testing.T) {
	c, nodes := newCluster(t), cpuNodes(90, func(int) int { return 1 })
	must[*v1.ApplyResponse](c, nodes)
	must[*v1.UpdateNodesResponse](c, &v1.UpdateNodesRequest{Selector: "zone=2", Cordoned: proto.Bool(true)})
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{Groups: []*v1.Group{{Name: "web", Replicas: proto.Int32(900)}}})
	must[*v1.UpdateNodesResponse](c, &v1.UpdateNodesRequest{Selector: "zone=2", Cordoned: proto.Bool(false)})

	moves := must[*v1.RebalanceResponse](c, &v1.RebalanceRequest{}).GetMoves()
	if t.Logf("%d moves", len(moves)); len(moves) > 330 {
		t.Error("300 would do")
	}
	for len(moves) > 0 {
		moves = must[*v1.MovePodsResponse](c, &v1.MovePodsRequest{Moves: moves, OnlyGains: true}).GetDeferred()
	}
	for _, n := range nodes.GetNodes() {
		if pods := len(c.leader.Nodes.PodsOn(n.GetName())); pods != 10 {
			t.Errorf("%s has %d pods", n.GetName(), pods)
		}
	}
}
