package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
)

// The indexer takes one change to every index, and wakes the waiting pods that it could
// help. Undoing a change is just another change, so nothing here needs an undo log.
type indexer struct {
	work      *Work
	catalog   *Catalog
	nodes     *NodeIndex
	accounts  *AccountIndex
	templates *templateIndex
	pods      *PodIndex
	tasks     *TaskIndex
	members   *MemberIndex
	rules     *ruleIndex
	holds     *HoldIndex
	queue     *Queue

	// version changes with everything that a decision depends on.
	version uint64
	// trimAt is the number of cache entries at which the next trim is due.
	trimAt int
	// upkeep is the visits that counting pods has taken since the last trim.
	upkeep int
}

func newIndexer() *indexer {
	x := &indexer{work: &Work{}, trimAt: spareCacheEntries}
	x.catalog = newCatalog(x.work)
	x.nodes = newNodeIndex(x.work)
	x.accounts = newAccountIndex(x.work, x.nodes)
	x.templates = newTemplateIndex(x.work, x.catalog, x.accounts)
	x.pods = newPodIndex(x.work, x.catalog, x.templates)
	x.tasks = newTaskIndex(x.work, x.nodes, x.pods)
	x.members = newMemberIndex(x.work, x.catalog, x.nodes, x.templates, x.pods, x.tasks)
	x.rules = newRuleIndex(x.work, x.nodes, x.templates, x.pods)
	x.holds = &HoldIndex{work: x.work, catalog: x.catalog, nodes: x.nodes, templates: x.templates, pods: x.pods, rules: x.rules}
	x.queue = newQueue(x)
	return x
}

func (x *indexer) replacePod(before, after *Pod) {
	if before != nil {
		x.unindexPod(before)
	}
	x.pods.replace(before, after)
	x.tasks.replacePod(before, after)
	x.members.replace(before, after)
	if after != nil {
		x.indexPod(after)
	}
	x.enlist(before, false)
	x.enlist(after, true)
	x.notePair(before)
	x.notePair(after)
	x.queue.pairChanged(cmp.Or(after, before))
	for _, p := range [...]*Pod{before, after} {
		if h := x.holds.Of(p); h != nil {
			x.holdChanged(h)
		}
	}
}

// indexPod makes a stored pod take effect: on its node, or in the queue.
func (x *indexer) indexPod(p *Pod) {
	if p.Node == "" {
		x.queue.enqueue(p)
		return
	}
	x.nodes.addPod(p)
	x.charge(p, 1)
	x.count(p, 1)
	x.carry([]*Pod{p}, false, 1)
	x.members.noteSelection(p)
	x.version++
}

// unindexPod undoes indexPod. The pod stays stored, but no decision sees it.
func (x *indexer) unindexPod(p *Pod) {
	if p.Node == "" {
		x.queue.remove(p)
		return
	}
	x.carry([]*Pod{p}, false, -1)
	x.members.forgetSelection(p)
	x.count(p, -1)
	x.charge(p, -1)
	x.nodes.removePod(p)
	x.queue.roomOn(int(p.slot))
	x.version++
}

// charge adds a placed pod or a stand-in to its namespace's account, or with -1 takes it out.
func (x *indexer) charge(p *Pod, sign quantity.Amount) {
	x.accounts.use(p.template.account, p.Spec.Requests, sign, x.queue.muted)
}

// count adds a placed pod to every counter that selects it, or with -1 takes it out.
func (x *indexer) count(p *Pod, delta int32) {
	start := x.work.Visits()
	for _, set := range x.rules.podSetsOf(p) {
		x.work.addVisits(len(set.counters))
		for _, c := range set.counters {
			c.count(int(p.slot), delta)
		}
		x.queue.podsChanged(set, int(p.slot), delta)
	}
	x.upkeep += x.work.Visits() - start
}

// carry makes the hard conflicts and limits of some placed pods of one template bind other
// pods, or with -1 stop.
func (x *indexer) carry(pods []*Pod, standIns bool, delta int32) {
	x.rules.carry(pods, standIns, delta, func(g *guard, p *Pod) {
		if delta < 0 {
			x.queue.podsChanged(g.counter.pods, int(p.slot), delta)
			x.queue.roomOn(int(p.slot))
		}
	})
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
	h.use(p.Spec.Requests, 1)
	x.charge(p, 1)
	x.nodes.resourcesChanged(h)
	return func() {
		h.use(p.Spec.Requests, -1)
		x.charge(p, -1)
		x.indexPod(p)
	}
}

// replaceNode adds, changes or removes a node. One that is removed has no pods or tasks.
func (x *indexer) replaceNode(before, after *Node) {
	h, edit := x.nodes.hostFor(cmp.Or(after, before)), editOf(before, after)
	// If its domains change, its pods are out of every counter meanwhile.
	var recounted []*Pod
	if x.nodes.changesDomains(edit) {
		recounted = slices.Clone(h.pods)
	}
	for _, p := range recounted {
		x.unindexPod(p)
	}
	x.withTasksAside(h, after, edit, func() {
		x.nodes.replace(h, after, edit, func(left *domain) { x.queue.nodesChanged(left.nodes) })
	})
	if edit.status || x.nodes.anyInUse(edit.labels) {
		x.recountSpreads(h, before)
	}
	if x.templates.anySelectsBy(edit.labels) {
		for _, p := range h.pods {
			x.members.reselect(p)
		}
	}
	for _, p := range recounted {
		x.indexPod(p)
	}
	x.work.addVisits(2*visitsPerChange + len(h.pods) + visitsPerLookup*len(recounted))
	x.accounts.replaceNode(before, after)
	for i := 0; i < len(x.holds.all) && edit.members; i++ {
		x.holds.all[i].claims = nil
	}
	x.queue.nodesChanged(bitset.Only(h.slot))
	x.version++
}

