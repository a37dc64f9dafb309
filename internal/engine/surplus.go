package engine

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxTrimmed keeps what trimSticky removes within one log entry.
const maxTrimmed = 200_000

// trimSticky removes the pods that a lower count of a sticky `each` group has asked to lose.
// Nothing else removes them. A domain also has too many when a node has changed domain, or
// after a slip in `per` or in an override's selector, and then nobody has asked for fewer.
func (b *Batch) trimSticky(old, g *placement.Group) error {
	was, each := old.Object.GetEach(), g.Object.GetEach()
	if !g.Object.GetSticky() || was == nil || each == nil || proto.Equal(each, was) ||
		!slices.Equal(was.GetPer(), each.GetPer()) || hasOtherOverride(was, each) && hasOtherOverride(each, was) {
		return nil
	}
	var surplus []*placement.Pod
	all := b.state.Nodes.AllBut(nil)
	before, quotas := b.state.Members.Targets(old, all), b.state.Members.Targets(g, all)
	for domain, pods := range byDomain(b.state, g, b.state.Members.Of(g).Flat()) {
		quota, allowed := quotas[domain]
		if lost := min(len(pods), before[domain].Count) - quota.Count; allowed && lost > 0 {
			slices.SortFunc(pods, compareClaims)
			surplus = append(surplus, pods[len(pods)-lost:]...)
		}
	}
	if len(surplus) > maxTrimmed {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
			"group %q would lose %d sticky pods at once, and the most is %d; lower the count in steps", g.Name, len(surplus), maxTrimmed)
	}
	slices.SortFunc(surplus, placement.CompareNumbers)
	for _, p := range surplus {
		b.tx.DeletePod(p)
	}
	return nil
}

// hasOtherOverride reports whether a has an override with a selector that b has none with.
func hasOtherOverride(a, b *v1.Each) bool {
	return slices.ContainsFunc(a.GetOverrides(), func(x *v1.Each_Override) bool {
		return !slices.ContainsFunc(b.GetOverrides(), func(y *v1.Each_Override) bool { return x.GetNodes() == y.GetNodes() })
	})
}

// byDomain has all the pods under "" if the group has no `each`.
func byDomain(s *placement.State, g *placement.Group, pods []*placement.Pod) map[string][]*placement.Pod {
	domainOf, inDomain := s.Members.DomainsOf(g), make(map[string][]*placement.Pod, len(pods))
	for _, p := range pods {
		domain := domainOf(p)
		inDomain[domain] = append(inDomain[domain], p)
	}
	return inDomain
}

// compareClaims puts first the pods with the best claim to stay: those known to
// be running, then those that have a node or wait for their own.
func compareClaims(a, b *placement.Pod) int {
	return cmp.Or(order.TrueFirst(a.Adopted, b.Adopted), order.TrueFirst(anchored(a), anchored(b)), placement.CompareNumbers(a, b))
}

// anchored reports whether a group's pod is on a node, or waits to return to one.
func anchored(p *placement.Pod) bool { return p.Node != "" || p.Pin != "" }
