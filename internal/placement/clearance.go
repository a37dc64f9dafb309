package placement

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/selector"
)

// A Clearance says which placed pods stand between a pending pod and each node.
// It only guides a search: whether the node admits the pod is decided as ever.
type Clearance struct {
	s       *State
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

// A Toll is what evicting costs: the top priority, then the number of pods, and then
// how many of them find no other node.
type Toll struct {
	Priority      int32
	Pods, Waiting int
}

// Compare orders tolls, the lightest first.
func (t Toll) Compare(other Toll) int {
	return cmp.Or(cmp.Compare(t.Priority, other.Priority), cmp.Compare(t.Pods, other.Pods), cmp.Compare(t.Waiting, other.Waiting))
}

// NewClearance starts on a pod. Until it is done with, pods may be removed from
// the state and put back, but nothing else may change.
func (s *State) NewClearance(p *Pod) *Clearance {
	c := &Clearance{s: s, pod: p, victims: p.Spec.Victims(p.Namespace), counted: map[countedKey]map[*domain][]*Pod{}}
	// The lists are made now, while every pod is there.
	s.judging(p, nil, func(d *decision) {
		for i := range d.checks {
			if k := &d.checks[i]; k.guard != nil || k.hasCeiling() {
				c.list(k)
			}
		}
	})
	return c
}

func (c *Clearance) list(k *check) {
	counter := k.anyCounter()
	c.byName = c.byName || k.exempt.key == selector.Name || strings.Contains(strings.ReplaceAll(counter.key.pods, selector.Namespace, ""), selector.Name)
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
			pods = k.pods
		}
		for p := range c.s.SelectPods(pods, Placed) {
			if visits++; p.host != nil && (counter.eligible == nil || counter.eligible.nodes.Has(p.host.slot)) {
				add(false, p)
			}
		}
	}
	if k.guard != nil {
		for t := range k.guard.templates {
			for _, p := range t.placed {
				if visits++; p.host != nil && c.s.ruleBehind(k, p) != nil {
					add(true, p)
				}
			}
		}
	}
	c.s.effort += visits / visitsPerStep
}

// An obstacle is pods of which some must go: enough to free an amount of a
// resource, or just a number of them.
type obstacle struct {
	pods     []*Pod
	amount   int64
	resource *resourceName
}

func (o *obstacle) weight(p *Pod) int64 {
	if o.resource == nil {
		return 1
	}
	for _, r := range p.Spec.requests {
		if r.name == *o.resource {
			return int64(r.amount)
		}
	}
	return 0
}

