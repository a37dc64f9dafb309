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

// A VictimFinder says which placed pods stand between a pending pod and each node.
// It only guides a search: whether the node admits the pod is decided as ever.
type VictimFinder struct {
	s       *Scheduler
	pod     *Pod
	victims selector.Selector // nil for any pod
	// counted has the pods that each check counts, by domain.
	counted map[countedKey]map[*domain][]*Pod
	// byName says that some rule tells pods of one template apart.
	byName bool

	// These save looking up the group of each replica.
	lastTemplate *template
	lastIsSticky bool
}

type countedKey struct {
	subject
	carriers bool
}

// A EvictionCost is what evicting costs: the top priority, then the number of pods, and then
// how many of them find no other node.
type EvictionCost struct {
	Priority      int32
	Pods, Waiting int
}

// Compare orders tolls, the lightest first.
func (t EvictionCost) Compare(other EvictionCost) int {
	return cmp.Or(cmp.Compare(t.Priority, other.Priority), cmp.Compare(t.Pods, other.Pods), cmp.Compare(t.Waiting, other.Waiting))
}

// NewVictimFinder starts on a pod. Until it is done with, pods may be removed from
// the state and put back, but nothing else may change.
func (s *Scheduler) NewVictimFinder(p *Pod) *VictimFinder {
	c := &VictimFinder{s: s, pod: p, victims: p.Spec.Victims(p.Namespace), counted: map[countedKey]map[*domain][]*Pod{}}
	// The lists are made now, while every pod is there.
	s.withDecision(p, nil, func(d *decision) {
		for i := range d.checks {
			if k := &d.checks[i]; k.guard != nil || k.hasCeiling() {
				c.listCounted(k)
			}
		}
	})
	return c
}

