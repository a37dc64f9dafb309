package placement

import (
	"cmp"
	"container/heap"
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The Queue holds pending pods in classes. The pods of a class fit the same
// nodes, so one failed try speaks for all of them. A gang is one class.
//
// The invariant is that a sleeping class fits nowhere. A class falls asleep only
// by failing a try, and then listens to just the counters and resources that
// were in its way. Every change to the state wakes those it could help, be it a
// decision, a rollback or a committed fact. So nothing here needs undoing, and a
// member that has never led has every class awake.
type Queue struct {
	templates *templateIndex
	pods      *PodIndex
	rules     *ruleIndex

	classes map[string]*class
	awake   classHeap
	// listening is the classes that have failed a try and not been woken for
	// every node since.
	listening classSet
	// rooms has those of them that lacked only resources on some node.
	rooms roomIndex
	// preempting is those of them whose pods may evict others.
	preempting classSet
	// postponed is the classes that sleep untried: the one exception to the invariant.
	postponed   []*class
	gangResults map[uint64]GangResult
	// muted is set while changes are made only to be undone at once.
	muted bool
}

func newQueue(templates *templateIndex, pods *PodIndex, rules *ruleIndex) *Queue {
	return &Queue{
		templates: templates, pods: pods, rules: rules, classes: map[string]*class{}, gangResults: map[uint64]GangResult{},
		rooms: roomIndex{byKey: map[roomKey]*roomList{}, byNode: map[string][]*roomList{}},
	}
}

// A class is the pending pods with one classKey, which sleep and wake together.
type class struct {
	key      string
	queueKey QueueKey // of its oldest pod
	pods     podHeap
	index    [2]int // by heapKind
	// postponed says that it is in Queue.postponed.
	postponed bool

	sources []*podSet // those it listens to
	room    *roomList // the one it is in, if any
	// binding is that of its last try. With anyNode, a change to a node that it does
	// not select or fit on could help too.
	binding *model.Binding
	anyNode bool

	reason ReasonCache
}

type classSet map[*class]struct{}

func (set *classSet) add(c *class) {
	if *set == nil {
		*set = classSet{}
	}
	(*set)[c] = struct{}{}
}

// classKey is equal for pods that fit the same nodes: they have the same hard
// rules, count for the same ones of them, and are bound by the same guards.
func (q *Queue) classKey(p *Pod) []byte {
	if p.Gang != 0 {
		return []byte(gangKey(p.Gang))
	}
	b := q.templates.bindingOf(p.template)
	key := append(make([]byte, 0, len(b.FeasibilityKey)+64), b.FeasibilityKey...)
	key = strconv.AppendInt(append(key, 0), int64(p.Spec.Priority()), 10)
	key = append(append(append(key, 0), p.Pin...), 0)
	key = strconv.AppendUint(append(append(key, p.Domain...), 0), p.Replaces.GetId(), 10)
	if copied := q.pods.Replacer(p); copied != nil && copied.Replaces.GetKeep() {
		key = strconv.AppendUint(append(key, '+'), copied.ID, 10)
	}
	if p.Spec.Object.GetPreempt() {
		key = strconv.AppendBool(strconv.AppendQuote(key, p.Spec.Object.GetVictims()), p.Spec.Object.GetPreemptWithinNamespace())
	}
	if p.Overstayed {
		key = append(key, '!')
	}
	labels := q.pods.labelsOf(p)
	for i := range b.Rules {
		if r := &b.Rules[i]; !r.Soft {
			key = append(strconv.AppendBool(key, r.AppliesTo(labels)), byte(r.Self(labels)))
		}
	}
	var guards []*guard
	for _, set := range q.rules.podSetsOf(p) {
		for _, c := range set.counters {
			guards = append(guards, c.guards...)
		}
	}
	slices.SortFunc(guards, func(a, b *guard) int { return cmp.Compare(a.serial, b.serial) })
	for _, g := range guards {
		if key = strconv.AppendUint(append(key, ' '), g.serial, 36); g.exceptKey != "" {
			key = append(key, model.ExceptionFor(g.exceptKey, labels).String()...)
		}
	}
	return key
}

func (q *Queue) enqueue(p *Pod) {
	key := q.classKey(p)
	c := q.classes[string(key)]
	isNew := c == nil
	if isNew {
		c = &class{key: string(key), queueKey: p.QueueKey(), index: [2]int{notInHeap, notInHeap}}
		q.classes[c.key] = c
	}
	p.class = c
	heap.Push(&c.pods, p)
	if isNew {
		q.awake.add(c)
	} else {
		q.membersChanged(c)
	}
}

func (q *Queue) membersChanged(c *class) {
	c.queueKey = c.pods[0].QueueKey()
	if q.awake.fix(c); c.room != nil {
		c.room.untried.fix(c)
	}
	// A gang that has gained or lost a pod may have a solution now.
	if c.pods[0].Gang != 0 && !q.muted {
		q.wake(c)
	}
}

func (q *Queue) remove(p *Pod) {
	c := p.class
	p.class = nil
	if len(c.pods) > 1 {
		heap.Remove(&c.pods, int(p.index))
		q.membersChanged(c)
		return
	}
	q.awake.remove(c)
	q.stopListening(c)
	delete(q.classes, c.key)
}

// splitClasses requeues the pending pods that a new guard selects, since it may
// bind only some of a class.
func (q *Queue) splitClasses(guarded selector.Selector) {
	if len(q.classes) == 0 {
		return
	}
	for _, p := range slices.Collect(q.pods.Select(guarded, Pending)) {
		if p.class != nil && p.Gang == 0 {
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

// first returns the first class that is worth a try, or nil.
func (q *Queue) first() *class {
	q.rooms.wakeFirst(&q.awake)
	for {
		c := q.awake.first()
		// Earlier classes may have taken the room that woke this one.
		if _, listens := q.listening[c]; !listens || c.room.hasRoom() {
			return c
		}
		q.awake.remove(c)
	}
}

// gangKey is the key of a gang's class. Other keys start with a quote.
func gangKey(gang uint64) string { return strconv.FormatUint(gang, 10) }

// GangOf returns the pods of a pending pod's gang, oldest first.
func (q *Queue) GangOf(p *Pod) []*Pod {
	return slices.SortedFunc(slices.Values(p.class.pods), func(a, b *Pod) int { return cmp.Compare(a.ID, b.ID) })
}

// HasGang reports whether any pod waits in a gang.
func (q *Queue) HasGang(gang uint64) bool { return q.classes[gangKey(gang)] != nil }

// A GangResult is how the last search for a waiting gang failed. It is not replicated.
type GangResult struct {
	Search v1.PlaceResponse_Search
	Reason string
	// Namespaces is those whose pods Reason may name.
	Namespaces []string
}

// GangResult returns what is known of a waiting gang, or the zero value.
func (q *Queue) GangResult(gang uint64) GangResult { return q.gangResults[gang] }

// SetGangResult records why a gang waits. The zero value forgets that.
func (q *Queue) SetGangResult(gang uint64, result GangResult) {
	if q.gangResults[gang] = result; result.Reason == "" {
		delete(q.gangResults, gang)
	}
}
