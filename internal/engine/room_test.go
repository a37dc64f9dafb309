package engine

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/testing/naive"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// newFragmentedGame has small nodes that are mostly full, of pods with rules and without.
func newFragmentedGame(t *testing.T, seed int) *game {
	g, nodes := newGame(t, seed, 1, 20), &v1.ApplyRequest{}
	g.setHolds(true)
	g.nodes = 3 + seed%2
	for i := range g.nodes {
		n := g.node(fmt.Sprint("n", i))
		if n.Capacity["cpu"] = pick(g.dice, "3", "4", "4", "5"); g.chance(70) {
			n.Taints, n.Cordoned = nil, nil
		}
		nodes.Nodes = append(nodes.Nodes, n)
	}
	must[*v1.ApplyResponse](g.cluster, nodes)
	r := &v1.PlaceRequest{NoQueue: true}
	for i := range 4 + g.IntN(5) {
		r.Pods = append(r.Pods, &v1.Pod{Name: fmt.Sprint("p", i), Spec: g.sized("1", "1", "1500m", "2")})
	}
	must[*v1.PlaceResponse](g.cluster, r)
	return g
}

func (d *dice) sized(cpus ...string) *v1.PodSpec {
	spec := proto.CloneOf(d.tightSpec())
	if spec.Requests == nil {
		spec.Requests = map[string]string{}
	}
	spec.Requests["cpu"] = pick(d, cpus...)
	return spec
}

// movesLetIn reports whether some number of sound moves, one after the other, would let a pod in.
func movesLetIn(w *naive.World, waiting *v1.Pod, moves int) bool {
	if moves == 0 {
		return w.Choose(waiting) != ""
	}
	holding := slices.DeleteFunc(slices.Clone(w.Pods), func(p *v1.Pod) bool { return isPending(p) || !w.Valid(p) })
	for _, p := range w.Pods {
		from := p.GetStatus().GetNode()
		for _, n := range w.Nodes {
			if from == "" || from == n.GetName() {
				continue
			}
			p.Status.Node = ""
			admitted := w.Admits(n, p)
			p.Status.Node = n.GetName()
			found := admitted && movesLetIn(w, waiting, moves-1) && !slices.ContainsFunc(holding, func(p *v1.Pod) bool { return !w.Valid(p) })
			if p.Status.Node = from; found {
				return true
			}
		}
	}
	return false
}

func TestRebalanceFindsOneOrTwoMovesThatLetAPodIn(t *testing.T) {
	longTest(t)
	var found [3]int
	for seed := range smallWorlds() {
		g, what := newFragmentedGame(t, seed), fmt.Sprint("seed ", seed)
		// Mending comes first, and may use the room that the reference counts on.
		if must[*v1.AuditResponse](g.cluster, &v1.AuditRequest{}).GetTotal() > 0 {
			continue
		}
		must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "late", Spec: g.sized("1", "2", "3", "3", "4")}}})
		before := worldOf(g.leader)
		if !isPending(before.Pod("default", "late")) {
			continue
		}
		fewest := slices.IndexFunc([]int{0, 1, 2}, func(n int) bool { return movesLetIn(before, before.Pod("default", "late"), n) })
		plan := must[*v1.RebalanceResponse](g.cluster, &v1.RebalanceRequest{Force: true})
		step := slices.DeleteFunc(slices.Clone(plan.GetMoves()), func(m *v1.Move) bool { return m.GetMovedFor() == nil })
		if fewest > 0 {
			if found[fewest]++; len(step) != fewest {
				t.Fatalf("%s: %d moves would do, and the plan is %v", what, fewest, plan)
			}
		}
		applied := must[*v1.MovePodsResponse](g.cluster, &v1.MovePodsRequest{Moves: plan.GetMoves(), Force: true, OnlyGains: true})
		g.expectEqual(what+": the moves made", applied, &v1.MovePodsResponse{Moves: plan.GetMoves(), Revision: applied.GetRevision()})
		if len(step) > 0 && g.leader.Pod("default", "late").Node == "" {
			t.Fatalf("%s: the pod still waits after %v", what, plan)
		}
		g.check()
	}
	if t.Logf("%d pods took one move, and %d took two", found[1], found[2]); found[1] < smallWorlds()/30 || found[2] < smallWorlds()/200 {
		t.Error("the worlds are too dull to show much")
	}
}

