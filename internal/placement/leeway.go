package placement

import (
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/placement/model"
)

// A leeway is the placed pods that need not stand in a waiting pod's way: those that it may
// evict, the one that it replaces, its copy, and its predecessors. A waitlist judges nodes as if they were gone.
type leeway struct {
	evicts   bool
	priority int32
	victims  victimScope
	// pair is the waiting pod, if it has any but the first.
	pair *Pod
}

func (q *Queue) leewayOf(p *Pod) (l leeway) {
	if l.evicts = p.Preempts(); l.evicts {
		l.priority, l.victims = p.Spec.Priority(), q.pods.victimScopeOf(p)
	}
	if p.Replaces != nil || p.class.key.copy != 0 || p.class.key.successor != 0 {
		l.pair = p.Detached()
	}
	return l
}

// leewayOfGang takes a pod of each kind. What one of them may evict is no less than what all may.
func (q *Queue) leewayOfGang(kinds []*Pod) leeway {
	if !AllPreempt(kinds) {
		return leeway{}
	}
	lowest := slices.MaxFunc(kinds, ByPriority)
	return leeway{evicts: true, priority: lowest.Spec.Priority(), victims: q.pods.victimScopeOf(lowest)}
}

func (l *leeway) appendKey(key []byte) []byte {
	if l.evicts {
		key = strconv.AppendInt(append(key, " evicts "...), int64(l.priority), 10)
		key = strconv.AppendBool(appendTexts(key, l.victims.victims), l.victims.takesSticky)
	}
	if l.pair != nil {
		key = strconv.AppendUint(append(key, " for "...), l.pair.ID, 10)
	}
	return key
}

// paired returns the pods that are set aside when the pair's waiting pod is judged. Either may be nil.
func (q *Queue) paired(l *leeway) [2]*Pod {
	if l.pair == nil {
		return [2]*Pod{}
	}
	q.work.addVisits(visitsPerLookup)
	return [2]*Pod{q.pods.Replaced(l.pair), q.pods.Replacer(l.pair)}
}

// predecessors returns the outgoing tasks that may be set aside too.
func (q *Queue) predecessors(l *leeway) []*Task {
	if l.pair == nil {
		return nil
	}
	return q.tasks.outgoingFor[podName{l.pair.Namespace, l.pair.Name}]
}

func (q *Queue) anyToEvict(l *leeway) bool {
	return l.evicts && !q.catalog.MovesPaused() && q.pods.AnyBelow(l.priority)
}

func (l *leeway) mayEvict(p *Pod) bool { return p.Spec.Priority() < l.priority && l.victims.has(p) }

// roomFor returns what a node would have free without the pods of a list's leeway. It is
// valid until the next call.
func (q *Queue) roomFor(list *waitlist, h *host) model.Usage {
	evicts := q.anyToEvict(&list.leeway)
	if !evicts && list.pair == nil {
		return h.usage
	}
	q.lists.usageScratch = append(q.lists.usageScratch[:0], h.usage...)
	usage := q.lists.usageScratch
	for _, p := range q.paired(&list.leeway) {
		if p != nil && p.host == h && (!evicts || !list.mayEvict(p)) {
			usage.Use(p.Spec.Requests, -1)
		}
	}
	for _, t := range q.predecessors(&list.leeway) {
		if int(t.standIn.slot) == h.slot {
			usage.Use(t.Spec.Requests, -1)
		}
	}
	for i := 0; evicts && i < len(h.pods); i++ {
		if q.work.addVisits(1); list.mayEvict(h.pods[i]) {
			usage.Use(h.pods[i].Spec.Requests, -1)
		}
	}
	return usage
}

// mayClear reports whether a check that refuses a node might not, without the pods of a list's leeway.
func (q *Queue) mayClear(list *waitlist, c *check, h *host) bool {
	if !c.yieldsToEviction() {
		return false
	}
	counter := c.anyCounter()
	domain := counter.topology.domainOf[h.slot]
	for _, p := range q.paired(&list.leeway) {
		if p != nil && p.host != nil && counter.topology.domainOf[p.slot] == domain {
			return true
		}
	}
	if slices.ContainsFunc(q.predecessors(&list.leeway), func(t *Task) bool { return counter.topology.domainOf[t.standIn.slot] == domain }) {
		return true
	}
	if !q.anyToEvict(&list.leeway) {
		return false
	}
	inTheWay := func(p *Pod) bool {
		return list.mayEvict(p) && (q.pods.Matches(counter.pods.selector, p) || c.guard != nil && c.guard.templates[p.template] > 0)
	}
	// One look at a zone speaks for all its nodes.
	if seen := &q.lists.lastClearing; seen.check != c || seen.domain != domain || seen.version != *q.version {
		*seen = clearing{check: c, domain: domain, version: *q.version}
		for slot := range domain.nodes.All() {
			pods := q.nodes.hosts.items[slot].pods
			q.work.addVisits(1 + len(pods))
			if seen.possible = slices.ContainsFunc(pods, inTheWay); seen.possible {
				break
			}
		}
	}
	return q.lists.lastClearing.possible
}

// A clearing is what mayClear last found.
type clearing struct {
	check    *check
	domain   *domain
	version  uint64
	possible bool
}
