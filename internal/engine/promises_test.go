package engine

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/testing/naive"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// recordsFacts reports whether a request may break an invariant: it adopts,
// forces, or changes the nodes, profiles or namespaces of placed pods.
func recordsFacts(request proto.Message) bool {
	if r, ok := request.(withPods); ok && slices.ContainsFunc(r.GetPods(), (*v1.Pod).GetAdopt) {
		return true
	}
	switch r := request.(type) {
	case *v1.ApplyRequest:
		return len(r.GetProfiles())+len(r.GetNamespaces()) > 0 || len(r.GetNodes()) > 0 && r.GetNodes()[0].GetTtl() == nil
	case *v1.UpdateNodesRequest:
		return r.GetSetLabels() != nil
	case *v1.UpdatePodsRequest:
		return r.GetForce()
	case *v1.DeleteRequest:
		return len(r.GetProfiles()) > 0
	default:
		return false
	}
}

// expectStillSound lets only those pods break an invariant that already did, on
// the same node.
func (g *game) expectStillSound(before, after *naive.World) {
	for _, p := range after.Pods {
		if isPending(p) || soundBesideCopies(after, p) {
			continue
		}
		old := before.Pod(p.GetNamespace(), p.GetName())
		if old.GetStatus().GetNode() != p.GetStatus().GetNode() || soundBesideCopies(before, old) {
			g.Fatalf("%v breaks an invariant", p)
		}
	}
}

// soundBesideCopies allows the one overlap that was asked for, of a kept copy and its
// original. Both hold resources, and the rules hold whichever of them is to stay.
func soundBesideCopies(w *naive.World, p *v1.Pod) bool {
	copies, originals := map[string]bool{}, map[string]bool{}
	for _, o := range w.Pods {
		if o.GetStatus().GetKeep() {
			copies[o.GetStatus().GetUid()], originals[o.GetStatus().GetReplaces().GetUid()] = true, true
		}
	}
	if len(copies) == 0 {
		return w.Sound(p)
	}
	for _, idle := range []map[string]bool{copies, originals} {
		half := *w
		if half.Idle = idle; !idle[p.GetStatus().GetUid()] && !half.Sound(p) {
			return false
		}
	}
	return true
}

// expectDataInPlace finds every sticky pod, and both pods of a copy, still on their nodes
// or waiting for them, unless the request could have asked otherwise.
func (g *game) expectDataInPlace(before, after *naive.World, request proto.Message) {
	_, forces := request.(interface{ GetMoves() []*v1.Move })
	switch r := request.(type) {
	case *v1.ReleaseRequest, *v1.DeleteRequest, *v1.HeartbeatRequest:
		// A heartbeat lets time pass, and leases lapse.
		forces = true
	case *v1.DrainRequest:
		forces = r.GetForce()
	}
	for _, p := range before.Pods {
		old, now := ownerOf(before, p), after.Pod(p.GetNamespace(), p.GetName())
		home, still := p.GetStatus().GetNode(), now.GetStatus().GetUid() == p.GetStatus().GetUid()
		switch group := ownerOf(after, p); {
		case home == "" || still && cmp.Or(now.GetStatus().GetNode(), now.GetNode()) == home:
		case old.GetSticky() && group.GetSticky() && !forces:
			fewer := group.GetEach() == nil && (old.GetEach() != nil || group.GetReplicas() < old.GetReplicas()) ||
				old.GetEach() != nil && slices.Equal(group.GetEach().GetPer(), old.GetEach().GetPer()) && !proto.Equal(group.GetEach(), old.GetEach())
			if still || !fewer {
				g.Fatalf("%v has left its data, and is now %v", p, now)
			}
		case still && before.Counterpart(p) != nil && after.Counterpart(now) != nil:
			g.Fatalf("%v has moved while it is being copied", p)
		}
	}
}

func ownerOf(w *naive.World, p *v1.Pod) *v1.Group {
	at := slices.IndexFunc(w.Groups, func(g *v1.Group) bool { return g.GetName() == p.GetGroup() && g.GetNamespace() == p.GetNamespace() })
	if at < 0 {
		return nil
	}
	return w.Groups[at]
}

