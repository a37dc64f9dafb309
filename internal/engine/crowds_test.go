package engine

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// This file makes clusters in which many things differ from each other, which is where a
// cost that is a product of two sizes shows.

// A farm is a cluster whose nodes run two builds each, which is all that they may.
type farm struct {
	*rig
	nodes int
	// oldest is the number of the first build that has not been released.
	oldest int
}

const tenants = 1000

func farmNode(i int) *v1.Node {
	return &v1.Node{
		Name:     fmt.Sprintf("node-%06d", i),
		Labels:   map[string]string{"zone": fmt.Sprint(i % 10), "pair": fmt.Sprint(i / 2), "farm": ""},
		Capacity: map[string]string{"slots": "2", "memory": "256Gi", "cpu": "64"},
	}
}

// newFarm has its builds held back by a limit, or else by slots. Beside the farm is one node
// that no rule closes, and that is too small for any build.
func newFarm(r *rig, nodes int, byLimit bool) *farm {
	inChunks(r, nodes, farmNode, applyNodes)
	r.commit(&v1.ApplyRequest{Nodes: []*v1.Node{{Name: "tiny", Capacity: map[string]string{"cpu": "1"}}}})
	place(r, 2*nodes, func(i int) *v1.Pod { return newBuild(fmt.Sprint("running-", i), byLimit) })
	return &farm{rig: r, nodes: nodes}
}

func newBuild(name string, byLimit bool) *v1.Pod {
	spec := &v1.PodSpec{Labels: map[string]string{"job": "build"}, Requests: map[string]string{"memory": "100Gi"}}
	if byLimit {
		spec.Limits = []*v1.Limit{{Pods: ".namespace,job=build", Max: proto.Int32(2)}}
	} else {
		spec.Requests["slots"] = "1"
	}
	return &v1.Pod{Name: name, Spec: spec}
}

func inChunks[T proto.Message](r *rig, n int, item func(i int) T, request func([]T) proto.Message) {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	for some := range slices.Chunk(items, 500) {
		r.commit(request(some))
	}
}

func applyNodes(nodes []*v1.Node) proto.Message { return &v1.ApplyRequest{Nodes: nodes} }

func place(r *rig, n int, pod func(i int) *v1.Pod) {
	inChunks(r, n, pod, func(pods []*v1.Pod) proto.Message { return &v1.PlaceRequest{Pods: pods} })
}

func applyGroups(r *rig, n int, group func(i int) *v1.Group) {
	inChunks(r, n, group, func(groups []*v1.Group) proto.Message { return &v1.ApplyRequest{Groups: groups} })
}

// releaseOne ends the oldest build, which is on the next node in turn.
func (f *farm) releaseOne() {
	f.commit(&v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: fmt.Sprint("running-", f.oldest)}}})
	f.oldest++
}

// A waiter is a way in which the builds of a queue can all differ, beyond their memory.
type waiter struct {
	name string
	edit func(f *farm, p *v1.Pod, i int)
	// apart says that they wait for different things, so that each release takes a look at each.
	apart bool
	// terms, if it is set, gives the teams' namespaces theirs.
	terms func(n *v1.Namespace, i int)
}

// busyTeams is how many have waiting builds, however long the queue. A release looks at each that has a weight or a quota.
const busyTeams = 250

