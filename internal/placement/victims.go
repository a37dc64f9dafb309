package placement

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
)

// A VictimFinder says which placed pods a pending pod would have to evict from each node.
// It only guides a search for victims: whether the node then admits the pod is decided as
// for any other.
type VictimFinder struct {
	scheduler *Scheduler
	pod       *Pod
	victims   selector.Selector // nil for any pod
	// counted has the pods that each check counts, by domain.
	counted map[countedKey]map[*domain][]*Pod
	// byName says that some rule tells pods of one template apart.
	byName bool

	// These save looking up the group of each replica.
	lastTemplate *template
	lastIsSticky bool
}

type countedKey struct {
	checkKey
	carriers bool
}

// An EvictionCost is what evicting some victims costs: their top priority, then their
// number, and then how many of them find no other node.
type EvictionCost struct {
	Priority      int32
	Pods, Waiting int
}

// Compare orders costs, the lowest first.
func (t EvictionCost) Compare(other EvictionCost) int {
	return cmp.Or(cmp.Compare(t.Priority, other.Priority), cmp.Compare(t.Pods, other.Pods), cmp.Compare(t.Waiting, other.Waiting))
}

// NewVictimFinder starts on a pod. While the finder is in use, pods may be removed from
// the state and put back, but nothing else may change.
func (s *Scheduler) NewVictimFinder(p *Pod) *VictimFinder {
	f := &VictimFinder{scheduler: s, pod: p, victims: p.Spec.Victims(p.Namespace), counted: map[countedKey]map[*domain][]*Pod{}}
	// The lists are made now, while every pod is there.
	s.withDecision(allRules, p, nil, func(d *decision) {
		for i := range d.checks {
			if c := &d.checks[i]; c.guard != nil || c.hasCeiling() {
				f.listCounted(c)
			}
		}
	})
	return f
}

// listCounted notes, by domain, the pods that a check counts and those that carry its
// guard.
func (f *VictimFinder) listCounted(c *check) {
	counter := c.anyCounter()
	f.byName = f.byName || c.exception.Key == selector.Name || strings.Contains(strings.ReplaceAll(counter.key.Pods, selector.Namespace, ""), selector.Name)
	add := func(carriers bool, p *Pod) {
		key := countedKey{c.key(), carriers}
		if f.counted[key] == nil {
			f.counted[key] = map[*domain][]*Pod{}
		}
		domain := counter.topology.domainOf[p.host.slot]
		f.counted[key][domain] = append(f.counted[key][domain], p)
	}
	visits := 0
	if pods := counter.pods.selector; f.counted[countedKey{c.key(), false}] == nil && (c.guard == nil || c.guard.max > 0) {
		if c.guard == nil {
			pods = c.Pods
		}
		for p := range f.scheduler.pods.Select(pods, Placed) {
			if visits++; p.host != nil && counter.looksAt(p.host.slot) {
				add(false, p)
			}
		}
	}
	if c.guard != nil {
		for t := range c.guard.templates {
			for _, p := range t.placed {
				if visits++; p.host != nil && f.scheduler.rules.ruleBehind(c, p) != nil {
					add(true, p)
				}
			}
		}
	}
	f.scheduler.work.addScan(visits)
}

// An obstacle is pods of which some must go: enough to free an amount of a
// resource, or just a number of them.
type obstacle struct {
	pods     []*Pod
	amount   int64
	resource *model.ResourceName
}

func (o *obstacle) weight(p *Pod) int64 {
	if o.resource == nil {
		return 1
	}
	for _, r := range p.Spec.Requests {
		if r.Name == *o.resource {
			return int64(r.Amount)
		}
	}
	return 0
}

