package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A decision judges one pod against the state. Choosing and explaining both go through
// it, so they cannot disagree. It is valid until the scheduler makes the next.
type decision struct {
	work  *Work
	nodes *NodeIndex
	pods  *PodIndex
	tasks *TaskIndex
	rules *ruleIndex
	holds *HoldIndex

	pod     *Pod
	labels  selector.Labels
	binding *model.Binding
	// original is the slot of the pod that this one is a copy of, or noSlot.
	original int
	// unplaced is how many pods of a gang are yet to come, by the key of each pod selector
	// that counts them. Affinities and spreads refuse only where those could not help.
	unplaced map[string]int32
	outgoing Outlook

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

func (d *decision) addNodeChecks() {
	if d.pod.Spec.Gated() {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_GATE, owner: v1.Cause_OWNER_POD})
	}
	if d.pod.Pin != "" {
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_PINNED, owner: v1.Cause_OWNER_POD, pin: d.pod.Pin})
	}
	if d.pod.Domain != "" {
		// A domain's name is a selector. One that did not parse would select nothing.
		within, _ := selector.Parse(d.pod.Domain)
		d.checks = append(d.checks, check{kind: v1.Cause_KIND_PINNED, owner: v1.Cause_OWNER_POD, domain: d.pod.Domain, within: within})
	}
	if d.nodes.lostCount > 0 {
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
	d.work.addVisits(len(d.nodes.taints) * (1 + len(d.pod.Spec.Object.GetTolerations())/8))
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
		t := d.rules.termOf(r)
		t.self = r.Self(&d.labels)
		d.work.addVisits(visitsPerCount + r.Counted.Cost())
		switch {
		case r.Soft && r.Kind == v1.Cause_KIND_SPREAD:
			d.softSpreads = append(d.softSpreads, t)
		case r.Soft:
			d.weights = append(d.weights, weight{term: t})
		default:
			if !r.AllowUnlabeled && r.Counter.Topology.Per != selector.Name {
				d.checks = append(d.checks, check{kind: v1.Cause_KIND_UNLABELED, owner: r.Owner, term: t})
			}
			d.checks = append(d.checks, check{kind: r.Kind, owner: r.Owner, term: t, exception: r.Exception})
		}
	}
}

func (d *decision) addGuards() {
	own := len(d.checks)
	for _, set := range d.rules.podSetsOf(d.pod) {
		d.work.addVisits(len(set.counters))
		for _, c := range set.counters {
			for _, g := range c.guards {
				if d.work.addVisits(1 + own/8); len(g.carriers.counts) > 0 {
					d.addGuard(g, d.checks[:own])
				}
			}
		}
	}
	// Guards were gathered in no particular order.
	slices.SortFunc(d.checks[own:], compareGuards)
	for i := range d.checks[own:] {
		d.rules.prepare(d.checks[own+i].guard)
	}
}

func (d *decision) addGuard(g *guard, own []check) {
	exception := model.ExceptionFor(g.exceptKey, &d.labels)
	for i := range own {
		if g.impliedBy(&own[i], exception) {
			return
		}
	}
	d.checks = append(d.checks, check{kind: g.kind(), owner: v1.Cause_OWNER_PLACED_POD, guard: g, exception: exception})
}

// ceiling returns how many pods a conflict, limit or spread lets a domain end with.
func (d *decision) ceiling(c *check) int64 {
	if c.kind != v1.Cause_KIND_SPREAD {
		return int64(c.Bound)
	}
	return int64(c.floorAfter(d.unplaced[c.counter.key.Pods])) + int64(c.Bound)
}

// threshold returns the count from which one of the pod's own rules refuses a domain, or
// for an affinity admits it.
func (d *decision) threshold(c *check) int64 {
	switch {
	case c.hasCeiling():
		return d.ceiling(c) + 1 - int64(c.self)
	case c.kind == v1.Cause_KIND_AFFINITY && !d.isFirstOfItsKind(c):
		return int64(c.Bound) - int64(d.unplaced[c.counter.key.Pods])
	default:
		return 0
	}
}

// isFirstOfItsKind reports whether an affinity is waived: it selects the pod
// itself, and no hard affinity with that selector counts a pod yet.
func (d *decision) isFirstOfItsKind(affinity *check) bool {
	return affinity.self == 1 && !slices.ContainsFunc(d.checks, func(c check) bool {
		return c.kind == v1.Cause_KIND_AFFINITY && c.PodsKey == affinity.PodsKey && !c.net().empty()
	})
}

// refuse removes from the set the nodes that a check refuses.
func (d *decision) refuse(c *check, set bitset.Set) {
	c.removeRefused(d.threshold(c), set, d.nodes, &d.scratch)
}

// refuses reports whether a check refuses one node.
func (d *decision) refuses(c *check, h *host) bool { return c.refuses(d.threshold(c), h, d.work) }

// usageOf returns what counts as used of a node.
func (d *decision) usageOf(h *host) model.Usage {
	if d.outgoing == WithOutgoing {
		return h.usage
	}
	return h.podUsage()
}

// order returns the order in which the pod's profile takes nodes that its rules like equally.
func (d *decision) order() loadOrder {
	if d.binding.Profile.Pack {
		return mostLoaded
	}
	return leastLoaded
}

func (d *decision) choose() string { return d.chooseAmong(d.nodes.all) }

// chooseFromQueue is choose for a pod that may replace one that failed. That takes a node where it
// has not failed if it can, and otherwise any but the one where it failed last.
func (d *decision) chooseFromQueue() string {
	if failures := d.pod.Failures.GetNodes(); len(failures) > 0 {
		for _, avoided := range [...][]*storagev1.Failure{failures, failures[len(failures)-1:]} {
			if node := d.chooseAmong(d.nodes.WithoutFailures(avoided).slots); node != "" {
				return node
			}
		}
	}
	return d.choose()
}

// allow sets d.allowed to those of the nodes that pass every check.
func (d *decision) allow(nodes bitset.Set) {
	d.work.addSteps(d.nodes.Len() / nodesPerStep)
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
	spec, hasFitSet := d.pod.Spec, d.nodes.room.fitSets[d.pod.Spec.RequestsKey] != nil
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
		d.best.And(d.nodes.room.fitting(spec))
	}
	d.keepBestRanked(d.best)
	return d.nodes.firstOf(d.order(), d.best)
}

func (d *decision) keepBestRanked(nodes bitset.Set) {
	if len(d.weights) > 0 {
		d.ranker.keepMostPoints(d.weights, nodes)
	}
	for i := range d.softSpreads {
		t := &d.softSpreads[i]
		d.ranker.keep(cheapest, t, nodes, d.ranker.spreadCosts(t))
	}
}

func (d *decision) keepThoseThatFit(set bitset.Set) {
	for slot := range set.All() {
		if !d.nodes.hosts.items[slot].usage.Fits(d.pod.Spec.Requests) {
			set.Put(slot, false)
		}
	}
}
