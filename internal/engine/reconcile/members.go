package reconcile

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxTrimmed keeps what trimSticky removes within one log entry.
const maxTrimmed = 200_000

// visitsPerChunk cuts a chunk of a group's pods short if each takes much judging.
const visitsPerChunk = 2 * meter.TurnVisits

// grow adds at most limit of the missing pods under the lowest free numbers, and
// returns how many. lost says that the group had them all before.
func (c *Groups) grow(g *placement.Group, d diff, limit int, lost bool) int {
	n := min(d.missing, limit)
	if n <= 0 {
		return 0
	}
	start := meter.Read(c.state.Work)
	for i, name := range c.state.Members.FreeNames(g, n) {
		if start.Visits() > visitsPerChunk && i > 0 {
			return i
		}
		p := c.state.RemadePod(g, name)
		// A job also makes a pod for each that has succeeded.
		p.Substitute = lost && g.Object.GetTogether() && g.Object.Completions == nil && !c.state.AtFirstLevel()
		if d.domains != nil {
			p.Domain = d.domains[i]
		}
		c.queue.Admit(p, true)
	}
	return n
}

// shrink removes at most limit of the surplus pods, and returns how many. After the
// unwanted ones go those that wait and then those that are not ready, highest number first, and
// then the worst placed. A sticky group goes by number alone.
func (c *Groups) shrink(g *placement.Group, progress *groupProgress, d diff, limit int) int {
	n := min(d.surplus, limit)
	removed := min(n, len(d.unwanted))
	for _, p := range d.unwanted[:removed] {
		c.gate.Remove(p, disrupt.ScaledDown)
	}
	if removed == n {
		return n
	}

	members := c.state.Members.Of(g)
	byNumber, phase := members.Pending, placement.Pending
	if g.Object.GetSticky() || d.desired == 0 {
		byNumber, phase = members.All(), placement.AnyPhase
	}
	leaving := &progress.leaving
	if leaving.Len() != byNumber.Len() {
		*leaving = placement.NewAgenda(c.state.Work, byNumber.Flat(), func(a, b *placement.Pod) int { return placement.CompareNumbers(b, a) })
	}
	var unready placement.Agenda
	if n-removed > leaving.Len() {
		unready = c.unreadyPods(g)
	}
	shrinker := c.state.Scheduler.NewShrinker(g)
	for start, first := meter.Read(c.state.Work), removed; removed < n && (removed == first || start.Visits() <= visitsPerChunk); removed++ {
		if leaving.Len() == 0 && unready.Len() > 0 {
			c.gate.Remove(unready.Next(), disrupt.ScaledDown)
			continue
		}
		if leaving.Len() == 0 {
			c.gate.Remove(shrinker.Next(), disrupt.ScaledDown)
			continue
		}
		listed := leaving.Next()
		p := c.state.Pod(listed.Namespace, listed.Name)
		if p == nil || p.Group != g.Name || !phase.Has(p) {
			// The list is from an earlier batch.
			*leaving = placement.Agenda{}
			break
		}
		c.gate.Remove(p, disrupt.ScaledDown)
	}
	return removed
}

// unreadyPods lists a group's placed pods that are not ready, unless that is all of them.
func (c *Groups) unreadyPods(g *placement.Group) placement.Agenda {
	s := c.state
	placed := s.Members.Of(g).Placed
	if standing := s.Tasks.StandingOfGroup(g); standing.Ready == 0 || standing.Ready == standing.Pods {
		return placement.Agenda{}
	}
	pods := slices.DeleteFunc(placed.Flat(), func(p *placement.Pod) bool { return s.Tasks.StandingOf(p).Ready > 0 })
	return placement.NewAgenda(s.Work, pods, func(a, b *placement.Pod) int { return placement.CompareNumbers(b, a) })
}

// edited does what follows from how a group has changed. The controller cannot, since it
// sees only what the group is now.
func (c *Groups) edited(old, g *placement.Group) error {
	if old.Object.GetSticky() && !g.Object.GetSticky() {
		// The pods that wait for their own nodes may now go to any.
		for _, p := range c.state.Members.Of(g).Pending.Flat() {
			if p.Pin != "" {
				c.gate.Put(*disrupt.AsPending(c.state, p))
			}
		}
	}
	return c.trimSticky(old, g)
}

// trimSticky removes the pods that a lower count of a sticky `each` group has asked to lose.
// Nothing else removes them. A domain also has too many when a node has changed domain, or
// after a mistake in `per` or in an override's selector, and then nobody has asked for fewer.
func (c *Groups) trimSticky(old, g *placement.Group) error {
	was, each := old.Object.GetEach(), g.Object.GetEach()
	if !g.Object.GetSticky() || was == nil || each == nil || proto.Equal(each, was) ||
		!slices.Equal(was.GetPer(), each.GetPer()) || hasOtherOverride(was, each) && hasOtherOverride(each, was) {
		return nil
	}
	var surplus []*placement.Pod
	all := c.state.Nodes.AllBut(nil)
	before, targets := c.state.Members.Targets(old, all), c.state.Members.Targets(g, all)
	for domain, pods := range ByDomain(c.state, g, c.state.Members.Of(g).Flat()) {
		target, allowed := targets[domain]
		if lost := min(len(pods), before[domain].Count) - target.Count; allowed && lost > 0 {
			slices.SortFunc(pods, OrderToKeep(c.state))
			surplus = append(surplus, pods[len(pods)-lost:]...)
		}
	}
	if len(surplus) > maxTrimmed {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
			"group %q would lose %d sticky pods at once, and the most is %d; lower the count in steps", g.Name, len(surplus), maxTrimmed)
	}
	slices.SortFunc(surplus, placement.CompareNumbers)
	for _, p := range surplus {
		c.gate.Remove(p, disrupt.ScaledDown)
	}
	return nil
}

// hasOtherOverride reports whether a overrides the count for a selector that b does not.
func hasOtherOverride(a, b *v1.Each) bool {
	return slices.ContainsFunc(a.GetOverrides(), func(x *v1.Each_Override) bool {
		return !slices.ContainsFunc(b.GetOverrides(), func(y *v1.Each_Override) bool { return x.GetNodes() == y.GetNodes() })
	})
}