// ruleObstacle is for a check that refuses the node.
func (c *Clearance) ruleObstacle(d *decision, k *check, slot int) obstacle {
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

func (c *Clearance) shortages(h *host) (obstacles []obstacle) {
	for i, r := range c.pod.Spec.requests {
		if free := h.stock.free(r.name); free < r.amount {
			// An overfilled node's free amount is negative, and the difference may not fit.
			short := uint64(r.amount) - uint64(free)
			obstacles = append(obstacles, obstacle{h.pods, int64(min(short, math.MaxInt64)), &c.pod.Spec.requests[i].name})
		}
	}
	return obstacles
}

func (c *Clearance) mayEvict(p *Pod) bool {
	return p.host != nil && p.Spec.Priority() < c.pod.Spec.Priority() && (c.victims == nil || c.s.Matches(c.victims, p)) && !c.spares(p)
}

// spares reports whether a pod holds data that it could not be kept with. Only a sticky pod
// can wait for its node, and only one that is named is made to.
func (c *Clearance) spares(p *Pod) bool {
	switch {
	case p.Group == "":
		return len(c.s.replacers) > 0 && c.s.HoldsData(p)
	case c.pod.Spec.victims != nil && !c.s.AtFirstLevel():
		return false
	case p.template != c.lastTemplate:
		c.lastTemplate, c.lastIsSticky = p.template, c.s.HoldsData(p)
	}
	return c.lastIsSticky
}

// never is the toll of what cannot be cleared.
var never = Toll{Priority: math.MaxInt32}

// leastToll returns a lower bound on the toll of clearing an obstacle.
func (c *Clearance) leastToll(o obstacle) Toll {
	left, heaviest := o.amount, int64(1)
	for below := int64(math.MinInt64); ; {
		// Each round takes the pods of the next priority up.
		level, freed, most := int64(never.Priority), int64(0), int64(0)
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
		if level == int64(never.Priority) {
			return never
		}
		if left, heaviest, below = left-freed, max(heaviest, most), level; left <= 0 {
			return Toll{Priority: int32(level), Pods: int((o.amount-1)/heaviest + 1)}
		}
	}
}

// A Prospect is nodes that evictions might clear, for at least some toll.
type Prospect struct {
	AtLeast Toll
	nodes   bitset.Set
}

// Prospects returns the nodes that are worth a search, the most promising first.
func (c *Clearance) Prospects() (prospects []*Prospect) {
	s := c.s
	s.judging(c.pod, nil, func(d *decision) {
		open := slices.Clone(s.allNodes)
		var movable []finding
		for _, f := range d.findings(s.allNodes) {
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
		tolls, byToll, visits := map[place]Toll{}, map[Toll]*Prospect{}, 0
		for slot := range open.All() {
			toll := Toll{Priority: math.MinInt32}
			raise := func(t Toll) { toll = slices.MaxFunc([]Toll{toll, t}, Toll.Compare) }
			for _, f := range movable {
				if at := (place{f.checks[0], f.checks[0].anyCounter().topology.domainOf[slot]}); f.nodes.Has(slot) {
					if _, known := tolls[at]; !known {
						tolls[at] = c.leastToll(c.ruleObstacle(d, at.check, slot))
					}
					raise(tolls[at])
				}
			}
			for _, o := range c.shortages(s.hosts.items[slot]) {
				raise(c.leastToll(o))
				visits += len(o.pods)
			}
			if visits++; toll == never {
				continue
			}
			if byToll[toll] == nil {
				byToll[toll] = &Prospect{AtLeast: toll}
				prospects = append(prospects, byToll[toll])
			}
			byToll[toll].nodes.Put(slot, true)
		}
		s.effort += visits / visitsPerStep
	})
	slices.SortFunc(prospects, func(a, b *Prospect) int { return a.AtLeast.Compare(b.AtLeast) })
	return prospects
}

// Take removes from a prospect the node that the pod would like best, and returns
// it, or "" if none is left.
func (c *Clearance) Take(from *Prospect) (node string) {
	c.s.judging(c.pod, nil, func(d *decision) {
		d.best.CopyFrom(from.nodes)
		d.keepBestRanked(d.best)
		if slot, _ := c.s.firstThatFits(d.binding.profile.order, d.best, nil); slot != noSlot {
			from.nodes.Put(slot, false)
			node = c.s.hosts.items[slot].Name()
		}
	})
	return node
}

// A Blockade is pods of which at least some must go before a node admits the pod.
type Blockade struct {
	// Pods has those that help most first, and of equals the lowest and youngest.
	Pods    []*Pod
	AtLeast int
}

// Blockades returns what stands in the way on a node, in pods that may be evicted
// and that pass a test. It returns false if evicting all those would not do.
func (c *Clearance) Blockades(node string, allowed func(*Pod) bool) (blockades []Blockade, possible bool) {
	h, possible := c.s.host(node), true
	c.s.judging(c.pod, nil, func(d *decision) {
		obstacles, alone := c.shortages(h), h.alone()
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
			b := c.blockade(o, allowed)
			blockades, possible = append(blockades, b), possible && b.AtLeast > 0
			visits += len(o.pods)
		}
		c.s.effort += visits / visitsPerStep
	})
	return blockades, possible
}

// blockade leaves AtLeast 0 if the pods are not enough.
func (c *Clearance) blockade(o obstacle, allowed func(*Pod) bool) (b Blockade) {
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

// IsClear reports whether a node admits the pod as things stand.
func (c *Clearance) IsClear(node string) bool {
	return c.s.ChooseAmong(Nodes{c.s.host(node).alone()}, c.pod, nil) != ""
}

// Interchangeable reports whether evicting one placed pod does just what evicting
// another does.
func (c *Clearance) Interchangeable(a, b *Pod) bool {
	return a == b || !c.byName && a.template == b.template && a.host == b.host && a.Pin == b.Pin && a.Adopted == b.Adopted
}
