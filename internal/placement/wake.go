package placement

import (
	"slices"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Sleep leaves the class of a pod from NextToPlace alone until a change could
// help it.
func (s *State) Sleep(p *Pod) {
	q, c := &s.queue, p.class
	q.startListening(c)
	if p.Set != 0 {
		s.listenAsSet(c)
	} else {
		q.preempting.add(c)
		s.judgingBy(hardRules, p, nil, func(d *decision) { q.listen(c, d) })
	}
	c.anyNode = true
	q.rooms.add(c)
}

// listenAsSet subscribes to whatever the rules of a set's pods count. It judges
// none of them, which could take building any number of counters.
func (s *State) listenAsSet(c *class) {
	seen := map[*template]bool{}
	for _, p := range c.pods {
		for _, set := range s.podSetsOf(p) {
			if slices.ContainsFunc(set.counters, func(c *counter) bool { return len(c.guards) > 0 }) {
				c.listenTo(set, false)
			}
		}
		for i, rules := 0, s.bindingOf(p.template).rules; i < len(rules) && !seen[p.template]; i++ {
			if r := &rules[i]; !r.soft {
				c.listenTo(s.podSetOf(r), r.leans())
			}
		}
		seen[p.template] = true
	}
}

func (c *class) listenTo(set *podSet, alsoRises bool) {
	if _, listens := set.onFall[c]; !listens {
		c.sources = append(c.sources, set)
		set.onFall.add(c)
	}
	if alsoRises {
		set.onRise.add(c)
	}
}

// Postpone is Sleep for a class that has not been searched for. It also puts the
// class at the end of a line.
func (s *State) Postpone(p *Pod) {
	if s.Sleep(p); !p.class.postponed {
		p.class.postponed, s.queue.postponed = true, append(s.queue.postponed, p.class)
	}
}

// AnyPostponed reports whether any class is in that line.
func (s *State) AnyPostponed() bool { return len(s.queue.postponed) > 0 }

// WakePostponed wakes the first class in line, and returns its first pod, if it
// still has any.
func (s *State) WakePostponed() *Pod {
	q := &s.queue
	c := q.postponed[0]
	c.postponed, q.postponed = false, q.postponed[1:]
	if q.classes[c.key] != c {
		return nil
	}
	q.wake(c)
	return c.pods[0]
}

// Wake makes a pending pod worth a try.
func (s *State) Wake(p *Pod) { s.queue.wake(p.class) }

func (q *queue) startListening(c *class) {
	q.stopListening(c)
	q.listening.add(c)
	q.awake.remove(c)
	c.anyNode = false
}

// listen subscribes a class to what stood in the way of a failed decision.
func (q *queue) listen(c *class, d *decision) {
	c.binding = d.binding
	for _, check := range d.checks {
		counter := check.anyCounter()
		if counter == nil {
			continue
		}
		c.listenTo(counter.pods, check.kind == v1.Cause_KIND_AFFINITY || check.kind == v1.Cause_KIND_SPREAD)
		// A spread's domains may change with any node.
		c.anyNode = c.anyNode || check.kind == v1.Cause_KIND_SPREAD
	}
	if !d.allowed.Empty() {
		q.rooms.add(c)
	}
}

func (q *queue) stopListening(c *class) {
	delete(q.listening, c)
	delete(q.preempting, c)
	for _, set := range c.sources {
		delete(set.onFall, c)
		delete(set.onRise, c)
	}
	c.sources = nil
	q.rooms.remove(c)
}

// nodeChanged wakes the classes that a node might now admit. What the node's pods
// count for elsewhere is the business of the counters.
func (q *queue) nodeChanged(h *host) {
	for c := range q.listening {
		switch {
		case c.anyNode:
			q.wake(c)
		case h.Node == nil || h.Lost() || !c.binding.selects(h.Node):
		case c.pods[0].Replaces != nil || h.stock.fits(c.pods[0].Spec.requests):
			q.wake(c)
		default:
			q.rooms.add(c)
		}
	}
}

func (q *queue) wake(c *class) {
	q.stopListening(c)
	q.awake.add(c)
}

func (q *queue) wakeEach(classes classSet) {
	if q.muted {
		return
	}
	for c := range classes {
		q.wake(c)
	}
}

// roomOn notes that resources have come free on a node.
func (q *queue) roomOn(h *host) {
	if !q.muted {
		q.rooms.free(h)
	}
}

// wakePreemptors wakes the classes that could not have evicted a pod that has left.
func (s *State) wakePreemptors(left *Pod) {
	q := &s.queue
	if q.muted || len(q.preempting) == 0 {
		return
	}
	spared := s.HoldsData(left)
	for c := range q.preempting {
		if spec := c.pods[0].Spec; spared || left.Spec.Priority() >= c.priority || spec.victims != nil || spec.Object.GetPreemptWithinNamespace() {
			q.wake(c)
		}
	}
}

// mute keeps changes from waking any class, and returns the way to end that.
func (q *queue) mute() (unmute func()) {
	was := q.muted
	q.muted = true
	return func() { q.muted = was }
}
