package placement

import (
	"container/heap"
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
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

	sources []*podSet // those it listens to
	// binding is that of its last try, and spreads says that it had a hard spread.
	binding *binding
	spreads bool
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
	return queue{classes: map[string]*class{}, shortOfRoom: map[string]*roomList{}}
}

// classKey is equal for pods that fit the same nodes: they have the same hard
// rules, count for the same ones of them, and are bound by the same guards.
func (s *State) classKey(p *Pod) []byte {
	b := s.bindingOf(p.template)
	key := append(make([]byte, 0, len(b.feasibilityKey)+64), b.feasibilityKey...)
	key = strconv.AppendInt(append(key, 0), int64(p.Spec.Priority()), 10)
	key = append(append(append(key, 0), p.Pin...), 0)
	key = strconv.AppendUint(append(append(key, p.Domain...), 0), p.Replaces.GetId(), 10)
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
		// A replacement also has the room of the pod it replaces, so any may do.
		if p.Replaces == nil {
			c.requests, c.requestsKey = p.Spec.requests, "needs "+p.Spec.requestsKey
		}
		q.classes[c.key] = c
	}
	p.class = c
	heap.Push(&c.pods, p)
	if isNew {
		heap.Push(&q.awake, c)
	} else if c.index != asleep {
		heap.Fix(&q.awake, c.index)
	}
}

func (q *queue) remove(p *Pod) {
	c := p.class
	p.class = nil
	if len(c.pods) > 1 {
		if heap.Remove(&c.pods, int(p.index)); c.index != asleep {
			heap.Fix(&q.awake, c.index)
		}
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
		if p.class != nil {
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
func (s *State) NextToPlace(minPriority int32) (*Pod, string) {
	q := &s.queue
	for len(q.awake) > 0 && q.awake[0].priority >= minPriority {
		c := q.awake[0]
		_, onlyRoom := q.listening[c]
		// Earlier classes may have taken the room that woke this one.
		if !onlyRoom || slices.ContainsFunc(c.roomOn, func(h *host) bool { return h.stock.fits(c.requests) }) {
			var node string
			s.judging(c.pods[0], nil, func(d *decision) {
				if node = d.choose(); node == "" {
					q.listen(c, d)
				}
			})
			if node != "" {
				return c.pods[0], node
			}
		}
		c.roomOn = nil
		heap.Pop(&q.awake)
	}
	return nil, ""
}

// listen subscribes a class to what stood in the way of its failed decision.
func (q *queue) listen(c *class, d *decision) {
	q.stopListening(c)
	q.listening.add(c)
	q.failedTries++
	c.binding, c.spreads = d.binding, false
	for _, check := range d.checks {
		counter := check.counter
		if check.guard != nil {
			counter = check.guard.counter
		}
		if counter == nil {
			continue
		}
		c.sources = append(c.sources, counter.pods)
		counter.pods.onFall.add(c)
		c.spreads = c.spreads || check.kind == v1.Cause_KIND_SPREAD
		if check.kind == v1.Cause_KIND_AFFINITY || check.kind == v1.Cause_KIND_SPREAD {
			counter.pods.onRise.add(c)
		}
	}
	if !d.allowed.Empty() {
		q.listenForRoom(c)
	}
}

func (q *queue) listenForRoom(c *class) {
	list := q.shortOfRoom[c.requestsKey]
	if list == nil {
		list = &roomList{requests: c.requests}
		q.shortOfRoom[c.requestsKey] = list
	}
	list.classes.add(c)
}

func (q *queue) stopListening(c *class) {
	delete(q.listening, c)
	for _, set := range c.sources {
		delete(set.onFall, c)
		delete(set.onRise, c)
	}
	c.sources, c.roomOn = nil, nil
	if list := q.shortOfRoom[c.requestsKey]; list != nil {
		if delete(list.classes, c); len(list.classes) == 0 {
			delete(q.shortOfRoom, c.requestsKey)
		}
	}
}

// nodeChanged wakes the classes that a node might now admit, and those with a
// spread, whose domains may have changed. What the node's pods count for
// elsewhere is the business of the counters.
func (q *queue) nodeChanged(h *host) {
	for c := range q.listening {
		switch {
		case c.spreads:
			q.wake(c)
		case h.Node == nil || h.Lost() || !c.binding.selects(h.Node):
		case h.stock.fits(c.requests):
			q.wake(c)
		default:
			q.listenForRoom(c)
		}
	}
}

func (q *queue) wake(c *class) {
	q.stopListening(c)
	q.rouse(c)
}

// FailedTries returns how often a waiting pod has been tried in vain. It only grows.
func (s *State) FailedTries() int { return s.queue.failedTries }

func (q *queue) wakeEach(classes classSet) {
	if q.muted {
		return
	}
	for c := range classes {
		q.wake(c)
	}
}

// roomOn wakes the classes whose requests now fit on a node.
func (q *queue) roomOn(h *host) {
	if q.muted {
		return
	}
	for _, list := range q.shortOfRoom {
		if !h.stock.fits(list.requests) {
			continue
		}
		for c := range list.classes {
			if c.roomOn = append(c.roomOn, h); len(c.roomOn) > maxRoomHints {
				q.stopListening(c)
			}
			q.rouse(c)
		}
	}
}

func (q *queue) rouse(c *class) {
	if c.index == asleep {
		heap.Push(&q.awake, c)
	}
}
