package engine

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/testing/naive"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var worlds = flag.Int("worlds", 30, "how many seeded worlds each property test plays")

// longTest is for tests that play long on one goroutine, where the race detector costs
// minutes and can find nothing.
func longTest(t *testing.T) {
	testrun.SkipIfReduced(t)
	t.Parallel()
}

// The games make garbage quickly and keep little of it, so at the default setting
// the collector would run hundreds of times a second.
func TestMain(m *testing.M) {
	if flag.Parse(); flag.Lookup("test.bench").Value.String() == "" {
		debug.SetGCPercent(1000)
		debug.SetMemoryLimit(1 << 30)
	}
	m.Run()
}

func diff(want, got proto.Message) string { return gocmp.Diff(want, got, protocmp.Transform()) }

// A game plays random requests on a cluster.
type game struct {
	*cluster
	*dice
	copies bool // whether pods are replaced with keep
}

func newGame(t *testing.T, seed, nodes, pods int) *game {
	g := &game{cluster: newCluster(t), dice: &dice{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), nodes: nodes, pods: pods}}
	g.setHolds(false)
	setup := &v1.ApplyRequest{Profiles: []*v1.Profile{g.profile("policy")}}
	for i := range nodes - 1 {
		setup.Nodes = append(setup.Nodes, g.node(fmt.Sprintf("n%d", i)))
	}
	must[*v1.ApplyResponse](g.cluster, setup)
	return g
}

func TestAgreesWithNaiveReference(t *testing.T) {
	longTest(t)
	for seed := range *worlds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			g := newGame(t, seed, 3+seed%9, 30)
			for range 60 {
				g.step()
			}
		})
	}
}

// Past 64 nodes sets span words, and counters of that many domains keep levels.
func TestAgreesWithNaiveReferenceOnManyNodes(t *testing.T) {
	longTest(t)
	for seed := range 1 + *worlds/20 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			g := newGame(t, seed, 140, 200)
			crowd := &v1.PlaceRequest{}
			spec := &v1.PodSpec{
				Labels: map[string]string{"app": "a", "tier": "front"},
				Limits: []*v1.Limit{{Pods: "app=a", Max: proto.Int32(2)}},
			}
			for i := range 130 {
				crowd.Pods = append(crowd.Pods, &v1.Pod{Name: fmt.Sprintf("p%d", i), Spec: spec})
			}
			must[*v1.PlaceResponse](g.cluster, crowd)
			g.specs = append(g.specs, spec)
			for range 30 {
				g.step()
			}
		})
	}
}

// Tenants that exclude each other share a counter, less a part of it each.
func TestAgreesWithNaiveReferenceOnTenants(t *testing.T) {
	longTest(t)
	g := newGame(t, 1, 250, 400)
	for i, app := range []string{"a", "b", "c"} {
		spec := &v1.PodSpec{
			Labels: map[string]string{"app": app, "tier": "front"}, Conflicts: []*v1.Conflict{{Pods: "different(app)"}},
			Limits: []*v1.Limit{{Pods: "same(app)", Max: proto.Int32(2)}}, Nodes: fmt.Sprintf(".name~/[%s]$/", []string{"0-3", "4-7", "8"}[i]),
		}
		must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Pods: replicas(app, 100, spec), NoQueue: true})
		g.specs = append(g.specs, &v1.PodSpec{Labels: spec.GetLabels(), Conflicts: spec.GetConflicts()}, &v1.PodSpec{Labels: spec.GetLabels()})
	}
	for range 20 {
		g.step()
	}
}

// Ties go by name, however the names arrive: here each between the last two.
func TestNamesRankInAnyOrder(t *testing.T) {
	c, name := newCluster(t), "n"
	for i := range 200 {
		name += []string{"a", "z"}[i%2]
		must[*v1.ApplyResponse](c, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: name + "m"}}})
	}
	c.check()
}

// step makes one random request, and checks everything that must hold after it.
func (g *game) step() {
	request, before := g.request(), dump(g.leader)
	defer func() {
		if g.Failed() {
			g.Logf("after %T %v", request, request)
		}
	}()
	if g.chance(25) {
		g.loseBatch(request, g.request())
		g.expectEqual("the state after a rollback", dump(g.leader), before)
	}
	switch {
	case g.chance(5):
		g.failOver()
	case g.chance(30):
		g.leader.Trim()
		g.follower.Trim()
	}

	_, err := g.try(request)
	var refusal *apierror.Error
	if dry, ok := request.(interface{ GetDryRun() bool }); errors.As(err, &refusal) || ok && dry.GetDryRun() {
		g.expectEqual("the state after a refusal or dry run", dump(g.leader), before)
	} else if err != nil {
		g.Fatal(err)
	} else {
		g.comparePlacements(before, request)
	}
	g.check()
	g.compareExplanation(g.pod())
	if pods := worldOf(g.leader).Pods; len(pods) > 0 {
		g.compareExplanation(pick(g.dice, pods...))
	}
}

