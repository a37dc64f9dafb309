package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A refusal is one cause and the nodes that it refuses.
type refusal struct {
	*v1.Cause
	nodes bitset.Set
	// verb and phrase complete "3 nodes ...".
	verb   verb
	phrase string
}

// judge tests each check and resource by itself on some nodes. It returns those
// that refuse any, and the nodes that none refuses.
func (d *decision) judge(nodes bitset.Set) (refusals []*refusal, feasible bitset.Set) {
	d.s.effort += nodes.Len() / visitsPerStep
	// Guards were gathered in no particular order.
	slices.SortStableFunc(d.checks, compareGuards)
	for _, f := range coalesce(d.findings(nodes)) {
		refusals = append(refusals, d.describe(f))
	}
	for _, request := range d.pod.Spec.requests {
		var short bitset.Set
		for slot := range nodes.All() {
			if d.s.hosts.items[slot].stock.free(request.name) < request.amount {
				short.Put(slot, true)
			}
		}
		if short != nil {
			refusals = append(refusals, d.describeShortage(request, short))
		}
	}

	feasible = slices.Clone(nodes)
	several := make(bitset.Set, len(nodes))
	for _, r := range refusals {
		again := without(r.nodes, feasible)
		r.RefusedNodes = int32(r.nodes.Len())
		r.FirstNodes = r.RefusedNodes - int32(again.Len())
		several.Or(again)
		feasible.AndNot(r.nodes)
	}
	for _, r := range refusals {
		r.SoleNodes = int32(without(r.nodes, several).Len())
	}
	return refusals, feasible
}

// A finding is the nodes that one check refuses, or several that are alike.
type finding struct {
	checks []*check
	nodes  bitset.Set
}

func (d *decision) findings(nodes bitset.Set) (findings []finding) {
	var passed bitset.Set
	for i := range d.checks {
		passed.CopyFrom(nodes)
		d.refuse(&d.checks[i], passed)
		if refused := without(nodes, passed); !refused.Empty() {
			findings = append(findings, finding{[]*check{&d.checks[i]}, refused})
		}
	}
	return findings
}

// coalesce joins the findings that would otherwise crowd out all others: a taint
// with a value for each team, or hundreds of placed pods with a rule each.
func coalesce(findings []finding) (joined []finding) {
	manyGuards := len(findings) > maxExamples && findings[len(findings)-1-maxExamples].checks[0].guard != nil
	alike := func(a, b *check) bool {
		return manyGuards && a.guard != nil && b.guard != nil ||
			a.kind == v1.Cause_KIND_TAINT && b.kind == a.kind && a.taint.key == b.taint.key && a.taint.effect == b.taint.effect
	}
	for _, f := range findings {
		if last := len(joined) - 1; last >= 0 && alike(joined[last].checks[0], f.checks[0]) {
			joined[last].checks = append(joined[last].checks, f.checks[0])
			joined[last].nodes.Or(f.nodes)
		} else {
			joined = append(joined, f)
		}
	}
	return joined
}

func compareGuards(a, b check) int {
	const placed = v1.Cause_OWNER_PLACED_POD
	switch {
	case a.owner != placed && b.owner != placed:
		return 0
	case a.owner != placed:
		return -1
	case b.owner != placed:
		return 1
	}
	x, y := a.guard.counter.key, b.guard.counter.key
	return cmp.Or(cmp.Compare(x.pods, y.pods), cmp.Compare(x.topology.per, y.topology.per), cmp.Compare(a.guard.max, b.guard.max),
		cmp.Compare(a.guard.exceptKey, b.guard.exceptKey))
}

func without(set, other bitset.Set) bitset.Set {
	rest := slices.Clone(set)
	rest.AndNot(other)
	return rest
}

