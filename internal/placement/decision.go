package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A decision judges one pod against the state. Choosing and explaining both go through
// it, so they cannot disagree. It is valid until the scheduler makes the next.
type decision struct {
	work  *Work
	nodes *NodeIndex
	pods  *PodIndex
	rules *ruleIndex

	pod     *Pod
	labels  selector.Labels
	binding *model.Binding
	// original is the slot of the pod that this one is a copy of, or noSlot.
	original int
	// unplaced is how many pods of a gang are yet to come, by the key of each pod selector
	// that counts them. Affinities and spreads refuse only where those could not help.
	unplaced map[string]int32

	// checks refuse nodes. Of the rest, weights pick the best, and softSpreads break ties.
	checks      []check
	weights     []weight
	softSpreads []term

	// allowed is the nodes that pass every check. Resources are no check: they
	// cannot be tested a word at a time, so they are tested last, on few nodes.
	allowed       bitset.Set
	best, scratch bitset.Set
	ranker        ranker
}

// A term is a rule that applies to the pod, with its counter.
type term struct {
	*model.BoundRule
	counter *counter
	// self is what the pod would add to the count.
	self int32
	// selfCounted is 1 if the pod is placed and the count includes it.
	selfCounted int32
}

// A check refuses some nodes. Its kind says which other fields are set.
type check struct {
	kind  v1.Cause_Kind
	owner v1.Cause_Owner
	term
	filter *model.NodeFilter
	domain string
	taint  *taintedNodes
	guard  *guard
	// exception is the conflict's exception, or with a guard the one that would exempt
	// this pod. exempted is the part of the counter, or of the carriers, that it exempts.
	exception model.Exception
	exempted  *tally
}

// count returns what the check's own rule counts in a domain.
func (c *check) count(d *domain) int64 {
	if c.exempted == nil {
		return int64(c.counter.counts[d])
	}
	return int64(c.counter.counts[d] - c.exempted.counts[d])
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
	return c.BoundRule != nil && c.kind != v1.Cause_KIND_UNLABELED && c.kind != v1.Cause_KIND_AFFINITY
}

func (d *decision) addNodeChecks() {
	if d.pod.Spec.Gated() {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_GATE, owner: v1.Cause_OWNER_POD})
	}
	if d.pod.Pin != "" {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_PINNED, owner: v1.Cause_OWNER_POD})
	}
	if d.pod.Domain != "" {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_PINNED, owner: v1.Cause_OWNER_POD, domain: d.pod.Domain})
	}
	if !d.nodes.lost.Empty() {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_LOST, owner: v1.Cause_OWNER_NODE})
	}
	if f := d.binding.ProfileNodes; f != nil {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_NODE_SELECTOR, owner: v1.Cause_OWNER_PROFILE, filter: f})
	}
	for _, f := range [...]*model.NodeFilter{d.binding.Nodes, d.binding.OwnNodes} {
		if f != nil {
			d.checks = append(d.checks, check{kind: v1.Cause_KIND_NODE_SELECTOR, owner: v1.Cause_OWNER_POD, filter: f})
		}
	}
	for _, t := range d.nodes.taints {
		if d.pod.tolerates(t.Taint) {
			continue
		}
		if t.Soft() {
			d.weights = append(d.weights, weight{taint: t})
			continue
		}
		kind := v1.Cause_KIND_TAINT
		if t.Taint == model.Cordon {
			kind = v1.Cause_KIND_CORDON
		}
		d.checks = append(d.checks, check{kind: kind, owner: v1.Cause_OWNER_NODE, taint: t})
	}
}

