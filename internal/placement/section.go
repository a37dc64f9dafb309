package placement

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
)

// A section is the classes of a waitlist that have one account, or all those whose namespaces have
// neither a weight nor a quota. Their order among themselves never changes, and one test of the
// quota speaks for them all.
type section struct {
	list    *waitlist
	account *Account // or nil
	line    *line
	classes *class // the root of their tree
	// first is the first of them. No class before next fits the list's open nodes, as of some openings.
	first, next *class
	openings    uint64
	// turn is that of first, with the share that its list last heard of.
	turn QueueKey
	// index is its place in the list's active sections, or notInHeap if its quota lets no class in.
	index int
	// serial orders sections.
	serial uint64
}

func (s *section) before(other *section) bool { return CompareWaiting(s.turn, other.turn) < 0 }

func (s *section) heapIndex() *int { return &s.index }

// sections is the classes of a waitlist. A thousand teams that wait for the same thing still have one
// list, so that a release which helps none of them costs one test.
type sections struct {
	byAccount map[*Account]*section
	active    indexedHeap[*section]
	// sharesSeen is how many of the changes to shares their turns reflect.
	sharesSeen int
	size       int
	// least is no more than any class of an active section needs. It is worked out again when all are looked at.
	least footprint
}

func (list *waitlist) add(c *class) {
	s := list.byAccount[c.account]
	if s == nil {
		s = &section{list: list, account: c.account, index: notInHeap, serial: c.queueKey.ID}
		list.byAccount[c.account] = s
	}
	s.line = c.line // An empty section may have been kept since before its namespace had a weight.
	c.list, c.section, s.classes, list.size = list, s, s.classes.with(c), list.size+1
	if s.first = s.classes.first(); s.next == nil || CompareWaiting(c.queueKey, s.next.queueKey) < 0 {
		s.next = c
	}
	list.activate(s)
}

// remove keeps a section that it empties, since the class may only be changing its place, and the
// section must still hear when its quota eases.
func (list *waitlist) remove(c *class) {
	s := c.section
	c.list, c.section, s.classes, list.size = nil, nil, s.classes.without(c), list.size-1
	if s.first = s.classes.first(); s.next == c {
		s.next = s.classes.firstFrom(c.queueKey, anyFootprint, func(*class) bool { return true })
	}
	if s.classes == nil {
		list.active.remove(s)
	} else if s.index != notInHeap {
		list.activate(s)
	}
}

func (s *section) dropIfEmpty() {
	if s.classes != nil {
		return
	}
	if delete(s.list.byAccount, s.account); s.account != nil {
		delete(s.account.refused, s)
	}
}

func anyFootprint(*footprint) bool { return true }

// activate gives a section its place among the active ones, whether it had one or not.
func (list *waitlist) activate(s *section) {
	s.turn = s.first.turn()
	list.active.put(s)
	if len(list.active) == 1 {
		list.least.copyFrom(&s.classes.least)
	} else {
		list.least.lower(&s.classes.least)
	}
}

// followShares puts the active sections in order again.
func (list *waitlist) followShares(x *AccountIndex) {
	lines, known := x.newShares.since(list.sharesSeen)
	list.sharesSeen = x.newShares.end()
	// The line of those with no weight may have any number of sections.
	if !known || len(lines) > len(list.active) || slices.Contains(lines, x.common) {
		for _, s := range list.active {
			s.turn = s.first.turn()
		}
		heap.Init(&list.active)
		x.work.addVisits(len(list.active))
		return
	}
	for _, l := range lines {
		if s := list.byAccount[l.account]; s != nil && s.index != notInHeap {
			list.activate(s)
		}
	}
	x.work.addVisits(visitsPerLookup * len(lines))
}

// each visits the classes of the active sections.
func (list *waitlist) each(visit func(*class)) {
	for _, s := range list.active {
		s.classes.each(visit)
	}
}

// peek returns the first class of a section that may be worth a try on the list's open nodes, or nil.
func (s *section) peek() *class {
	if s.openings != s.list.openings {
		s.openings, s.next = s.list.openings, s.first
	}
	if s.next != nil && !s.list.untried(s.next) {
		s.next = s.classes.firstFrom(s.next.queueKey, anyFootprint, s.list.untried)
	}
	return s.next
}

// earliest returns the first class of a list that is untried, and that next finds in its section. next
// returns a class no earlier than the one that it is given, or nil. It may close the list, which ends the search.
func (list *waitlist) earliest(x *AccountIndex, next func(*class) *class) (first *class) {
	list.followShares(x)
	list.active.walk(0, func(s *section) bool {
		if !list.isOpen() || first != nil && CompareWaiting(s.turn, first.turn()) > 0 {
			return false
		}
		x.work.addVisits(1)
		if c := s.peek(); c != nil && (first == nil || c.before(first)) {
			if s.next = next(c); s.next != nil && (first == nil || s.next.before(first)) {
				first = s.next
			}
		}
		return true
	})
	return first
}

func (list *waitlist) tighten() {
	for i, s := range list.active {
		if i == 0 {
			list.least.copyFrom(&s.classes.least)
		} else {
			list.least.lower(&s.classes.least)
		}
	}
}

// refuse notes that an account's quota has stopped a class of a section.
func (a *Account) refuse(s *section) {
	if a.refused == nil {
		a.refused = map[*section]struct{}{}
	}
	a.refused[s] = struct{}{}
}

// withinQuota reports whether a section's quota may let in a class with some need. If it does not, the
// section hears when that may have changed.
func (q *Queue) withinQuota(s *section, need *footprint) bool {
	if s.account == nil || s.list.pair != nil || s.list.evicts && q.pods.AnyBelow(s.list.priority) || s.account.takes(need.requests) {
		return true
	}
	s.account.refuse(s)
	return false
}

// deliverQuota gives the sections that an account's quota has stopped their turns again. They have
// not heard of the nodes that were opened meanwhile, so they get all.
func (q *Queue) deliverQuota(a *Account) {
	refused := slices.SortedFunc(maps.Keys(a.refused), func(x, y *section) int { return cmp.Compare(x.serial, y.serial) })
	q.work.addVisits(visitsPerLookup * len(refused))
	a.eased, a.refused = false, nil
	for _, s := range refused {
		if s.classes != nil && (s.account != a || q.withinQuota(s, &s.classes.least)) {
			s.list.activate(s)
			q.openAll(s.list)
		}
	}
}
