package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Sift takes a closer look at the first of some candidates, and moves each node that must
// cost more to its place among the others. In a full cluster, thousands of nodes seem to
// cost the same, and a search of each would be in vain.
//
// Every pod must be in its place.
func (f *VictimFinder) Sift(candidates Candidates) Candidates {
	first := candidates[0]
	// Only sifting tells that victims would wait, so such nodes have been through it.
	if first.AtLeast.Waiting > 0 {
		return candidates
	}
	f.scheduler.withDecision(hardRules, f.pod, nil, func(d *decision) {
		victims, rules := f.scheduler.victimCensus(f.warrant), f.ruleBounds(d, first.nodes)
		for _, rule := range rules {
			rule.strands = f.strandsAll(d, rule, first.AtLeast.Priority)
		}
		f.markStranded(victims, d.nodes.all, first.AtLeast.Priority)
		d.work.addScan(first.nodes.Len())
		choice, anyCohort := victimChoice{work: d.work}, len(d.pods.cohorts.byKey) > 0
		for slot := range first.nodes.All() {
			shortages, withCohort := f.shortagesOn(slot), impossible
			choice.reset(victims.lots[slot], first.AtLeast.Priority, shortages)
			if anyCohort {
				withCohort = choice.setCohortsApart(first.AtLeast, shortages)
			}
			cost := tighten(first.AtLeast, slot, &choice, rules)
			if f.warrant.overrun != nil {
				cost.Waiting = 0 // Victims on other nodes may leave a place for those of this one.
			}
			if withCohort.Compare(cost) < 0 {
				cost = withCohort
			}
			if cost != first.AtLeast {
				first.nodes.Put(slot, false)
				candidates.add(slot, first.nodes, cost)
			}
		}
	})
	return candidates
}

// tighten raises a lower bound on what a node costs.
//
// A victim is stranded if no node has a place for it now. It will then wait, since the
// evictions make it none: if it could return to its node, it would have been a needless
// victim. That argument fails for a spread, which does not keep its victims from returning,
// and for victims from several nodes, which can trade places.
func tighten(cost EvictionCost, slot int, choice *victimChoice, rules []*ruleBound) EvictionCost {
	pods, stranded, strandedWait := cost.Pods, 0, true
	for _, rule := range rules {
		if !rule.nodes.Has(slot) {
			continue
		}
		fewest := rule.fewestAt(slot)
		if pods = max(pods, fewest); rule.strands {
			stranded = max(stranded, fewest)
		}
		if rule.check.kind == v1.Cause_KIND_SPREAD || cost.Pods > 1 && !rule.counter.topology.perNode() {
			strandedWait = false
		}
	}
	if pods = choice.fewest(pods); pods > cost.Pods || !strandedWait {
		return EvictionCost{Priority: cost.Priority, Pods: pods}
	}
	return EvictionCost{Priority: cost.Priority, Pods: pods, Waiting: choice.fewestStranded(pods, stranded)}
}

// strandsAll reports whether none of the pods up to a priority by which a rule refuses
// nodes has another place, for lack of room or because that rule is as tight there.
func (f *VictimFinder) strandsAll(d *decision, rule *ruleBound, priority int32) bool {
	refuge := slices.Clone(d.nodes.all)
	// The counter's guards bind only the pods that it counts.
	if rule.check.guard == nil || rule.check.guard.uncounted == 0 {
		for _, g := range rule.counter.guards {
			if g.exceptKey == "" {
				d.rules.prepare(g)
				g.removeClosed(model.Exception{}, refuge, &d.scratch)
			}
		}
	}
	return !slices.ContainsFunc(rule.censuses, func(c *census) bool { return !f.markStranded(c, refuge, priority) })
}

// maxStrandedKinds is how many kinds of victims are worth a fitSet each.
const maxStrandedKinds = 256

// markStranded marks those kinds of a census, up to a priority, that surely have no place
// on some nodes. It reports whether that is all of them.
func (f *VictimFinder) markStranded(c *census, refuge bitset.Set, priority int32) (all bool) {
	nodes := f.scheduler.nodes
	var kinds []*podKind
	for _, kind := range c.kinds {
		if kind.priority <= priority {
			kinds = append(kinds, kind)
		}
	}
	nodes.work.addScan(len(c.kinds))
	live := without(refuge, nodes.lost)
	untainted := slices.Clone(live)
	for _, t := range nodes.taints {
		if !t.Soft() {
			untainted.Subtract(t.nodes)
		}
	}
	all = true
	var places bitset.Set
	for _, kind := range kinds {
		if places.CopyFrom(untainted); kind.tolerant {
			places.CopyFrom(live)
		}
		if len(kinds) <= maxStrandedKinds && !places.Empty() {
			places.And(nodes.room.fitting(kind.spec))
		}
		kind.stranded = places.Empty() && !kind.replacing
		all = all && kind.stranded
	}
	nodes.work.addVisits(len(kinds) * len(live) / 8)
	return all
}
