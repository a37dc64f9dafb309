package placement

import (
	"maps"
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/quantity"
)

// A Party judges pending pods that are to be placed together, with an eye to
// those still to come. Where it refuses a node, no placement of the rest could
// make the pod hold there.
type Party struct {
	s     *State
	Kinds []*Kind
	// coming counts the pods that have not entered, for decision.coming.
	coming map[string]int32
	// exceptKeys are those of the exceptions that bear on any of the pods.
	exceptKeys []string
	// Leaning is the pods that have entered and have a hard affinity or spread.
	// Only they can stop holding as the others come.
	Leaning []*Pod
}

// A Kind is pods of a party that can swap places without any rule noticing.
type Kind struct {
	pods    []*Pod
	entered int
	podSets []string
	leans   bool
	// Open is the nodes that are still worth trying for the kind.
	Open Nodes
}

// Left returns how many of the kind's pods have not entered.
func (k *Kind) Left() int { return len(k.pods) - k.entered }

// Next returns the first of them.
func (k *Kind) Next() *Pod { return k.pods[k.entered] }

// NewParty sorts pending pods into kinds, in the order of their first pods. They
// may go to the given nodes. It returns nil once Toil passes a limit.
func (s *State) NewParty(pods []*Pod, within Nodes, toilLimit int) *Party {
	party := &Party{s: s, coming: map[string]int32{}}
	// Caches hold other selectors too, which must not change the course of a search.
	for _, p := range pods {
		if s.Toil() > toilLimit {
			return nil
		}
		for _, c := range s.decide(p, allRules).checks {
			if counter := c.anyCounter(); counter != nil {
				party.coming[counter.key.pods] = 0
			}
			if c.exempt.key != "" && !slices.Contains(party.exceptKeys, c.exempt.key) {
				party.exceptKeys = append(party.exceptKeys, c.exempt.key)
			}
		}
	}
	kinds := map[string]*Kind{}
	for _, p := range pods {
		kind, key := party.kindOf(p)
		if kinds[key] == nil {
			kind.Open = within
			kinds[key], party.Kinds = kind, append(party.Kinds, kind)
		}
		kinds[key].pods = append(kinds[key].pods, p)
		party.expect(kind, 1)
	}
	return party
}

func (party *Party) kindOf(p *Pod) (kind *Kind, key string) {
	s, b := party.s, party.s.bindingOf(p.template)
	kind, key = &Kind{}, b.feasibilityKey+strconv.Quote(p.Pin)+strconv.Quote(p.Domain)+strconv.FormatBool(p.Overstayed)
	for i := range b.rules {
		if r := &b.rules[i]; !r.soft {
			kind.leans = kind.leans || r.leans()
			key += strconv.FormatBool(r.appliesTo(s.labelsOf(p)))
		}
	}
	for _, label := range party.exceptKeys {
		key += exceptionFor(label, s.labelsOf(p)).String()
	}
	for _, set := range s.podSetsOf(p) {
		if _, matters := party.coming[set.key]; matters {
			kind.podSets = append(kind.podSets, set.key)
		}
	}
	slices.Sort(kind.podSets)
	for _, set := range kind.podSets {
		key += strconv.Quote(set)
	}
	return kind, key
}

func (party *Party) expect(k *Kind, delta int32) {
	for _, set := range k.podSets {
		party.coming[set] += delta
	}
}

// Enter notes that the kind's next pod is now stored as placed, and returns the
// way to take that back.
func (party *Party) Enter(k *Kind, placed *Pod) (leave func()) {
	leaning := len(party.Leaning)
	if k.leans {
		party.Leaning = append(party.Leaning, placed)
	}
	k.entered++
	party.expect(k, -1)
	return func() {
		party.Leaning = party.Leaning[:leaning]
		k.entered--
		party.expect(k, 1)
	}
}

// hoping judges the kind's next pod as if the others came wherever it needs them.
func (party *Party) hoping(k *Kind, judge func(*decision)) {
	party.expect(k, -1)
	defer party.expect(k, 1)
	party.s.judging(k.Next(), nil, func(d *decision) {
		d.coming = party.coming
		judge(d)
	})
}

// NodeFor returns the best open node that admits the kind's next pod already, or
// failing that, the best where it might hold in the end.
func (party *Party) NodeFor(k *Kind) (node string, already bool) {
	if node = party.s.ChooseAmong(k.Open, k.Next(), nil); node != "" || !k.leans {
		return node, node != ""
	}
	party.hoping(k, func(d *decision) { node = d.chooseAmong(k.Open.slots) })
	return node, false
}

// MayHold reports whether a pod that has entered might hold in the end. Once all
// have entered, that is whether it holds.
func (party *Party) MayHold(p *Pod) (holds bool) {
	party.s.judgeInPlace(hardRules, p, Admission, func(d *decision, node bitset.Set) {
		d.coming = party.coming
		d.allow(node)
		holds = !d.allowed.Empty()
	})
	return holds
}

