package placement

import (
	"cmp"
	"slices"
)

// The indexer takes one change to every index, and wakes the waiting pods that it could
// help. Undoing a change is just another change, so nothing here needs an undo log.
type indexer struct {
	work      *Work
	catalog   *Catalog
	nodes     *NodeIndex
	templates *templateIndex
	pods      *PodIndex
	members   *MemberIndex
	rules     *ruleIndex
	queue     *Queue

	// version changes with everything that a decision depends on.
	version uint64
	// trimAt is the number of cache entries at which the next trim is due.
	trimAt int
}

func newIndexer() *indexer {
	x := &indexer{work: &Work{}, catalog: newCatalog(), trimAt: spareCacheEntries}
	x.nodes = newNodeIndex(x.work)
	x.templates = newTemplateIndex(x.catalog)
	x.pods = newPodIndex(x.work, x.catalog, x.templates)
	x.members = newMemberIndex(x.work, x.catalog, x.nodes, x.templates, x.pods)
	x.rules = newRuleIndex(x.work, x.nodes, x.templates, x.pods)
	x.queue = newQueue(x.templates, x.pods, x.rules)
	return x
}

func (x *indexer) replacePod(before, after *Pod) {
	if before != nil {
		x.unindexPod(before)
	}
	x.pods.replace(before, after)
	x.members.replace(before, after)
	if after != nil {
		x.indexPod(after)
	}
	x.notePair(before)
	x.notePair(after)
	x.queue.pairChanged(cmp.Or(after, before))
}

// indexPod makes a stored pod take effect: on its node, or in the queue.
func (x *indexer) indexPod(p *Pod) {
	if p.Node == "" {
		x.queue.enqueue(p)
		return
	}
	x.nodes.addPod(p)
	x.count(p, 1)
	if x.carry(p, 1); p.Group != "" {
		x.members.noteSelection(p)
	}
	x.version++
}

// unindexPod undoes indexPod. The pod stays stored, but no decision sees it.
func (x *indexer) unindexPod(p *Pod) {
	if p.Node == "" {
		x.queue.remove(p)
		return
	}
	h := p.host
	x.carry(p, -1)
	x.members.forgetSelection(p)
	x.count(p, -1)
	x.nodes.removePod(p)
	x.queue.roomOn(h)
	x.queue.wakePreemptors(p)
	x.version++
}

// count adds a placed pod to every counter that selects it, or with -1 takes it out.
func (x *indexer) count(p *Pod, delta int32) {
	for _, set := range x.rules.podSetsOf(p) {
		for _, c := range set.counters {
			c.count(p.host.slot, delta)
		}
		if delta > 0 {
			x.queue.wakeEach(set.onRise)
		} else {
			x.queue.wakeEach(set.onFall)
		}
	}
}

// carry makes a placed pod's hard conflicts and limits bind other pods, or with -1 stop.
func (x *indexer) carry(p *Pod, delta int32) {
	rules := x.templates.bindingOf(p.template).Rules
	for i := range rules {
		r := &rules[i]
		if !r.IsInvariant() || !r.AppliesTo(x.pods.labelsOf(p)) {
			continue
		}
		g, isNew := x.rules.guardOf(r)
		if isNew {
			x.queue.splitClasses(r.Counted)
		}
		if g.addCarrier(p, x.pods.labelsOf(p), r, delta); delta < 0 {
			x.queue.wakeEach(g.counter.pods.onFall)
		}
	}
}

// setAside unindexes a pod, if it is placed, and returns the way to put it back.
func (x *indexer) setAside(p *Pod, keepResources bool) (putBack func()) {
	if p == nil || p.host == nil {
		return func() {}
	}
	h := p.host
	x.unindexPod(p)
	if !keepResources {
		return func() { x.indexPod(p) }
	}
	h.usage.Use(p.Spec.Requests, 1)
	x.nodes.resourcesChanged(h)
	return func() {
		h.usage.Use(p.Spec.Requests, -1)
		x.indexPod(p)
	}
}

// reindex runs a change with some pods out of every counter and out of the queue. That
// is what keeps those right when the change alters a pod's domain, labels or rules.
func (x *indexer) reindex(pods []*Pod, change func()) {
	for _, p := range pods {
		x.unindexPod(p)
	}
	change()
	for _, p := range pods {
		x.indexPod(p)
	}
	x.version++
}

// replaceNode adds, changes or removes a node. One that is removed has no pods.
func (x *indexer) replaceNode(before, after *Node) {
	h := x.nodes.hostFor(cmp.Or(after, before).Name())
	x.reindex(slices.Clone(h.pods), func() { x.nodes.replace(h, after) })
	x.work.addVisits(len(x.queue.listening) + 2*visitsPerStep*len(h.pods))
	x.queue.nodeChanged(h)
}

func (x *indexer) replaceNamespace(before, after *Namespace) {
	templates := x.templates.inNamespace(cmp.Or(after, before).Object.GetName())
	x.rebind(templates, true, func() { x.catalog.replaceNamespace(before, after) })
}

func (x *indexer) replaceProfile(before, after *Profile) {
	templates := x.templates.ofProfile(cmp.Or(after, before).Object.GetName())
	x.rebind(templates, before.hasGuards() || after.hasGuards(), func() { x.catalog.replaceProfile(before, after) })
}

// rebind runs a change that alters the bindings of some templates. Their pending pods
// are queued afresh. Their placed pods are counted afresh only with recount, which is
// for a change that can alter what those match or which guards they carry.
func (x *indexer) rebind(templates []*template, recount bool, change func()) {
	var pods []*Pod
	for _, t := range templates {
		if pods = append(pods, t.pending...); recount {
			pods = append(pods, t.placed...)
		}
	}
	x.reindex(pods, func() {
		change()
		for _, t := range templates {
			x.templates.unbind(t)
		}
	})
}

func (x *indexer) replaceGroup(before, after *Group) {
	if before != nil && after != nil && before.Object.GetSticky() != after.Object.GetSticky() {
		clear(x.nodes.censuses.byKey)
		x.queue.wakeEach(x.queue.preempting)
	}
	x.catalog.replaceGroup(before, after)
	// A preemptor's reason speaks of sticky groups, even of those that have no pod.
	x.version++
}

func (x *indexer) replaceControl(_, after *Control) {
	x.catalog.control = after
	x.queue.wakeEach(x.queue.preempting)
	x.version++
}
