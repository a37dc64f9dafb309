package placement

import (
	"maps"
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
)

// A Gang guides the search for nodes for pending pods that are to be placed together. It
// judges each pod with the unplaced ones in mind: where it refuses a node, no placement of
// the rest could make the pod valid there.
type Gang struct {
	scheduler *Scheduler
	Kinds     []*PodKind
	// unplaced counts the pods that are yet to come, for decision.unplaced.
	unplaced map[string]int32
	// exceptKeys are those of the exceptions that bear on any of the pods.
	exceptKeys []string
	// Dependent is the pods that are placed and have a hard affinity or spread.
	// Only they can become invalid as the others come.
	Dependent []*Pod
}

// A PodKind is pods of a gang that can swap places without any rule noticing.
type PodKind struct {
	pods      []*Pod
	placed    int
	podSets   []string
	dependent bool
	// Candidates is the nodes that are still worth trying for the kind.
	Candidates NodeSet
}

// Remaining returns how many of the kind's pods are not placed yet.
func (k *PodKind) Remaining() int { return len(k.pods) - k.placed }

// Next returns the first of them.
func (k *PodKind) Next() *Pod { return k.pods[k.placed] }

// NewGang sorts pending pods into kinds, in the order of their first pods. They may go to
// the given nodes. It returns nil once Work.Visits passes maxVisits.
func (s *Scheduler) NewGang(pods []*Pod, within NodeSet, maxVisits int) *Gang {
	gang := &Gang{scheduler: s, unplaced: map[string]int32{}}
	// Caches hold other selectors too, which must not change the course of a search.
	for _, p := range pods {
		if s.work.Visits() > maxVisits {
			return nil
		}
		for _, c := range s.decide(p, allRules).checks {
			if counter := c.anyCounter(); counter != nil {
				gang.unplaced[counter.key.Pods] = 0
			}
			if c.exception.Key != "" && !slices.Contains(gang.exceptKeys, c.exception.Key) {
				gang.exceptKeys = append(gang.exceptKeys, c.exception.Key)
			}
		}
	}
	kinds := map[string]*PodKind{}
	for _, p := range pods {
		kind, key := gang.kindOf(p)
		if kinds[key] == nil {
			kind.Candidates = within
			kinds[key], gang.Kinds = kind, append(gang.Kinds, kind)
		}
		kinds[key].pods = append(kinds[key].pods, p)
		gang.countUnplaced(kind, 1)
	}
	return gang
}

func (gang *Gang) kindOf(p *Pod) (kind *PodKind, key string) {
	s, b := gang.scheduler, gang.scheduler.templates.bindingOf(p.template)
	kind, key = &PodKind{}, b.FeasibilityKey(p.Spec, p.Namespace)+strconv.Quote(p.Pin)+strconv.Quote(p.Domain)+strconv.FormatBool(p.Overstayed)
	s.work.addVisits(visitsPerChange * (1 + len(b.Rules)))
	for i := range b.Rules {
		if r := &b.Rules[i]; !r.Soft {
			kind.dependent = kind.dependent || r.DependsOnOthers()
			key += strconv.FormatBool(r.AppliesTo(s.pods.labelsOf(p)))
		}
	}
	if s.tasks.outgoingFor[podName{p.Namespace, p.Name}] != nil {
		key += strconv.Quote(p.Name) // it has the room of its predecessors too
	}
	for _, label := range gang.exceptKeys {
		key += model.ExceptionFor(label, s.pods.labelsOf(p)).String()
	}
	for _, set := range s.rules.podSetsOf(p) {
		if _, matters := gang.unplaced[set.key]; matters {
			kind.podSets = append(kind.podSets, set.key)
		}
	}
	slices.Sort(kind.podSets)
	for _, set := range kind.podSets {
		key += strconv.Quote(set)
	}
	return kind, key
}

func (gang *Gang) countUnplaced(k *PodKind, delta int32) {
	for _, set := range k.podSets {
		gang.unplaced[set] += delta
	}
}

