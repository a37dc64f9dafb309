package placement

import (
	"maps"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/postings"
	"github.com/schedd-project/schedd/internal/selector"
)

// A ruleIndex holds the counters of all rules, and the guards of the placed pods. Counters
// are built on first use, and trimmed when no decision or guard needs them.
type ruleIndex struct {
	work      *Work
	nodes     *NodeIndex
	templates *templateIndex
	pods      *PodIndex

	podSets        map[string]*podSet // by selector
	podSetsByLabel *postings.Reverse[*podSet]
	counters       map[model.CounterKey]*counter
	lastGuard      uint64 // the highest serial given out
	guardsByName   int    // how many guards are byName

	slotScratch []int32   // for fill
	matched     []*podSet // scratch for podSetsOf
}

func newRuleIndex(work *Work, nodes *NodeIndex, templates *templateIndex, pods *PodIndex) *ruleIndex {
	return &ruleIndex{
		work: work, nodes: nodes, templates: templates, pods: pods,
		podSets: map[string]*podSet{}, podSetsByLabel: postings.NewReverse[*podSet](), counters: map[model.CounterKey]*counter{},
	}
}

// A podSet is a pod selector that some counter or waiting class follows. The reverse index leads
// from a pod's labels to its podSets, and so to every count that it changes and
// every placed pod's rule that binds it.
type podSet struct {
	key      string
	selector selector.Selector
	counters []*counter
	// The waiting classes that a fall, or a rise, in these pods could help.
	onFall, onRise classSet
}

func (x *ruleIndex) podSetOf(r *model.BoundRule) *podSet {
	set := x.podSets[r.Counter.Pods]
	if set == nil {
		set = &podSet{key: r.Counter.Pods, selector: r.Counted}
		x.podSets[set.key] = set
		x.podSetsByLabel.Add(set.selector, set)
	}
	return set
}

// podSetsOf returns the podSets that a pod is in. It is valid until the next call.
func (x *ruleIndex) podSetsOf(p *Pod) []*podSet {
	x.matched = x.podSetsByLabel.Match(x.pods.labelsOf(p), x.matched[:0])
	x.work.addVisits(len(x.matched))
	return x.matched
}

// A counter tallies the placed pods of a podSet by domain. All the rules that
// ask the same question share it.
type counter struct {
	cached
	tally
	key      model.CounterKey
	pods     *podSet
	eligible *filteredNodes // if set, only pods on these nodes count
	guards   []*guard
}

// counterOf returns the rule's counter, building it from postings if need be.
func (x *ruleIndex) counterOf(r *model.BoundRule) *counter {
	c := x.counters[r.Counter]
	if c == nil {
		c = &counter{key: r.Counter, pods: x.podSetOf(r), tally: tally{topology: x.nodes.topology(r.Counter.Topology)}}
		if r.Eligible != nil {
			c.eligible = x.nodes.passing(r.Eligible)
		}
		x.fill(c)
		c.pods.counters = append(c.pods.counters, c)
		x.counters[c.key] = c
	}
	c.touch()
	return c
}

// fill counts the placed pods. One that is unindexed just now is counted when it is
// indexed again.
func (x *ruleIndex) fill(c *counter) {
	slots := x.slotScratch[:0]
	for p := range x.pods.Select(c.pods.selector, Placed) {
		if p.host != nil {
			slots = append(slots, p.slot)
		}
	}
	x.slotScratch = slots
	if len(slots) < len(x.nodes.hosts.items) {
		for _, slot := range slots {
			c.count(int(slot), 1)
		}
		return
	}
	onNode := make([]int32, len(x.nodes.hosts.items))
	for _, slot := range slots {
		onNode[slot]++
	}
	for slot, n := range onNode {
		if n > 0 {
			c.count(slot, n)
		}
	}
}

// looksAt reports whether the pods of a node count.
func (c *counter) looksAt(slot int) bool { return c.eligible == nil || c.eligible.nodes.Has(slot) }

func (c *counter) count(slot int, delta int32) {
	if c.looksAt(slot) {
		c.add(slot, delta)
	}
}

// domainCount returns how many domains the counter looks at.
func (c *counter) domainCount() int {
	if c.eligible == nil {
		return len(c.topology.domains)
	}
	return c.eligible.domainCount(c.topology)
}

// floor returns the count that a spread measures skew from: that of the
// emptiest domain, or 0 if there are too few domains.
func (c *counter) floor(minDomains int32) int32 {
	if domains := c.domainCount(); len(c.counts) < domains || domains < max(1, int(minDomains)) {
		return 0
	}
	least := int32(math.MaxInt32)
	for count := range c.occupied() {
		least = min(least, count)
	}
	return least
}

// floorAfter returns the highest that the floor can be with some more pods.
func (c *counter) floorAfter(more, minDomains int32) int32 {
	domains := c.domainCount()
	if more <= 0 || domains < max(1, int(minDomains)) {
		return c.floor(minDomains)
	}
	// Level the emptiest domains up, taking in each further one as it is reached.
	levelled, pods := domains-len(c.counts), int(more)
	for _, count := range slices.Sorted(maps.Values(c.counts)) {
		if levelled > 0 && pods/levelled < int(count) {
			break
		}
		levelled, pods = levelled+1, pods+int(count)
	}
	return int32(pods / levelled)
}
