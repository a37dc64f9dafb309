package placement

import (
	"math"
	"slices"
	"sort"

	"github.com/schedd-project/schedd/internal/bitset"
)

// CandidateNodes is nodes where evictions might make room, for at least some cost.
type CandidateNodes struct {
	AtLeast EvictionCost
	nodes   bitset.Set
}

// Candidates is the nodes that are worth a search, the cheapest first.
type Candidates []*CandidateNodes

// add puts one of some nodes among the candidates.
func (c *Candidates) add(slot int, of bitset.Set, atLeast EvictionCost) {
	at := sort.Search(len(*c), func(i int) bool { return (*c)[i].AtLeast.Compare(atLeast) >= 0 })
	if at == len(*c) || (*c)[at].AtLeast != atLeast {
		*c = slices.Insert(*c, at, &CandidateNodes{atLeast, make(bitset.Set, len(of))})
	}
	(*c)[at].nodes.Put(slot, true)
}

// costless is the cost of evicting nobody, and impossible that of what no evictions achieve.
var costless, impossible = EvictionCost{Priority: math.MinInt32}, EvictionCost{Priority: spared}

// Candidates takes a quick look at each node that evictions could open, and none at a pod.
func (f *VictimFinder) Candidates() (candidates Candidates) {
	s := f.scheduler
	s.withDecision(hardRules, f.pod, nil, func(d *decision) {
		open := slices.Clone(s.nodes.all)
		for i := range d.checks {
			if c := &d.checks[i]; !c.yieldsToEviction() && c.overrun == nil {
				d.refuse(c, open)
			}
		}
		if open.Empty() {
			return
		}
		rules, victims := f.ruleBounds(d, open), s.victimCensus(f.warrant)
		forQuota := costless
		for i := range d.checks {
			if o := d.checks[i].overrun; o != nil {
				forQuota = dearer(forQuota, f.warrant.costOfQuota(victims, o))
			}
		}
		for slot := range open.All() {
			cost := forQuota
			for _, short := range f.shortagesOn(slot) {
				cost = dearer(cost, f.warrant.costOfShortage(victims.lots[slot], short))
			}
			for _, rule := range rules {
				if cost != impossible && rule.nodes.Has(slot) {
					cost = dearer(cost, rule.costAt(slot))
				}
			}
			if cost != impossible {
				candidates.add(slot, open, cost)
			}
		}
		s.work.addScan(open.Len())
	})
	return candidates
}

func dearer(a, b EvictionCost) EvictionCost {
	if a.Compare(b) < 0 {
		return b
	}
	return a
}

// costOfShortage returns a lower bound on the cost of making up for a shortage from some lots. The priority
// is the lowest at which all the pods up to it would free enough. At best, each victim is as large as
// the largest of those.
func (w *Warrant) costOfShortage(lots []lot, short shortage) EvictionCost {
	left, largest, top := short.amount, int64(0), int32(math.MinInt32)
	for _, l := range lots {
		if l.priority >= w.Below || left <= 0 && l.priority > top {
			break
		}
		each := short.freedBy(l.spec)
		left, largest, top = left-each*int64(l.count), max(largest, each), l.priority
	}
	if left > 0 {
		return impossible
	}
	return EvictionCost{Priority: top, Pods: int((short.amount-1)/largest + 1)}
}

// A ruleBound gives a lower bound on the cost of making a check pass, on the nodes that
// it refuses.
type ruleBound struct {
	finder   *VictimFinder
	check    *check
	counter  *counter
	nodes    bitset.Set
	remedies []remedy
	censuses []*census // by remedy
	// byDomain remembers the costs, unless each node is a domain.
	byDomain map[*domain]EvictionCost
	// strands says that all its victims are stranded. Only Sift sets it.
	strands bool
	rest    [][]lot // scratch for costOf
}