func (c *VictimFinder) listCounted(k *check) {
	counter := k.anyCounter()
	c.byName = c.byName || k.exception.Key == selector.Name || strings.Contains(strings.ReplaceAll(counter.key.Pods, selector.Namespace, ""), selector.Name)
	add := func(carriers bool, p *Pod) {
		key := countedKey{k.subject(), carriers}
		if c.counted[key] == nil {
			c.counted[key] = map[*domain][]*Pod{}
		}
		domain := counter.topology.domainOf[p.host.slot]
		c.counted[key][domain] = append(c.counted[key][domain], p)
	}
	visits := 0
	if pods := counter.pods.selector; c.counted[countedKey{k.subject(), false}] == nil && (k.guard == nil || k.guard.max > 0) {
		if k.guard == nil {
			pods = k.Pods
		}
		for p := range c.s.pods.Select(pods, Placed) {
			if visits++; p.host != nil && (counter.eligible == nil || counter.eligible.nodes.Has(p.host.slot)) {
				add(false, p)
			}
		}
	}
	if k.guard != nil {
		for t := range k.guard.templates {
			for _, p := range t.placed {
				if visits++; p.host != nil && c.s.rules.ruleBehind(k, p) != nil {
					add(true, p)
				}
			}
		}
	}
	c.s.work.addScan(visits)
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

// ruleObstacle is for a check that refuses the node.
func (c *VictimFinder) ruleObstacle(d *decision, k *check, slot int) obstacle {
	counter := k.anyCounter()
	domain := counter.topology.domainOf[slot]
	counted := c.counted[countedKey{k.subject(), false}][domain]
	if k.guard == nil {
		return obstacle{pods: counted, amount: k.count(domain) + int64(k.self) - d.ceiling(k)}
	}
	carriers := slices.DeleteFunc(slices.Clone(c.counted[countedKey{k.subject(), true}][domain]), func(p *Pod) bool { return p.host == nil })
	if k.guard.max == 0 {
		return obstacle{pods: carriers, amount: int64(len(carriers))}
	}
	// Either the domain gets room under the limit, or all who carry it go.
	either := slices.Concat(carriers, counted)
	slices.SortFunc(either, ComparePods)
	return obstacle{pods: slices.Compact(either), amount: min(int64(len(carriers)), int64(counter.counts[domain]+1-k.guard.max))}
}

func (c *VictimFinder) shortages(h *host) (obstacles []obstacle) {
	for i, r := range c.pod.Spec.Requests {
		if free := h.usage.Free(r.Name); free < r.Amount {
			// An overfilled node's free amount is negative, and the difference may not fit.
			short := uint64(r.Amount) - uint64(free)
			obstacles = append(obstacles, obstacle{h.pods, int64(min(short, math.MaxInt64)), &c.pod.Spec.Requests[i].Name})
		}
	}
	return obstacles
}

func (c *VictimFinder) mayEvict(p *Pod) bool {
	return p.host != nil && p.Spec.Priority() < c.pod.Spec.Priority() && (c.victims == nil || c.s.pods.Matches(c.victims, p)) && !c.protects(p)
}

// protects reports whether a pod holds data that it could not be kept with. Only a sticky pod
// can wait for its node, and only one that is named is made to.
func (c *VictimFinder) protects(p *Pod) bool {
	switch {
	case p.Group == "":
		return len(c.s.pods.replacers) > 0 && c.s.pods.hasData(p)
	case c.pod.Spec.LimitsVictims() && !c.s.catalog.AtFirstLevel():
		return false
	case p.template != c.lastTemplate:
		c.lastTemplate, c.lastIsSticky = p.template, c.s.pods.hasData(p)
	}
	return c.lastIsSticky
}

// impossible is the toll of what cannot be cleared.
var impossible = EvictionCost{Priority: math.MaxInt32}

// leastCost returns a lower bound on the toll of clearing an obstacle.
func (c *VictimFinder) leastCost(o obstacle) EvictionCost {
	left, heaviest := o.amount, int64(1)
	for below := int64(math.MinInt64); ; {
		// Each round takes the pods of the next priority up.
		level, freed, most := int64(impossible.Priority), int64(0), int64(0)
		for _, p := range o.pods {
			priority := int64(p.Spec.Priority())
			if priority <= below || priority > level || !c.mayEvict(p) {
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

// A CandidateNodes is nodes that evictions might clear, for at least some toll.
type CandidateNodes struct {
	AtLeast EvictionCost
	nodes   bitset.Set
}

// Candidates returns the nodes that are worth a search, the most promising first.
func (c *VictimFinder) Candidates() (candidates []*CandidateNodes) {
	s := c.s
	s.withDecision(c.pod, nil, func(d *decision) {
		open := slices.Clone(s.nodes.all)
		var movable []finding
		for _, f := range d.findings(s.nodes.all) {
			if k := f.checks[0]; k.guard != nil || k.hasCeiling() {
				movable = append(movable, f)
			} else {
				open.AndNot(f.nodes)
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
			for _, f := range movable {
				if at := (place{f.checks[0], f.checks[0].anyCounter().topology.domainOf[slot]}); f.nodes.Has(slot) {
					if _, known := costs[at]; !known {
						costs[at] = c.leastCost(c.ruleObstacle(d, at.check, slot))
					}
					raise(costs[at])
				}
			}
			for _, o := range c.shortages(s.nodes.hosts.items[slot]) {
				raise(c.leastCost(o))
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

// TakeBest removes from a prospect the node that the pod would like best, and returns
// it, or "" if none is left.
func (c *VictimFinder) TakeBest(from *CandidateNodes) (node string) {
	c.s.withDecision(c.pod, nil, func(d *decision) {
		d.best.CopyFrom(from.nodes)
		d.keepBestRanked(d.best)
		if slot, _ := c.s.nodes.firstThatFits(d.order(), d.best, nil); slot != noSlot {
			from.nodes.Put(slot, false)
			node = c.s.nodes.hosts.items[slot].Name()
		}
	})
	return node
}

// A Blockers is pods of which at least some must go before a node admits the pod.
type Blockers struct {
	// Pods has those that help most first, and of equals the lowest and youngest.
	Pods    []*Pod
	AtLeast int
}

// BlockersOn returns what stands in the way on a node, in pods that may be evicted
// and that pass a test. It returns false if evicting all those would not do.
func (c *VictimFinder) BlockersOn(node string, allowed func(*Pod) bool) (blockers []Blockers, possible bool) {
	h, possible := c.s.nodes.host(node), true
	c.s.withDecision(c.pod, nil, func(d *decision) {
		obstacles, alone := c.shortages(h), h.asSet()
		for i := range d.checks {
			switch k := &d.checks[i]; {
			case !d.refuses(k, alone):
			case k.guard != nil || k.hasCeiling():
				obstacles = append(obstacles, c.ruleObstacle(d, k, h.slot))
			default:
				possible = false
			}
		}
		visits := 0
		for _, o := range obstacles {
			b := c.blockersOf(o, allowed)
			blockers, possible = append(blockers, b), possible && b.AtLeast > 0
			visits += len(o.pods)
		}
		c.s.work.addScan(visits)
	})
	return blockers, possible
}

// blockersOf leaves AtLeast 0 if the pods are not enough.
func (c *VictimFinder) blockersOf(o obstacle, allowed func(*Pod) bool) (b Blockers) {
	b.Pods = slices.DeleteFunc(slices.Clone(o.pods), func(p *Pod) bool { return !c.mayEvict(p) || o.weight(p) == 0 || !allowed(p) })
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
func (c *VictimFinder) Admits(node string) bool {
	return c.s.ChooseAmong(NodeSet{c.s.nodes.host(node).asSet()}, c.pod, nil) != ""
}

// Interchangeable reports whether evicting one placed pod does just what evicting
// another does.
func (c *VictimFinder) Interchangeable(a, b *Pod) bool {
	return a == b || !c.byName && a.template == b.template && a.host == b.host && a.Pin == b.Pin && a.Adopted == b.Adopted
}
