package placement

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
)

// Check rebuilds every index from the objects alone, and reports each way in
// which the live one differs. It scans everything many times over: it is for tests.
func (s *State) Check() error {
	c := checker{Scheduler: s.Scheduler, stored: slices.Collect(s.Pods.From("", ""))}
	c.taskIndexes()
	c.hostsAndLoads()
	c.nodeIndexes()
	c.podLists()
	for _, counter := range s.indexer.rules.counters {
		c.counter(counter)
	}
	c.censuses()
	c.classes()
	c.accountsAndLines()
	return errors.Join(c.faults...)
}

type checker struct {
	*Scheduler
	stored []*Pod
	// standIns are those of the outgoing tasks on nodes that are not lost.
	standIns []*Pod
	faults   []error
}

func (c *checker) expect(ok bool, format string, args ...any) {
	if !ok {
		c.faults = append(c.faults, fmt.Errorf(format, args...))
	}
}

func (c *checker) podsWhere(keep func(*Pod) bool) []*Pod {
	return slices.DeleteFunc(slices.Clone(c.stored), func(p *Pod) bool { return !keep(p) })
}

func (c *checker) nodesWhere(keep func(*Node) bool) []int {
	var slots []int
	for slot, h := range c.nodes.hosts.items {
		if h != nil && keep(h.Node) {
			slots = append(slots, slot)
		}
	}
	return slots
}

func (c *checker) slotsOf(sparse bitset.Sparse) []int {
	outside := slices.Clone(c.nodes.all)
	outside.Subtract(sparse)
	return slices.Collect(without(c.nodes.all, outside).All())
}

func (c *checker) hostsAndLoads() {
	all := c.nodesWhere(func(*Node) bool { return true })
	c.expect(slices.Equal(all, slices.Collect(c.nodes.all.All())) && len(all) == c.nodes.Len(), "the set of all nodes is wrong")
	c.expect(slices.Equal(c.nodesWhere((*Node).Lost), slices.Collect(c.nodes.lost.All())), "the set of lost nodes is wrong")
	overfull := c.nodesWhere(func(n *Node) bool { return c.nodes.host(n.Name()).podUsage().Overfull() })
	c.expect(slices.Equal(overfull, slices.Collect(c.nodes.overfull.All())), "the set of overfull nodes is wrong")
	outside := c.podsWhere(func(p *Pod) bool {
		nodes := c.templates.bindingOf(p.template).Nodes
		return p.Node != "" && p.Group != "" && nodes != nil && !c.nodes.get(p.Node).passes(nodes)
	})
	c.expect(slices.Equal(outside, slices.SortedFunc(maps.Keys(c.members.outsideSelector), ComparePods)), "the pods outside their nodes are wrong")
	returning := c.podsWhere(func(p *Pod) bool { return p.Node == "" && p.Group != "" && p.Pin != "" })
	c.expect(slices.Equal(returning, c.members.Returning(func(string) bool { return true })), "the pods that wait to return are wrong")
	c.expect(slices.IsSortedFunc(slices.Collect(ascend(c.work, &c.nodes.slots, "")), func(a, b int) int {
		return cmp.Or(cmp.Compare(c.nodes.loads.ranks[a], c.nodes.loads.ranks[b]), -1)
	}), "the ranks of names are out of order")
	for _, slot := range all {
		h := c.nodes.hosts.items[slot]
		pods := c.podsWhere(func(p *Pod) bool { return p.Node == h.Name() })
		c.expect(slices.Equal(pods, c.nodes.PodsOn(h.Name())), "node %s lists the wrong pods", h.Name())
		want := model.NewUsage(h.capacity)
		for _, p := range pods {
			want.Use(p.Spec.Requests, 1)
			c.expect(p.host == h && h.pods[p.index] == p, "pod %s is not linked to its node", p.Name)
		}
		c.expect(maps.Equal(want.Allocated(), h.podUsage().Allocated()), "node %s has the wrong totals", h.Name())
		c.tasksOn(h, slices.Clone(want))
		c.expect(c.nodes.loads.loads[slot] == want.LargestShare()<<podCountBits|uint64(len(pods)), "node %s has the wrong load", h.Name())
		for o, first := range c.nodes.loads.first {
			best := first[slot/bitset.WordBits]
			asked := best.among>>(slot%bitset.WordBits)&1 != 0
			c.expect(!asked || best.sortKey == c.nodes.loads.keyOf(loadOrder(o), best.slot) && !c.nodes.loads.keyOf(loadOrder(o), slot).before(best.sortKey),
				"node %s beats the first of its word", h.Name())
		}
	}
}

