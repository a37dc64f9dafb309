package placement

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// refusalOf gathers the evidence for a finding.
func (d *decision) refusalOf(f finding) *Refusal {
	c := f.checks[0]
	r := &Refusal{Kind: c.kind, Owner: c.owner, Joined: len(f.checks), Domain: c.domain, Rule: c.BoundRule, slots: f.nodes}
	switch {
	case c.filter != nil:
		r.Selector, r.Own = c.filter.Key, c.filter == d.binding.OwnNodes
	case c.overrun != nil:
		r.Overrun = c.overrun
	case c.held != nil:
		r.Hold, r.Holder = c.held.hold, d.holds.HolderOf(c.held.hold)
	case c.taint != nil:
		r.Taint = c.taint.Taint
	case c.guard != nil:
		for _, c := range f.checks[:min(len(f.checks), MaxExamples+1)] {
			r.Carriers = append(r.Carriers, d.carriers(c, f.nodes)...)
		}
	case c.kind == v1.Cause_KIND_UNLABELED:
		r.MissingKeys = d.nodes.missingKeys(c.Per, f.nodes)
	case c.kind == v1.Cause_KIND_CONFLICT, c.kind == v1.Cause_KIND_LIMIT:
		r.Counted = d.countedPods(&c.term, f.nodes)
	case c.kind == v1.Cause_KIND_AFFINITY:
		r.NonePlaced = c.net().empty()
	case c.kind == v1.Cause_KIND_SPREAD:
		if r.Domains = c.counter.domainCount(); r.Domains >= int(c.Spread.GetMinDomains()) {
			r.Emptiest, r.Fewest = c.emptiest()
		}
	}
	r.Outgoing = d.outgoingBehind(r, c, anyTask)
	return r
}

func anyTask(*Task) bool { return true }

// shortOf returns the refusal of those of some nodes that lack a request, or nil.
func (d *decision) shortOf(request model.Resource, nodes bitset.Set) *Refusal {
	var short bitset.Set
	var mostFree quantity.Amount
	if nodes.Len() > 1 {
		short, mostFree = d.nodes.room.shortOf(request, nodes)
	} else {
		// Only a single node is ever judged without its outgoing tasks, and no column need be built for it.
		for slot := range nodes.All() {
			free := d.usageOf(d.nodes.hosts.items[slot]).Free(request.Name)
			short.Put(slot, free < request.Amount)
			mostFree = max(0, free)
		}
	}
	if short.Empty() {
		return nil
	}
	r := &Refusal{
		Kind: v1.Cause_KIND_RESOURCE, Owner: v1.Cause_OWNER_POD, Request: request,
		MostFree: mostFree, Declared: short.Intersects(d.nodes.declared[request.Name]), slots: short,
	}
	if request.Name == model.PodsResource {
		r.Owner = v1.Cause_OWNER_NODE
	}
	r.Outgoing = d.outgoingBehind(r, nil, anyTask)
	return r
}

// missingKeys returns those of the keys that some of the nodes lack.
func (x *NodeIndex) missingKeys(keys []string, nodes bitset.Set) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		for slot := range nodes.All() {
			x.work.addVisits(1)
			if _, ok := x.hosts.items[slot].labels.Get(key); !ok {
				return false
			}
		}
		return true
	})
}

// emptiest returns the first of a spread's domains that have the fewest pods, and how many.
func (t *term) emptiest() (names []string, fewest int32) {
	fewest = t.floor(0)
	topology, eligible := t.counter.topology, t.counter.eligible.nodes()
	topology.work.addVisits(2 * len(topology.domains))
	for _, domain := range topology.domains {
		if t.count(domain) == int64(fewest) && eligible.Intersects(domain.nodes) {
			names = keepFirst(names, strings.TrimPrefix(domain.name, selector.Name+"="), strings.Compare)
		}
	}
	return names, fewest
}

// countedPods returns the first pods that a rule counts in the nodes' domains.
func (d *decision) countedPods(t *term, nodes bitset.Set) []*Pod {
	var pods []*Pod
	c, candidates, visits := t.counter, d.pods.Select(t.Pods, Placed), 0
	oneNode := c.key.Topology.Per == selector.Name && nodes.Len() == 1
	if oneNode {
		for slot := range nodes.All() {
			candidates = slices.Values(d.nodes.hosts.items[slot].pods)
		}
	}
	for p := range candidates {
		if visits++; inDomains(p, c.topology, nodes) && (!oneNode || d.pods.Matches(t.Pods, p)) {
			pods = keepFirst(pods, p, ComparePods)
		}
	}
	d.work.addScan(visits)
	return pods
}

// carriers returns the first pods that carry a guard in the nodes' domains.
func (d *decision) carriers(c *check, nodes bitset.Set) (carriers []Carrier) {
	for t := range c.guard.templates {
		pods := t.placed
		if len(t.outgoing) > 0 && d.outgoing == WithOutgoing {
			pods = slices.Concat(pods, t.outgoing)
		}
		d.work.addScan(len(pods))
		for _, p := range pods {
			if !inDomains(p, c.guard.counter.topology, nodes) {
				continue
			}
			// Of the rules that share a guard by their exceptions, some may have room.
			if rule := d.rules.ruleBehind(c, p, func(r *model.BoundRule) bool {
				g := c.guard
				return g.exceptions == nil || g.pressureOf(g.exceptions.byValue[r.Exception], g.counter.topology.domainOf[p.slot]) > 0
			}); rule != nil {
				carriers = keepFirst(carriers, Carrier{p, rule}, func(a, b Carrier) int { return ComparePods(a.Pod, b.Pod) })
			}
		}
	}
	return carriers
}

func inDomains(p *Pod, t *topology, nodes bitset.Set) bool {
	if p.host == nil {
		return false
	}
	domain := t.domainOf[p.host.slot]
	return domain != nil && nodes.Intersects(domain.nodes)
}

// keepFirst keeps a sorted list of the first items seen: one more than are
// shown, to tell whether there are more.
func keepFirst[T any](first []T, item T, compare func(a, b T) int) []T {
	if len(first) > MaxExamples && compare(item, first[MaxExamples]) > 0 {
		return first
	}
	at, _ := slices.BinarySearchFunc(first, item, compare)
	first = slices.Insert(first, at, item)
	return first[:min(len(first), MaxExamples+1)]
}