// ruleBounds returns one for each rule that refuses any of some nodes.
func (f *VictimFinder) ruleBounds(d *decision, nodes bitset.Set) (bounds []*ruleBound) {
	for _, found := range d.findings(nodes) {
		c := found.checks[0]
		if !c.yieldsToEviction() {
			continue
		}
		b := &ruleBound{finder: f, check: c, counter: c.anyCounter(), nodes: found.nodes, remedies: d.remedies(c)}
		for _, r := range b.remedies {
			b.censuses = append(b.censuses, f.scheduler.censusOf(r.pods, f.warrant.scope))
		}
		if !b.counter.topology.perNode() {
			b.byDomain = map[*domain]EvictionCost{}
		}
		bounds = append(bounds, b)
		d.work.addScan(found.nodes.Len())
	}
	return bounds
}

func (b *ruleBound) costAt(slot int) EvictionCost {
	if b.byDomain == nil {
		return b.costOn([]int{slot})
	}
	domain := b.counter.topology.domainOf[slot]
	cost, known := b.byDomain[domain]
	if !known {
		cost = b.costOn(slices.Collect(b.finder.scheduler.nodes.inDomainOf(b.counter, slot).All()))
		b.byDomain[domain] = cost
	}
	return cost
}

// costOn returns the cost of the cheapest remedy in the domain that some nodes make.
func (b *ruleBound) costOn(slots []int) EvictionCost {
	best := impossible
	for i, r := range b.remedies {
		if cost := b.costOf(b.censuses[i], r, slots); cost.Compare(best) < 0 {
			best = cost
		}
	}
	return best
}

// costOf returns the cost of evicting all but some of the pods that a census has on some nodes.
func (b *ruleBound) costOf(c *census, r remedy, slots []int) EvictionCost {
	var pods int64
	b.rest = b.rest[:0]
	for _, slot := range slots {
		b.rest, pods = append(b.rest, c.lots[slot]), pods+int64(c.counts[slot])
	}
	excess := r.excess(pods)
	// Each round takes the pods of the next priority up.
	for left, top := excess, int32(math.MinInt32); top < b.finder.warrant.Below; {
		next := int32(spared)
		for i, lots := range b.rest {
			for ; len(lots) > 0 && lots[0].priority == top; lots = lots[1:] {
				left -= int64(lots[0].count)
			}
			if b.rest[i] = lots; len(lots) > 0 {
				next = min(next, lots[0].priority)
			}
		}
		if left <= 0 {
			return EvictionCost{Priority: top, Pods: int(excess)}
		}
		top = next
		b.finder.scheduler.work.addVisits(len(slots))
	}
	return impossible
}

// fewestAt returns a lower bound on how many pods must go for a node that the check refuses.
func (b *ruleBound) fewestAt(slot int) int {
	if !b.counter.topology.perNode() {
		return 1
	}
	fewest := int64(math.MaxInt32)
	for i, r := range b.remedies {
		fewest = min(fewest, r.excess(int64(b.censuses[i].counts[slot])))
	}
	return int(fewest)
}

// inDomainOf returns the nodes that a counter counts together with one that is in a domain.
func (x *NodeIndex) inDomainOf(c *counter, slot int) bitset.Set {
	nodes := make(bitset.Set, len(x.all))
	if nodes.Include(c.topology.domainOf[slot].nodes); c.eligible != nil {
		nodes.And(c.eligible.nodes())
	}
	x.work.addScan(nodes.Len())
	return nodes
}

// TakeBest removes from some candidates the node that the pod would like best, and returns
// it, or "" if none is left.
func (f *VictimFinder) TakeBest(from *CandidateNodes) (node string) {
	f.scheduler.withDecision(allRules, f.pod, nil, func(d *decision) {
		d.best.CopyFrom(from.nodes)
		d.keepBestRanked(d.best)
		if slot := f.scheduler.nodes.firstOf(d.order(), d.best); slot != noSlot {
			from.nodes.Put(slot, false)
			node = f.scheduler.nodes.hosts.items[slot].Name()
		}
	})
	return node
}