func (d *decision) addRules(rules scope) {
	for i := range d.binding.Preferences {
		d.weights = append(d.weights, weight{preference: &d.binding.Preferences[i]})
	}
	for i := range d.binding.Rules {
		r := &d.binding.Rules[i]
		if r.Soft && rules == hardRules {
			continue
		}
		// The default profile spreads over zone labels that many clusters lack.
		// Such a rule cannot tell nodes apart, and is not worth a counter.
		if !r.AppliesTo(&d.labels) || r.Soft && r.Spread != nil && len(d.nodes.topology(r.Counter.Topology).domains) == 0 {
			continue
		}
		t := term{BoundRule: r, counter: d.rules.counterOf(r), self: r.Self(&d.labels)}
		switch {
		case r.Soft && r.Kind == v1.Cause_KIND_SPREAD:
			d.softSpreads = append(d.softSpreads, t)
		case r.Soft:
			d.weights = append(d.weights, weight{term: t})
		default:
			if !r.AllowUnlabeled && r.Counter.Topology.Per != selector.Name {
				d.checks = append(d.checks, check{kind: v1.Cause_KIND_UNLABELED, owner: r.Owner, term: t})
			}
			c := check{kind: r.Kind, owner: r.Owner, term: t, exception: r.Exception}
			if r.Exempted != nil {
				c.exempted = &d.rules.counterOf(r.Exempted).tally
			}
			d.checks = append(d.checks, c)
		}
	}
}

func (d *decision) addGuards() {
	own := d.checks
	for _, set := range d.rules.podSetsOf(d.pod) {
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
	exception := model.ExceptionFor(g.exceptKey, &d.labels)
	for i := range own {
		if c := &own[i]; c.counter == g.counter && c.kind == g.kind() && c.Bound == g.max && c.exception == exception && (g.max > 0 || g.uncounted == 0) {
			return
		}
	}
	d.checks = append(d.checks, check{kind: g.kind(), owner: v1.Cause_OWNER_PLACED_POD, guard: g, exception: exception, exempted: g.byException[exception]})
}

// refuse removes from the set the nodes that a check refuses. This is where each kind of
// rule gets its meaning.
func (d *decision) refuse(c *check, set bitset.Set) {
	switch c.kind {
	case v1.Cause_KIND_GATE:
		clear(set)
	case v1.Cause_KIND_PINNED:
		set.And(d.pinnedTo(c))
	case v1.Cause_KIND_LOST:
		set.AndNot(d.nodes.lost)
	case v1.Cause_KIND_NODE_SELECTOR:
		set.And(d.nodes.passing(c.filter).nodes)
	case v1.Cause_KIND_CORDON, v1.Cause_KIND_TAINT:
		set.Subtract(c.taint.nodes)
	case v1.Cause_KIND_UNLABELED:
		set.And(c.counter.topology.labeled)
	case v1.Cause_KIND_CONFLICT, v1.Cause_KIND_LIMIT:
		switch {
		case c.guard != nil:
			d.refuseByGuard(c, set)
		case c.exempted != nil:
			d.removeUnlessExempt(&c.counter.tally, c.exempted, set)
		default:
			c.counter.removeAtLeast(d.ceiling(c)+1-int64(c.self), set)
		}
	case v1.Cause_KIND_AFFINITY:
		if !d.isFirstOfItsKind(c) {
			d.scratch.CopyFrom(c.counter.topology.labeled)
			c.counter.removeAtLeast(int64(c.Bound)-int64(d.unplaced[c.counter.key.Pods]), d.scratch)
			set.AndNot(d.scratch)
		}
	case v1.Cause_KIND_SPREAD:
		c.counter.removeAtLeast(d.ceiling(c)+1-int64(c.self), set)
	}
}

// ceiling returns how many pods a conflict, limit or spread lets a domain end with.
func (d *decision) ceiling(c *check) int64 {
	if c.kind != v1.Cause_KIND_SPREAD {
		return int64(c.Bound)
	}
	return int64(c.counter.floorAfter(d.unplaced[c.counter.key.Pods], c.Spread.GetMinDomains())) + int64(c.Bound)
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
		return d.nodes.slotsMatching(domain)
	}
	if h := d.nodes.host(d.pod.Pin); h != nil {
		return h.asSet()
	}
	return nil
}

