package placement

import (
	"cmp"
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
	// rooms has those of them that lacked only resources on some node.
	rooms roomIndex
	// preempting is those of them whose pods may evict others.
	preempting classSet
	// postponed is the classes that sleep untried: the one exception.
	postponed []*class
	// verdicts has the outcome of each waiting set's last try.
	verdicts    map[uint64]Verdict
	guardSerial uint64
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

type class struct {
	key      string
	priority int32
	pods     podHeap
	index    [2]int // by heapKind
	// postponed says that it is in queue.postponed.
	postponed bool

	sources []*podSet // those it listens to
	room    *roomList // the one it is in, if any
	// binding is that of its last try. With anyNode, a change to a node that it does
	// not select or fit on could help too.
	binding *binding
	anyNode bool

	reason         string
	reasonVersion  uint64
	reasonAudience Audience
}

func newQueue() queue {
	return queue{
		classes: map[string]*class{}, verdicts: map[uint64]Verdict{},
		rooms: roomIndex{byKey: map[roomKey]*roomList{}, byNode: map[string][]*roomList{}},
	}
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
	if copied := s.Replacer(p); copied != nil && copied.Replaces.GetKeep() {
		key = strconv.AppendUint(append(key, '+'), copied.ID, 10)
	}
	if p.Spec.Object.GetPreempt() {
		key = strconv.AppendBool(strconv.AppendQuote(key, p.Spec.Object.GetVictims()), p.Spec.Object.GetPreemptWithinNamespace())
	}
	if p.Overstayed {
		key = append(key, '!')
	}
	labels := s.labelsOf(p)
	for i := range b.rules {
		if r := &b.rules[i]; !r.soft {
			key = append(strconv.AppendBool(key, r.appliesTo(labels)), byte(r.self(labels)))
		}
	}
	var guards []*guard
	for _, set := range s.podSetsOf(p) {
		for _, c := range set.counters {
			guards = append(guards, c.guards...)
		}
	}
	slices.SortFunc(guards, func(a, b *guard) int { return cmp.Compare(a.serial, b.serial) })
	for _, g := range guards {
		if key = strconv.AppendUint(append(key, ' '), g.serial, 36); g.exceptKey != "" {
			key = append(key, exceptionFor(g.exceptKey, labels).String()...)
		}
	}
	return key
}

func (s *State) enqueue(p *Pod) {
	q, key := &s.queue, s.classKey(p)
	c := q.classes[string(key)]
	isNew := c == nil
	if isNew {
		c = &class{key: string(key), priority: p.Spec.Priority(), index: [2]int{outside, outside}}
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

func (q *queue) membersChanged(c *class) {
	c.priority = c.pods[0].Spec.Priority()
	if q.awake.fix(c); c.room != nil {
		c.room.turns.fix(c)
	}
	// A set that has gained or lost a pod is another puzzle.
	if c.pods[0].Set != 0 && !q.muted {
		q.wake(c)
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
	q.awake.remove(c)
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
	if c := s.queue.first(); c != nil {
		return c.priority, true
	}
	return 0, false
}

// first returns the first class that is worth a try, or nil.
func (q *queue) first() *class {
	q.rooms.rouseFirst(&q.awake)
	for {
		c := q.awake.first()
		// Earlier classes may have taken the room that roused this one.
		if _, listens := q.listening[c]; !listens || c.room.hasRoom() {
			return c
		}
		q.awake.remove(c)
	}
}

// NextToPlace returns the first pending pod, by priority and age, that some node
// admits, and the best such node. It looks no lower than minPriority, and
// returns nil if there is none, or once Toil has passed a limit.
//
// A pod that is in a set, or that may evict and fits nowhere, is returned with no
// node. The caller must then search for a way, and call Sleep if it finds none,
// or else call Postpone.
func (s *State) NextToPlace(minPriority int32, toilLimit int) (*Pod, string) {
	q := &s.queue
	for c := q.first(); c != nil && c.priority >= minPriority && s.Toil() <= toilLimit; c = q.first() {
		p, node := c.pods[0], ""
		if p.Set != 0 {
			return p, ""
		}
		preempts := p.Spec.Object.GetPreempt() && !p.Spec.gated()
		s.judging(p, nil, func(d *decision) {
			if node = d.choose(); node == "" && !preempts {
				q.startListening(c)
				q.listen(c, d)
			}
		})
		if node != "" || preempts {
			return p, node
		}
	}
	return nil, ""
}
