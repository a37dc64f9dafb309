package placement

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sort"
)

// A victimChoice is the pods that may go from one node, and what they must free. It bounds
// how many it takes by arithmetic alone, which is far quicker than evicting them to see.
type victimChoice struct {
	work *Work
	lots []lot
	// needs has one for each shortage.
	needs   []need
	taken   []bool // by lot; scratch for fewestFor
	byShare []lot  // scratch for setCohortsApart
}

type need struct {
	amount  int64
	each    []int64 // what one pod of each lot frees
	largest int64
}

func (c *victimChoice) reset(lots []lot, topPriority int32, shortages []shortage) {
	count := 0
	for count < len(lots) && lots[count].priority <= topPriority {
		count++
	}
	c.lots, c.taken = lots[:count], resized(c.taken, count)
	c.needs = resized(c.needs, len(shortages))
	for i, short := range shortages {
		n := &c.needs[i]
		n.amount, n.each, n.largest = short.amount, resized(n.each, count), 0
		for j, l := range c.lots {
			n.each[j] = short.freedBy(l.spec)
			n.largest = max(n.largest, n.each[j])
		}
	}
	c.work.addVisits(count)
}

// setCohortsApart leaves only the pods that go alone to choose from. It raises a lower bound to what any
// choice costs that takes a cohort.
func (c *victimChoice) setCohortsApart(cost EvictionCost, shortages []shortage) EvictionCost {
	smallest := math.MaxInt
	for _, l := range c.lots {
		if l.whole > 0 {
			smallest = min(smallest, int(l.whole))
		}
	}
	if smallest == math.MaxInt {
		return impossible
	}
	// The pods that a cohort has on the node share its size. At best, those with the least shares will do.
	const one = 1 << 10
	share := func(l lot) int { return one * int(max(1, l.whole)) / int(max(1, l.here)) }
	c.byShare = append(c.byShare[:0], c.lots...)
	slices.SortFunc(c.byShare, func(a, b lot) int { return cmp.Compare(share(a), share(b)) })
	left, shares := c.fewestForEach(math.MaxInt), 0
	for _, l := range c.byShare {
		taken := min(left, int(l.count))
		left, shares = left-taken, shares+taken*share(l)
	}
	pods, waiting := max(smallest, (shares+one-1)/one), smallest
	if c.reset(slices.DeleteFunc(c.byShare, func(l lot) bool { return l.whole > 0 }), cost.Priority, shortages); len(c.lots) == 0 {
		waiting = pods
	}
	return EvictionCost{Priority: cost.Priority, Pods: max(cost.Pods, pods), Waiting: waiting}
}

// resized returns a slice of some length, which keeps what its memory held.
func resized[T any](s []T, length int) []T { return slices.Grow(s[:0], length)[:length] }

// fewest raises a lower bound on the number of victims.
func (c *victimChoice) fewest(atLeast int) int {
	pods := max(atLeast, c.fewestForEach(math.MaxInt))
	if pods == atLeast && !c.mayMeetAll(pods, pods) {
		return pods + 1
	}
	return pods
}

// fewestStranded raises a lower bound on how many of some number of victims are stranded.
func (c *victimChoice) fewestStranded(pods, atLeast int) int {
	return atLeast + sort.Search(pods-atLeast, func(more int) bool {
		return c.fewestForEach(atLeast+more) <= pods && c.mayMeetAll(pods, atLeast+more)
	})
}

// fewestForEach returns the most pods that any one need takes, if no more than some may be
// stranded, or math.MaxInt if they are not enough.
func (c *victimChoice) fewestForEach(stranded int) (pods int) {
	for i := range c.needs {
		pods = max(pods, c.fewestFor(&c.needs[i], stranded))
	}
	return pods
}

// fewestFor takes the largest pods first.
func (c *victimChoice) fewestFor(n *need, stranded int) (pods int) {
	clear(c.taken)
	for left := n.amount; left > 0; {
		at, most := 0, int64(0)
		for i, each := range n.each {
			if each > most && !c.taken[i] && (stranded > 0 || !c.lots[i].stranded) {
				at, most = i, each
			}
		}
		if most == 0 {
			return math.MaxInt
		}
		count := int(min(int64(c.lots[at].count), (left-1)/most+1))
		if c.lots[at].stranded {
			count = min(count, stranded)
			stranded -= count
		}
		left, pods, c.taken[at] = left-int64(count)*most, pods+count, true
	}
	return pods
}

// maxCombinations is how many ways to pick a node's victims are worth trying in arithmetic.
const maxCombinations = 2_000

// mayMeetAll reports whether the same pods meet all the needs, given that some pods meet
// each. If there are too many ways to pick them, it assumes so.
func (c *victimChoice) mayMeetAll(pods, stranded int) bool {
	if len(c.needs) < 2 {
		return true
	}
	for picked, ways := 1, 1; picked <= pods; picked++ {
		if ways = ways * (len(c.lots) + picked - 1) / picked; ways > maxCombinations {
			return true
		}
	}
	return c.pick(0, 0, pods, stranded)
}

// pick tries each way to take some more pods from a lot on, of which some are taken already.
func (c *victimChoice) pick(from int, taken int32, pods, stranded int) bool {
	c.work.addVisits(1)
	met := true
	for i := range c.needs {
		if n := &c.needs[i]; n.amount > 0 {
			// The product may not fit in 64 bits.
			if high, low := bits.Mul64(uint64(pods), uint64(n.largest)); high == 0 && low < uint64(n.amount) {
				return false
			}
			met = false
		}
	}
	for at := from; at < len(c.lots) && !met; at, taken = at+1, 0 {
		strandedLeft := stranded
		if c.lots[at].stranded {
			strandedLeft--
		}
		if taken < c.lots[at].count && strandedLeft >= 0 {
			c.take(at, 1)
			met = c.pick(at, taken+1, pods-1, strandedLeft)
			c.take(at, -1)
		}
	}
	return met
}

// take lowers the needs by what one pod of a lot frees, or with -1 raises them again.
func (c *victimChoice) take(lot int, sign int64) {
	for i := range c.needs {
		c.needs[i].amount -= sign * c.needs[i].each[lot]
	}
}
