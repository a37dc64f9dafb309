package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// waitlists leads from a change to the lists that it could help.
//
// A change is only noted. The lists hear of it when somebody next asks for a class, since
// most changes are undone or made up for before then, as when a search tries pods out.
type waitlists struct {
	byKey map[string]*waitlist
	// byNode has the lists that only one node concerns, by its name. anywhere has the others,
	// and needingRoom those of them whose obstacles have let some node in.
	byNode                map[string]*listSet
	anywhere, needingRoom listSet
	evicting              listSet
	// contested has the open lists whose first class depends on the shares.
	contested listSet

	// freed is the nodes that have lost a pod, and edited those that changed themselves.
	freed, edited bitset.Sparse
	changedSets   []*podSet
	stale         []*waitlist
	changedHolds  []*Hold

	usageScratch model.Usage
	lastClearing clearing
}

// A listSet is quick to go through, unlike a map, and always in the same order.
type listSet struct {
	lists []*waitlist
	at    map[*waitlist]int
}

func (s *listSet) add(list *waitlist) {
	if _, has := s.at[list]; has {
		return
	}
	if s.at == nil {
		s.at = map[*waitlist]int{}
	}
	s.at[list], s.lists = len(s.lists), append(s.lists, list)
}

func (s *listSet) remove(list *waitlist) {
	at, has := s.at[list]
	if !has {
		return
	}
	if last := pop(&s.lists); last != list {
		s.lists[at], s.at[last] = last, at
	}
	delete(s.at, list)
}

func (x *waitlists) add(list *waitlist) {
	x.byKey[list.key] = list
	list.holdCounters(1)
	if list.evicts {
		x.evicting.add(list)
	}
	if node := list.onlyNode(); node != "" {
		if x.byNode[node] == nil {
			x.byNode[node] = &listSet{}
		}
		x.byNode[node].add(list)
		list.hearsOfRoom = true
		return
	}
	x.anywhere.add(list)
	list.eachSource(func(set *podSet) { set.waiting.add(list) })
}

func (x *waitlists) remove(list *waitlist) {
	delete(x.byKey, list.key)
	list.holdCounters(-1)
	list.eachSource(func(set *podSet) { set.waiting.remove(list) })
	for _, set := range [...]*listSet{&x.evicting, &x.anywhere, &x.needingRoom, &x.contested} {
		set.remove(list)
	}
	if node := list.onlyNode(); node != "" {
		if x.byNode[node].remove(list); len(x.byNode[node].lists) == 0 {
			delete(x.byNode, node)
		}
	}
	list.open, list.everywhere = nil, false
}

func (x *waitlists) needRoom(list *waitlist) {
	if !list.hearsOfRoom {
		list.hearsOfRoom = true
		x.needingRoom.add(list)
	}
}

// holdCounters keeps the counters of the checks from being trimmed, or with -1 stops.
func (o *obstacles) holdCounters(delta int) {
	for i := range o.checks {
		for _, c := range [...]*counter{o.checks[i].anyCounter(), o.checks[i].exempted} {
			if c != nil {
				c.users += delta
			}
		}
	}
	for _, t := range o.ties {
		t.counter.users += delta
	}
}

func (o *obstacles) eachSource(visit func(*podSet)) {
	for i := range o.checks {
		if c := &o.checks[i]; c.counts() {
			visit(c.anyCounter().pods)
		}
	}
	for _, s := range o.untested {
		visit(s.pods)
	}
	for _, t := range o.ties {
		visit(t.counter.pods)
	}
}

// podsChanged notes that a set has gained a pod on a node, or with -1 lost a pod or a guard.
func (q *Queue) podsChanged(set *podSet, slot int, delta int32) {
	if q.muted || len(set.waiting.lists) == 0 {
		return
	}
	if len(set.fell)+len(set.rose) == 0 {
		q.lists.changedSets = append(q.lists.changedSets, set)
	}
	if delta > 0 {
		set.rose.Put(slot, true)
	} else {
		set.fell.Put(slot, true)
	}
}

