package placement

import (
	"slices"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// sleep puts a class to sleep, subscribed to what stood in the way of its failed decision.
func (q *Queue) sleep(c *class, d *decision) {
	q.startListening(c)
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

// sleepAsGang subscribes to whatever the rules of a gang's pods count. It judges none of
// them, which could take building any number of counters.
func (q *Queue) sleepAsGang(c *class) {
	q.startListening(c)
	seen := map[*template]bool{}
	for _, p := range c.pods {
		for _, set := range q.rules.podSetsOf(p) {
			if slices.ContainsFunc(set.counters, func(c *counter) bool { return len(c.guards) > 0 }) {
				c.listenTo(set, false)
			}
		}
		for i, rules := 0, q.templates.bindingOf(p.template).Rules; i < len(rules) && !seen[p.template]; i++ {
			if r := &rules[i]; !r.Soft {
				c.listenTo(q.rules.podSetOf(r), r.DependsOnOthers())
			}
		}
		seen[p.template] = true
	}
	c.anyNode = true
	q.rooms.add(c)
}

// sleepAsPreemptor is sleep for a class that found no victims either. Any node, and any
// room on one, could change that.
func (q *Queue) sleepAsPreemptor(c *class, d *decision) {
	q.sleep(c, d)
	q.preempting.add(c)
	c.anyNode = true
	q.rooms.add(c)
}

func (q *Queue) startListening(c *class) {
	q.stopListening(c)
	q.listening.add(c)
	q.awake.remove(c)
	c.anyNode = false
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

func (q *Queue) stopListening(c *class) {
	delete(q.listening, c)
	delete(q.preempting, c)
	for _, set := range c.sources {
		delete(set.onFall, c)
		delete(set.onRise, c)
	}
	c.sources = nil
	q.rooms.remove(c)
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
	q.stopListening(c)
	q.awake.add(c)
}

func (q *Queue) wakeEach(classes classSet) {
	if q.muted {
		return
	}
	for c := range classes {
		q.wake(c)
	}
}

// nodeChanged wakes the classes that a node might now admit. Those that the node's pods
// were in the way of are woken through the counters.
func (q *Queue) nodeChanged(h *host) {
	for c := range q.listening {
		switch {
		case c.anyNode:
			q.wake(c)
		case h.Node == nil || h.Lost() || !h.selectedBy(c.binding):
		case c.pods[0].Replaces != nil || h.usage.Fits(c.pods[0].Spec.Requests):
			q.wake(c)
		default:
			q.rooms.add(c)
		}
	}
}

// roomOn notes that resources have come free on a node.
func (q *Queue) roomOn(h *host) {
	if !q.muted && !h.freed && len(q.rooms.byKey) > 0 {
		h.freed, q.rooms.freed = true, append(q.rooms.freed, h)
	}
}

// wakePreemptors follows a pod leaving its node. That is news only to the preemptors that
// were not allowed to evict it.
func (q *Queue) wakePreemptors(left *Pod) {
	if q.muted || len(q.preempting) == 0 {
		return
	}
	protected := q.pods.hasData(left)
	for c := range q.preempting {
		if spec := c.pods[0].Spec; protected || left.Spec.Priority() >= c.queueKey.Priority || spec.LimitsVictims() || spec.Object.GetPreemptWithinNamespace() {
			q.wake(c)
		}
	}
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
		q.wakeEach(q.preempting)
	}
	if !p.Replaces.GetKeep() {
		return
	}
	if original := q.pods.Replaced(p); original != nil && original.class != nil {
		q.remove(original)
		q.enqueue(original)
	}
}