// MarkPlaced notes that the kind's next pod is now stored as placed, and returns the
// way to take that back.
func (gang *Gang) MarkPlaced(k *PodKind, placed *Pod) (undo func()) {
	dependent := len(gang.Dependent)
	if k.dependent {
		gang.Dependent = append(gang.Dependent, placed)
	}
	k.placed++
	gang.countUnplaced(k, -1)
	return func() {
		gang.Dependent = gang.Dependent[:dependent]
		k.placed--
		gang.countUnplaced(k, 1)
	}
}

// judgeOptimistically judges the kind's next pod as if the others came wherever it needs them.
func (gang *Gang) judgeOptimistically(k *PodKind, judge func(*decision)) {
	gang.countUnplaced(k, -1)
	defer gang.countUnplaced(k, 1)
	gang.scheduler.withDecision(allRules, k.Next(), nil, func(d *decision) {
		d.unplaced = gang.unplaced
		judge(d)
	})
}

// NodeFor returns the best candidate that admits the kind's next pod already, or failing
// that, the best that might once the other pods are placed.
func (gang *Gang) NodeFor(k *PodKind) (node string, already bool) {
	if node = gang.scheduler.ChooseAmong(k.Candidates, k.Next(), nil); node != "" || !k.dependent {
		return node, node != ""
	}
	gang.judgeOptimistically(k, func(d *decision) { node = d.chooseAmong(k.Candidates.slots) })
	return node, false
}

// MayBeValid reports whether a pod that has been placed might meet its rules in the end.
// Once all are placed, that is whether it does.
func (gang *Gang) MayBeValid(p *Pod) (valid bool) {
	gang.scheduler.withDecisionInPlace(hardRules, p, Admission, WithOutgoing, func(d *decision, h *host) {
		d.unplaced = gang.unplaced
		valid = !slices.ContainsFunc(d.checks, func(c check) bool { return d.refuses(&c, h) })
	})
	return valid
}

// Room returns an upper bound on how many more pods of a kind its candidates can take.
func (gang *Gang) Room(k *PodKind) (room int64) {
	s := gang.scheduler
	s.work.addScan(s.nodes.Len())
	gang.judgeOptimistically(k, func(d *decision) {
		d.allow(k.Candidates.slots)
		roomOn := func(slot int) int64 {
			return s.nodes.hosts.items[slot].usage.Times(d.pod.Spec.Requests, int64(k.Remaining()))
		}
		for slot := range d.allowed.All() {
			room += roomOn(slot)
		}
		for i := range d.checks {
			if c := &d.checks[i]; c.hasCeiling() && c.Pods.Matches(&d.labels) {
				room = min(room, d.roomUnder(c, roomOn))
			}
		}
	})
	return room
}

// roomUnder returns how many pods the allowed nodes take under a rule that counts them.
func (d *decision) roomUnder(c *check, roomOn func(slot int) int64) (room int64) {
	// A conflict does not count the pod itself, so it lets one in.
	ceiling := d.ceiling(c) + 1 - int64(c.self)
	inDomain := map[*domain]int64{}
	for slot := range d.allowed.All() {
		inDomain[c.counter.topology.domainOf[slot]] += roomOn(slot)
	}
	for domain, n := range inDomain {
		if domain != nil {
			n = min(n, ceiling-c.count(domain))
		}
		room += n
	}
	return room
}

// ShortOfResources reports whether the pods still to come need more of some
// resource than is free on all the nodes that any of them could go to, or if those
// nodes take fewer pods than are to come even were each the smallest.
func (gang *Gang) ShortOfResources() bool {
	var pods []*Pod
	for _, k := range gang.Kinds {
		pods = append(pods, k.pods[k.placed:]...)
	}
	if overrun, _ := gang.scheduler.accounts.OverrunBy(pods); overrun != nil {
		return true
	}
	usable := make(bitset.Set, len(gang.scheduler.nodes.all))
	gang.eachAllowed(usable.Or)
	gang.scheduler.work.addScan(gang.scheduler.nodes.Len())
	for name, wanted := range gang.demand() {
		for slot := range usable.All() {
			wanted -= min(wanted, max(0, gang.scheduler.nodes.hosts.items[slot].usage.Free(name)))
		}
		if wanted > 0 {
			return true
		}
	}
	least, left := gang.leastRequests()
	for slot := range usable.All() {
		left -= gang.scheduler.nodes.hosts.items[slot].usage.Times(least, left)
	}
	return left > 0
}

