package engine

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Most surplus pods go as a reaction, which sees only the state. Those here go in the
// request, since only that shows which of them are meant.

// maxTrimmed keeps what trimSticky removes within one log entry.
const maxTrimmed = 200_000

// trimSticky removes the pods that an edit of a sticky `each` group has asked to lose.
// Nothing else removes them: a domain also has too many when a node has changed domain,
// and then nobody has asked for fewer.
func (b *Batch) trimSticky(old, g *placement.Group) error {
	each := g.Object.GetEach()
	if !g.Object.GetSticky() || each == nil || proto.Equal(each, old.Object.GetEach()) {
		return nil
	}
	all := b.tx.AllBut(nil)
	var before map[string]placement.Quota
	if was := old.Object.GetEach(); was != nil && slices.Equal(was.GetPer(), each.GetPer()) {
		before = b.tx.Quotas(old, all)
	}
	var surplus []*placement.Pod
	quotas := b.tx.Quotas(g, all)
	for domain, pods := range byDomain(b.tx.State, g, b.tx.Members(g).Flat()) {
		quota, allowed := quotas[domain]
		lost := len(pods) - quota.Count
		if was, known := before[domain]; known {
			lost = min(lost, was.Count-quota.Count)
		}
		if allowed && lost > 0 {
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

// byDomain has all the pods under "" if the group has no `each`.
func byDomain(s *placement.State, g *placement.Group, pods []*placement.Pod) map[string][]*placement.Pod {
	domainOf, inDomain := s.DomainsOf(g), make(map[string][]*placement.Pod, len(pods))
	for _, p := range pods {
		domain := domainOf(p)
		inDomain[domain] = append(inDomain[domain], p)
	}
	return inDomain
}

// A roll is the pods of one group that a request names.
type roll struct {
	names map[string]bool
	// adopts says that some are newly adopted, and coming how many are yet to be stored.
	adopts bool
	coming int
	// whole says that the request has the group too, as a dump does.
	whole bool
}

func rollsOf(job placeJob, sorted sortedPods) map[groupName]*roll {
	rolls := map[groupName]*roll{}
	for _, c := range job.pods {
		if c.Group == "" {
			continue
		}
		if rolls[c.groupName()] == nil {
			rolls[c.groupName()] = &roll{names: map[string]bool{}, whole: job.applied[c.groupName()]}
		}
		rolls[c.groupName()].names[c.Name] = true
	}
	for _, c := range sorted.adopted {
		if c.Group != "" {
			rolls[c.groupName()].adopts = true
		}
	}
	for _, c := range sorted.joining {
		rolls[c.groupName()].coming++
	}
	return rolls
}

// displaces reports whether a pod gives way to the roll's. An adopted one is known to
// have run, so only a later dump may say that it is gone.
func (r *roll) displaces(p *placement.Pod) bool {
	switch {
	case r.names[p.Name]:
		return false
	case p.Adopted:
		return r.whole
	default:
		return r.adopts
	}
}

// makeRoomFor removes the pods that groups have too many, in favour of those that a
// request names. So a dump never doubles pods, and a later one replaces an earlier one's.
func (b *Batch) makeRoomFor(rolls map[groupName]*roll) {
	for _, name := range slices.SortedFunc(maps.Keys(rolls), compareGroupNames) {
		r, g := rolls[name], b.tx.Group(name.namespace, name.name)
		if !r.adopts && !r.whole {
			continue
		}
		quotas := map[string]placement.Quota{"": {Count: int(g.Object.GetReplicas()) - r.coming}}
		if g.Object.GetEach() != nil {
			quotas = b.tx.Quotas(g, b.tx.AllBut(nil))
		}
		var surplus []*placement.Pod
		for domain, pods := range byDomain(b.tx.State, g, b.tx.Members(g).Flat()) {
			quota, allowed := quotas[domain]
			extra := len(pods) - quota.Count
			if g.Object.GetEach() != nil && !slices.ContainsFunc(pods, func(p *placement.Pod) bool { return r.names[p.Name] }) {
				continue
			}
			if pods = slices.DeleteFunc(pods, func(p *placement.Pod) bool { return !r.displaces(p) }); allowed && extra > 0 {
				slices.SortFunc(pods, compareClaims)
				surplus = append(surplus, pods[max(0, len(pods)-extra):]...)
			}
		}
		slices.SortFunc(surplus, placement.CompareNumbers)
		for _, p := range surplus {
			b.tx.DeletePod(p)
		}
	}
}

// compareClaims puts first the pods with the best claim to stay: those known to
// be running, then those that have a node or wait for their own.
func compareClaims(a, b *placement.Pod) int {
	return cmp.Or(trueFirst(a.Adopted, b.Adopted), trueFirst(anchored(a), anchored(b)), placement.CompareNumbers(a, b))
}

// anchored reports whether a group's pod is on a node, or waits to return to one.
func anchored(p *placement.Pod) bool { return p.Node != "" || p.Pin != "" }