// loseBatch decides requests and never commits them, as a deposed leader does.
func (g *game) loseBatch(requests ...proto.Message) {
	b := g.begin()
	for _, request := range requests {
		if op, err := Prepare(request); err == nil {
			_, _ = b.Run(op)
		}
	}
	g.abandon(b)
	g.newLeaderState()
}

// newPods leaves out that percentage of the pods whose names are taken.
func (g *game) newPods(keepOut int) []*v1.Pod {
	var pods []*v1.Pod
	for range 1 + g.IntN(4) {
		p := g.pod()
		taken := g.leader.Pod(p.GetNamespace(), p.GetName()) != nil && g.chance(keepOut)
		if !taken && !slices.ContainsFunc(pods, func(other *v1.Pod) bool { return other.GetName() == p.GetName() }) {
			pods = append(pods, p)
		}
	}
	return pods
}

func (g *game) request() proto.Message {
	id, dryRun := pick(g.dice, "", strconv.FormatUint(g.Uint64(), 36)), g.chance(5)
	switch n := g.IntN(100); {
	case n < 45:
		return &v1.PlaceRequest{RequestId: id, DryRun: dryRun, Pods: g.newPods(90), NoQueue: g.chance(15)}
	case n < 62:
		return &v1.ReleaseRequest{RequestId: id, DryRun: dryRun, Pods: []*v1.PodRef{g.storedPod()}}
	case n < 65:
		return &v1.ReleaseRequest{Selector: pick(g.dice, "app=b,tier=back", ".name~p2*", "extra"), Namespace: g.namespace()}
	case n < 73:
		return &v1.ApplyRequest{RequestId: id, DryRun: dryRun, Nodes: []*v1.Node{g.node(g.nodeName())}, Pods: g.newPods(100)}
	case n < 75:
		return g.visitor()
	case n < 78:
		return &v1.ApplyRequest{DryRun: dryRun, Profiles: []*v1.Profile{g.profile(pick(g.dice, "policy", "policy", "default"))}}
	case n < 82:
		return &v1.ApplyRequest{Namespaces: []*v1.Namespace{{Name: g.namespace(), Labels: map[string]string{"env": pick(g.dice, "prod", "test")}}}}
	case n < 87:
		return &v1.UpdateNodesRequest{Nodes: []string{g.nodeName()}, SetLabels: g.nodeLabels(), RemoveLabels: []string{"zone", "disk"}}
	case n < 91:
		return &v1.UpdateNodesRequest{Selector: "rack=r1", Cordoned: proto.Bool(g.chance(40))}
	case n < 94:
		return &v1.UpdateNodesRequest{Nodes: []string{g.nodeName()}, AddTaints: []*v1.Taint{g.taint()}, RemoveTaints: []*v1.Taint{{Key: "gpu"}}}
	case n < 98:
		r := &v1.DeleteRequest{Nodes: []string{g.nodeName()}}
		for _, p := range g.leader.Nodes.PodsOn(r.GetNodes()[0]) {
			r.Pods = append(r.Pods, &v1.PodRef{Namespace: p.Namespace, Name: p.Name})
		}
		return r
	default:
		return &v1.DeleteRequest{Namespaces: []string{g.namespace()}, Profiles: []string{"default"}}
	}
}

// visitor makes a pod with a profile and namespace of its own, or deletes all three. Its
// template then outlives them.
func (g *game) visitor() proto.Message {
	const name = "visitor"
	if g.leader.Pod(name, name) != nil {
		return &v1.DeleteRequest{Pods: []*v1.PodRef{{Namespace: name, Name: name}}, Profiles: []string{name}, Namespaces: []string{name}}
	}
	spec := proto.CloneOf(g.spec())
	spec.Profile = name
	return &v1.ApplyRequest{
		Namespaces: []*v1.Namespace{{Name: name, Labels: map[string]string{"env": "test"}}},
		Profiles:   []*v1.Profile{g.profile(name)}, Pods: []*v1.Pod{{Namespace: name, Name: name, Spec: spec}},
	}
}

func (g *game) storedPod() *v1.PodRef {
	pods := slices.Collect(g.leader.Pods.From("", ""))
	if len(pods) == 0 {
		return &v1.PodRef{Name: g.podName()}
	}
	p := pick(g.dice, pods...)
	return &v1.PodRef{Namespace: p.Namespace, Name: p.Name}
}

