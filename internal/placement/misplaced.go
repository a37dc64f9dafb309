package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Misplaced returns a group's pods on live nodes that have violations, by Invariants or
// WithAffinities, or that are in no domain of its `each`. They are in no particular order.
//
// A group's status needs this, and judging a million pods one by one would take seconds.
// So the counters first say on which nodes anything could be wrong.
func (s *Scheduler) Misplaced(g *Group, strictness Strictness) (misplaced []*Pod) {
	var suspects []*Pod
	var domainless bitset.Set
	if g.Object.GetEach() != nil {
		domainless = without(s.nodes.all, s.members.eachTopology(g).labeled)
		if wanted, only := s.members.overridden(g); only && wanted.Empty() {
			domainless = s.nodes.all
		}
	}
	for _, t := range slices.Collect(s.templates.ofGroup(g)) {
		if len(t.placed) == 0 {
			continue
		}
		maybeValid, surelyValid := s.decide(t.placed[0], hardRules).validNodes(strictness)
		maybeValid.AndNot(domainless)
		wrong, suspect := s.nodes.outside(maybeValid), s.nodes.outside(surelyValid)
		if len(wrong)+len(suspect) == 0 && s.rules.guardsByName == 0 {
			continue
		}
		s.work.addVisits(len(t.placed))
		for _, p := range t.placed {
			switch slot := int(p.slot); {
			case s.nodes.lost.Has(slot):
			case wrong.Has(slot):
				misplaced = append(misplaced, p)
			case suspect.Has(slot) || s.rules.guardedByName(p):
				suspects = append(suspects, p)
			}
		}
	}
	return append(misplaced, slices.DeleteFunc(suspects, func(p *Pod) bool { return s.Violations(p, strictness) == nil })...)
}

// AppendEndangered appends those of a node's pods that could break an invariant if the node
// became another.
func (s *Scheduler) AppendEndangered(pods []*Pod, after *Node) []*Pod {
	h := s.nodes.host(after.Name())
	if h == nil {
		return pods
	}
	edit := editOf(h.Node, after)
	all := edit.status && after.HasNoExecute() || !slices.Equal(h.capacity, after.capacity) || s.nodes.changesDomains(edit)
	if !all && !s.templates.anySelectsBy(edit.labels) {
		return pods
	}
	s.work.addVisits(len(h.pods))
	for _, p := range h.pods {
		if all || !after.selectedBy(s.templates.bindingOf(p.template)) {
			pods = append(pods, p)
		}
	}
	return pods
}

// A Screen picks out the placed pods that may have violations, at far less cost than
// judging each. It is valid until the state changes.
type Screen struct {
	scheduler  *Scheduler
	strictness Strictness
	suspect    map[*template]bitset.Sparse
}

// NewScreen returns one for the present state, and any strictness but Admission.
func (s *Scheduler) NewScreen(strictness Strictness) *Screen {
	return &Screen{s, strictness, map[*template]bitset.Sparse{}}
}

// Suspects reports whether a stored pod may have violations.
func (x *Screen) Suspects(p *Pod) bool {
	s, t := x.scheduler, p.template
	// Judging a few is quicker than a look at every node.
	if s.work.addVisits(1); len(t.placed) <= 4+len(s.nodes.all)/32 {
		return true
	}
	// These are judged otherwise than the rest of their template.
	if p.Pin != "" && p.Pin != p.Node || p.Replaces != nil || s.pods.Replacer(p) != nil {
		return true
	}
	nodes, known := x.suspect[t]
	if !known {
		maybeValid, surelyValid := s.decide(p, hardRules).validNodes(x.strictness)
		surelyValid.And(maybeValid)
		nodes = s.nodes.outside(surelyValid)
		x.suspect[t] = nodes
	}
	return nodes.Has(int(p.slot)) || s.rules.guardedByName(p)
}

func (x *NodeIndex) outside(nodes bitset.Set) bitset.Sparse {
	x.work.addVisits(1 + len(x.all)/wordsPerVisit)
	return x.all.Outside(nodes)
}

// validNodes returns the nodes on which a pod of the decision's template may be valid, and
// those on which it surely is. Unlike in other decisions, the pod is still counted.
func (d *decision) validNodes(strictness Strictness) (maybeValid, surelyValid bitset.Set) {
	d.allowed.CopyFrom(d.nodes.all)
	d.best.CopyFrom(d.nodes.all)
	maybeValid, surelyValid = d.allowed, d.best
	if strictness == WhilePlaced {
		maybeValid.AndNot(d.nodes.lost)
	}
	surelyValid.AndNot(d.nodes.overfull)
	for _, t := range d.nodes.taints {
		switch tolerations := d.pod.Spec.Object.GetTolerations(); {
		case t.Effect != v1.Taint_NoExecute:
		case !t.ToleratedBy(tolerations, false):
			maybeValid.Subtract(t.nodes)
		case !t.ToleratedBy(tolerations, true):
			surelyValid.Subtract(t.nodes)
		}
	}
	for i := range d.checks {
		switch c := &d.checks[i]; {
		case c.kind == v1.Cause_KIND_NODE_SELECTOR:
			d.refuse(c, maybeValid)
		case c.guard != nil:
			d.removeSuspectByGuard(c, surelyValid)
		}
	}
	for i := range d.binding.Rules {
		if r := &d.binding.Rules[i]; r.IsInvariant() || strictness >= WithAffinities && r.IsHardAffinity() || strictness == WhilePlaced && !r.Soft {
			d.removeSuspectByRule(r, surelyValid)
		}
	}
	return maybeValid, surelyValid
}

// removeSuspectByRule removes from the set the nodes where one of the pod's rules may be broken.
func (d *decision) removeSuspectByRule(r *model.BoundRule, set bitset.Set) {
	// A rule that looks at names can apply to other pods of the template than this one.
	byName := r.NamesPods
	if !byName && !r.AppliesTo(&d.labels) {
		return
	}
	t, countsItself := d.rules.termOf(r), r.Pods.Matches(&d.labels)
	c, topology := t.net(), t.counter.topology
	d.work.addVisits(1 + len(set)/wordsPerVisit)
	if !r.AllowUnlabeled {
		set.And(topology.labeled)
	}
	switch {
	case r.Kind == v1.Cause_KIND_AFFINITY:
		needed := int64(r.Bound)
		if countsItself || byName {
			needed++
		}
		d.scratch.CopyFrom(topology.labeled)
		c.removeAtLeast(needed, d.scratch)
		set.AndNot(d.scratch)
	case r.Kind == v1.Cause_KIND_SPREAD:
		// Without the pod the floor can only be lower if its own domain is the floor.
		c.removeAtLeast(int64(t.floor(r.Spread.GetMinDomains()))+int64(r.Bound)+1, set)
	case r.Kind == v1.Cause_KIND_LIMIT:
		c.removeAtLeast(int64(r.Bound)+1, set)
	case countsItself && !byName:
		c.removeAtLeast(2, set)
	default:
		c.removeAtLeast(1, set)
	}
}

// removeSuspectByGuard is removeSuspectByRule for a rule of other pods.
func (d *decision) removeSuspectByGuard(c *check, set bitset.Set) {
	switch g := c.guard; {
	case g.max == 0:
		d.refuse(c, set)
	case g.exceptions != nil:
		g.pressureOn(c.exception).removeAtLeast(overLimit, set)
	default:
		g.counter.net().removeAtLeast(int64(g.max)+1, set)
	}
}