// Room returns a bound on how many more pods of a kind could hold on open nodes.
func (party *Party) Room(k *Kind) (room int64) {
	s := party.s
	s.effort += s.NodeCount() / visitsPerStep
	party.hoping(k, func(d *decision) {
		d.allow(k.Open.slots)
		roomOn := func(slot int) int64 { return s.hosts.items[slot].stock.times(d.pod.Spec.requests, int64(k.Left())) }
		for slot := range d.allowed.All() {
			room += roomOn(slot)
		}
		for i := range d.checks {
			if c := &d.checks[i]; c.hasCeiling() && c.pods.Matches(&d.labels) {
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
func (party *Party) ShortOfResources() bool {
	usable := make(bitset.Set, len(party.s.allNodes))
	party.eachAllowed(usable.Or)
	party.s.effort += party.s.NodeCount() / visitsPerStep
	for name, wanted := range party.demand() {
		for slot := range usable.All() {
			wanted -= min(wanted, max(0, party.s.hosts.items[slot].stock.free(name)))
		}
		if wanted > 0 {
			return true
		}
	}
	least, left := party.leastRequests()
	for slot := range usable.All() {
		left -= party.s.hosts.items[slot].stock.times(least, left)
	}
	return left > 0
}

// leastRequests returns what every pod still to come asks for, and their number.
func (party *Party) leastRequests() (least []resourceAmount, pods int64) {
	for _, k := range party.Kinds {
		if k.Left() == 0 {
			continue
		}
		requests := k.pods[0].Spec.requests
		if pods == 0 {
			least = slices.Clone(requests)
		}
		least, pods = lesserRequests(least, requests), pods+int64(k.Left())
	}
	return least, pods
}

func (party *Party) eachAllowed(visit func(allowed bitset.Set)) {
	for _, k := range party.Kinds {
		if k.Left() > 0 {
			party.hoping(k, func(d *decision) {
				d.allow(party.s.allNodes)
				visit(d.allowed)
			})
		}
	}
}

// demand sums the requests of the pods still to come, up to what can be counted.
func (party *Party) demand() map[resourceName]quantity.Amount {
	demand := map[resourceName]quantity.Amount{}
	for _, k := range party.Kinds {
		for _, r := range k.pods[0].Spec.requests {
			if left := quantity.Amount(k.Left()); left <= (quantity.Max-demand[r.name])/r.amount {
				demand[r.name] += left * r.amount
			} else {
				demand[r.name] = quantity.Max
			}
		}
	}
	return demand
}

// Close takes a node that leads nowhere from a kind's open ones, and with it the
// nodes that the rest of the party cannot tell from it.
func (party *Party) Close(k *Kind, node string) {
	open := without(k.Open.slots, party.twins(party.s.host(node)))
	k.Open = Nodes{open}
}

func (party *Party) twins(h *host) bitset.Set {
	s := party.s
	twins := slices.Clone(s.allNodes)
	for _, p := range party.Leaning {
		if p.host == h {
			return h.alone()
		}
		twins.Put(p.host.slot, false)
	}
	party.eachAllowed(func(allowed bitset.Set) {
		if allowed.Has(h.slot) {
			twins.And(allowed)
		} else {
			twins.AndNot(allowed)
		}
	})
	counters, demand := party.counters(), party.demand()
	s.effort += twins.Len() * (1 + len(counters)) / visitsPerStep
	for slot := range twins.All() {
		alike := !slices.ContainsFunc(counters, func(c *counter) bool { return !c.mirrors(h.slot, slot) })
		for name, wanted := range demand {
			alike = alike && min(wanted, h.stock.free(name)) == min(wanted, s.hosts.items[slot].stock.free(name))
		}
		twins.Put(slot, alike)
	}
	return twins
}

// counters returns those that bear on any pod of the party.
func (party *Party) counters() []*counter {
	counters := map[*counter]bool{}
	for _, k := range party.Kinds {
		for _, c := range party.s.decide(k.pods[0], hardRules).checks {
			if counters[c.anyCounter()] = true; c.boundRule != nil && c.spared != nil {
				counters[party.s.counterOf(c.spared)] = true
			}
		}
	}
	delete(counters, nil)
	return slices.Collect(maps.Keys(counters))
}

// mirrors reports whether swapping two nodes would leave the counter as it is.
func (c *counter) mirrors(a, b int) bool {
	if c.eligible != nil && c.eligible.nodes.Has(a) != c.eligible.nodes.Has(b) {
		return false
	}
	x, y := c.topology.domainOf[a], c.topology.domainOf[b]
	return x == y || x != nil && y != nil && x.nodes.Single() && y.nodes.Single() && c.counts[x] == c.counts[y] &&
		!slices.ContainsFunc(c.guards, func(g *guard) bool {
			inX, inY := g.carriers.counts[x] > 0, g.carriers.counts[y] > 0
			return inX != inY || inX && g.exceptKey != ""
		})
}