var waiters = []waiter{
	{name: "memory", edit: func(*farm, *v1.Pod, int) {}},
	{name: "most-too-large", edit: func(_ *farm, p *v1.Pod, i int) {
		if i%10 != 9 {
			p.Spec.Requests["memory"] = fmt.Sprint(160<<10+i, "Mi")
		}
	}},
	{name: "priority", edit: func(_ *farm, p *v1.Pod, i int) { p.Spec.Priority = int32(i) }},
	{name: "namespace", edit: func(_ *farm, p *v1.Pod, i int) { p.Namespace = teamName(i) }},
	{name: "own-conflict", edit: func(_ *farm, p *v1.Pod, i int) {
		p.Spec.Labels["pipeline"] = fmt.Sprint(i)
		avoid(p.Spec, "same(pipeline)")
	}},
	{name: "tenant-limit", edit: func(_ *farm, p *v1.Pod, i int) {
		p.Spec.Labels["tenant"] = fmt.Sprint(i % tenants)
		p.Spec.Limits = append(p.Spec.Limits, &v1.Limit{Pods: "different(tenant)", Max: proto.Int32(60)})
	}},
	{name: "shared-spread", edit: func(_ *farm, p *v1.Pod, _ int) {
		p.Spec.Spreads = []*v1.Spread{{Pods: "job=build", Per: []string{"zone"}, MaxSkew: proto.Int32(100)}}
	}},
	{name: "preemptor", edit: func(_ *farm, p *v1.Pod, _ int) { p.Spec.Preempt = true }},
	{name: "preemptor-on-affinity", edit: func(_ *farm, p *v1.Pod, _ int) {
		p.Spec.Preempt, p.Spec.Priority, p.Spec.Affinities = true, 1, []*v1.Affinity{{Pods: "app=cache"}}
	}},
	{name: "preemptor-of-nobody", edit: func(_ *farm, p *v1.Pod, _ int) {
		p.Spec.Preempt, p.Spec.Priority, p.Spec.Victims = true, 1, "class=spot"
	}},
	{name: "own-affinity", edit: func(_ *farm, p *v1.Pod, i int) {
		p.Spec.Affinities = []*v1.Affinity{{Pods: fmt.Sprint("cache=", i)}}
	}},
	{name: "pin", edit: func(f *farm, p *v1.Pod, i int) { p.Node = farmNode(i % f.nodes).GetName() }},
	{name: "pool", apart: true, edit: func(f *farm, p *v1.Pod, i int) { p.Spec.Nodes = fmt.Sprint("pair=", i%(f.nodes/2)) }},
	{name: "broad-selector", edit: func(_ *farm, p *v1.Pod, i int) { p.Spec.Nodes = fmt.Sprint("farm,pair!=", i) }},
	{name: "overlapping-pools", apart: true, edit: func(f *farm, p *v1.Pod, i int) { p.Spec.Nodes = fmt.Sprintf("pair<%d,pair!=%d", f.nodes/4, i) }},
	{name: "gang", edit: nil},
	{name: "replacer", apart: true, edit: nil},
	{name: "weight", terms: withWeight, edit: func(_ *farm, p *v1.Pod, i int) { p.Namespace = teamName(i % busyTeams) }},
	{name: "quota", terms: withQuota, edit: func(_ *farm, p *v1.Pod, i int) { p.Namespace = teamName(i % busyTeams) }},
	{name: "time-limit", edit: func(_ *farm, p *v1.Pod, i int) { p.Spec.TimeLimit = minutes(60 + i) }},
	{name: "weight-and-whole-node", terms: withWeight, edit: func(_ *farm, p *v1.Pod, i int) {
		if p.Namespace, p.Spec.TimeLimit = teamName(i%busyTeams), minutes(60+i); i%3 == 0 {
			p.Spec.Priority, p.Spec.Requests["memory"] = int32(i%2), fmt.Sprint(200<<10+i, "Mi")
		}
	}},
}

// withQuota lets every other team place nothing, and the rest one pod.
func withQuota(n *v1.Namespace, i int) { n.Quota = map[string]string{"pods": fmt.Sprint(i % 2)} }

// enqueue adds builds that have to wait.
func (f *farm) enqueue(w waiter, n int, byLimit bool) {
	pod := func(i int) *v1.Pod {
		p := newBuild(fmt.Sprint(w.name, "-", i), byLimit)
		p.Spec.Requests["memory"] = fmt.Sprint(1024+i, "Mi")
		return p
	}
	if w.terms != nil {
		f.commit(allTeams(w.terms))
	}
	switch w.name {
	case "gang":
		for i := range n / 2 {
			first, second := pod(i), pod(i)
			second.Name += "-b"
			f.commit(&v1.PlaceRequest{Pods: []*v1.Pod{first, second}, Together: true})
		}
	case "replacer":
		place(f.rig, n, func(i int) *v1.Pod { return &v1.Pod{Name: fmt.Sprint("replaced-", i), Node: "tiny"} })
		for i := range n {
			f.commit(&v1.PlaceRequest{Pods: []*v1.Pod{pod(i)}, Replaces: &v1.PodRef{Name: fmt.Sprint("replaced-", i)}})
		}
	default:
		place(f.rig, n, func(i int) *v1.Pod {
			p := pod(i)
			w.edit(f, p, i)
			return p
		})
	}
}

func tenantProfile(edit func(*v1.Profile)) *v1.ApplyRequest {
	p := &v1.Profile{Name: "shared"}
	edit(p)
	return &v1.ApplyRequest{Profiles: []*v1.Profile{p}}
}

func withTenantLimit(p *v1.Profile) {
	p.Limits = []*v1.Limit{{Pods: "different(tenant)", Max: proto.Int32(60)}}
}

// A crowd adds to a farm n of something, all of which differ.
type crowd struct {
	name string
	add  func(f *farm, n int)
}