// roomOn notes that a pod has left a node, or that a rule no longer counts it or is carried by it.
func (q *Queue) roomOn(slot int) {
	if !q.muted && len(q.lists.byKey) > 0 {
		q.lists.freed.Put(slot, true)
	}
}

// nodesChanged notes that some nodes were edited, or that their domain has lost a node.
func (q *Queue) nodesChanged(nodes bitset.Sparse) {
	if q.backlog = nil; len(q.lists.byKey) > 0 {
		q.lists.edited.PutAll(nodes, true)
		q.work.addVisits(len(nodes))
	}
}

// victimsChanged follows a change to which pods may be evicted.
func (q *Queue) victimsChanged() {
	if !q.muted {
		for _, list := range q.lists.evicting.lists {
			q.openAll(list)
		}
	}
}

// untestedChanged follows a change that may lift any rule of placed pods.
func (q *Queue) untestedChanged() {
	q.work.addVisits(len(q.lists.anywhere.lists))
	for _, list := range q.lists.anywhere.lists {
		if list.untested != nil {
			q.openAll(list)
		}
	}
}

// holdChanged follows a change after which a hold may keep fewer pods out.
func (q *Queue) holdChanged(h *Hold) {
	const most = 64 // A member that no longer leads never delivers them.
	if len(q.lists.byKey) == 0 || slices.Contains(q.lists.changedHolds, h) {
		return
	}
	if q.lists.changedHolds = append(q.lists.changedHolds, h); len(q.lists.changedHolds) == most {
		q.deliverHolds()
	}
}

func (q *Queue) deliverHolds() {
	x := &q.lists
	for _, h := range x.changedHolds {
		x.freed.PutAll(q.holds.slotsOf(h), true)
	}
	x.changedHolds = nil
	q.work.addVisits(len(x.anywhere.lists))
	for _, list := range x.anywhere.lists {
		if list.heldBeyondNodes() {
			q.openAll(list)
		}
	}
}

// refreshShares catches up with the changes to what namespaces use.
func (q *Queue) refreshShares() {
	if q.accounts.refreshShares(&q.awake) {
		q.rollCall.numbered = false
		for _, list := range q.lists.contested.lists {
			q.markStale(list)
		}
	}
}

// wakePreemptors takes the classes that may evict out of their lists.
func (q *Queue) wakePreemptors() {
	var classes []*class
	for _, list := range q.lists.evicting.lists {
		list.each(func(c *class) { classes = append(classes, c) })
	}
	for _, c := range classes {
		q.wake(c)
	}
}

// deliver opens to each list the nodes where the changes since the last call could help it.
func (q *Queue) deliver() {
	x := &q.lists
	q.refreshShares()
	for _, a := range q.accounts.eased {
		q.deliverQuota(a)
	}
	if q.accounts.eased = q.accounts.eased[:0]; x.changedHolds != nil {
		q.deliverHolds()
	}
	// The floors come first, since the tests of single nodes depend on them.
	for _, set := range x.changedSets {
		q.openIfFloorRose(set.waiting.lists, false)
	}
	if len(x.edited) > 0 {
		q.openIfFloorRose(x.anywhere.lists, true)
	}
	for _, set := range x.changedSets {
		q.deliverCounts(set)
		set.fell, set.rose = set.fell[:0], set.rose[:0]
	}
	q.deliverNodes(x.edited, &x.anywhere)
	q.deliverNodes(x.freed, &x.needingRoom)
	for _, list := range x.stale {
		if list.stale = false; list.isOpen() {
			q.offerNext(list)
		}
	}
	clear(x.changedSets)
	clear(x.stale)
	x.changedSets, x.stale, x.edited, x.freed = x.changedSets[:0], x.stale[:0], x.edited[:0], x.freed[:0]
}

// openIfFloorRose is for spreads. Their domains may change with any node.
func (q *Queue) openIfFloorRose(lists []*waitlist, nodesChanged bool) {
	q.work.addVisits(len(lists))
	for _, list := range lists {
		if list.floorRose() || nodesChanged && list.untested != nil {
			q.openAll(list)
		}
	}
}