// comparePlacements works out naively where a request should have left every pod.
func (g *game) comparePlacements(before *v1.ApplyRequest, request proto.Message) {
	got := worldOf(g.leader)
	want := naive.NewWorld()
	want.Nodes, want.Profiles, want.Namespaces = got.Nodes, got.Profiles, got.Namespaces
	_, places := request.(withPods)
	for _, p := range before.GetPods() {
		if places || got.Pod(p.GetNamespace(), p.GetName()) != nil {
			want.Pods = append(want.Pods, proto.CloneOf(p))
		}
	}
	age := func(p *v1.Pod) int { n, _ := strconv.Atoi(p.GetStatus().GetUid()); return n }
	slices.SortFunc(want.Pods, func(a, b *v1.Pod) int { return cmp.Compare(age(a), age(b)) })

	existing := len(want.Pods)
	if r, ok := request.(withPods); ok {
		placeNaively(want, r.GetPods())
	}
	settleNaively(want, math.MinInt32)
	if r, ok := request.(*v1.PlaceRequest); ok && r.GetNoQueue() {
		want.Pods = append(want.Pods[:existing], slices.DeleteFunc(want.Pods[existing:], isPending)...)
	}

	if d := gocmp.Diff(whereabouts(want), whereabouts(got)); d != "" {
		g.Fatalf("placements differ (-naive +engine):\n%s", d)
	}
}

func isPending(p *v1.Pod) bool { return p.GetStatus().GetNode() == "" }

func whereabouts(w *naive.World) map[string]string {
	nodes := map[string]string{}
	for _, p := range w.Pods {
		nodes[p.GetNamespace()+"/"+p.GetName()] = p.GetStatus().GetNode()
	}
	return nodes
}

func placeNaively(w *naive.World, pods []*v1.Pod) {
	turn := func(p *v1.Pod) []int {
		turn := []int{1, -int(p.GetSpec().GetPriority()), 1}
		if p.GetAdopt() {
			turn[0] = 0
		}
		if p.GetNode() != "" {
			turn[2] = 0
		}
		return turn
	}
	for _, given := range slices.SortedStableFunc(slices.Values(pods), func(a, b *v1.Pod) int { return slices.Compare(turn(a), turn(b)) }) {
		p := w.Pod(given.GetNamespace(), given.GetName())
		if p != nil && (!isPending(p) || !given.GetAdopt()) {
			continue
		}
		node := given.GetNode()
		if !given.GetAdopt() {
			settleNaively(w, given.GetSpec().GetPriority())
			node = w.Choose(given)
		}
		if p == nil {
			p = proto.CloneOf(given)
			w.Pods = append(w.Pods, p)
		}
		p.Status = &v1.PodStatus{Node: node}
	}
}

// settleNaively places the first pending pod that fits, until none does. The
// world's pods are in order of age.
func settleNaively(w *naive.World, minPriority int32) {
	byPriority := func(a, b *v1.Pod) int { return cmp.Compare(b.GetSpec().GetPriority(), a.GetSpec().GetPriority()) }
	for _, p := range slices.SortedStableFunc(slices.Values(w.Pods), byPriority) {
		if !isPending(p) || p.GetSpec().GetPriority() < minPriority {
			continue
		}
		if p.Status.Node = w.Choose(p); !isPending(p) {
			settleNaively(w, minPriority)
			return
		}
	}
}

// compareExplanation checks the feasible set, and every node's score and rank.
func (g *game) compareExplanation(p *v1.Pod) {
	request := &v1.ExplainRequest{Pods: []*v1.Pod{p}}
	if p.GetStatus() != nil {
		request = &v1.ExplainRequest{Stored: []*v1.PodRef{{Namespace: p.GetNamespace(), Name: p.GetName()}}}
	} else {
		p.Adopt = false
	}
	e := must[*v1.ExplainResponse](g.cluster, request).GetExplanations()[0]

	want, got := &v1.Explanation{}, &v1.Explanation{FeasibleNodes: e.GetFeasibleNodes(), BestNode: e.GetBestNode()}
	for i, v := range worldOf(g.leader).Rank(p) {
		want.BestNode = cmp.Or(want.GetBestNode(), v.Node)
		want.FeasibleNodes = append(want.FeasibleNodes, v.Node)
		want.Verdicts = append(want.Verdicts, &v1.Verdict{Node: v.Node, Rank: int32(i + 1), Points: v.Points, Excess: v.Excess})
	}
	slices.Sort(want.GetFeasibleNodes())
	refused := 0
	for _, v := range e.GetVerdicts() {
		if len(v.GetCauses()) == 0 {
			got.Verdicts = append(got.Verdicts, &v1.Verdict{Node: v.GetNode(), Rank: v.GetRank(), Points: v.GetPoints(), Excess: v.GetExcess()})
		}
	}
	for _, cause := range e.GetCauses() {
		refused += int(cause.GetFirstNodes())
	}
	g.expectEqual(fmt.Sprintf("the explanation of %v", p), got, want)
	// A pod that fits has a reason only if it has a run that has not started, and these nodes have no agents.
	fits := e.GetReason() == "" ||
		p.GetSpec().GetRun() != nil && e.GetReason() == fmt.Sprintf("no agent has registered node %s (run 'schedd agent' there)", e.GetCurrentNode())
	if refused+len(e.GetFeasibleNodes()) != g.leader.Nodes.Len() || fits == (e.GetBestNode() == "") {
		g.Fatalf("the explanation does not account for every node: %v", e)
	}
}
