package placement

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
)

// A podFilter picks some of the placed pods.
type podFilter struct {
	key string // equal for filters that pick the same pods
	has func(*Pod) bool
	// all yields them without a look at every pod, and may yield some that are set aside.
	all iter.Seq[*Pod]
}

func (x *PodIndex) filter(pods selector.Selector) podFilter {
	return podFilter{key: pods.String(), has: func(p *Pod) bool { return x.Matches(pods, p) }, all: x.Select(pods, Placed)}
}

// A census sums up the pods that a filter picks on each node, as the preemptors of one
// victimScope see them. With it, a search judges a node without a look at its pods.
type census struct {
	cached
	filter podFilter
	scope  victimScope

	lots   [][]lot // by slot, and then by priority
	counts []int32 // of pods, by slot
	kinds  map[podKindKey]*podKind
	pods   int
	asOf   uint64 // the censusIndex's clock when it was last right
}

// A lot is the pods of one kind on one node.
type lot struct {
	*podKind
	priority int32 // the kind's, to spare looking at it
	count    int32
}

// A podKind is pods that cost the same to evict, and free the same room.
type podKind struct {
	podKindKey
	spec *model.Spec // of one of them, for its requests
	pods int
	// stranded is scratch for markStranded.
	stranded bool
}

type podKindKey struct {
	// priority is the highest that their eviction takes, or spared for pods outside the scope.
	priority int32
	requests string
	// tolerant pods have some toleration. replacing ones may have another pod's room too.
	tolerant, replacing bool
	// whole is the size of their cohort, and here how many of it are on the node. Both are 0 for pods that go alone.
	whole, here int32
}

// spared is a priority that no preemptor exceeds.
const spared = math.MaxInt32

func kindKeyOf(p *Pod, cohorts *appraiser) (key podKindKey) {
	if whole := cohorts.of(p); whole != nil {
		key = podKindKey{priority: whole.priority, whole: int32(len(whole.pods)), here: whole.bySlot[p.slot]}
	} else {
		key.priority = cohorts.scope.priorityOf(p)
	}
	if key.priority == spared {
		return podKindKey{priority: spared}
	}
	key.requests, key.tolerant, key.replacing = p.Spec.RequestsKey, len(p.Spec.Object.GetTolerations()) > 0, p.Replaces != nil
	return key
}

func (c *census) add(p *Pod, cohorts *appraiser) {
	key := kindKeyOf(p, cohorts)
	kind := c.kinds[key]
	if kind == nil {
		kind = &podKind{podKindKey: key, spec: p.Spec}
		c.kinds[key] = kind
	}
	kind.pods++
	c.counts[p.slot]++
	c.pods++
	lots := c.lots[p.slot]
	at, _ := slices.BinarySearchFunc(lots, key.priority, func(l lot, priority int32) int { return cmp.Compare(l.priority, priority) })
	for ; at < len(lots) && lots[at].priority == key.priority; at++ {
		if lots[at].podKind == kind {
			lots[at].count++
			return
		}
	}
	c.lots[p.slot] = slices.Insert(lots, at, lot{kind, key.priority, 1})
}

func (c *census) forget(slot int) {
	for _, l := range c.lots[slot] {
		if l.pods -= int(l.count); l.pods == 0 {
			delete(c.kinds, l.podKindKey)
		}
	}
	c.pods -= int(c.counts[slot])
	c.lots[slot], c.counts[slot] = c.lots[slot][:0], 0
}

// pack moves the lots together in memory, in the order in which a search reads them.
func (c *census) pack() {
	all := slices.Concat(c.lots...)
	for slot, lots := range c.lots {
		c.lots[slot], all = all[:len(lots):len(lots)], all[len(lots):]
	}
}

// A censusIndex holds the censuses. They are built on first use, and catch up with the
// nodes that have changed when they are used again, so that a change costs them nothing.
type censusIndex struct {
	byKey map[censusKey]*census
	// changedAt has the clock at the last change of each slot.
	changedAt []uint64
	clock     uint64
}

type censusKey struct {
	filter string
	scope  victimScopeKey
}

// note follows a change to a node's pods, or to what protects one.
func (x *censusIndex) note(slot int) {
	for slot >= len(x.changedAt) {
		x.changedAt = append(x.changedAt, 0)
	}
	x.clock++
	x.changedAt[slot] = x.clock
}

// notePair follows a pod coming or going that may be a copy or its original, and so
// protects the other.
func (x *indexer) notePair(p *Pod) {
	if p == nil {
		return
	}
	for _, other := range [...]*Pod{x.pods.Replaced(p), x.pods.replacers[p.ID]} {
		if other != nil && other.host != nil {
			x.nodes.censuses.note(other.host.slot)
			x.cohortChanged(x.pods.cohorts.keyOf(other))
		}
	}
}