// recountSpreads follows an edit after which some spreads may look at a node, or no longer.
func (x *indexer) recountSpreads(h *host, before *Node) {
	for _, p := range h.pods {
		for _, set := range x.rules.setsIn(x.rules.spreadSets, p) {
			for _, c := range set.counters {
				if c.eligible == nil || !c.filled {
					continue
				}
				x.work.addVisits(2 * c.eligible.filter.Cost)
				if is := h.passes(c.eligible.filter); is != before.passes(c.eligible.filter) {
					delta := int32(-1)
					if is {
						delta = 1
					}
					c.add(c.topology.domainOf[h.slot], delta)
					x.queue.podsChanged(set, h.slot, delta)
				}
			}
		}
	}
}

func (x *indexer) replaceNamespace(before, after *Namespace) {
	account := x.accounts.Of(cmp.Or(after, before).Object.GetName())
	var refiled []*template
	changesLine := (before.weight() == 0) != (after.weight() == 0)
	if changesLine || before.setApart() != after.setApart() {
		refiled = x.templates.inNamespace(account.Name)
	}
	x.queue.requeue(refiled, func() { x.accounts.apply(account, after) })
	x.relabelNamespace(before, after)
	if x.version++; changesLine {
		x.holdsChanged()
	}
}

func (x *indexer) relabelNamespace(before, after *Namespace) {
	var was, is map[string]string
	if before != nil {
		was = before.Object.GetLabels()
	}
	if after != nil {
		is = after.Object.GetLabels()
	}
	var templates []*template
	if !maps.Equal(was, is) {
		templates = x.templates.inNamespace(cmp.Or(after, before).Object.GetName())
	}
	if templates == nil {
		x.catalog.replaceNamespace(before, after)
		return
	}
	x.tasks.dropStandings(func(c *standingCounter) bool { return model.ReadsOf(c.pods).NamespaceLabels })
	if !x.rules.readNamespaceLabels {
		// Then no count changes, and neither does anything for the pods whose own rules do not.
		templates = slices.DeleteFunc(templates, func(t *template) bool { return !x.templates.reads(t).NamespaceLabels })
	}
	eachPlaced := func(delta int32) {
		for _, t := range templates {
			for _, p := range t.placed {
				x.count(p, delta)
				x.queue.roomOn(int(p.slot))
			}
		}
	}
	x.rebind(templates, true, func() {
		eachPlaced(-1)
		x.catalog.replaceNamespace(before, after)
		eachPlaced(1)
	})
}

func (x *indexer) replaceProfile(before, after *Profile) {
	templates := x.templates.ofProfile(cmp.Or(after, before).Object.GetName())
	x.rebind(templates, templates != nil && !before.sameGuards(after), func() { x.catalog.replaceProfile(before, after) })
}

// rebind runs a change that alters the bindings of some templates. Their pending pods are
// queued afresh. Their placed pods are looked at only if it may alter their guards or node
// selectors.
func (x *indexer) rebind(templates []*template, withPlaced bool, change func()) {
	if x.work.addVisits(visitsPerCount * len(templates)); withPlaced {
		// Which pods are victims, and what is in the way of a gang, may change with their labels and guards.
		clear(x.nodes.censuses.byKey)
		x.queue.victimsChanged()
		x.queue.untestedChanged()
	}
	x.queue.requeue(templates, func() {
		for _, t := range templates {
			if withPlaced && len(t.placed) > 0 {
				x.carry(t.placed, false, -1)
			}
		}
		x.uncounted(standInsOf(templates), func() {
			change()
			for _, t := range templates {
				x.templates.unbind(t)
			}
		})
	})
	for _, t := range templates {
		if !withPlaced || len(t.placed) == 0 {
			continue
		}
		x.carry(t.placed, false, 1)
		for _, p := range t.placed {
			x.members.reselect(p)
		}
		x.work.addVisits(len(t.placed))
	}
	x.holdsChanged()
	x.version++
}

func (x *indexer) replaceGroup(before, after *Group) {
	x.regroupCohort(before, after)
	if before != nil && after != nil && before.Object.GetSticky() != after.Object.GetSticky() {
		clear(x.nodes.censuses.byKey)
		x.queue.victimsChanged()
	}
	var refiled []*template
	if (before != nil && before.Object.GetTogether()) != (after != nil && after.Object.GetTogether()) {
		refiled = slices.Collect(x.templates.ofGroup(cmp.Or(after, before)))
	}
	x.queue.requeue(refiled, func() { x.catalog.replaceGroup(before, after) })
	// A preemptor's reason speaks of sticky groups, even of those that have no pod.
	x.version++
}

func (x *indexer) replaceControl(_, after *Control) {
	x.catalog.control = after
	x.queue.victimsChanged()
	x.version++
}

func (x *indexer) replaceHold(before, after *Hold) {
	// A pod that holds room is open to more than the others of its class.
	var holder *Pod
	if before == nil || after == nil {
		holder = x.holds.HolderOf(cmp.Or(after, before))
	}
	if holder != nil {
		x.queue.remove(holder)
	}
	if x.holds.replace(before, after); holder != nil {
		x.queue.enqueue(holder)
	}
	if x.version++; before != nil {
		x.holdChanged(before)
	}
}

// holdChanged follows a change after which a hold may keep fewer pods out.
func (x *indexer) holdChanged(h *Hold) {
	if h.claims = nil; !x.queue.muted {
		x.version++
		x.queue.holdChanged(h)
	}
}

func (x *indexer) holdsChanged() {
	for _, h := range x.holds.all {
		x.holdChanged(h)
	}
}