// leastRequests returns what every pod still to come asks for, and their number.
func (gang *Gang) leastRequests() (least []model.Resource, pods int64) {
	for _, k := range gang.Kinds {
		if k.Remaining() == 0 {
			continue
		}
		requests := k.pods[0].Spec.Requests
		if pods == 0 {
			least = slices.Clone(requests)
		}
		least, pods = model.MinRequests(least, requests), pods+int64(k.Remaining())
	}
	return least, pods
}

func (gang *Gang) eachAllowed(visit func(allowed bitset.Set)) {
	for _, k := range gang.Kinds {
		if k.Remaining() > 0 {
			gang.judgeOptimistically(k, func(d *decision) {
				d.allow(gang.scheduler.nodes.all)
				visit(d.allowed)
			})
		}
	}
}

// demand sums the requests of the pods still to come, up to what can be counted.
func (gang *Gang) demand() map[model.ResourceName]quantity.Amount {
	demand := map[model.ResourceName]quantity.Amount{}
	for _, k := range gang.Kinds {
		for _, r := range k.pods[0].Spec.Requests {
			if left := quantity.Amount(k.Remaining()); left <= (quantity.Max-demand[r.Name])/r.Amount {
				demand[r.Name] += left * r.Amount
			} else {
				demand[r.Name] = quantity.Max
			}
		}
	}
	return demand
}

// RuleOut takes a node that leads to no solution from a kind's candidates, and with it the
// nodes that the rest of the gang cannot tell from it.
func (gang *Gang) RuleOut(k *PodKind, node string) {
	k.Candidates.slots = without(k.Candidates.slots, gang.equivalentNodes(gang.scheduler.nodes.host(node)))
}

func (gang *Gang) equivalentNodes(h *host) bitset.Set {
	s := gang.scheduler
	equivalent := slices.Clone(s.nodes.all)
	// What a hold leaves of a node is not like what it leaves of another.
	for _, hold := range s.holds.all {
		held := s.holds.slotsOf(hold)
		if held.Has(h.slot) {
			return h.asSet()
		}
		equivalent.Subtract(held)
	}
	s.work.addVisits(len(gang.Dependent))
	for _, p := range gang.Dependent {
		if p.host == h {
			return h.asSet()
		}
		equivalent.Put(p.host.slot, false)
	}
	gang.eachAllowed(func(allowed bitset.Set) {
		if allowed.Has(h.slot) {
			equivalent.And(allowed)
		} else {
			equivalent.AndNot(allowed)
		}
	})
	counters, demand := gang.counters(), gang.demand()
	s.work.addScan(equivalent.Len() * (1 + len(counters)))
	for slot := range equivalent.All() {
		alike := !slices.ContainsFunc(counters, func(c *counter) bool { return !c.symmetric(h.slot, slot) })
		for name, wanted := range demand {
			alike = alike && min(wanted, h.usage.Free(name)) == min(wanted, s.nodes.hosts.items[slot].usage.Free(name))
		}
		equivalent.Put(slot, alike)
	}
	return equivalent
}

// counters returns those that bear on any pod of the gang.
func (gang *Gang) counters() []*counter {
	counters := map[*counter]bool{}
	for _, k := range gang.Kinds {
		for _, c := range gang.scheduler.decide(k.pods[0], hardRules).checks {
			if counters[c.anyCounter()], counters[c.exempted] = true, true; c.guard != nil {
				// Whether a conflict's counter happens to be filled must not steer the search.
				gang.scheduler.rules.fill(c.guard.counter)
			}
		}
	}
	delete(counters, nil)
	return slices.Collect(maps.Keys(counters))
}

// symmetric reports whether swapping two nodes would leave the counter as it is.
func (c *counter) symmetric(a, b int) bool {
	if c.looksAt(a) != c.looksAt(b) {
		return false
	}
	x, y := c.topology.domainOf[a], c.topology.domainOf[b]
	return x == y || x != nil && y != nil && x.nodes.Single() && y.nodes.Single() && c.counts[x] == c.counts[y] &&
		!slices.ContainsFunc(c.guards, func(g *guard) bool {
			inX, inY := g.carriers.counts[x] > 0, g.carriers.counts[y] > 0
			return inX != inY || inX && g.exceptKey != ""
		})
}
