package placement

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/selector"
)

// Check rebuilds every index from the objects alone, and reports each way in
// which the live one differs. It scans everything many times over: it is for tests.
func (s *State) Check() error {
	c := checker{State: s, pods: slices.Collect(s.Pods("", ""))}
	c.hostsAndLoads()
	c.nodeIndexes()
	c.podLists()
	for _, counter := range s.counters {
		c.counter(counter)
	}
	c.classes()
	return errors.Join(c.faults...)
}

type checker struct {
	*State
	pods   []*Pod
	faults []error
}

func (c *checker) expect(ok bool, format string, args ...any) {
	if !ok {
		c.faults = append(c.faults, fmt.Errorf(format, args...))
	}
}

func (c *checker) podsWhere(keep func(*Pod) bool) []*Pod {
	return slices.DeleteFunc(slices.Clone(c.pods), func(p *Pod) bool { return !keep(p) })
}

func (c *checker) nodesWhere(keep func(*Node) bool) []int {
	var slots []int
	for slot, h := range c.hosts.items {
		if h != nil && keep(h.Node) {
			slots = append(slots, slot)
		}
	}
	return slots
}

func (c *checker) members(sparse bitset.Sparse) []int {
	outside := slices.Clone(c.allNodes)
	outside.Subtract(sparse)
	return slices.Collect(without(c.allNodes, outside).All())
}

func (c *checker) hostsAndLoads() {
	all := c.nodesWhere(func(*Node) bool { return true })
	c.expect(slices.Equal(all, slices.Collect(c.allNodes.All())) && len(all) == c.NodeCount(), "the set of all nodes is wrong")
	c.expect(slices.Equal(c.nodesWhere((*Node).Lost), slices.Collect(c.lostNodes.All())), "the set of lost nodes is wrong")
	overfull := c.nodesWhere(func(n *Node) bool { return c.host(n.Name()).stock.overfull() })
	c.expect(slices.Equal(overfull, slices.Collect(c.overfullNodes.All())), "the set of overfull nodes is wrong")
	unselected := c.podsWhere(func(p *Pod) bool {
		nodes := c.bindingOf(p.template).nodes
		return p.Node != "" && p.Group != "" && nodes != nil && !nodes.admits(c.Node(p.Node))
	})
	c.expect(slices.Equal(unselected, slices.SortedFunc(maps.Keys(c.unselected), ComparePods)), "the pods outside their nodes are wrong")
	returning := c.podsWhere(func(p *Pod) bool { return p.Node == "" && p.Group != "" && p.Pin != "" })
	c.expect(slices.Equal(returning, c.Returning(func(string) bool { return true })), "the pods that wait to return are wrong")
	c.expect(slices.IsSortedFunc(slices.Collect(ascend(&c.slots, "")), func(a, b int) int {
		return cmp.Or(cmp.Compare(c.loads.ranks[a], c.loads.ranks[b]), -1)
	}), "the ranks of names are out of order")
	for _, slot := range all {
		h := c.hosts.items[slot]
		pods := c.podsWhere(func(p *Pod) bool { return p.Node == h.Name() })
		c.expect(slices.Equal(pods, c.PodsOn(h.Name())), "node %s lists the wrong pods", h.Name())
		want := newStock(h.capacity)
		for _, p := range pods {
			want.use(p.Spec.requests, 1)
			c.expect(p.host == h && h.pods[p.index] == p, "pod %s is not linked to its node", p.Name)
		}
		c.expect(maps.Equal(want.allocated(), h.stock.allocated()), "node %s has the wrong totals", h.Name())
		c.expect(c.loads.loads[slot] == want.largestShare()<<podCountBits|uint64(len(pods)), "node %s has the wrong load", h.Name())
		for o, first := range c.loads.first {
			best := first[slot/bitset.WordBits]
			current := best.slot >= 0 && c.allNodes.Has(best.slot) && best == c.loads.turnOf(order(o), best.slot)
			c.expect(best.slot == stale || h.Lost() || current && !c.loads.turnOf(order(o), slot).before(best),
				"node %s beats the first of its word", h.Name())
		}
	}
}