// fullCensuses is about how many censuses of every pod there is memory for.
const fullCensuses = 8

// censusOf returns a census that is right until the state next changes.
func (x *indexer) censusOf(filter podFilter, scope victimScope) *census {
	index, key := &x.nodes.censuses, censusKey{filter.key, scope.victimScopeKey}
	x.noteCohorts()
	c := index.byKey[key]
	if c == nil {
		index.trimTo(fullCensuses * (len(index.changedAt) + x.pods.Len()))
		c = &census{filter: filter, scope: scope, kinds: map[podKindKey]*podKind{}}
		index.byKey[key] = c
	}
	// A filter may refer to a guard, which is made anew once it has been trimmed.
	c.filter = filter
	if c.asOf != index.clock {
		// This does not count as building, since a rollback may drop the census.
		x.catchUp(c)
	}
	c.touch()
	return c
}

// catchUp visits the pods of the nodes that have changed, or all of the census's own if
// those are fewer.
func (x *indexer) catchUp(c *census) {
	index, isNew := &x.nodes.censuses, c.lots == nil
	c.lots = append(c.lots, make([][]lot, len(index.changedAt)-len(c.lots))...)
	c.counts = append(c.counts, make([]int32, len(c.lots)-len(c.counts))...)
	var changed bitset.Set
	for slot, at := range index.changedAt {
		if at > c.asOf {
			changed.Put(slot, true)
		}
	}
	pods := x.nodes.podsOnAny(changed, c.filter.has)
	if isNew || changed.Len()*x.pods.Len() > c.pods*len(c.lots) {
		pods = c.filter.all
	}
	for slot := range changed.All() {
		c.forget(slot)
	}
	cohorts := appraiser{scope: &c.scope}
	for p := range pods {
		if p.host != nil && changed.Has(int(p.slot)) {
			c.add(p, &cohorts)
		}
	}
	if c.asOf = index.clock; isNew {
		c.pack()
	}
	x.work.addVisits(len(c.lots) / 8)
}

// podsOnAny yields the pods of some slots that pass a test.
func (x *NodeIndex) podsOnAny(slots bitset.Set, test func(*Pod) bool) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		for slot := range slots.All() {
			h := x.hosts.items[slot]
			if h == nil {
				continue
			}
			x.work.addVisits(len(h.pods))
			for _, p := range h.pods {
				if test(p) && !yield(p) {
					return
				}
			}
		}
	}
}

// trimTo drops the censuses that have gone unused, if all together have more than some
// number of nodes and pods. They are too large to wait for the other caches' trim.
func (x *censusIndex) trimTo(size int) {
	for _, c := range x.byKey {
		size -= len(c.lots) + c.pods
	}
	if size < 0 {
		maps.DeleteFunc(x.byKey, func(_ censusKey, c *census) bool { return c.expired(false) })
	}
}

// censuses checks what each census has for the nodes that it will not look at again.
func (c *checker) censuses() {
	c.cohorts()
	c.noteCohorts()
	for key, census := range c.nodes.censuses.byKey {
		cohorts := appraiser{scope: &census.scope}
		totals, pods := map[*podKind]int{}, 0
		for slot, lots := range census.lots {
			have, want := map[podKindKey]int32{}, map[podKindKey]int32{}
			before := pods
			for _, l := range lots {
				have[l.podKindKey] = l.count
				totals[l.podKind] += int(l.count)
				pods += int(l.count)
			}
			c.expect(int(census.counts[slot]) == pods-before, "census %v miscounts slot %d", key, slot)
			if c.nodes.censuses.changedAt[slot] > census.asOf {
				continue
			}
			for _, p := range c.podsWhere(func(p *Pod) bool { return p.host != nil && p.host.slot == slot && census.filter.has(p) }) {
				want[kindKeyOf(p, &cohorts)]++
			}
			sorted := slices.IsSortedFunc(lots, func(a, b lot) int { return cmp.Compare(a.priority, b.priority) })
			c.expect(sorted && maps.Equal(have, want), "census %v is wrong for slot %d", key, slot)
		}
		c.expect(pods == census.pods && len(totals) == len(census.kinds), "census %v has the wrong totals", key)
		for kind, total := range totals {
			c.expect(census.kinds[kind.podKindKey] == kind && kind.pods == total, "census %v miscounts %v", key, kind.podKindKey)
		}
	}
}
