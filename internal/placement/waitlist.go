package placement

import (
	"github.com/schedd-project/schedd/internal/bitset"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A waitlist is the sleeping classes that have the same obstacles, whatever they ask for and
// whatever other rules they have. When a node is opened to it, one test of the obstacles
// speaks for them all, and they take turns for as long as the node has room. So a release
// wakes no more classes than it can serve.
type waitlist struct {
	key string
	obstacles
	sections
	// floors has the floor of each check that is a spread, as it was last seen.
	floors []int32
	// hearsOfRoom says that every node which loses a pod is opened to it.
	hearsOfRoom bool

	// open has the nodes where a class may have come to fit. With everywhere, it is yet to be
	// filled with all nodes. narrowed says that the node selectors have been applied to it.
	open                 bitset.Sparse
	everywhere, narrowed bool
	// openings counts the times that nodes were added.
	openings uint64
	// offered is the class that stands for the list among the awake. None before it fits.
	offered *class
	// stale says that offered is to be found again.
	stale bool
}

// visitsPerTreeChange is the cost of adding a class to a large list, or taking it out.
const visitsPerTreeChange = 50

// join puts a class that has just failed a try to sleep.
func (q *Queue) join(c *class, o obstacles, need footprint, shortOfRoom bool) {
	o.forGangs = c.key.gang != 0
	key := o.key()
	q.work.addVisits(visitsPerChange + len(key)/wordsPerVisit)
	pods := c.pods[:1]
	if o.forGangs {
		pods = c.pods
	}
	if c.list == nil || c.list.key != key {
		q.leaveList(c)
		q.awake.remove(c)
		list := q.lists.byKey[key]
		if list == nil {
			list = &waitlist{key: key, obstacles: o, sections: sections{byAccount: map[*Account]*section{}}}
			list.floorRose()
			q.lists.add(list)
		}
		need.applicant = q.holds.applicantOf(pods[0])
		for _, p := range pods[1:] {
			need.applicant = need.orBetter(q.holds.applicantOf(p))
		}
		c.need = need
		q.putIn(c, list)
	}
	for _, p := range pods {
		// Whether a quota was in the way of a search is not known.
		if a := p.template.account; a.quota != nil && (o.forGangs || !a.takes(p.Spec.Requests)) {
			a.refuse(c.section)
		}
	}
	if q.pass(c); shortOfRoom {
		q.lists.needRoom(c.list)
	}
}

// pass ends the turn of a class that is in a list.
func (q *Queue) pass(c *class) {
	if c.triedAt = c.list.openings; c.list.offered == c {
		q.markStale(c.list)
	}
}

func (q *Queue) putIn(c *class, list *waitlist) {
	list.add(c)
	q.markStale(list)
	q.work.addVisits(visitsPerTreeChange)
}

func (q *Queue) takeOut(c *class) {
	list := c.list
	if list.offered == c {
		q.awake.remove(c)
		list.offered = nil
		q.markStale(list)
	}
	list.remove(c)
	q.work.addVisits(visitsPerTreeChange)
}

func (q *Queue) leaveList(c *class) {
	if list, section := c.list, c.section; list != nil {
		q.takeOut(c)
		if section.dropIfEmpty(); list.size == 0 {
			q.lists.remove(list)
		}
	}
}

func (list *waitlist) isOpen() bool { return list.everywhere || len(list.open) > 0 }

func (q *Queue) markStale(list *waitlist) {
	if !list.stale && list.isOpen() {
		list.stale, q.lists.stale = true, append(q.lists.stale, list)
	}
}

// maxOpenWords keeps thousands of lists from each having a copy of a large set of nodes.
const maxOpenWords = 128

// openNodes gives a list's classes their turns on some nodes.
func (q *Queue) openNodes(list *waitlist, nodes bitset.Sparse) {
	switch q.work.addVisits(1 + len(nodes)/wordsPerVisit); {
	case len(nodes) == 0:
	case len(nodes) > maxOpenWords:
		q.openAll(list)
	case nodes.Single() && !q.mayUse(list, nodes.First()):
		// This is how most lists hear of most releases.
	default:
		q.restart(list)
		list.open.PutAll(nodes, true)
		q.markStale(list)
	}
}

func (q *Queue) openAll(list *waitlist) {
	q.work.addVisits(1)
	q.restart(list)
	list.open, list.everywhere = nil, true
	q.markStale(list)
}

func (q *Queue) restart(list *waitlist) {
	list.openings, list.narrowed = list.openings+1, false
	if q.backlog != nil && !list.isOpen() {
		q.backlog.lists = append(q.backlog.lists, list)
	}
}

func (list *waitlist) untried(c *class) bool { return c.triedAt != list.openings }

// offerNext offers the next class of a list, with no look at whether it fits. That is put off
// until its turn, by when the room is mostly gone.
func (q *Queue) offerNext(list *waitlist) {
	if len(list.active) > 1 && list.open.Single() && !list.everywhere && !q.mayUse(list, list.open.First()) {
		q.offer(list, nil)
		return
	}
	q.work.addVisits(visitsPerLookup)
	q.offer(list, list.earliest(q.accounts, func(c *class) *class { return c }))
}

// offer makes a class stand for its list among the awake, or with nil closes the list.
func (q *Queue) offer(list *waitlist, c *class) {
	if list.offered != c {
		if q.work.addVisits(visitsPerLookup); list.offered != nil {
			q.awake.remove(list.offered)
		}
		if list.offered = c; c != nil {
			q.awake.add(c)
		}
	}
	if c != nil {
		if len(list.active) > 1 {
			q.lists.contested.add(list)
		}
		return
	}
	q.lists.contested.remove(list)
	// Whatever is left open may lack nothing but room.
	if list.isOpen() {
		q.lists.needRoom(list)
	}
	list.open, list.everywhere = nil, false
}

// firstThatMayFit returns the first class of a list that is within its quota and has room on an open node
// which the obstacles let in, or nil. Once Work.Visits has passed until, any class may.
func (q *Queue) firstThatMayFit(list *waitlist, until int) *class {
	q.narrow(list)
	fitsIn := func(s *section) func(*footprint) bool {
		return func(need *footprint) bool {
			return q.work.Visits() > until || q.withinQuota(s, need) && q.hasRoom(list, need, s.line)
		}
	}
	if c := list.offered; fitsIn(c.section)(&c.need) {
		return c
	}
	var refused []*section
	first := list.earliest(q.accounts, func(c *class) *class {
		s := c.section
		if !q.withinQuota(s, &s.classes.least) {
			refused = append(refused, s)
			return nil
		}
		return s.classes.firstFrom(c.queueKey, fitsIn(s), list.untried)
	})
	for _, s := range refused {
		list.active.remove(s)
	}
	if first == nil && list.isOpen() {
		list.tighten()
	}
	return first
}

// hasRoom reports whether an open node that the obstacles let in has room for some need of a line,
// and is not held against it.
func (q *Queue) hasRoom(list *waitlist, need *footprint, l *line) (found bool) {
	var closed []int
	for slot := range list.open.All() {
		if h := q.nodes.hosts.items[slot]; !q.mayUse(list, slot) {
			closed = append(closed, slot)
		} else if found = q.roomFor(list, h).Fits(need.requests) && (list.pair != nil || !q.holds.keepsOut(h, need, l, list.ties)); found {
			break
		}
	}
	for _, slot := range closed {
		list.open.Put(slot, false)
	}
	// For one gang alone, its search is as quick a way to tell.
	return found && (need.pods == 1 || list.size == 1 || q.mayTakeGang(list, *need))
}

// narrow applies a list's node selectors to its open nodes, if those are many.
func (q *Queue) narrow(list *waitlist) {
	if list.everywhere {
		list.open, list.everywhere = q.nodes.all.Sparse(), false
	}
	if !list.narrowed && len(list.open) > 0 && !list.open.Single() {
		for i := range list.checks {
			if f := list.checks[i].filter; f != nil {
				list.open.And(q.nodes.passing(f).nodes())
			}
		}
		q.work.addVisits((1 + len(list.checks)) * len(list.open) / wordsPerVisit)
	}
	list.narrowed = true
}

// mayUse reports whether the obstacles let in a node, and the smallest class has room there.
func (q *Queue) mayUse(list *waitlist, slot int) bool {
	h := q.nodes.hosts.items[slot]
	if q.work.addVisits(1); h == nil || h.Lost() || len(list.active) == 0 {
		return false
	}
	fits := q.roomFor(list, h).Fits(list.least.requests)
	if !fits && list.hearsOfRoom {
		return false
	}
	for i := range list.checks {
		if c := &list.checks[i]; q.refusesWaiter(c, list.floors[i], h) && !q.mayClear(list, c, h) {
			return false
		}
	}
	q.lists.needRoom(list)
	return fits
}

// refusesWaiter is decision.refuses for a check that has outlived its decision.
func (q *Queue) refusesWaiter(c *check, floor int32, h *host) bool {
	return c.ready() && c.refuses(c.waitersThreshold(floor), h, q.work)
}

// ready reports whether the check has the counters that it needs. Only a decision fills any.
func (c *check) ready() bool { return c.guard == nil || c.guard.prepared() }

// waitersThreshold is decision.threshold, given the floor if the check is a spread.
func (c *check) waitersThreshold(floor int32) int64 {
	switch {
	case c.hasCeiling():
		return int64(floor) + int64(c.Bound) + 1 - int64(c.self)
	case c.kind == v1.Cause_KIND_AFFINITY && !c.mayBeWaived():
		return int64(c.Bound)
	default:
		return 0
	}
}

// mayBeWaived is decision.isFirstOfItsKind, as far as one affinity can tell.
func (t *term) mayBeWaived() bool { return t.self == 1 && t.net().empty() }

// floorRose notes the floors of a list's spreads, and reports whether any has risen.
func (list *waitlist) floorRose() (rose bool) {
	list.floors = resized(list.floors, len(list.checks))
	for i := range list.checks {
		if c := &list.checks[i]; c.kind == v1.Cause_KIND_SPREAD {
			floor := c.floor(c.Spread.GetMinDomains())
			rose, list.floors[i] = rose || floor > list.floors[i], floor
		}
	}
	return rose
}