// ruleObstacle returns the pods by which a check refuses a node, and how many must go.
func (f *VictimFinder) ruleObstacle(d *decision, c *check, slot int) obstacle {
	counter := c.anyCounter()
	domain := counter.topology.domainOf[slot]
	counted := f.counted[countedKey{c.key(), false}][domain]
	if c.guard == nil {
		return obstacle{pods: counted, amount: c.count(domain) + int64(c.self) - d.ceiling(c)}
	}
	carriers := slices.DeleteFunc(slices.Clone(f.counted[countedKey{c.key(), true}][domain]), func(p *Pod) bool { return p.host == nil })
	if c.guard.max == 0 {
		return obstacle{pods: carriers, amount: int64(len(carriers))}
	}
	// Either the domain gets room under the limit, or all who carry it go.
	either := slices.Concat(carriers, counted)
	slices.SortFunc(either, ComparePods)
	return obstacle{pods: slices.Compact(either), amount: min(int64(len(carriers)), int64(counter.counts[domain]+1-c.guard.max))}
}

func (f *VictimFinder) shortages(h *host) (obstacles []obstacle) {
	for i, r := range f.pod.Spec.Requests {
		if free := h.usage.Free(r.Name); free < r.Amount {
			// An overfilled node's free amount is negative, and the difference may not fit.
			short := uint64(r.Amount) - uint64(free)
			obstacles = append(obstacles, obstacle{h.pods, int64(min(short, math.MaxInt64)), &f.pod.Spec.Requests[i].Name})
		}
	}
	return obstacles
}

func (f *VictimFinder) mayEvict(p *Pod) bool {
	return p.host != nil && p.Spec.Priority() < f.pod.Spec.Priority() && (f.victims == nil || f.scheduler.pods.Matches(f.victims, p)) && !f.protects(p)
}

// protects reports whether evicting a pod would part it from its data. A sticky pod can
// wait for its node to have room again, but is made to only if the victims selector picks
// it.
func (f *VictimFinder) protects(p *Pod) bool {
	switch {
	case p.Group == "":
		return len(f.scheduler.pods.replacers) > 0 && f.scheduler.pods.hasData(p)
	case f.pod.Spec.LimitsVictims() && !f.scheduler.catalog.AtFirstLevel():
		return false
	case p.template != f.lastTemplate:
		f.lastTemplate, f.lastIsSticky = p.template, f.scheduler.pods.hasData(p)
	}
	return f.lastIsSticky
}

// impossible is the cost of an obstacle that no evictions remove.
var impossible = EvictionCost{Priority: math.MaxInt32}

// leastCost returns a lower bound on the cost of removing an obstacle.
func (f *VictimFinder) leastCost(o obstacle) EvictionCost {
	left, heaviest := o.amount, int64(1)
	for below := int64(math.MinInt64); ; {
		// Each round takes the pods of the next priority up.
		level, freed, most := int64(impossible.Priority), int64(0), int64(0)
		for _, p := range o.pods {
			priority := int64(p.Spec.Priority())
			if priority <= below || priority > level || !f.mayEvict(p) {
				continue
			}
			if priority < level {
				level, freed, most = priority, 0, 0
			}
			weight := o.weight(p)
			freed, most = freed+weight, max(most, weight)
		}
		if level == int64(impossible.Priority) {
			return impossible
		}
		if left, heaviest, below = left-freed, max(heaviest, most), level; left <= 0 {
			return EvictionCost{Priority: int32(level), Pods: int((o.amount-1)/heaviest + 1)}
		}
	}
}

// CandidateNodes is nodes where evictions might make room, for at least some cost.
type CandidateNodes struct {
	AtLeast EvictionCost
	nodes   bitset.Set
}

// Candidates returns the nodes that are worth a search, the cheapest first.
func (f *VictimFinder) Candidates() (candidates []*CandidateNodes) {
	s := f.scheduler
	s.withDecision(allRules, f.pod, nil, func(d *decision) {
		open := slices.Clone(s.nodes.all)
		var movable []finding
		for _, found := range d.findings(s.nodes.all) {
			if c := found.checks[0]; c.guard != nil || c.hasCeiling() {
				movable = append(movable, found)
			} else {
				open.AndNot(found.nodes)
			}
		}
		type place struct {
			*check
			*domain
		}
		costs, byCost, visits := map[place]EvictionCost{}, map[EvictionCost]*CandidateNodes{}, 0
		for slot := range open.All() {
			cost := EvictionCost{Priority: math.MinInt32}
			raise := func(t EvictionCost) { cost = slices.MaxFunc([]EvictionCost{cost, t}, EvictionCost.Compare) }
			for _, found := range movable {
				if at := (place{found.checks[0], found.checks[0].anyCounter().topology.domainOf[slot]}); found.nodes.Has(slot) {
					if _, known := costs[at]; !known {
						costs[at] = f.leastCost(f.ruleObstacle(d, at.check, slot))
					}
					raise(costs[at])
				}
			}
			for _, o := range f.shortages(s.nodes.hosts.items[slot]) {
				raise(f.leastCost(o))
				visits += len(o.pods)
			}
			if visits++; cost == impossible {
				continue
			}
			if byCost[cost] == nil {
				byCost[cost] = &CandidateNodes{AtLeast: cost}
				candidates = append(candidates, byCost[cost])
			}
			byCost[cost].nodes.Put(slot, true)
		}
		s.work.addScan(visits)
	})
	slices.SortFunc(candidates, func(a, b *CandidateNodes) int { return a.AtLeast.Compare(b.AtLeast) })
	return candidates
}