func (c *checker) nodeIndexes() {
	distinctTaints := map[taint]bool{}
	for n := range c.Nodes("") {
		for _, t := range n.taints {
			distinctTaints[t] = true
		}
	}
	c.expect(len(distinctTaints) == len(c.taints), "the taint index has %d taints, not %d", len(c.taints), len(distinctTaints))
	for _, t := range c.taints {
		want := c.nodesWhere(func(n *Node) bool { return slices.Contains(n.taints, t.taint) })
		c.expect(slices.Equal(want, c.members(t.nodes)), "taint %v has the wrong nodes", t.taint)
	}
	for key, set := range c.nodeSets {
		c.expect(slices.Equal(c.nodesWhere(set.filter.admits), slices.Collect(set.nodes.All())), "node set %q is wrong", key)
		for _, nodes := range set.filter.selectors {
			want := c.nodesWhere(func(n *Node) bool { return n.Matches(nodes) })
			c.expect(slices.Equal(want, slices.Collect(c.slotsMatching(nodes).All())), "node postings are wrong for %v", nodes)
		}
	}
	for key, t := range c.topologies {
		want := map[string][]int{}
		labeled := c.nodesWhere(func(n *Node) bool { return t.domainName(n) != "" })
		for _, slot := range labeled {
			name := t.domainName(c.hosts.items[slot].Node)
			want[name] = append(want[name], slot)
			c.expect(t.domainOf[slot] == t.domains[name], "topology %v has slot %d in the wrong domain", key, slot)
		}
		c.expect(slices.Equal(labeled, slices.Collect(t.labeled.All())), "topology %v has the wrong labeled nodes", key)
		c.expect(maps.EqualFunc(want, t.domains, func(slots []int, d *domain) bool { return slices.Equal(slots, c.members(d.nodes)) }),
			"topology %v has the wrong domains", key)
	}
}

func (c *checker) podLists() {
	listed := slices.SortedFunc(c.SelectPods(selector.Everything(), AnyPhase), ComparePods)
	c.expect(slices.Equal(listed, c.pods), "templates list %d pods, not %d", len(listed), len(c.pods))
	replacers := c.podsWhere(func(p *Pod) bool { return p.Replaces != nil })
	c.expect(slices.Equal(replacers, slices.SortedFunc(maps.Values(c.replacers), ComparePods)), "the index of replacers is wrong")
	for _, p := range c.pods {
		t := p.template
		c.expect(c.templates[t.templateKey] == t && (*t.listFor(p))[p.templateIndex] == p, "pod %s is not in its template", p.Name)
		own := *c.labelsOf(p)
		fresh := bind(p.Spec, c.Profile(p.Spec.Profile()), &own, p.Basis)
		c.expect(fresh.feasibilityKey == c.bindingOf(t).feasibilityKey && fresh.profile == c.bindingOf(t).profile,
			"pod %s has an outdated binding", p.Name)
		for i := range fresh.rules {
			if r := &fresh.rules[i]; p.Node != "" && r.guards() && r.appliesTo(&own) {
				counter := c.counters[r.counter]
				c.expect(counter != nil && slices.ContainsFunc(counter.guards, func(g *guard) bool { return g.enforces(r) }),
					"%s of pod %s has no guard", r.field, p.Name)
			}
		}
	}
}

func (c *checker) counter(counter *counter) {
	key := counter.key
	c.expect(c.topologies[key.topology] == counter.topology && c.podSets[key.pods] == counter.pods &&
		(counter.eligible == nil || c.nodeSets[key.eligible] == counter.eligible), "counter %v uses a dropped index", key)
	matching := c.podsWhere(func(p *Pod) bool { return c.Matches(counter.pods.selector, p) })
	c.expect(slices.Equal(matching, slices.SortedFunc(c.SelectPods(counter.pods.selector, AnyPhase), ComparePods)),
		"pod postings are wrong for %s", key.pods)

	want := map[*domain]int32{}
	for _, p := range matching {
		if p.host != nil && (counter.eligible == nil || counter.eligible.filter.admits(p.host.Node)) {
			want[counter.topology.domainOf[p.host.slot]]++
		}
	}
	c.tally(&counter.tally, want, key)
	for _, g := range counter.guards {
		want, sparing := map[*domain]int32{}, map[exception]map[*domain]int32{}
		for _, p := range c.podsWhere(Placed.Has) {
			for _, r := range c.bindingOf(p.template).rules {
				home := counter.topology.domainOf[p.host.slot]
				if home == nil || !g.enforces(&r) || !r.appliesTo(c.labelsOf(p)) {
					continue
				}
				if want[home]++; r.spared != nil {
					if sparing[r.except] == nil {
						sparing[r.except] = map[*domain]int32{}
					}
					sparing[r.except][home]++
				}
			}
		}
		c.tally(&g.carriers, want, key)
		c.expect(len(sparing) == len(g.sparing), "a guard of %v has the wrong exceptions", key)
		for e, t := range g.sparing {
			c.tally(t, sparing[e], key)
		}
	}
}

func (c *checker) tally(t *tally, want map[*domain]int32, key counterKey) {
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
		if p.Set != 0 {
			continue
		}
		fits := c.Choose(p) != ""
		c.queue.first()
		hasTurn := class.room != nil && class.room.turns.has(class) && class.room.hasRoom()
		c.expect(!fits || c.queue.awake.has(class) || hasTurn || class.postponed, "pod %s fits, but its class sleeps", p.Name)
		c.expect(fits == (c.Choose(class.pods[0]) != ""), "pod %s differs from its class", p.Name)
	}
}
