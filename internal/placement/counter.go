package placement

import (
	"maps"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A podSet is a pod selector that some counter or waiting class follows. The reverse index leads
// from a pod's labels to its podSets, and so to every count that it changes and
// every placed pod's rule that binds it.
type podSet struct {
	key      string
	selector selector.Selector
	counters []*counter
	// The waiting classes that a fall, or a rise, in these pods could help.
	onFall, onRise classSet
}

// A counter tallies the placed pods of a podSet by domain. All the rules that
// ask the same question share it.
type counter struct {
	cached
	tally
	key      counterKey
	pods     *podSet
	eligible *nodeSet // if set, only pods on these nodes count
	guards   []*guard
}

type counterKey struct {
	pods     string
	topology topologyKey
	eligible string
}

// A guard is a hard conflict or limit as it binds later pods: a matching pod
// may not enter a domain that has a carrier and already holds max.
type guard struct {
	counter  *counter
	max      int32
	carriers tally
	// exceptKey is the key of the carriers' exceptions, if they have any, and
	// sparing has the carriers again by exception.
	exceptKey string
	sparing   map[exception]*tally
	// templates counts the carriers by template, to name them in reasons.
	templates map[*template]int32
	// outsiders is how many carriers the rule would not count for a pod that their
	// own binds.
	outsiders int32
	// serial tells guards apart in the keys of waiting classes.
	serial uint64
	// byName says that it can bind one pod of a template and not another.
	byName bool
}

func (g *guard) kind() v1.Cause_Kind {
	if g.max == 0 {
		return v1.Cause_KIND_CONFLICT
	}
	return v1.Cause_KIND_LIMIT
}

// counterOf returns the rule's counter, building it from postings if need be.
func (s *State) counterOf(r *boundRule) *counter {
	c := s.counters[r.counter]
	if c == nil {
		c = &counter{key: r.counter, pods: s.podSetOf(r), tally: tally{topology: s.topology(r.counter.topology)}}
		if r.eligible != nil {
			c.eligible = s.nodeSet(r.eligible)
		}
		s.fill(c)
		c.pods.counters = append(c.pods.counters, c)
		s.counters[c.key] = c
	}
	c.touch()
	return c
}

// fill counts the placed pods. One that is lifted just now is counted when it is
// lowered.
func (s *State) fill(c *counter) {
	slots := s.scratch[:0]
	for p := range s.SelectPods(c.pods.selector, Placed) {
		if p.host != nil {
			slots = append(slots, p.slot)
		}
	}
	s.scratch = slots
	if len(slots) < len(s.hosts.items) {
		for _, slot := range slots {
			c.count(int(slot), 1)
		}
		return
	}
	onNode := make([]int32, len(s.hosts.items))
	for _, slot := range slots {
		onNode[slot]++
	}
	for slot, n := range onNode {
		if n > 0 {
			c.count(slot, n)
		}
	}
}

func (s *State) podSetOf(r *boundRule) *podSet {
	set := s.podSets[r.counter.pods]
	if set == nil {
		set = &podSet{key: r.counter.pods, selector: r.counted}
		s.podSets[set.key] = set
		s.podSetsByLabel.Add(set.selector, set)
	}
	return set
}

// podSetsOf returns the podSets that a pod is in. It is valid until the next call.
func (s *State) podSetsOf(p *Pod) []*podSet {
	s.matched = s.podSetsByLabel.Match(s.labelsOf(p), s.matched[:0])
	s.visits += len(s.matched)
	return s.matched
}

func (c *counter) count(slot int, delta int32) {
	if c.eligible == nil || c.eligible.nodes.Has(slot) {
		c.add(slot, delta)
	}
}

// domainCount returns how many domains the counter looks at.
func (c *counter) domainCount() int {
	if c.eligible == nil {
		return len(c.topology.domains)
	}
	return c.eligible.domainCount(c.topology)
}

// floor returns the count that a spread measures skew from: that of the
// emptiest domain, or 0 if there are too few domains.
func (c *counter) floor(minDomains int32) int32 {
	if domains := c.domainCount(); len(c.counts) < domains || domains < max(1, int(minDomains)) {
		return 0
	}
	least := int32(math.MaxInt32)
	for count := range c.occupied() {
		least = min(least, count)
	}
	return least
}

// floorAfter returns the highest that the floor can be with some more pods.
func (c *counter) floorAfter(more, minDomains int32) int32 {
	domains := c.domainCount()
	if more <= 0 || domains < max(1, int(minDomains)) {
		return c.floor(minDomains)
	}
	// Level the emptiest domains up, taking in each further one as it is reached.
	levelled, pods := domains-len(c.counts), int(more)
	for _, count := range slices.Sorted(maps.Values(c.counts)) {
		if levelled > 0 && pods/levelled < int(count) {
			break
		}
		levelled, pods = levelled+1, pods+int(count)
	}
	return int32(pods / levelled)
}

// count adds a placed pod to every counter that selects it, or takes it out.
func (s *State) count(p *Pod, delta int32) {
	for _, set := range s.podSetsOf(p) {
		for _, c := range set.counters {
			c.count(p.host.slot, delta)
		}
		if delta > 0 {
			s.queue.wakeEach(set.onRise)
		} else {
			s.queue.wakeEach(set.onFall)
		}
	}
}

// carry makes a placed pod's hard conflicts and limits bind others, or stop.
func (s *State) carry(p *Pod, delta int32) {
	rules := s.bindingOf(p.template).rules
	for i := range rules {
		if r := &rules[i]; r.guards() && r.appliesTo(s.labelsOf(p)) {
			g := s.guardOf(r)
			g.carriers.add(p.host.slot, delta)
			if labels := s.labelsOf(p); !r.counted.Matches(labels) || exceptionFor(r.except.key, labels) != r.except {
				g.outsiders += delta
			}
			if r.spared != nil {
				g.spare(r.except, p.host.slot, delta)
			}
			if g.templates[p.template] += delta; g.templates[p.template] == 0 {
				delete(g.templates, p.template)
			}
			if delta < 0 {
				s.queue.wakeEach(g.counter.pods.onFall)
			}
		}
	}
}

func (g *guard) spare(e exception, slot int, delta int32) {
	t := g.sparing[e]
	if t == nil {
		t = &tally{topology: g.carriers.topology}
		g.sparing[e] = t
	}
	if t.add(slot, delta); len(t.counts) == 0 {
		delete(g.sparing, e)
	}
}

// enforces reports whether the guard stands for a rule.
func (g *guard) enforces(r *boundRule) bool {
	return r.guards() && r.counter == g.counter.key && r.bound == g.max && r.except.key == g.exceptKey
}

// ruleBehind returns the rule by which a placed pod takes part in a guard's check,
// or nil.
func (s *State) ruleBehind(c *check, p *Pod) *boundRule {
	rules := s.bindingOf(p.template).rules
	for i := range rules {
		if r := &rules[i]; c.guard.enforces(r) && r.appliesTo(s.labelsOf(p)) && (r.spared == nil || r.except != c.exempt) {
			return r
		}
	}
	return nil
}

func (s *State) guardOf(r *boundRule) *guard {
	c := s.counterOf(r)
	if at := slices.IndexFunc(c.guards, func(g *guard) bool { return g.enforces(r) }); at >= 0 {
		return c.guards[at]
	}
	s.queue.guardSerial++
	g := &guard{
		counter: c, max: r.bound, exceptKey: r.except.key, serial: s.queue.guardSerial,
		carriers: tally{topology: c.topology}, templates: map[*template]int32{},
	}
	if r.spared != nil {
		g.sparing = map[exception]*tally{}
	}
	if g.byName = namesPods(r.pods); g.byName {
		s.guardsByName++
	}
	c.guards = append(c.guards, g)
	s.splitClasses(r.counted)
	return g
}
