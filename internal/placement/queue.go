package placement

import (
	"cmp"
	"container/heap"
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The Queue holds pending pods in classes. The pods of a class fit the same
// nodes, so one failed try speaks for all of them. A gang is one class.
//
// A class falls asleep only by failing a try, and then joins the waitlist of those that
// the same rules stand in the way of. The invariant is that a sleeping class fits nowhere,
// except on the nodes that have been opened to its list since. Every change to the state
// opens the nodes where it could help, be it a decision, a rollback or a committed fact.
// So nothing here needs undoing, and a member that has never led has every class awake.
type Queue struct {
	work      *Work
	catalog   *Catalog
	nodes     *NodeIndex
	accounts  *AccountIndex
	templates *templateIndex
	pods      *PodIndex
	tasks     *TaskIndex
	rules     *ruleIndex
	holds     *HoldIndex
	version   *uint64 // the indexer's

	classes map[classKey]*class
	// awake has the classes that are in no waitlist, and the next of each open list.
	awake    awakeClasses
	lists    waitlists
	rollCall rollCall
	// postponed is the classes that sleep untried: the one exception to the invariant.
	postponed   []*class
	gangResults map[uint64]GangResult
	backlog     *backlog // nil until needed

	// muted is set while changes are made only to be undone at once.
	muted bool
}

func newQueue(x *indexer) *Queue {
	return &Queue{
		work: x.work, catalog: x.catalog, nodes: x.nodes, templates: x.templates, pods: x.pods, tasks: x.tasks, rules: x.rules, version: &x.version,
		accounts: x.accounts, holds: x.holds, rollCall: rollCall{byKey: map[stretchKey]*stretch{}},
		classes: map[classKey]*class{}, gangResults: map[uint64]GangResult{},
		lists: waitlists{byKey: map[string]*waitlist{}, byNode: map[string]*listSet{}},
	}
}

// A class is the pending pods with one classKey, which sleep and wake together.
type class struct {
	key classKey
	// These are those of its oldest pod. The account is nil unless it has a weight or a quota.
	queueKey QueueKey
	line     *line
	account  *Account
	pods     podHeap
	index    int // in its line's heap
	// postponed says that it is in Queue.postponed.
	postponed bool
	// guardsSeen is the serial of the last guard that all its pods' keys take in.
	guardsSeen uint64

	// list is the one that it sleeps in, if any, and triedAt that list's openings when it failed.
	list    *waitlist
	section *section
	triedAt uint64
	treeNode

	reason ReasonCache
}

// A classKey is equal for pods that fit the same nodes.
type classKey struct {
	gang     uint64
	template *template
	// byName says how the rules and guards that look at names bear on the pod.
	byName         string
	pin, domain    string
	replaces, copy uint64
	// successor is the pod's id, if there are outgoing tasks that it need not make room for.
	successor uint64
	// holder is the pod's id, if it holds room.
	holder     uint64
	overstayed bool
}

func (q *Queue) classKey(p *Pod) classKey {
	if p.Gang != 0 {
		return classKey{gang: p.Gang}
	}
	key := q.ownKey(p)
	if q.holds.Of(p) != nil {
		key.holder = p.ID
	}
	return key
}

// ownKey is the key that a pod would have outside any gang.
func (q *Queue) ownKey(p *Pod) classKey {
	key := classKey{template: p.template, pin: p.Pin, domain: p.Domain, replaces: p.Replaces.GetId(), overstayed: p.Overstayed}
	if copied := q.pods.Replacer(p); copied != nil && copied.Replaces.GetKeep() {
		key.copy = copied.ID
	}
	if q.tasks.outgoingFor[podName{p.Namespace, p.Name}] != nil {
		key.successor = p.ID
	}
	var byName []byte
	// Binding the rules is left to the first try if it can be, since a change may requeue every pod.
	var rules []model.BoundRule
	if q.templates.reads(p.template).Names {
		rules = q.templates.bindingOf(p.template).Rules
	}
	for i := range rules {
		if r := &rules[i]; r.NamesPods && !r.Soft {
			labels := q.pods.labelsOf(p)
			byName = append(strconv.AppendBool(byName, r.AppliesTo(labels)), byte(r.Self(labels)))
			q.work.addVisits(r.Counted.Cost())
		}
	}
	for _, g := range q.rules.guardsNaming(p) {
		if byName = strconv.AppendUint(append(byName, ' '), g.serial, 36); g.exceptions != nil {
			byName = append(byName, model.ExceptionFor(g.exceptKey, q.pods.labelsOf(p)).String()...)
		}
	}
	key.byName = string(byName)
	return key
}

func (q *Queue) enqueue(p *Pod) {
	key, account := q.classKey(p), p.template.account
	c := q.classes[key]
	isNew := c == nil
	if isNew {
		c = &class{key: key, index: notInHeap, guardsSeen: q.rules.lastGuard}
		q.classes[key] = c
	}
	p.class = c
	heap.Push(&c.pods, p)
	account.pending++
	q.rollCall.add(stretchOf(account.line, q.keyOf(p)), p.ID)
	if q.work.addVisits(visitsPerLookup); isNew {
		q.follow(c, q.keyOf(p))
		q.wake(c)
		return
	}
	// A hold may let in an older pod than the one that failed.
	if c.pods[0] == p && q.holds.Len() > 0 && !q.muted {
		q.wake(c)
	}
	if q.membersChanged(c); q.backlog != nil && key.gang == 0 && q.backlog.due(p) {
		q.backlog.pods = append(q.backlog.pods, p)
	}
}

func (q *Queue) membersChanged(c *class) {
	// A gang that has gained or lost a pod may have a solution now.
	if c.key.gang != 0 && !q.muted {
		q.wake(c)
	}
	switch key, list := q.keyOf(c.pods[0]), c.list; {
	case key == c.queueKey:
	case list == nil:
		q.awake.remove(c)
		q.follow(c, key)
		q.awake.add(c)
	default:
		q.takeOut(c)
		q.follow(c, key)
		q.putIn(c, list)
	}
}

func (q *Queue) remove(p *Pod) {
	c, account := p.class, p.template.account
	p.class = nil
	account.pending--
	q.rollCall.remove(stretchOf(account.line, q.keyOf(p)), p.ID)
	if q.work.addVisits(visitsPerLookup); len(c.pods) > 1 {
		heap.Remove(&c.pods, int(p.index))
		q.membersChanged(c)
		return
	}
	q.leaveList(c)
	q.awake.remove(c)
	delete(q.classes, c.key)
}

// requeue keeps the pending pods of some templates out of the queue while a change is made to what files them.
func (q *Queue) requeue(templates []*template, change func()) {
	for _, t := range templates {
		for _, p := range t.pending {
			q.remove(p)
		}
	}
	change()
	for _, t := range templates {
		for _, p := range t.pending {
			q.enqueue(p)
		}
	}
}

// split takes out of a class the pods that a guard, newer than the class, tells apart by
// name. That is put off until such a guard stands in the class's way, since most never do.
func (q *Queue) split(c *class) {
	c.guardsSeen = q.rules.lastGuard
	for _, p := range slices.Clone(c.pods) {
		if q.classKey(p) != c.key {
			q.remove(p)
			q.enqueue(p)
		}
	}
}

// NextPriority returns the priority of the first pending pod that is worth a try.
func (q *Queue) NextPriority() (priority int32, ok bool) {
	if c := q.first(); c != nil {
		return c.queueKey.Priority, true
	}
	return 0, false
}

// GoesFirst reports whether a pod that is not stored yet goes before every pending pod that is worth a try.
func (q *Queue) GoesFirst(p *Pod) bool {
	c := q.first()
	return c == nil || CompareWaiting(q.TurnOf(p), c.turn()) < 0
}

// maxSiftingVisits is how long first looks for a class that is likely to fit. After that a
// try in vain is the lesser evil, since the caller can stop between tries.
const maxSiftingVisits = 100_000

// first returns the first class that is worth a try, or nil.
func (q *Queue) first() *class {
	q.deliver()
	for until := q.work.Visits() + maxSiftingVisits; ; {
		c := q.awake.first()
		if c == nil || c.list == nil || q.work.Visits() > until {
			return c
		}
		// Earlier classes may have taken the room that opened its list.
		list := c.list
		if q.offer(list, q.firstThatMayFit(list, until)); list.offered == c {
			return c
		}
	}
}

// GangOf returns the pods of a pending pod's gang, oldest first.
func (q *Queue) GangOf(p *Pod) []*Pod {
	q.work.addVisits(visitsPerCount * len(p.class.pods))
	return slices.SortedFunc(slices.Values(p.class.pods), func(a, b *Pod) int { return cmp.Compare(a.ID, b.ID) })
}

// HasGang reports whether any pod waits in a gang.
func (q *Queue) HasGang(gang uint64) bool { return q.classes[classKey{gang: gang}] != nil }

// GangSize returns how many pods wait in a gang.
func (q *Queue) GangSize(gang uint64) int {
	if c := q.classes[classKey{gang: gang}]; c != nil {
		return len(c.pods)
	}
	return 0
}

// A GangResult is how the last search for a waiting gang failed. It is not replicated.
type GangResult struct {
	Search v1.PlaceResponse_Search
	// Obstacle says which quota it would pass, or where placing its pods one by one fails.
	Obstacle string
	// Namespaces is those whose pods Obstacle may name.
	Namespaces []string

	// hopeless is what Scheduler.Hopeless found, and judgedAt one more than the version then.
	hopeless bool
	judgedAt uint64
}

// GangResult returns what is known of a waiting gang, or the zero value.
func (q *Queue) GangResult(gang uint64) GangResult { return q.gangResults[gang] }

// SetGangResult records why a gang waits. The zero value forgets that.
func (q *Queue) SetGangResult(gang uint64, result GangResult) {
	if q.gangResults[gang] = result; result.Obstacle == "" {
		delete(q.gangResults, gang)
	}
}