func TestPlansWithSeveralAimsComeToRest(t *testing.T) {
	longTest(t)
	aims := map[string]int{}
	for seed := range smallWorlds() / 5 {
		g, what := newFragmentedGame(t, seed), fmt.Sprint("seed ", seed)
		must[*v1.ApplyResponse](g.cluster, &v1.ApplyRequest{
			Nodes:    []*v1.Node{g.node("n8"), g.node("n9")},
			Profiles: []*v1.Profile{{Name: pick(g.dice, "default", "policy"), Strategy: v1.Profile_PACK}},
		})
		must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "late", Spec: g.sized("2", "3", "4")}}})
		must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Together: true, Pods: []*v1.Pod{
			{Name: "set-0", Spec: g.sized("2", "3")}, {Name: "set-1", Spec: g.sized("2", "3")},
		}})
		for _, by := range []string{"", "cpu"} {
			plan := must[*v1.RebalanceResponse](g.cluster, &v1.RebalanceRequest{Force: true, By: by})
			applied := must[*v1.MovePodsResponse](g.cluster, &v1.MovePodsRequest{Moves: plan.GetMoves(), Force: true, OnlyGains: true})
			g.expectEqual(what+": the moves made", applied, &v1.MovePodsResponse{Moves: plan.GetMoves(), Revision: applied.GetRevision()})
			for _, m := range plan.GetMoves() {
				switch name := m.GetMovedFor().GetName(); {
				case name != "" && g.leader.Pod("default", name).Node == "":
					t.Fatalf("%s: %s still waits after %v", what, name, plan)
				case name != "":
					aims[name]++
				case m.GetEmptiesNode():
					aims["empty"]++
				case m.GetEvensOut() != "":
					aims["even"]++
				}
			}
			for _, again := range []string{by, ""} {
				if next := must[*v1.RebalanceResponse](g.cluster, &v1.RebalanceRequest{Force: true, By: again}); next.Moves != nil {
					t.Fatalf("%s: after %v comes %v", what, plan, next)
				}
			}
		}
		g.check()
	}
	if t.Log(aims); min(aims["late"], aims["set-0"], aims["empty"], aims["even"]) < smallWorlds()/500 {
		t.Error("the worlds are too dull to show much")
	}
}

// finishTasks stops the tasks that are told to and starts the others, one at a time and in any order.
func (g *game) finishTasks() {
	for {
		var reports []*v1.Report
		for _, t := range g.leader.Tasks.Outgoing() {
			if t.Stop {
				reports = append(reports, &v1.Report{Name: t.Name, Generation: uint64(t.Generation), State: v1.Task_STATE_STOPPED})
			}
		}
		for p := range g.leader.Pods.From("", "") {
			if p.Node != "" && !g.leader.Tasks.Ready(g.leader.Tasks.Of(p)) && g.leader.Tasks.Predecessors(p) == nil {
				reports = append(reports, &v1.Report{Name: p.Name, Generation: uint64(p.PresentGeneration()), State: v1.Task_STATE_READY})
			}
		}
		if reports == nil {
			return
		}
		must[*v1.ReportResponse](g.cluster, &v1.ReportRequest{Reports: []*v1.Report{pick(g.dice, reports...)}})
		g.check()
	}
}

func TestRoomThatTasksGiveUpGoesToThePodThatItWasMadeFor(t *testing.T) {
	longTest(t)
	var letIn, stored int
	for seed := range smallWorlds() / 15 {
		g, cluster := newGame(t, seed, 1, 20), &v1.ApplyRequest{}
		g.setHolds(true)
		cpu := func(amounts ...string) *v1.PodSpec {
			return &v1.PodSpec{Requests: map[string]string{"cpu": pick(g.dice, amounts...)}}
		}
		for i := range 4 {
			cluster.Nodes = append(cluster.Nodes, &v1.Node{Name: fmt.Sprint("n", i), Capacity: map[string]string{"cpu": "8"}})
			cluster.Groups = append(cluster.Groups, &v1.Group{
				Name: fmt.Sprint("g", i), Replicas: g.maybe(100, 2, 4), Spec: cpu("1", "2", "3"), Rollout: &v1.Rollout{MaxSurge: pick(g.dice, "", "0", "1")},
			})
		}
		must[*v1.ApplyResponse](g.cluster, cluster)
		g.finishTasks()
		for i, spec := range []*v1.PodSpec{cpu("6", "7", "8"), cpu("4", "5", "6"), cpu("3", "4")} {
			must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: fmt.Sprint("late-", i), Spec: spec}}})
		}
		plan := must[*v1.RebalanceResponse](g.cluster, &v1.RebalanceRequest{})
		waited := slices.Collect(g.leader.Pods.Select(selector.Everything(), placement.Pending))
		applied := must[*v1.MovePodsResponse](g.cluster, &v1.MovePodsRequest{Moves: plan.GetMoves(), OnlyGains: true})
		g.finishTasks()
		stored += len(applied.GetWaiting())
		for _, m := range plan.GetMoves() {
			if name := m.GetMovedFor().GetName(); name != "" {
				// A pod that goes first is not kept out, if that room comes before its own.
				p := g.leader.Pod("default", name)
				overtook := func(other *placement.Pod) bool {
					return other.ID < p.ID && g.leader.Pod("default", other.Name).Node == m.GetFrom()
				}
				if letIn++; p.Node == "" && !slices.ContainsFunc(waited, overtook) {
					t.Errorf("seed %d: %s still waits after %v, which got %v", seed, name, plan, applied)
				}
			}
		}
	}
	if t.Logf("%d moves for waiting pods; %d moves stored", letIn, stored); min(letIn, stored) < smallWorlds()/200 {
		t.Error("the worlds are too dull to show much")
	}
}