func (q *Queue) deliverNodes(nodes bitset.Sparse, to *listSet) {
	if len(nodes) == 0 {
		return
	}
	for _, list := range to.lists {
		q.openNodes(list, nodes)
	}
	if len(q.lists.byNode) == 0 {
		return
	}
	for slot := range nodes.All() {
		h := q.nodes.hosts.items[slot]
		if q.work.addVisits(1); h != nil && q.lists.byNode[h.Name()] != nil {
			for _, list := range q.lists.byNode[h.Name()].lists {
				q.openNodes(list, bitset.Only(slot))
			}
		}
	}
}

func (q *Queue) deliverCounts(set *podSet) {
	fell, rose := domainsOf{nodes: set.fell}, domainsOf{nodes: set.rose}
	for _, list := range set.waiting.lists {
		q.work.addVisits(1 + (len(list.checks)+len(list.untested))/wordsPerVisit)
		if slices.ContainsFunc(list.untested, func(s source) bool { return s.pods == set && (s.rises || len(set.fell) > 0) }) {
			q.openAll(list)
		}
		for _, t := range list.ties {
			if t.counter.pods == set {
				q.openNodes(list, fell.in(t.counter.topology))
			}
		}
		for i := range list.checks {
			switch c := &list.checks[i]; {
			case !c.counts() || c.anyCounter().pods != set:
			case c.kind != v1.Cause_KIND_AFFINITY:
				q.openNodes(list, fell.in(c.anyCounter().topology))
			case len(set.fell) > 0 && c.mayBeWaived():
				q.openAll(list)
			default:
				q.openNodes(list, rose.in(c.counter.topology))
			}
		}
	}
}

// domainsOf widens some nodes to their domains, once for each topology.
type domainsOf struct {
	nodes   bitset.Sparse
	widened map[*topology]bitset.Sparse
}

func (x *domainsOf) in(t *topology) bitset.Sparse {
	if t.perNode() || len(x.nodes) == 0 {
		return x.nodes
	}
	if nodes, known := x.widened[t]; known {
		return nodes
	}
	nodes := make(bitset.Set, len(t.labeled))
	for slot := range x.nodes.All() {
		// The node may have gone before the topology was made.
		if t.work.addVisits(1); t.labeled.Has(slot) && !nodes.Has(slot) {
			nodes.Include(t.domainOf[slot].nodes)
		}
	}
	if x.widened == nil {
		x.widened = map[*topology]bitset.Sparse{}
	}
	x.widened[t] = nodes.Sparse()
	return x.widened[t]
}

// AnyPostponed reports whether any search has been put off by Scheduler.Postpone.
func (q *Queue) AnyPostponed() bool { return len(q.postponed) > 0 }

// WakePostponed wakes the class that has been postponed longest, of which there must be
// one. It returns its first pod, or nil if it has none left.
func (q *Queue) WakePostponed() *Pod {
	c := q.postponed[0]
	c.postponed, q.postponed = false, q.postponed[1:]
	if q.classes[c.key] != c {
		return nil
	}
	q.wake(c)
	return c.pods[0]
}

// Wake makes a pending pod worth a try.
func (q *Queue) Wake(p *Pod) { q.wake(p.class) }

func (q *Queue) wake(c *class) {
	if q.leaveList(c); q.backlog != nil && !q.awake.has(c) {
		q.backlog.classes = append(q.backlog.classes, c)
	}
	q.awake.add(c)
}

// mute keeps changes from waking any class, and returns the way to end that.
func (q *Queue) mute() (unmute func()) {
	was := q.muted
	q.muted = true
	return func() { q.muted = was }
}

// pairChanged follows a pod coming or going that may be a copy or its original. A waiting
// original ignores its copy, and so changes class. Neither is evicted while the other
// exists.
func (q *Queue) pairChanged(p *Pod) {
	if p.Replaces.GetKeep() || len(q.pods.replacers) > 0 && q.pods.replacers[p.ID] != nil {
		q.victimsChanged()
	}
	if !p.Replaces.GetKeep() {
		return
	}
	if original := q.pods.Replaced(p); original != nil && original.class != nil {
		q.remove(original)
		q.enqueue(original)
	}
}
