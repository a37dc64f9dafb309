package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/placement"
)

// A plan is how a group's pods differ from what it asks for.
type plan struct {
	desired, surplus, missing int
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
	members := s.Members(g)
	switch {
	case g.Deleting:
		return plan{surplus: members.Len(), unwanted: members.Flat()}
	case g.Object.GetEach() != nil && nodes != nil && len(g.Object.GetEach().GetPer()) == 0:
		return planEach(s, g, membersFor(s, g, nodes), s.Only(maps.Keys(nodes)), limit)
	case g.Object.GetEach() != nil:
		return planEach(s, g, members.Flat(), s.AllBut(nil), limit)
	}
	// Pods still meant for a domain are left from when the group had `each`.
	p := plan{desired: int(g.Object.GetReplicas())}
	if s.AnyForDomain(g) {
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
		pods = append(pods, s.MembersOn(g, node)...)
	}
	return append(pods, slices.DeleteFunc(s.Members(g).Pending.Flat(), func(p *placement.Pod) bool {
		return p.ForOneNode() && !domains[p.Domain]
	})...)
}

func planEach(s *placement.State, g *placement.Group, members []*placement.Pod, among placement.Nodes, limit int) (p plan) {
	quotas, domainOf := s.Quotas(g, among), s.DomainsOf(g)
	inDomain := make(map[string][]*placement.Pod, len(members))
	for _, pod := range members {
		domain := domainOf(pod)
		inDomain[domain] = append(inDomain[domain], pod)
	}
	mayLeave := !g.Object.GetSticky() && !s.MovesHeld()
	for domain, pods := range inDomain {
		quota, allowed := quotas[domain]
		keep := quota.Count
		if !quota.Open {
			placed := len(pods) - countPending(pods)
			if keep = min(keep, placed); !allowed && !mayLeave {
				keep = placed
			}
			p.desired += keep
		}
		if placed := len(pods) - countPending(pods); placed > keep && !mayLeave && relabelled(s, g, pods) {
			p.desired += placed - keep
			keep = placed
		}
		if len(pods) > keep {
			slices.SortFunc(pods, compareClaims)
			p.unwanted = append(p.unwanted, pods[keep:]...)
		}
	}
	slices.SortFunc(p.unwanted, compareNumbers)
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

func countPending(pods []*placement.Pod) (n int) {
	for _, p := range pods {
		if p.Node == "" {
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

// compareNumbers orders NAME-2 before NAME-10.
func compareNumbers(a, b *placement.Pod) int {
	return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), strings.Compare(a.Name, b.Name))
}

// compareClaims puts first the pods with the best claim to stay: those known to
// be running, then those that have a node.
func compareClaims(a, b *placement.Pod) int {
	return cmp.Or(trueFirst(a.Adopted, b.Adopted), trueFirst(a.Node != "", b.Node != ""), compareNumbers(a, b))
}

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

	members := b.tx.Members(g)
	first, rest := members.Pending.Flat(), members.Placed.Flat()
	if g.Object.GetSticky() || plan.desired == 0 {
		first, rest = members.Flat(), nil
	}
	slices.SortFunc(first, compareNumbers)
	if n-forced > len(first) {
		slices.SortFunc(rest, compareNumbers)
	}
	for range n - forced {
		if last := len(first) - 1; last >= 0 {
			b.tx.DeletePod(first[last])
			first = first[:last]
			continue
		}
		at := b.tx.BestToRemove(g, rest)
		b.tx.DeletePod(rest[at])
		rest = slices.Delete(rest, at, at+1)
	}
	return n
}

// grow adds at most limit of the missing pods under the lowest free numbers, and
// returns how many.
func (b *Batch) grow(g *placement.Group, plan plan, limit int) int {
	n := min(plan.missing, limit)
	if n <= 0 {
		return 0
	}
	for i, name := range b.tx.FreeNames(g, n) {
		p := b.tx.NewPod(g, name)
		if plan.domains != nil {
			p.Domain = plan.domains[i]
		}
		b.admit(p, true)
	}
	return n
}

// makeRoomForAdopted removes pods that a group made itself in favour of those
// that were adopted into it, so that applying a dump never doubles them.
func (b *Batch) makeRoomForAdopted(g *placement.Group) {
	if g.Object.GetEach() != nil {
		return
	}
	pods := b.tx.Members(g).Flat()
	slices.SortFunc(pods, compareClaims)
	for _, p := range pods[min(len(pods), int(g.Object.GetReplicas())):] {
		if !p.Adopted {
			b.tx.DeletePod(p)
		}
	}
}
