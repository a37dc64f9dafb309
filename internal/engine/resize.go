package engine

import (
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
)

// A plan is how a group's pods differ from what it asks for.
type plan struct {
	desired, surplus, missing int
	// spare are beyond the count of their domains, and stay all the same.
	spare int
	// unwanted are surplus pods that leave no choice. The rest of the surplus is
	// chosen one by one.
	unwanted []*placement.Pod
	// domains are those of the first missing pods of an `each` group.
	domains []string
}

type nodeNames map[string]bool

// planFor lists at most limit domains. For a group with pods on each node, it
// looks only at some nodes if those are given.
func planFor(s *placement.State, g *placement.Group, nodes nodeNames, limit int) plan {
	members := s.Members.Of(g)
	switch {
	case g.Deleting:
		return plan{surplus: members.Len(), unwanted: members.Flat()}
	// A group that gains its first node or loses its last one changes on the others too.
	case g.Object.GetEach() != nil && nodes != nil && len(g.Object.GetEach().GetPer()) == 0 && !s.Members.AllowsOnly(g, s.Nodes.Only(maps.Keys(nodes))):
		return planEach(s, g, membersFor(s, g, nodes), s.Nodes.Only(maps.Keys(nodes)), limit)
	case g.Object.GetEach() != nil:
		return planEach(s, g, members.Flat(), s.Nodes.AllBut(nil), limit)
	}
	// Pods still meant for a domain are left from when the group had `each`.
	p := plan{desired: int(g.Object.GetReplicas())}
	if s.Members.AnyForDomain(g) {
		p.unwanted = slices.DeleteFunc(members.Pending.Flat(), func(p *placement.Pod) bool { return p.Domain == "" })
	}
	have := members.Len() - len(p.unwanted)
	p.surplus, p.missing = len(p.unwanted)+max(0, have-p.desired), max(0, p.desired-have)
	return p
}

// membersFor returns a group's pods that are on some nodes or wait for them.
func membersFor(s *placement.State, g *placement.Group, nodes nodeNames) (pods []*placement.Pod) {
	domains := map[string]bool{}
	for node := range nodes {
		domains[placement.NodeDomain(node)] = true
		pods = append(pods, s.Members.On(g, node)...)
	}
	return append(pods, slices.DeleteFunc(s.Members.Of(g).Pending.Flat(), func(p *placement.Pod) bool {
		return p.ForOneNode() && !domains[p.Domain]
	})...)
}

func planEach(s *placement.State, g *placement.Group, members []*placement.Pod, among placement.NodeSet, limit int) (p plan) {
	quotas, inDomain := s.Members.Targets(g, among), byDomain(s, g, members)
	nowhere := !asksForPods(quotas) && s.Members.AllowsOnly(g, placement.NodeSet{})
	for domain, pods := range inDomain {
		quota, allowed := quotas[domain]
		keep, held := quota.Count, countAnchored(pods)
		if !quota.Open {
			keep = min(keep, held)
		}
		if held > keep && (g.Object.GetSticky() || nowhere && likelySlip(s, g, pods) || s.MovesPaused() && (!allowed || relabelled(s, g, pods))) {
			keep = held
		}
		if p.desired += keep; quota.Open {
			p.desired, p.spare = p.desired-quota.Count, p.spare+keep-quota.Count
		}
		if len(pods) > keep {
			slices.SortFunc(pods, compareClaims)
			p.unwanted = append(p.unwanted, pods[keep:]...)
		}
	}
	slices.SortFunc(p.unwanted, placement.CompareNumbers)
	p.surplus = len(p.unwanted)

	short := map[string]int{}
	for domain, quota := range quotas {
		if !quota.Open {
			continue
		}
		p.desired += quota.Count
		if n := quota.Count - len(inDomain[domain]); n > 0 {
			short[domain], p.missing = n, p.missing+n
		}
	}
	for _, domain := range slices.Sorted(maps.Keys(short)) {
		p.domains = append(p.domains, slices.Repeat([]string{domain}, min(short[domain], limit-len(p.domains)))...)
	}
	return p
}

func asksForPods(quotas map[string]placement.DomainTarget) bool {
	for _, quota := range quotas {
		if quota.Count > 0 {
			return true
		}
	}
	return false
}

// likelySlip is for a group whose rules allow no node at all. That is hardly ever a wish
// to have no pods, unless their nodes have stopped matching the spec that they have.
func likelySlip(s *placement.State, g *placement.Group, pods []*placement.Pod) bool {
	return slices.ContainsFunc(pods, func(p *placement.Pod) bool { return s.Outdated(g, p) || p.Node != "" && !s.Members.OutsideSelector(p) })
}

func countAnchored(pods []*placement.Pod) (n int) {
	for _, p := range pods {
		if anchored(p) {
			n++
		}
	}
	return n
}

// relabelled reports whether it is a node that changed last, and not the group or
// any of these pods. If they are too many, nobody has then asked for fewer.
func relabelled(s *placement.State, g *placement.Group, pods []*placement.Pod) bool {
	asked, changed := g.Revision, uint64(0)
	for _, p := range pods {
		if p.Node != "" {
			asked, changed = max(asked, p.Revision), max(changed, s.Node(p.Node).Revision)
		}
	}
	return changed > asked
}

// visitsPerRemoval is what picking a pod to remove may cost before a chunk is cut short.
const visitsPerRemoval = 5 * visitsPerWork

// shrink removes at most limit of the surplus pods, and returns how many.
func (b *Batch) shrink(g *placement.Group, plan plan, limit int) int {
	n := min(plan.surplus, limit)
	forced := min(n, len(plan.unwanted))
	for _, p := range plan.unwanted[:forced] {
		b.tx.DeletePod(p)
	}
	if n == forced {
		return n
	}

	members := b.state.Members.Of(g)
	byNumber := members.Pending.Flat()
	if g.Object.GetSticky() || plan.desired == 0 {
		byNumber = members.Flat()
	}
	slices.SortFunc(byNumber, placement.CompareNumbers)
	removed, shrinker, work := forced, b.state.Scheduler.NewShrinker(g), allowanceOf(b.state)
	for ; removed < n && !work.past(maxChunk*visitsPerRemoval); removed++ {
		if last := len(byNumber) - 1; last >= 0 {
			b.tx.DeletePod(byNumber[last])
			byNumber = byNumber[:last]
		} else {
			b.tx.DeletePod(shrinker.Next())
		}
	}
	return removed
}

// grow adds at most limit of the missing pods under the lowest free numbers, and
// returns how many.
func (b *Batch) grow(g *placement.Group, plan plan, limit int) int {
	n := min(plan.missing, limit)
	if n <= 0 {
		return 0
	}
	for i, name := range b.state.Members.FreeNames(g, n) {
		p := b.state.RemadePod(g, name)
		if plan.domains != nil {
			p.Domain = plan.domains[i]
		}
		b.admit(p, true)
	}
	return n
}