// Explain judges every node for a pod, with any stored pod of its name removed.
// It lists at most maxVerdicts nodes one by one.
func (s *State) Explain(p *Pod, maxVerdicts int) *v1.Explanation {
	e := &v1.Explanation{Namespace: p.Namespace, Name: p.Name, TotalNodes: int32(s.NodeCount())}
	stored := s.Pod(p.Namespace, p.Name)
	if stored != nil {
		e.CurrentNode = stored.Node
	}
	s.judging(p, stored, func(d *decision) {
		e.BestNode = d.choose()
		refusals, feasible := d.judge(s.allNodes)
		for _, r := range refusals {
			e.Causes = append(e.Causes, r.Cause)
		}
		for i := range d.softSpreads {
			e.SoftSpreads = append(e.SoftSpreads, d.ruleText(&d.softSpreads[i]))
		}
		for i := range d.weights {
			e.Weights = append(e.Weights, d.weightText(&d.weights[i]))
		}
		if p.Set != 0 {
			e.Reason = s.Verdict(p.Set).Reason
		} else if e.BestNode == "" {
			e.Reason = d.reason(refusals, s.NodeCount()) + s.preemptionNote(p)
		}
		if maxVerdicts > 0 {
			e.Verdicts = d.rank(feasible)
			e.Verdicts = e.Verdicts[:min(len(e.Verdicts), maxVerdicts)]
		}
		for slot := range ascend(&s.slots, "") {
			if feasible.Has(slot) {
				e.FeasibleNodes = append(e.FeasibleNodes, s.hosts.items[slot].Name())
			} else if len(e.Verdicts) < maxVerdicts {
				e.Verdicts = append(e.Verdicts, s.refusedVerdict(slot, refusals))
			}
		}
	})
	return e
}

func (s *State) verdict(slot int) *v1.Verdict {
	h := s.hosts.items[slot]
	return &v1.Verdict{Node: h.Name(), Load: float64(h.stock.largestShare()) / fullShare, Pods: int32(len(h.pods))}
}

func (s *State) refusedVerdict(slot int, refusals []*refusal) *v1.Verdict {
	v := s.verdict(slot)
	for i, r := range refusals {
		if r.nodes.Has(slot) {
			v.Causes = append(v.Causes, int32(i))
		}
	}
	return v
}

// rank returns the verdicts of the feasible nodes, best first.
func (d *decision) rank(feasible bitset.Set) []*v1.Verdict {
	type ranked struct {
		*v1.Verdict
		slot int
	}
	var nodes []ranked
	base := d.scoreWeights(d.weights, feasible)
	for slot := range feasible.All() {
		v := d.s.verdict(slot)
		v.Points = -(base + int64(d.scores.Of(slot)))
		nodes = append(nodes, ranked{v, slot})
	}
	for i := range d.weights {
		base := d.scoreWeights(d.weights[i:i+1], feasible)
		for _, n := range nodes {
			n.PointsByWeight = append(n.PointsByWeight, -(base + int64(d.scores.Of(n.slot))))
		}
	}
	for i := range d.softSpreads {
		base := d.scoreSpread(&d.softSpreads[i], feasible)
		for _, n := range nodes {
			n.Excess = append(n.Excess, base+int64(d.scores.Of(n.slot)))
		}
	}
	slices.SortFunc(nodes, func(a, b ranked) int {
		if byRules := cmp.Or(cmp.Compare(b.Points, a.Points), slices.Compare(a.Excess, b.Excess)); byRules != 0 {
			return byRules
		}
		if o := d.binding.profile.order; d.s.loads.turnOf(o, a.slot).before(d.s.loads.turnOf(o, b.slot)) {
			return -1
		}
		return 1
	})
	verdicts := make([]*v1.Verdict, len(nodes))
	for i, n := range nodes {
		n.Rank, verdicts[i] = int32(i+1), n.Verdict
	}
	return verdicts
}

// Reason says why a pod fits nowhere, with any stored pod of its name removed.
func (s *State) Reason(p *Pod) (reason string) {
	if p.Set != 0 {
		return s.Verdict(p.Set).Reason
	}
	c := p.class
	if c != nil && c.reason != "" && c.reasonVersion == s.version && slices.Equal(c.reasonAudience, s.audience) {
		return c.reason
	}
	s.judgingBy(hardRules, p, s.Pod(p.Namespace, p.Name), func(d *decision) {
		if refusals, feasible := d.judge(s.allNodes); feasible.Empty() {
			reason = d.reason(refusals, s.NodeCount()) + s.preemptionNote(p)
		} else {
			reason = "a node has room, and the queue has yet to get to it"
		}
	})
	if c != nil {
		c.reason, c.reasonVersion, c.reasonAudience = reason, s.version, s.audience
	}
	return reason
}

// ReasonAmong says why none of some nodes admits a pod by itself, with any stored
// pod of its name removed. It returns "" if one does.
func (s *State) ReasonAmong(nodes Nodes, p *Pod) (reason string) {
	s.judgingBy(hardRules, p, s.Pod(p.Namespace, p.Name), func(d *decision) {
		if refusals, feasible := d.judge(nodes.slots); feasible.Empty() {
			reason = d.reason(refusals, nodes.slots.Len())
		}
	})
	return reason
}
