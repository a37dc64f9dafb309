package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A decision judges one pod against the state. Each state has one and reuses
// its memory. Choosing and explaining both go through it, so they cannot disagree.
type decision struct {
	s       *State
	pod     *Pod
	labels  selector.Labels
	binding *binding
	// original is the slot of the pod that this one is a copy of, or noSlot.
	original int
	// coming is how many more pods each pod selector may yet count, by its key.
	// Affinities and spreads refuse only the nodes that those could not redeem.
	coming map[string]int32

	checks      []check
	weights     []weight
	softSpreads []term

	// allowed is the nodes that pass every check. Resources are no check: they
	// cannot be tested a word at a time, so they are tested last, on few nodes.
	allowed           bitset.Set
	best, spare, rest bitset.Set
	scores            bitset.Scores
	pieces            []piece
}

// A term is a rule that applies to the pod, with its counter.
type term struct {
	*boundRule
	counter *counter
	self    int32
	// inside is 1 where a placed pod is scored that the counter still counts.
	inside int32
}

// A check refuses some nodes. Its kind says which other fields are set.
type check struct {
	kind  v1.Cause_Kind
	owner v1.Cause_Owner
	term
	filter *nodeFilter
	domain string
	taint  *taintedNodes
	guard  *guard
	// exempt is the conflict's exception, or with a guard the one that would spare
	// this pod. unmeant is the part of the counter, or of the carriers, that it spares.
	exempt  exception
	unmeant *tally
}

// count returns what the check's own rule counts in a domain.
func (c *check) count(d *domain) int64 {
	if c.unmeant == nil {
		return int64(c.counter.counts[d])
	}
	return int64(c.counter.counts[d] - c.unmeant.counts[d])
}

// anyCounter returns the counter of the check's rule or guard, if it has either.
func (c *check) anyCounter() *counter {
	if c.guard != nil {
		return c.guard.counter
	}
	return c.counter
}

// hasCeiling reports whether the check is the pod's own conflict, limit or spread.
func (c *check) hasCeiling() bool {
	return c.boundRule != nil && c.kind != v1.Cause_KIND_UNLABELED && c.kind != v1.Cause_KIND_AFFINITY
}

// Choose returns the best node for a pod that is not placed, or "" if none
// admits it. The pod's profile must exist.
func (s *State) Choose(p *Pod) string { return s.ChooseInsteadOf(p, nil) }

// ChooseInsteadOf is Choose with a stored pod out of the way.
func (s *State) ChooseInsteadOf(p, old *Pod) (node string) {
	s.judging(p, old, func(d *decision) { node = d.choose() })
	return node
}

// ChooseAmong is ChooseInsteadOf on some of the nodes.
func (s *State) ChooseAmong(nodes Nodes, p, old *Pod) (node string) {
	s.judging(p, old, func(d *decision) { node = d.chooseAmong(nodes.slots) })
	return node
}

// A scope says which rules a decision takes in. Soft ones may take building
// counters, which is wasted where no nodes are ranked.
type scope bool

const allRules, hardRules scope = true, false

// decide gathers everything that bears on a pod.
func (s *State) decide(p *Pod, rules scope) *decision {
	d := &s.decision
	d.pod, d.binding, d.labels = p, s.bindingOf(s.templateOf(p)), *s.labelsOf(p)
	d.checks, d.weights, d.softSpreads = d.checks[:0], d.weights[:0], d.softSpreads[:0]
	d.original, d.coming = noSlot, nil
	s.effort += 1 + len(s.allNodes)/wordsPerStep
	d.addNodeChecks()
	d.addRules(rules)
	d.addGuards()
	s.visits += (len(d.checks) + len(d.weights) + len(d.softSpreads)) * (1 + len(s.allNodes)/8)
	return d
}