var crowds = []crowd{
	{"tenants", func(f *farm, n int) { addTenants(f, 4*n, func(*v1.Profile) {}) }},
	{"tenants-under-a-limit", func(f *farm, n int) { addTenants(f, 4*n, withTenantLimit) }},
	{"tenants-that-keep-apart", func(f *farm, n int) {
		addTenants(f, 4*n, func(p *v1.Profile) {
			p.Conflicts = []*v1.Conflict{{Pods: "different(tenant)", Weight: proto.Int32(10)}}
			p.Limits = []*v1.Limit{{Pods: "different(tenant)", Per: []string{"zone"}, Max: proto.Int32(100), Weight: proto.Int32(1)}}
		})
	}},
	{"groups-with-pools", func(f *farm, n int) {
		applyGroups(f.rig, n, func(i int) *v1.Group {
			return &v1.Group{Name: fmt.Sprint("pooled", i), Replicas: proto.Int32(3), Spec: &v1.PodSpec{Nodes: fmt.Sprintf("pair=%d | own=%d", i%(f.nodes/2), i)}}
		})
	}},
	{"groups-with-broad-selectors", func(f *farm, n int) {
		applyGroups(f.rig, n, func(i int) *v1.Group {
			return &v1.Group{Name: fmt.Sprint("broad", i), Replicas: proto.Int32(2), Spec: &v1.PodSpec{Nodes: fmt.Sprint("pair!=", i)}}
		})
	}},
	{"each-groups", func(f *farm, n int) {
		applyGroups(f.rig, n, func(i int) *v1.Group {
			return &v1.Group{Name: fmt.Sprint("each", i), Each: &v1.Each{}, Spec: &v1.PodSpec{Nodes: fmt.Sprintf("pair=%d | own=%d", i%(f.nodes/2), i)}}
		})
	}},
	{"enforced-groups", func(f *farm, n int) {
		applyGroups(f.rig, n, func(i int) *v1.Group {
			return &v1.Group{Name: fmt.Sprint("enforced", i), Replicas: proto.Int32(3), Enforce: true, Spec: &v1.PodSpec{
				Spreads: []*v1.Spread{{Per: []string{"zone"}}}, Nodes: "!retired",
			}}
		})
	}},
	{"one-large-group", func(f *farm, n int) {
		f.commit(&v1.ApplyRequest{Groups: []*v1.Group{{Name: "large", Replicas: proto.Int32(int32(4 * n))}}})
	}},
	{"teams-with-time-limits", func(f *farm, n int) {
		f.commit(allTeams(withWeight))
		place(f.rig, 4*n, func(i int) *v1.Pod {
			return &v1.Pod{Namespace: teamName(i), Name: fmt.Sprint("timed-", i), Spec: &v1.PodSpec{Requests: map[string]string{"cpu": "1"}, TimeLimit: minutes(60 + i)}}
		})
	}},
	{"sets-that-hold", func(f *farm, n int) {
		for i := range 8 {
			whole := &v1.PodSpec{Requests: map[string]string{"memory": fmt.Sprint(249+i, "Gi")}, Priority: int32(i % 2)}
			f.commit(&v1.PlaceRequest{Pods: replicas(fmt.Sprint("set", i), n/20, whole), Together: true})
		}
	}},
	{"a-long-plain-queue", func(f *farm, n int) {
		place(f.rig, 10*n, func(i int) *v1.Pod {
			return &v1.Pod{Name: fmt.Sprint("plain-", i), Spec: &v1.PodSpec{Labels: map[string]string{"job": "plain"}, Nodes: "spare"}}
		})
	}},
}

func addTenants(f *farm, pods int, rules func(*v1.Profile)) {
	f.commit(tenantProfile(rules))
	place(f.rig, pods, func(i int) *v1.Pod {
		return &v1.Pod{Name: fmt.Sprint("tenant-", i), Spec: &v1.PodSpec{Profile: "shared", Labels: map[string]string{"tenant": fmt.Sprint(i % tenants)}}}
	})
}

func allNodes(edit func(*v1.UpdateNodesRequest)) func(*farm) proto.Message {
	return func(*farm) proto.Message {
		r := &v1.UpdateNodesRequest{Selector: "farm"}
		edit(r)
		return r
	}
}

func newPods(name string, n int, spec func(i int) *v1.PodSpec) proto.Message {
	r := &v1.PlaceRequest{}
	for i := range n {
		r.Pods = append(r.Pods, &v1.Pod{Name: fmt.Sprint(name, "-", i), Spec: spec(i)})
	}
	return r
}

