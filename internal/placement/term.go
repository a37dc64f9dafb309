package placement

import (
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
)

// A term is a rule that applies to a pod, with its counters.
type term struct {
	*model.BoundRule
	// exempted is the part of the counter that the rule's exception leaves out, if it has one.
	counter, exempted *counter
	// self is what the pod would add to the count.
	self int32
	// selfCounted is 1 if the pod is placed and the count includes it.
	selfCounted int32
}

// termOf returns a rule with its counters filled, for no pod in particular.
func (x *ruleIndex) termOf(r *model.BoundRule) term {
	t := term{BoundRule: r, counter: x.counterOf(r)}
	if r.Exempted != nil {
		t.exempted = x.counterOf(r.Exempted)
	}
	return t
}

// net returns what the rule counts.
func (t *term) net() netTally {
	if t.exempted == nil {
		return t.counter.net()
	}
	return netTally{&t.counter.tally, &t.exempted.tally}
}

// count returns what the rule counts in a domain.
func (t *term) count(d *domain) int64 { return int64(t.net().in(d)) }

// floor returns the count that a spread measures skew from: that of the
// emptiest domain, or 0 if there are too few domains.
func (t *term) floor(minDomains int32) int32 {
	if domains := t.counter.domainCount(); len(t.counter.counts) < domains || domains < max(1, int(minDomains)) {
		return 0
	}
	least := int32(math.MaxInt32)
	for count := range t.net().occupied() {
		least = min(least, count)
	}
	return least
}

// floorAfter returns the highest that the spread's floor can be with some more pods.
func (t *term) floorAfter(more int32) int32 {
	domains, minDomains := t.counter.domainCount(), t.Spread.GetMinDomains()
	if more <= 0 || domains < max(1, int(minDomains)) {
		return t.floor(minDomains)
	}
	counts := make([]int64, 0, len(t.counter.counts))
	for d := range t.counter.counts {
		counts = append(counts, t.count(d))
	}
	slices.Sort(counts)
	t.counter.topology.work.addVisits(2 * len(counts))
	// Level the emptiest domains up, taking in each further one as it is reached.
	levelled, pods := int64(domains-len(counts)), int64(more)
	for _, count := range counts {
		if levelled > 0 && pods/levelled < count {
			break
		}
		levelled, pods = levelled+1, pods+count
	}
	return int32(pods / levelled)
}