func (d *decision) addNodeChecks() {
	if d.pod.Spec.gated() {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_GATE, owner: v1.Cause_OWNER_POD})
	}
	if d.pod.Pin != "" {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_PINNED, owner: v1.Cause_OWNER_POD})
	}
	if d.pod.Domain != "" {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_PINNED, owner: v1.Cause_OWNER_POD, domain: d.pod.Domain})
	}
	if !d.s.lostNodes.Empty() {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_LOST, owner: v1.Cause_OWNER_NODE})
	}
	if f := d.binding.profileNodes; f != nil {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_NODE_SELECTOR, owner: v1.Cause_OWNER_PROFILE, filter: f})
	}
	for _, f := range [...]*nodeFilter{d.binding.nodes, d.binding.ownNodes} {
		if f != nil {
			d.checks = append(d.checks, check{kind: v1.Cause_KIND_NODE_SELECTOR, owner: v1.Cause_OWNER_POD, filter: f})
		}
	}
	for _, t := range d.s.taints {
		if d.pod.tolerates(t.taint) {
			continue
		}
		if t.soft() {
			d.weights = append(d.weights, weight{taint: t})
			continue
		}
		kind := v1.Cause_KIND_TAINT
		if t.taint == cordon {
			kind = v1.Cause_KIND_CORDON
		}
		d.checks = append(d.checks, check{kind: kind, owner: v1.Cause_OWNER_NODE, taint: t})
	}
}

func (d *decision) addRules(rules scope) {
	for i := range d.binding.preferences {
		d.weights = append(d.weights, weight{preference: &d.binding.preferences[i]})
	}
	for i := range d.binding.rules {
		r := &d.binding.rules[i]
		if r.soft && rules == hardRules {
			continue
		}
		// The default profile spreads over zone labels that many clusters lack.
		// Such a rule cannot tell nodes apart, and is not worth a counter.
		if !r.appliesTo(&d.labels) || r.soft && r.spread != nil && len(d.s.topology(r.counter.topology).domains) == 0 {
			continue
		}
		t := term{boundRule: r, counter: d.s.counterOf(r), self: r.self(&d.labels)}
		switch {
		case r.soft && r.kind == v1.Cause_KIND_SPREAD:
			d.softSpreads = append(d.softSpreads, t)
		case r.soft:
			d.weights = append(d.weights, weight{term: t})
		default:
			if !r.allowUnlabeled && r.counter.topology.per != selector.Name {
				d.checks = append(d.checks, check{kind: v1.Cause_KIND_UNLABELED, owner: r.owner, term: t})
			}
			c := check{kind: r.kind, owner: r.owner, term: t, exempt: r.except}
			if r.spared != nil {
				c.unmeant = &d.s.counterOf(r.spared).tally
			}
			d.checks = append(d.checks, c)
		}
	}
}

func (d *decision) addGuards() {
	own := d.checks
	for _, set := range d.s.podSetsOf(d.pod) {
		for _, c := range set.counters {
			for _, g := range c.guards {
				if len(g.carriers.counts) > 0 {
					d.addGuard(g, own)
				}
			}
		}
	}
}

func (d *decision) addGuard(g *guard, own []check) {
	// Replicas carry the very rule that the newcomer has, which then refuses all
	// that theirs would. A conflict does so only if it selects them too.
	exempt := exceptionFor(g.exceptKey, &d.labels)
	for i := range own {
		if c := &own[i]; c.counter == g.counter && c.kind == g.kind() && c.bound == g.max && c.exempt == exempt && (g.max > 0 || g.outsiders == 0) {
			return
		}
	}
	d.checks = append(d.checks, check{kind: g.kind(), owner: v1.Cause_OWNER_PLACED_POD, guard: g, exempt: exempt, unmeant: g.sparing[exempt]})
}

// refuse removes from the set the nodes that a check refuses.
func (d *decision) refuse(c *check, set bitset.Set) {
	switch c.kind {
	case v1.Cause_KIND_GATE:
		clear(set)
	case v1.Cause_KIND_PINNED:
		set.And(d.pinnedTo(c))
	case v1.Cause_KIND_LOST:
		set.AndNot(d.s.lostNodes)
	case v1.Cause_KIND_NODE_SELECTOR:
		set.And(d.s.nodeSet(c.filter).nodes)
	case v1.Cause_KIND_CORDON, v1.Cause_KIND_TAINT:
		set.Subtract(c.taint.nodes)
	case v1.Cause_KIND_UNLABELED:
		set.And(c.counter.topology.labeled)
	case v1.Cause_KIND_CONFLICT, v1.Cause_KIND_LIMIT:
		switch {
		case c.guard != nil:
			d.refuseByGuard(c, set)
		case c.unmeant != nil:
			d.removeUnspared(&c.counter.tally, c.unmeant, set)
		default:
			c.counter.removeAtLeast(d.ceiling(c)+1-int64(c.self), set)
		}
	case v1.Cause_KIND_AFFINITY:
		if !d.isFirstOfItsKind(c) {
			d.spare.CopyFrom(c.counter.topology.labeled)
			c.counter.removeAtLeast(int64(c.bound)-int64(d.coming[c.counter.key.pods]), d.spare)
			set.AndNot(d.spare)
		}
	case v1.Cause_KIND_SPREAD:
		c.counter.removeAtLeast(d.ceiling(c)+1-int64(c.self), set)
	}
}

