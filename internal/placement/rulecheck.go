package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A check refuses some nodes. Its kind says which other fields are set.
type check struct {
	kind  v1.Cause_Kind
	owner v1.Cause_Owner
	term
	filter *model.NodeFilter
	// A pod is pinned to a node, or to a domain, whose name parses as within.
	pin, domain string
	within      selector.Selector
	taint       *taintedNodes
	guard       *guard
	overrun     *Overrun
	held        *heldRoom
	// exception is the rule's exception, or with a guard the one that would exempt this pod.
	exception model.Exception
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

// This is where each kind of rule gets its meaning, twice: for a set of nodes a word at a
// time, and for one node in a time that does not grow with the cluster. State.Check compares
// the two. Both take decision.threshold.

// removeRefused removes from the set the nodes that the check refuses.
func (c *check) removeRefused(threshold int64, set bitset.Set, nodes *NodeIndex, scratch *bitset.Set) {
	nodes.work.addVisits(1 + len(set)/wordsPerVisit)
	switch c.kind {
	case v1.Cause_KIND_GATE, v1.Cause_KIND_QUOTA:
		clear(set)
	case v1.Cause_KIND_HELD:
		set.Subtract(c.held.nodes)
	case v1.Cause_KIND_PINNED:
		if c.domain != "" {
			set.And(nodes.slotsMatching(c.within))
		} else {
			set.And(nodes.Only(slices.Values([]string{c.pin})).slots)
		}
	case v1.Cause_KIND_LOST:
		set.AndNot(nodes.lost)
	case v1.Cause_KIND_NODE_SELECTOR:
		set.And(nodes.passing(c.filter).nodes())
	case v1.Cause_KIND_CORDON, v1.Cause_KIND_TAINT:
		set.Subtract(c.taint.nodes)
	case v1.Cause_KIND_UNLABELED:
		set.And(c.counter.topology.labeled)
	case v1.Cause_KIND_AFFINITY:
		scratch.CopyFrom(c.counter.topology.labeled)
		c.net().removeAtLeast(threshold, *scratch)
		set.AndNot(*scratch)
	case v1.Cause_KIND_CONFLICT, v1.Cause_KIND_LIMIT, v1.Cause_KIND_SPREAD:
		if c.guard != nil {
			c.guard.removeClosed(c.exception, set, scratch)
		} else {
			c.net().removeAtLeast(threshold, set)
		}
	}
}

// refuses reports whether the check refuses one node.
func (c *check) refuses(threshold int64, h *host, work *Work) bool {
	work.addVisits(1)
	switch c.kind {
	case v1.Cause_KIND_PINNED:
		return h.Name() != c.pin && !h.Matches(c.within)
	case v1.Cause_KIND_LOST:
		return h.Lost()
	case v1.Cause_KIND_NODE_SELECTOR:
		work.addVisits(c.filter.Cost)
		return !h.passes(c.filter)
	case v1.Cause_KIND_CORDON, v1.Cause_KIND_TAINT:
		return slices.Contains(h.taints, c.taint.Taint)
	case v1.Cause_KIND_UNLABELED:
		return !c.counter.topology.labeled.Has(h.slot)
	case v1.Cause_KIND_AFFINITY:
		return c.counter.topology.labeled.Has(h.slot) && !c.net().atLeast(threshold, h.slot)
	case v1.Cause_KIND_CONFLICT, v1.Cause_KIND_LIMIT, v1.Cause_KIND_SPREAD:
		if c.guard != nil {
			return c.guard.closes(c.exception, h.slot)
		}
		return c.net().atLeast(threshold, h.slot)
	case v1.Cause_KIND_HELD:
		return c.held.nodes.Has(h.slot)
	default: // a gate or a quota
		return true
	}
}

func compareGuards(a, b check) int {
	x, y := a.guard.counter.key, b.guard.counter.key
	return cmp.Or(cmp.Compare(x.Pods, y.Pods), cmp.Compare(x.Topology.Per, y.Topology.Per), cmp.Compare(a.guard.max, b.guard.max),
		cmp.Compare(a.guard.exceptKey, b.guard.exceptKey))
}