func (c *checker) nodeIndexes() {
	distinctTaints := map[model.Taint]bool{}
	for n := range c.nodes.From("") {
		for _, t := range n.taints {
			distinctTaints[t] = true
		}
	}
	c.expect(len(distinctTaints) == len(c.nodes.taints), "the taint index has %d taints, not %d", len(c.nodes.taints), len(distinctTaints))
	for _, t := range c.nodes.taints {
		want := c.nodesWhere(func(n *Node) bool { return slices.Contains(n.taints, t.Taint) })
		c.expect(slices.Equal(want, c.slotsOf(t.nodes)), "taint %v has the wrong nodes", t.Taint)
	}
	for key, set := range c.nodes.filtered {
		c.expect(slices.Equal(c.nodesWhere(func(n *Node) bool { return n.passes(set.filter) }), slices.Collect(set.nodes().All())), "node set %q is wrong", key)
		for _, nodes := range set.filter.Selectors {
			want := c.nodesWhere(func(n *Node) bool { return n.Matches(nodes) })
			c.expect(slices.Equal(want, slices.Collect(c.nodes.slotsMatching(nodes).All())), "node postings are wrong for %v", nodes)
		}
	}
	for key, t := range c.nodes.topologies {
		want := map[string][]int{}
		labeled := c.nodesWhere(func(n *Node) bool { return t.domainName(n) != "" })
		for _, slot := range labeled {
			name := t.domainName(c.nodes.hosts.items[slot].Node)
			want[name] = append(want[name], slot)
			c.expect(t.domainOf[slot] == t.domains[name], "topology %v has slot %d in the wrong domain", key, slot)
		}
		c.expect(slices.Equal(labeled, slices.Collect(t.labeled.All())) && t.labeledCount == len(labeled), "topology %v has the wrong labeled nodes", key)
		c.expect(maps.EqualFunc(want, t.domains, func(slots []int, d *domain) bool { return slices.Equal(slots, c.slotsOf(d.nodes)) }),
			"topology %v has the wrong domains", key)
	}
}

func (c *checker) podLists() {
	listed := slices.SortedFunc(c.pods.Select(selector.Everything(), AnyPhase), ComparePods)
	c.expect(slices.Equal(listed, c.stored), "templates list %d pods, not %d", len(listed), len(c.stored))
	replacers := c.podsWhere(func(p *Pod) bool { return p.Replaces != nil })
	c.expect(slices.Equal(replacers, slices.SortedFunc(maps.Values(c.pods.replacers), ComparePods)), "the index of replacers is wrong")
	for _, p := range c.stored {
		t := p.template
		c.expect(c.templates.byKey[t.templateKey] == t && (*t.listFor(p))[p.templateIndex] == p, "pod %s is not in its template", p.Name)
		own := *c.pods.labelsOf(p)
		fresh := model.Bind(p.Spec, c.catalog.Profile(p.Spec.Profile()).Rules, &own, p.Basis)
		c.expect(fresh.FeasibilityKey(p.Spec, p.Namespace) == c.templates.bindingOf(t).FeasibilityKey(p.Spec, p.Namespace) &&
			fresh.Profile == c.templates.bindingOf(t).Profile,
			"pod %s has an outdated binding", p.Name)
		for i := range fresh.Rules {
			if r := &fresh.Rules[i]; p.Node != "" && r.IsInvariant() && r.AppliesTo(&own) {
				counter := c.rules.counters[r.Counter]
				c.expect(counter != nil && slices.ContainsFunc(counter.guards, func(g *guard) bool { return g.enforces(r) }),
					"%s of pod %s has no guard", r.Field, p.Name)
			}
		}
	}
}