// ceiling returns how many pods a conflict, limit or spread lets a domain end with.
func (d *decision) ceiling(c *check) int64 {
	if c.kind != v1.Cause_KIND_SPREAD {
		return int64(c.bound)
	}
	return int64(c.counter.floorAfter(d.coming[c.counter.key.pods], c.spread.GetMinDomains())) + int64(c.bound)
}

// refuses reports whether a check refuses the one node of a set.
func (d *decision) refuses(c *check, node bitset.Set) bool {
	d.best.CopyFrom(node)
	d.refuse(c, d.best)
	return d.best.Empty()
}

// pinnedTo returns the pod's one node, or the nodes of its one domain.
func (d *decision) pinnedTo(c *check) bitset.Set {
	if c.domain != "" {
		// A domain's name is a selector. One that did not parse would select nothing.
		domain, _ := selector.Parse(c.domain)
		return d.s.slotsMatching(domain)
	}
	if h := d.s.host(d.pod.Pin); h != nil {
		return h.alone()
	}
	return nil
}

func (d *decision) refuseByGuard(c *check, set bitset.Set) {
	g := c.guard
	if g.max == 0 {
		d.removeUnspared(&g.carriers, c.unmeant, set)
		return
	}
	// A node stays if its domain has no carrier, or still has room.
	d.spare.CopyFrom(set)
	g.carriers.removeAtLeast(1, d.spare)
	g.counter.removeAtLeast(int64(g.max), set)
	set.Or(d.spare)
}

// isFirstOfItsKind reports whether an affinity is waived: it selects the pod
// itself, and no hard affinity with that selector counts a pod yet.
func (d *decision) isFirstOfItsKind(affinity *check) bool {
	return affinity.self == 1 && !slices.ContainsFunc(d.checks, func(c check) bool {
		return c.kind == v1.Cause_KIND_AFFINITY && c.counter.pods == affinity.counter.pods && len(c.counter.counts) > 0
	})
}

func (d *decision) choose() string { return d.chooseAmong(d.s.allNodes) }

// allow sets d.allowed to those of the nodes that pass every check.
func (d *decision) allow(nodes bitset.Set) {
	d.allowed.CopyFrom(nodes)
	for i := range d.checks {
		d.refuse(&d.checks[i], d.allowed)
	}
}

func (d *decision) chooseAmong(nodes bitset.Set) string {
	d.allow(nodes)
	// A copy is of least use on the node of its original.
	slot := d.bestAllowed(d.original)
	if slot == noSlot && d.original != noSlot {
		slot = d.bestAllowed(noSlot)
	}
	if slot == noSlot {
		return ""
	}
	return d.s.hosts.items[slot].Name()
}

// bestAllowed narrows d.allowed to its highest-ranked nodes and picks by load.
func (d *decision) bestAllowed(except int) int {
	s, spec := d.s, d.pod.Spec
	start := func() {
		if d.best.CopyFrom(d.allowed); except != noSlot {
			d.best.Put(except, false)
		}
	}
	// Mostly the best nodes have room, so they are all that is tested.
	if start(); s.fitSets[spec.requestsKey] == nil {
		d.keepBestRanked(d.best)
		if slot, sure := s.firstThatFits(d.binding.profile.order, d.best, spec.requests); sure && slot != noSlot {
			return slot
		}
		if start(); d.best.Len() <= maxMisfits {
			d.keepThoseThatFit(d.best)
		} else {
			d.best.And(s.thatFit(spec))
		}
	} else {
		d.best.And(s.thatFit(spec))
	}
	d.keepBestRanked(d.best)
	slot, _ := s.firstThatFits(d.binding.profile.order, d.best, nil)
	return slot
}

func (d *decision) keepBestRanked(nodes bitset.Set) {
	d.scores.KeepLowest(func() { d.scoreWeights(d.weights, nodes) })
	for i := range d.softSpreads {
		d.scores.KeepLowest(func() { d.scoreSpread(&d.softSpreads[i], nodes) })
	}
}

func (d *decision) keepThoseThatFit(set bitset.Set) {
	for slot := range set.All() {
		if !d.s.hosts.items[slot].stock.fits(d.pod.Spec.requests) {
			set.Put(slot, false)
		}
	}
}
