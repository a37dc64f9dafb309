package placement

import (
	"container/heap"
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/selector"
)

// The queue holds pending pods in classes. The pods of a class fit the same
// nodes, so one failed try speaks for all of them.
//
// The invariant is that a sleeping class fits nowhere. A class falls asleep only
// by failing a try, and then listens to just the counters and resources that
// were in its way. Every change to the state wakes those it could help, be it a
// decision, a rollback or a committed fact. So nothing here needs undoing, and a
// member that has never led has every class awake.
type queue struct {
	classes map[string]*class
	awake   classHeap
	// listening is the classes that have failed a try and not been woken for
	// every node since.
	listening classSet
	// shortOfRoom is those of them that lacked only resources on some node, by
	// their requests.
	shortOfRoom map[string]*roomList
	// preempting is those of them whose pods may evict others.
	preempting classSet
	// postponed is the classes that sleep untried: the one exception.
	postponed []*class
	// verdicts has the outcome of each waiting set's last try.
	verdicts    map[uint64]Verdict
	guardSerial uint64
	failedTries int
	// muted is set while pods are set aside only to be put straight back.
	muted bool
}

type classSet map[*class]struct{}

func (set *classSet) add(c *class) {
	if *set == nil {
		*set = classSet{}
	}
	(*set)[c] = struct{}{}
}

type roomList struct {
	requests []resourceAmount
	classes  classSet
}

type class struct {
	key      string
	priority int32
	// What must come free on a node to be worth a try, and its key.
	requests    []resourceAmount
	requestsKey string
	pods        podHeap
	index       int // in queue.awake, or asleep
	postponed   bool

	sources []*podSet // those it listens to
	// binding is that of its last try. With anyNode, a change to a node that it does
	// not select or fit on could help too.
	binding *binding
	anyNode bool
	// roomOn is where resources came free, if it is awake yet still listening:
	// only these nodes can have started to fit.
	roomOn []*host

	reason        string
	reasonVersion uint64
}

const (
	asleep = -1
	// maxRoomHints bounds class.roomOn; past it a full try is as cheap.
	maxRoomHints = 32
)

func newQueue() queue {
	return queue{classes: map[string]*class{}, shortOfRoom: map[string]*roomList{}, verdicts: map[uint64]Verdict{}}
}

// classKey is equal for pods that fit the same nodes: they have the same hard
// rules, count for the same ones of them, and are bound by the same guards.
func (s *State) classKey(p *Pod) []byte {
	if p.Set != 0 {
		return []byte(setKey(p.Set))
	}
	b := s.bindingOf(p.template)
	key := append(make([]byte, 0, len(b.feasibilityKey)+64), b.feasibilityKey...)
	key = strconv.AppendInt(append(key, 0), int64(p.Spec.Priority()), 10)
	key = append(append(append(key, 0), p.Pin...), 0)
	key = strconv.AppendUint(append(append(key, p.Domain...), 0), p.Replaces.GetId(), 10)
	if p.Spec.Object.GetPreempt() {
		key = strconv.AppendQuote(key, p.Spec.Object.GetVictims())
	}
	labels := s.labelsOf(p)
	for i := range b.rules {
		if r := &b.rules[i]; !r.soft {
			key = append(strconv.AppendBool(key, r.appliesTo(labels)), byte(r.self(labels)))
		}
	}
	var serials []uint64
	for _, set := range s.podSetsOf(p) {
		for _, c := range set.counters {
			for _, g := range c.guards {
				serials = append(serials, g.serial)
			}
		}
	}
	slices.Sort(serials)
	for _, serial := range serials {
		key = strconv.AppendUint(append(key, ' '), serial, 36)
	}
	return key
}

func (s *State) enqueue(p *Pod) {
	q, key := &s.queue, s.classKey(p)
	c := q.classes[string(key)]
	isNew := c == nil
	if isNew {
		c = &class{key: string(key), priority: p.Spec.Priority(), index: asleep}
		// A replacement also has the room of the pod it replaces, and a set may need
		// room for any of its pods, so for them any may do.
		if p.Replaces == nil && p.Set == 0 {
			c.requests, c.requestsKey = p.Spec.requests, "needs "+p.Spec.requestsKey
		}
		q.classes[c.key] = c
	}
	p.class = c
	heap.Push(&c.pods, p)
	if isNew {
		heap.Push(&q.awake, c)
	} else {
		q.membersChanged(c)
	}
}

func (q *queue) membersChanged(c *class) {
	// A set that has gained or lost a pod is another puzzle.
	if c.priority = c.pods[0].Spec.Priority(); c.pods[0].Set != 0 && !q.muted {
		q.wake(c)
	}
	if c.index != asleep {
		heap.Fix(&q.awake, c.index)
	}
}

func (q *queue) remove(p *Pod) {
	c := p.class
	p.class = nil
	if len(c.pods) > 1 {
		heap.Remove(&c.pods, int(p.index))
		q.membersChanged(c)
		return
	}
	if c.index != asleep {
		heap.Remove(&q.awake, c.index)
	}
	q.stopListening(c)
	delete(q.classes, c.key)
}

// splitClasses requeues the pending pods that a new guard selects, since it may
// bind only some of a class.
func (s *State) splitClasses(guarded selector.Selector) {
	if len(s.queue.classes) == 0 {
		return
	}
	for _, p := range slices.Collect(s.SelectPods(guarded, Pending)) {
		if p.class != nil && p.Set == 0 {
			s.queue.remove(p)
			s.enqueue(p)
		}
	}
}

// Waiting returns the priority of the first pending pod that is worth a try.
func (s *State) Waiting() (priority int32, ok bool) {
	if len(s.queue.awake) == 0 {
		return 0, false
	}
	return s.queue.awake[0].priority, true
}

// NextToPlace returns the first pending pod, by priority and age, that some node
// admits, and the best such node. It looks no lower than minPriority, and
// returns nil if there is none.
//
// A pod that is in a set, or that may evict and fits nowhere, is returned with no
// node. The caller must then search for a way, and call Sleep if it finds none,
// or else call Postpone.
func (s *State) NextToPlace(minPriority int32) (*Pod, string) {
	q := &s.queue
	for len(q.awake) > 0 && q.awake[0].priority >= minPriority {
		c := q.awake[0]
		if c.pods[0].Set != 0 {
			return c.pods[0], ""
		}
		_, onlyRoom := q.listening[c]
		// Earlier classes may have taken the room that woke this one.
		if !onlyRoom || slices.ContainsFunc(c.roomOn, func(h *host) bool { return h.stock.fits(c.requests) }) {
			node, preempts := "", c.pods[0].Spec.Object.GetPreempt()
			s.judging(c.pods[0], nil, func(d *decision) {
				if node = d.choose(); node == "" && !preempts {
					q.startListening(c)
					q.listen(c, d)
				}
			})
			if node != "" || preempts {
				return c.pods[0], node
			}
		}
		c.roomOn = nil
		heap.Pop(&q.awake)
	}
	return nil, ""
}