func (c *checker) counter(counter *counter) {
	key := counter.key
	c.expect(c.nodes.topologies[key.Topology] == counter.topology && c.rules.podSets[key.Pods] == counter.pods &&
		(counter.eligible == nil || c.nodes.filtered[key.Eligible] == counter.eligible), "counter %v uses a dropped index", key)
	matching := c.podsWhere(func(p *Pod) bool { return c.pods.Matches(counter.pods.selector, p) })
	c.expect(slices.Equal(matching, slices.SortedFunc(c.pods.Select(counter.pods.selector, AnyPhase), ComparePods)),
		"pod postings are wrong for %s", key.Pods)

	want := map[*domain]int32{}
	for _, p := range matching {
		if p.host != nil && (counter.eligible == nil || p.host.passes(counter.eligible.filter)) {
			want[counter.topology.domainOf[p.host.slot]]++
		}
	}
	outgoing := map[*domain]int32{}
	for _, p := range c.standIns {
		if d := counter.topology.domainOf[p.slot]; key.Outgoing && c.pods.Matches(counter.pods.selector, p) {
			want[d]++
			outgoing[d]++
		}
	}
	if !counter.filled {
		clear(want)
		clear(outgoing)
	}
	c.expect(maps.Equal(outgoing, counter.outgoing), "counter %v has the wrong outgoing tasks", key)
	c.tally(&counter.tally, want, key)
	for _, g := range counter.guards {
		want, byException := map[*domain]int32{}, map[model.Exception]map[*domain]int32{}
		for _, p := range append(c.podsWhere(Placed.Has), c.standIns...) {
			for _, r := range c.templates.bindingOf(p.template).Rules {
				home := counter.topology.domainOf[p.host.slot]
				if home == nil || !g.enforces(&r) || !r.AppliesTo(c.pods.labelsOf(p)) {
					continue
				}
				if want[home]++; r.Exempted != nil {
					if byException[r.Exception] == nil {
						byException[r.Exception] = map[*domain]int32{}
					}
					byException[r.Exception][home]++
				}
			}
		}
		c.tally(&g.carriers, want, key)
		if g.exceptions != nil {
			c.exceptions(g, byException)
		}
	}
}

// exceptions takes the guard's carriers by exception.
func (c *checker) exceptions(g *guard, carriers map[model.Exception]map[*domain]int32) {
	c.expect(len(carriers) == len(g.exceptions.byValue), "a guard of %v has the wrong exceptions", g.counter.key)
	if !g.prepared() {
		return
	}
	for _, newcomer := range append(slices.Collect(maps.Keys(carriers)), model.Exception{}) {
		pressure := g.pressureOn(newcomer)
		for _, d := range g.counter.topology.domains {
			var want int32
			for e, counts := range carriers {
				if e != newcomer && counts[d] > 0 {
					want = max(want, g.pressureOf(g.exceptions.byValue[e], d))
				}
			}
			c.expect(pressure.in(d) == want, "a guard of %v has the wrong pressure in %s", g.counter.key, d.name)
		}
	}
	c.tally(&g.exceptions.pressure, maps.Clone(g.exceptions.pressure.counts), g.counter.key)
}

func (c *checker) tally(t *tally, want map[*domain]int32, key model.CounterKey) {
	delete(want, nil)
	c.expect(maps.Equal(want, t.counts), "a tally of %v has the wrong counts", key)
	if t.levels == nil || t.levelsVersion != t.topology.version {
		return
	}
	fresh := tally{}
	for d, count := range want {
		fresh.putLevel(count, d, true)
	}
	c.expect(slices.EqualFunc(fresh.levels, t.levels, func(a, b level) bool {
		return a.count == b.count && slices.Equal(a.nodes, b.nodes)
	}), "a tally of %v has the wrong levels", key)
}

func (c *checker) classes() {
	pending, queued := c.podsWhere(Pending.Has), 0
	for _, class := range c.queue.classes {
		queued += len(class.pods)
	}
	c.expect(queued == len(pending), "the queue has %d pods, not %d", queued, len(pending))
	for _, p := range pending {
		class := p.class
		c.expect(c.queue.classes[class.key] == class && class.pods[p.index] == p && class.pods[0].ID <= p.ID,
			"pod %s is not in its class", p.Name)
		if p.Gang != 0 {
			continue
		}
		c.queue.first()
		list := class.list
		hasTurn := list == nil && c.queue.awake.has(class) ||
			list != nil && list.offered != nil && list.untried(class) && class.section.index != notInHeap && !class.before(list.offered)
		c.expect(hasTurn || class.postponed || c.Choose(p) == "", "pod %s fits, but its class sleeps", p.Name)
		if c.queue.classKey(p) == class.key && c.queue.classKey(class.pods[0]) == class.key {
			// A hold may let in the oldest alone.
			fits, firstFits := c.Choose(p) != "", c.Choose(class.pods[0]) != ""
			c.expect(fits == firstFits || firstFits && c.holds.Len() > 0, "pod %s differs from its class", p.Name)
		}
		c.checksAgree(p)
	}
}

// checksAgree compares what a pod's checks say of all nodes with what they say of each.
func (c *checker) checksAgree(p *Pod) {
	d := c.decide(p, hardRules)
	for i := range d.checks {
		passed := slices.Clone(c.nodes.all)
		d.refuse(&d.checks[i], passed)
		for slot := range c.nodes.all.All() {
			h := c.nodes.hosts.items[slot]
			c.expect(passed.Has(slot) != d.refuses(&d.checks[i], h), "a %v of pod %s is of two minds on %s", d.checks[i].kind, p.Name, h.Name())
		}
	}
}