// Upheavals are single requests that bear on all of a crowd.
var upheavals = []struct {
	name    string
	request func(*farm) proto.Message
}{
	{"unrelated-label", allNodes(func(r *v1.UpdateNodesRequest) { r.SetLabels = map[string]string{"kernel": "6"} })},
	{"label-that-selectors-name", allNodes(func(r *v1.UpdateNodesRequest) { r.SetLabels = map[string]string{"own": "none"} })},
	{"dry-run-of-a-limit", func(*farm) proto.Message {
		r := tenantProfile(func(p *v1.Profile) { p.Limits = []*v1.Limit{{Pods: "different(tenant)", Max: proto.Int32(1)}} })
		r.DryRun = true
		return r
	}},
	{"limit", func(*farm) proto.Message { return tenantProfile(withTenantLimit) }},
	{"default-profile", func(*farm) proto.Message {
		return &v1.ApplyRequest{Profiles: []*v1.Profile{{Name: "default", Strategy: v1.Profile_PACK, Conflicts: []*v1.Conflict{{Pods: "noisy"}}}}}
	}},
	{"namespace-label", func(*farm) proto.Message {
		return &v1.ApplyRequest{Namespaces: []*v1.Namespace{{Name: "default", Labels: map[string]string{"tier": "gold"}}}}
	}},
	{"weights", func(*farm) proto.Message { return allTeams(func(n *v1.Namespace, i int) { withWeight(n, i+1) }) }},
	{"quotas", func(*farm) proto.Message { return allTeams(func(n *v1.Namespace, i int) { withQuota(n, i+1) }) }},
	{"no-weights-or-quotas", func(*farm) proto.Message {
		return allTeams(func(n *v1.Namespace, _ int) { n.Unset = []string{"weight", "quota"} })
	}},
	{"list-namespaces", func(*farm) proto.Message { return &v1.ListNamespacesRequest{WithUnapplied: true, PageSize: MaxObjects} }},
	{"pods-that-all-wait-differently", func(*farm) proto.Message {
		return newPods("huge", 1000, func(i int) *v1.PodSpec { return cpuSpec(65 + i) })
	}},
	{"list-pods", func(*farm) proto.Message {
		return &v1.ListPodsRequest{AllNamespaces: true, Pending: true, PageSize: MaxObjects}
	}},
	{"list-groups", func(*farm) proto.Message { return &v1.ListGroupsRequest{PageSize: MaxObjects} }},
	{"pause", func(*farm) proto.Message { return &v1.PauseRequest{} }},
	{"resume", func(*farm) proto.Message { return &v1.ResumeRequest{} }},
	{"drain-a-tenth", func(*farm) proto.Message { return &v1.DrainRequest{Selector: "zone=6"} }},
	{"retire-a-zone", func(*farm) proto.Message {
		return &v1.UpdateNodesRequest{Selector: "zone=8", SetLabels: map[string]string{"retired": ""}}
	}},
	{"taint-a-zone", func(*farm) proto.Message {
		return &v1.UpdateNodesRequest{Selector: "zone=4", AddTaints: []*v1.Taint{{Key: "broken", Effect: v1.Taint_NoExecute}}}
	}},
	{"cordon", allNodes(func(r *v1.UpdateNodesRequest) { r.Cordoned = proto.Bool(true) })},
	{"uncordon", allNodes(func(r *v1.UpdateNodesRequest) { r.Cordoned = proto.Bool(false) })},
	{"delete-half-the-nodes", func(f *farm) proto.Message {
		r := &v1.DeleteRequest{}
		for i := 1; i < f.nodes && len(r.GetNodes())+len(r.GetPods()) < MaxObjects-1000; i += 2 {
			r.Nodes = append(r.Nodes, farmNode(i).GetName())
			for _, p := range f.Nodes.PodsOn(farmNode(i).GetName()) {
				if p.Group == "" {
					r.Pods = append(r.Pods, &v1.PodRef{Namespace: p.Namespace, Name: p.Name})
				}
			}
		}
		return r
	}},
	{"more-nodes", func(f *farm) proto.Message {
		r := &v1.ApplyRequest{}
		for i := range f.nodes / 2 {
			n := farmNode(f.nodes + i)
			n.Labels["spare"], r.Nodes = "", append(r.Nodes, n)
		}
		return r
	}},
	{"conflicts-with-the-queue", func(*farm) proto.Message {
		return newPods("averse", 100, func(i int) *v1.PodSpec {
			return &v1.PodSpec{Nodes: ".name=tiny", Conflicts: []*v1.Conflict{{Pods: fmt.Sprintf("job,!own-%d", i)}}}
		})
	}},
	{"conflicts-by-name", func(*farm) proto.Message {
		return newPods("wary", 100, func(i int) *v1.PodSpec {
			return &v1.PodSpec{Nodes: ".name=tiny", Conflicts: []*v1.Conflict{{Pods: fmt.Sprintf("job,.name~*-%d*", i)}}}
		})
	}},
}
