package placement

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Misplaced returns a group's pods on live nodes that fall short of a standard, which
// is Lasting or Supported, or that are in no domain of its `each`. They are in no
// particular order.
//
// A group's status needs this, and judging a million pods one by one would take
// seconds. So the counters first say on which nodes anything could be wrong.
func (s *State) Misplaced(g *Group, standard Standard) (misplaced []*Pod) {
	var doubted []*Pod
	var domainless bitset.Set
	if g.Object.GetEach() != nil {
		domainless = without(s.allNodes, s.eachTopology(g).labeled)
		if wanted, only := s.overridden(g); only && wanted.Empty() {
			domainless = s.allNodes
		}
	}
	for id := range s.templateLabels.Select(g.members()[0]) {
		t := s.templateByID.items[id]
		if len(t.placed) == 0 {
			continue
		}
		wrong, doubtful := s.decide(t.placed[0], hardRules).doubts(standard)
		wrong.Or(domainless)
		if wrong.Empty() && doubtful.Empty() && s.guardsByName == 0 {
			continue
		}
		s.visits += len(t.placed)
		for _, p := range t.placed {
			switch slot := int(p.slot); {
			case s.lostNodes.Has(slot):
			case wrong.Has(slot):
				misplaced = append(misplaced, p)
			case doubtful.Has(slot) || s.guardsByName > 0 && s.pressedByName(p):
				doubted = append(doubted, p)
			}
		}
	}
	return append(misplaced, slices.DeleteFunc(doubted, func(p *Pod) bool { return s.Objections(p, standard) == nil })...)
}

// doubts returns the nodes on which any pod of the decision's template is misplaced, and
// those on which one may be. Unlike in other decisions, the pod is still counted.
func (d *decision) doubts(standard Standard) (wrong, doubtful bitset.Set) {
	s := d.s
	fine, sure := slices.Clone(s.allNodes), slices.Clone(s.allNodes)
	sure.AndNot(s.overfullNodes)
	for _, t := range s.taints {
		switch tolerations := d.pod.Spec.Object.GetTolerations(); {
		case t.effect != v1.Taint_NoExecute:
		case !t.toleratedBy(tolerations, false):
			fine.Subtract(t.nodes)
		case !t.toleratedBy(tolerations, true):
			sure.Subtract(t.nodes)
		}
	}
	for i := range d.checks {
		switch c := &d.checks[i]; {
		case c.kind == v1.Cause_KIND_NODE_SELECTOR:
			d.refuse(c, fine)
		case c.guard != nil:
			d.doubtGuard(c, sure)
		}
	}
	for i := range d.binding.rules {
		if r := &d.binding.rules[i]; r.guards() || standard == Supported && r.attracts() {
			d.doubtRule(r, sure)
		}
	}
	return without(s.allNodes, fine), without(s.allNodes, sure)
}

// doubtRule removes from the set the nodes where one of the pod's rules may be broken.
func (d *decision) doubtRule(r *boundRule, set bitset.Set) {
	// A rule that looks at names can apply to other pods of the template than this one.
	byName := namesPods(r.pods) || namesPods(r.onlyFor)
	if !byName && !r.appliesTo(&d.labels) {
		return
	}
	c, countsItself := d.s.counterOf(r), r.pods.Matches(&d.labels)
	if !r.allowUnlabeled {
		set.And(c.topology.labeled)
	}
	switch {
	case r.kind == v1.Cause_KIND_AFFINITY:
		needed := int64(r.bound)
		if countsItself || byName {
			needed++
		}
		d.spare.CopyFrom(c.topology.labeled)
		c.removeAtLeast(needed, d.spare)
		set.AndNot(d.spare)
	case r.kind == v1.Cause_KIND_LIMIT:
		c.removeAtLeast(int64(r.bound)+1, set)
	case countsItself && !byName:
		c.removeAtLeast(2, set)
	case r.spared != nil:
		d.removeUnspared(&c.tally, &d.s.counterOf(r.spared).tally, set)
	default:
		c.removeAtLeast(1, set)
	}
}

// doubtGuard is doubtRule for the rule of other pods.
func (d *decision) doubtGuard(c *check, set bitset.Set) {
	if g := c.guard; g.max > 0 {
		g.counter.removeAtLeast(int64(g.max)+1, set)
	} else {
		d.refuseByGuard(c, set)
	}
}

// pressedByName reports whether a rule that picks pods by name has a carrier in the
// pod's domain. What one pod of a template has to fear from those, the others need not.
func (s *State) pressedByName(p *Pod) bool {
	for _, set := range s.podSetsOf(p) {
		for _, c := range set.counters {
			domain := c.topology.domainOf[p.slot]
			if slices.ContainsFunc(c.guards, func(g *guard) bool { return g.byName && g.carriers.counts[domain] > 0 }) {
				return true
			}
		}
	}
	return false
}

// namesPods reports whether a selector can tell the pods of one template apart.
func namesPods(pods selector.Selector) bool {
	return slices.ContainsFunc(pods, func(a selector.Alternative) bool {
		return slices.ContainsFunc(a, func(t selector.Term) bool { return t.Key == selector.Name })
	})
}

// OnLostNodes returns a group's pods that are placed on lost nodes, in no particular order.
func (s *State) OnLostNodes(g *Group) (pods []*Pod) {
	if s.lostNodes.Empty() {
		return nil
	}
	for _, list := range s.Members(g).Placed {
		for _, p := range list {
			if s.lostNodes.Has(int(p.slot)) {
				pods = append(pods, p)
			}
		}
	}
	return pods
}

// CompareNumbers orders NAME-2 before NAME-10.
func CompareNumbers(a, b *Pod) int {
	if len(a.Name) != len(b.Name) {
		return len(a.Name) - len(b.Name)
	}
	return strings.Compare(a.Name, b.Name)
}
