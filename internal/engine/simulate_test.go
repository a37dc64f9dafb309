package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/testing/naive"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// predicted returns where a simulation says that the pods of a world end.
func predicted(w *naive.World, r *v1.SimulateResponse) map[string]string {
	nodes := whereabouts(w)
	for name, node := range nodes {
		if node == "" {
			delete(nodes, name)
		}
	}
	for _, m := range r.GetRemoved() {
		delete(nodes, m.GetNamespace()+"/"+m.GetName())
	}
	for _, m := range slices.Concat(r.GetMoves(), r.GetPlaced()) {
		nodes[m.GetNamespace()+"/"+m.GetName()] = m.GetTo()
	}
	for _, p := range r.GetUnplaced() {
		nodes[p.GetNamespace()+"/"+p.GetName()] = ""
	}
	return nodes
}

// endTolerations lets tolerations run out, and no lease.
func (g *game) endTolerations() {
	for range 10 {
		if _, timed := g.leaderState.memory.Tolerations.Next(); !timed {
			return
		}
		g.leaderState.memory.Tolerations.RenewAll(g.now.Add(-time.Hour))
		g.commit(g.begin().Finish())
		g.drain()
	}
}

func TestWhatSimulatePredictsHappens(t *testing.T) {
	longTest(t)
	var compared, moves, added int
	for seed := range smallWorlds() / 3 {
		g := newDriftedGame(t, seed)
		g.setHolds(true)
		mortal := view.EditableNode(g.leader.Node("n0"))
		mortal.Ttl = durationpb.New(time.Second)
		must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{Nodes: []*v1.Node{mortal}, Groups: []*v1.Group{g.group()}})

		changes := &v1.ApplyRequest{Groups: []*v1.Group{g.group()}, Pods: some(g.dice, 20, func() *v1.Pod { return g.preemptor(fmt.Sprint("q", g.Uint64())) })}
		if g.chance(20) {
			changes.Profiles = []*v1.Profile{g.profile("default")}
		}
		request := &v1.SimulateRequest{Groups: changes.GetGroups(), Pods: changes.GetPods(), Profiles: changes.GetProfiles()}
		if g.chance(60) {
			request.Fail = ".name=n0"
			for _, p := range g.leader.Nodes.PodsOn("n0") {
				must[*v1.ReleaseResponse](g.cluster, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Namespace: p.Namespace, Name: p.Name}}})
			}
		}
		if g.chance(15) {
			request.NodeTemplates = []*v1.Node{g.node("this"), g.node("that")}
		}

		before, state := worldOf(g.leader), dump(g.leader)
		r := must[*v1.SimulateResponse](g.cluster, request)
		g.expectEqual("the state after a simulation", dump(g.leader), state)
		g.check()

		must[*v1.ApplyResponse](g.cluster, changes)
		if request.GetFail() != "" {
			// What is left on the node is for an operator to move, in an order of their own.
			if g.wait(time.Second); len(g.leader.Nodes.PodsOn("n0")) > 0 {
				continue
			}
		}
		g.endTolerations()
		must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{Nodes: r.GetAddedNodes()})
		if d := gocmp.Diff(predicted(before, r), whereabouts(worldOf(g.leader))); d != "" {
			t.Fatalf("seed %d (-predicted +happened):\n%s", seed, d)
		}
		for _, outcome := range r.GetGroups() {
			status := must[*v1.GetGroupResponse](g.cluster, &v1.GetGroupRequest{Name: outcome.GetName()}).GetGroup().GetStatus()
			if status.Revision = 0; strings.Contains(status.GetReason(), "together") {
				// A set's reason is that of its last search, which may be an earlier one.
				status.Reason = outcome.GetStatus().GetReason()
			}
			g.expectEqual(fmt.Sprint("seed ", seed, ": the group's status"), outcome.GetStatus(), status)
		}
		compared, moves, added = compared+1, moves+len(r.GetMoves()), added+len(r.GetAddedNodes())
	}
	if t.Logf("%d compared, with %d moves and %d added nodes", compared, moves, added); min(moves, added) < smallWorlds()/100 {
		t.Error("the worlds are too dull to show much")
	}
}

func TestASimulationEndsWithItsCaller(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := NewLocal().Do(ctx, &v1.SimulateRequest{Groups: []*v1.Group{{Name: "vast", Replicas: proto.Int32(1_000_000)}}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
