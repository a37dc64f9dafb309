package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/testing/naive"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// stack returns a few pods, some of them bare and some in groups.
func (g *game) stack() *v1.ApplyRequest {
	r := &v1.ApplyRequest{DryRun: true}
	for i, pods := 0, 3+g.IntN(2); pods > 0; i++ {
		spec, name := proto.CloneOf(g.tightSpec()), fmt.Sprint("s", i)
		if g.chance(35) {
			spec.Nodes = g.nodeSelector()
		}
		if g.chance(50) {
			r.Pods, pods = append(r.Pods, &v1.Pod{Name: name, Spec: spec}), pods-1
		} else {
			n := min(pods, 1+g.IntN(2))
			r.Groups, pods = append(r.Groups, &v1.Group{Name: name, Replicas: new(int32(n)), Spec: spec}), pods-n
		}
	}
	return r
}

func withAll(w *naive.World, pods []*v1.Pod) *naive.World {
	for _, p := range pods {
		w = withPlaced(w, p, p.GetStatus().GetNode())
	}
	return w
}

// An order can also place everything by luck: a pod's affinity or spread is judged as it comes,
// and a later pod may break it. No search looks for such an outcome.
func TestTheOrderOfAnApplyDoesNotDecideWhetherAllIsPlaced(t *testing.T) {
	longTest(t)
	var possible, bySearch int
	for seed := range smallWorlds() / 3 {
		g := newSmallGame(t, seed, 3)
		r, before := g.stack(), worldOf(g.leader)
		var hasWay, searched bool
		for order := range 6 {
			g.Shuffle(len(r.GetPods()), func(i, j int) { r.Pods[i], r.Pods[j] = r.GetPods()[j], r.GetPods()[i] })
			g.Shuffle(len(r.GetGroups()), func(i, j int) { r.Groups[i], r.Groups[j] = r.GetGroups()[j], r.GetGroups()[i] })
			r.DryRun = order < 5
			if len(r.GetPods()) > 0 && !searched {
				singly := must[*v1.PlaceResponse](g.cluster, &v1.PlaceRequest{Pods: r.GetPods(), DryRun: true})
				searched = slices.ContainsFunc(singly.GetPods(), isPending)
			}
			applied := must[*v1.ApplyResponse](g.cluster, r)
			pods := slices.Concat(applied.GetPods(), applied.GetGroupPods())
			if !r.GetDryRun() {
				pods = slices.DeleteFunc(worldOf(g.leader).Pods, func(p *v1.Pod) bool { return p.GetName()[0] != 's' })
			}
			if order == 0 {
				hasWay = canPlaceAll(before, pods)
			}
			all := !slices.ContainsFunc(pods, isPending)
			if lucky := all && !allAdmitted(withAll(before, pods), pods); all != hasWay && !lucky {
				t.Fatalf("seed %d: all placed is %t, and there being a way is %t: %v\nin %v", seed, all, hasWay, pods, before)
			}
		}
		after := worldOf(g.leader)
		for _, p := range before.Pods {
			if now := after.Pod(p.GetNamespace(), p.GetName()); now.GetStatus().GetRevision() != p.GetStatus().GetRevision() {
				t.Fatalf("seed %d: %v has become %v", seed, p, now)
			}
		}
		g.expectStillSound(before, after)
		g.expectNothingPlaceable(after)
		if g.check(); hasWay {
			if possible++; searched {
				bySearch++
			}
		}
	}
	t.Logf("%d had a way, and in %d of them the bare pods alone failed one by one", possible, bySearch)
	if bySearch < smallWorlds()/600 {
		t.Error("the worlds are too dull to show much")
	}
}