// TakeBest removes from some candidates the node that the pod would like best, and returns
// it, or "" if none is left.
func (f *VictimFinder) TakeBest(from *CandidateNodes) (node string) {
	f.scheduler.withDecision(allRules, f.pod, nil, func(d *decision) {
		d.best.CopyFrom(from.nodes)
		d.keepBestRanked(d.best)
		if slot, _ := f.scheduler.nodes.firstThatFits(d.order(), d.best, nil); slot != noSlot {
			from.nodes.Put(slot, false)
			node = f.scheduler.nodes.hosts.items[slot].Name()
		}
	})
	return node
}

// Blockers is pods of which at least some number must go before a node admits the pod.
type Blockers struct {
	// Pods has those that help most first, and of equals the lowest and youngest.
	Pods    []*Pod
	AtLeast int
}

// BlockersOn returns what stands in the way on a node, in pods that may be evicted
// and that pass a test. It returns false if evicting all those would not do.
func (f *VictimFinder) BlockersOn(node string, allowed func(*Pod) bool) (blockers []Blockers, possible bool) {
	h, possible := f.scheduler.nodes.host(node), true
	f.scheduler.withDecision(allRules, f.pod, nil, func(d *decision) {
		obstacles, alone := f.shortages(h), h.asSet()
		for i := range d.checks {
			switch c := &d.checks[i]; {
			case !d.refuses(c, alone):
			case c.guard != nil || c.hasCeiling():
				obstacles = append(obstacles, f.ruleObstacle(d, c, h.slot))
			default:
				possible = false
			}
		}
		visits := 0
		for _, o := range obstacles {
			b := f.blockersOf(o, allowed)
			blockers, possible = append(blockers, b), possible && b.AtLeast > 0
			visits += len(o.pods)
		}
		f.scheduler.work.addScan(visits)
	})
	return blockers, possible
}

// blockersOf leaves AtLeast 0 if the pods are not enough.
func (f *VictimFinder) blockersOf(o obstacle, allowed func(*Pod) bool) (b Blockers) {
	b.Pods = slices.DeleteFunc(slices.Clone(o.pods), func(p *Pod) bool { return !f.mayEvict(p) || o.weight(p) == 0 || !allowed(p) })
	slices.SortFunc(b.Pods, func(x, y *Pod) int {
		return cmp.Or(cmp.Compare(o.weight(y), o.weight(x)), cmp.Compare(x.Spec.Priority(), y.Spec.Priority()), cmp.Compare(y.ID, x.ID))
	})
	for i, p := range b.Pods {
		if o.amount -= o.weight(p); o.amount <= 0 {
			b.AtLeast = i + 1
			break
		}
	}
	return b
}

// Admits reports whether a node admits the pod as things stand.
func (f *VictimFinder) Admits(node string) bool {
	return f.scheduler.ChooseAmong(NodeSet{f.scheduler.nodes.host(node).asSet()}, f.pod, nil) != ""
}

// Interchangeable reports whether evicting one placed pod does just what evicting
// another does.
func (f *VictimFinder) Interchangeable(a, b *Pod) bool {
	return a == b || !f.byName && a.template == b.template && a.host == b.host && a.Pin == b.Pin && a.Adopted == b.Adopted
}