func (g *game) expectNothingPlaceable(w *naive.World) {
	for _, p := range w.Pods {
		if !isPending(p) {
			continue
		}
		stored := g.leader.Pod(p.GetNamespace(), p.GetName())
		if stored.Gang != 0 {
			g.expectGangStuck(w, stored)
			continue
		}
		// One that may evict, and whom no eviction can harm, waits only if all would not do.
		world := w
		if spec := p.GetSpec(); spec.GetPreempt() && !g.leader.Scheduler.DependsOnOtherPods(stored) && !g.leader.MovesPaused() && !g.leader.Queue.AnyPostponed() {
			world = withoutPods(w, slices.Concat(w.Evictable(p)...))
		}
		domain, err := selector.Parse(stored.Domain)
		if err != nil {
			g.Fatal(err)
		}
		for _, v := range world.Rank(p) {
			if g.leader.Node(v.Node).Matches(domain) {
				g.Fatalf("%v waits, and fits on %s", p, v.Node)
			}
		}
	}
}

func (g *game) expectGangStuck(w *naive.World, member *placement.Pod) {
	set := g.leader.Queue.GangOf(member)
	if member != set[0] || len(set) > 3 || g.leader.Queue.AnyPostponed() {
		return
	}
	var pods []*v1.Pod
	for _, p := range set {
		pods = append(pods, w.Pod(p.Namespace, p.Name))
	}
	if !slices.ContainsFunc(set, g.leader.Scheduler.DependsOnOtherPods) && !g.leader.MovesPaused() {
		w = withoutPods(w, slices.Concat(w.Evictable(pods...)...))
	}
	if canPlaceAll(w, pods) {
		g.Fatalf("the set of %s waits, and there is a way", member.Name)
	}
}

// expectEnforced lets a pod with enforce break an invariant only if it has nowhere
// to go, and finds Audit to list just the pods that break a hard rule.
func (g *game) expectEnforced(w *naive.World) {
	var want, got []string
	for _, p := range w.Pods {
		if isPending(p) || w.Valid(p) {
			continue
		}
		want = append(want, p.GetName())
		group := g.leader.Group(p.GetNamespace(), p.GetGroup())
		if group == nil || !group.Object.GetEnforce() || group.Object.GetEach() != nil || g.leader.MovesPaused() {
			continue
		}
		if group.Object.GetStrictNodes() && !w.Supported(p) && !w.Node(p.GetStatus().GetNode()).GetCordoned() &&
			g.leaderState.memory.MayRequeue(g.leader.Pod(p.GetNamespace(), p.GetName())) {
			g.Fatalf("%v does not hold, and stays", p)
		}
		if node := w.Choose(p); node != "" && !w.Sound(p) {
			g.Fatalf("%v does not hold, and could go to %s", p, node)
		}
	}
	for _, v := range must[*v1.AuditResponse](g.cluster, &v1.AuditRequest{}).GetViolations() {
		got = append(got, v.GetName())
	}
	if !slices.Equal(got, want) {
		g.Fatalf("audit lists %v, not %v", got, want)
	}
}

func (g *game) expectGroupsInLine(w *naive.World) {
	for _, group := range w.Groups {
		members := slices.DeleteFunc(slices.Clone(w.Pods), func(p *v1.Pod) bool { return p.GetGroup() != group.GetName() })
		if group.GetEach() == nil && len(members) != int(group.GetReplicas()) {
			g.Fatalf("%v has %d pods", group, len(members))
		}
		have, want := map[string]int{}, &v1.GroupStatus{}
		for _, p := range members {
			stored := g.leader.Pod(p.GetNamespace(), p.GetName())
			have[g.leader.Members.DomainsOf(g.leader.Group(p.GetNamespace(), p.GetGroup()))(stored)]++
			if isPending(p) {
				continue
			}
			if !g.leader.MovesPaused() && (!group.GetSticky() && w.Evicts(p) || w.BreaksStrictNodes(group, p)) {
				g.Fatalf("%v stays on a node that expels it", p)
			}
			lacksKey := func(key string) bool { _, has := w.Node(p.GetStatus().GetNode()).GetLabels()[key]; return !has }
			if p.GetStatus().GetNodeLost() {
				want.Lost++
			} else if !w.Lasts(p) || slices.ContainsFunc(group.GetEach().GetPer(), lacksKey) {
				want.Violating++
			}
		}
		for domain, want := range w.Targets(group) {
			if held := group.GetSticky() || g.leader.MovesPaused(); have[domain] < want || have[domain] > want && !held {
				g.Fatalf("%v has %d pods in %s, not %d", group, have[domain], domain, want)
			}
		}
		got := must[*v1.GetGroupResponse](g.cluster, &v1.GetGroupRequest{Name: group.GetName()}).GetGroup().GetStatus()
		if got.GetWorking() || got.GetLost() != want.GetLost() || got.GetViolating() != want.GetViolating() {
			g.Fatalf("the leader is idle, and %v has the status %v, not %v", group, got, want)
		}
	}
}