func TestALargeApplyIsFoundAWay(t *testing.T) {
	c, nodes := newCluster(t), cpuNodes(1000, func(int) int { return 1 })
	for _, n := range nodes.GetNodes()[:500] {
		n.Labels = map[string]string{"disk": "ssd"}
	}
	must[*v1.ApplyResponse](c, nodes)
	picky := cpuSpec(1)
	picky.Nodes = "disk=ssd"
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{Pods: slices.Concat(replicas("any", 500, cpuSpec(1)), replicas("huge", 1, cpuSpec(2)), replicas("picky", 500, picky))})
	if c.check(); c.leader.Pods.PendingCount() != 1 {
		t.Errorf("%d pods wait, and only the huge one has to", c.leader.Pods.PendingCount())
	}
}

// Place never searches, so its steps are those of placing the pods one by one.
func TestALargeApplyMakesNoHopelessSearch(t *testing.T) {
	for _, nodes := range []int{0, 500} {
		c := newCluster(t)
		must[*v1.ApplyResponse](c, cpuNodes(nodes+1, func(int) int { return 7 }))
		must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas("old", 1, cpuSpec(7))})
		pods := slices.Concat(replicas("two", 5000, cpuSpec(2)), replicas("three", 5000, cpuSpec(3)))
		steps := func(request proto.Message) int {
			before := c.leader.Work.SearchSteps()
			must[proto.Message](c, request)
			return c.leader.Work.SearchSteps() - before
		}
		singly, applied := steps(&v1.PlaceRequest{Pods: pods, DryRun: true}), steps(&v1.ApplyRequest{Pods: pods, DryRun: true})
		if applied > singly+singly/50 {
			t.Errorf("on %d free nodes the apply made %d steps, and placing one by one %d", nodes, applied, singly)
		}
	}
}

func TestManyTiedPairsComeBackTogether(t *testing.T) {
	const pairs = 300
	c, old := newCluster(t), cpuNodes(pairs, func(int) int { return 2 })
	var names []string
	for _, n := range old.GetNodes() {
		n.Name = "old-" + n.GetName()
		names = append(names, n.GetName())
	}
	db, sidecar := cpuSpec(1), cpuSpec(1)
	db.Labels, sidecar.Affinities = map[string]string{"app": "db"}, []*v1.Affinity{{Pods: "app=db"}}
	old.Groups = []*v1.Group{{Name: "db", Replicas: new(int32(pairs)), Spec: db}, {Name: "sidecar", Replicas: new(int32(pairs)), Spec: sidecar}}
	must[*v1.ApplyResponse](c, old)
	must[*v1.ApplyResponse](c, cpuNodes(2*pairs, func(i int) int { return 1 + i%2 }))
	must[*v1.DeleteResponse](c, &v1.DeleteRequest{Nodes: names})
	w := worldOf(c.leader)
	if c.check(); c.leader.Pods.PendingCount() > 0 || !allAdmitted(w, w.Pods[pairs:pairs+20]) {
		t.Errorf("%d pods wait, or a sidecar is without a db", c.leader.Pods.PendingCount())
	}
}

func TestPodsThatWaitForEachOtherAreNotForgotten(t *testing.T) {
	needing := func(name, other string) *v1.Group {
		spec := cpuSpec(1)
		spec.Affinities = []*v1.Affinity{{Pods: ".group=" + other}}
		return &v1.Group{Name: name, Replicas: new(int32(1)), Spec: spec}
	}
	for name, failOver := range map[string]bool{"by the throttle": false, "by a new leader": true} {
		c := newCluster(t)
		must[*v1.ApplyResponse](c, &v1.ApplyRequest{Groups: []*v1.Group{needing("a", "b"), needing("b", "c"), needing("c", "a")}})
		c.leaderState.memory.Throttle.OpensAt = c.now.Add(time.Second)
		must[*v1.ApplyResponse](c, cpuNodes(1, func(int) int { return 3 }))
		if c.leader.Pods.PendingCount() != 3 {
			t.Fatal("the search was not throttled")
		}
		if failOver {
			c.failOver()
			c.drain()
		} else {
			c.wait(time.Second)
		}
		if c.check(); c.leader.Pods.PendingCount() > 0 {
			t.Errorf("they were forgotten %s", name)
		}
	}
}