func (d *decision) refuseByGuard(c *check, set bitset.Set) {
	g := c.guard
	if g.max == 0 {
		d.removeUnlessExempt(&g.carriers, c.exempted, set)
		return
	}
	// A node stays if its domain has no carrier, or still has room.
	d.scratch.CopyFrom(set)
	g.carriers.removeAtLeast(1, d.scratch)
	g.counter.removeAtLeast(int64(g.max), set)
	set.Or(d.scratch)
}

// removeUnlessExempt removes from the set the nodes of the domains that have any pod which
// is in a tally and not in its exempted part. That part may be nil.
func (d *decision) removeUnlessExempt(all, exempted *tally, set bitset.Set) {
	if exempted == nil {
		all.removeAtLeast(1, set)
		return
	}
	d.scratch.CopyFrom(set)
	all.removeAtLeast(1, set)
	if exempted.refreshLevels(); exempted.levels == nil || all.levels == nil {
		for domain, count := range exempted.counts {
			if all.counts[domain] == count {
				set.AddCommon(d.scratch, domain.nodes, domain.nodes)
			}
		}
		return
	}
	for _, l := range exempted.levels {
		if at, found := all.findLevel(l.count); found {
			set.AddCommon(d.scratch, l.nodes, all.levels[at].nodes)
		}
	}
}

// isFirstOfItsKind reports whether an affinity is waived: it selects the pod
// itself, and no hard affinity with that selector counts a pod yet.
func (d *decision) isFirstOfItsKind(affinity *check) bool {
	return affinity.self == 1 && !slices.ContainsFunc(d.checks, func(c check) bool {
		return c.kind == v1.Cause_KIND_AFFINITY && c.counter.pods == affinity.counter.pods && len(c.counter.counts) > 0
	})
}

// order returns the order in which the pod's profile takes nodes that its rules like equally.
func (d *decision) order() loadOrder {
	if d.binding.Profile.Pack {
		return mostLoaded
	}
	return leastLoaded
}

func (d *decision) choose() string { return d.chooseAmong(d.nodes.all) }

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
	return d.nodes.hosts.items[slot].Name()
}

// bestAllowed narrows d.allowed to its highest-ranked nodes and picks by load.
func (d *decision) bestAllowed(except int) int {
	spec, hasFitSet := d.pod.Spec, d.nodes.fitSets[d.pod.Spec.RequestsKey] != nil
	start := func() {
		if d.best.CopyFrom(d.allowed); except != noSlot {
			d.best.Put(except, false)
		}
	}
	// Mostly the best nodes have room, so they are all that is tested.
	if start(); !hasFitSet {
		d.keepBestRanked(d.best)
		if slot, sure := d.nodes.firstThatFits(d.order(), d.best, spec.Requests); sure && slot != noSlot {
			return slot
		}
		start()
	}
	if !hasFitSet && d.best.Len() <= maxFullNodes {
		d.keepThoseThatFit(d.best)
	} else {
		d.best.And(d.nodes.withRoomFor(spec))
	}
	d.keepBestRanked(d.best)
	slot, _ := d.nodes.firstThatFits(d.order(), d.best, nil)
	return slot
}

func (d *decision) keepBestRanked(nodes bitset.Set) {
	d.ranker.scores.KeepLowest(func() { d.ranker.scoreWeights(d.weights, nodes) })
	for i := range d.softSpreads {
		d.ranker.scores.KeepLowest(func() { d.ranker.scoreSpread(&d.softSpreads[i], nodes) })
	}
}

func (d *decision) keepThoseThatFit(set bitset.Set) {
	for slot := range set.All() {
		if !d.nodes.hosts.items[slot].usage.Fits(d.pod.Spec.Requests) {
			set.Put(slot, false)
		}
	}
}
