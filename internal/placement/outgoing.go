package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
)

// An outgoing task holds room through a stand-in: a pod that is in no list of pods, but that uses
// its node's resources, is counted by hard conflicts and limits, and carries its own. On a lost
// node it only uses that node's resources, and no quota: nobody may ever report it stopped.
//
// That is all it takes to keep the tasks that run within the rules. A pod is judged with every
// stand-in counted but those of its own predecessors, and its task gets no leave to start until
// those have gone. So whatever runs beside it has been counted.
//
// Meanwhile a pod and its predecessor may break a rule together. That is no drift, so a pod that
// is only asked how it is doing is judged without stand-ins, by subtracting them.

// replaceTask adds, changes or removes a task. Its node exists.
func (x *indexer) replaceTask(before, after *Task) {
	var pod *Pod
	if t := cmp.Or(after, before); len(x.tasks.standings.byKey) > 0 {
		pod = x.pods.get(t.Namespace, t.Name)
	}
	x.tasks.countStanding(pod, -1)
	if before != nil {
		x.tasks.remove(before, after == nil)
		x.dropStandIn(before.standIn)
		before.standIn = nil
	}
	if after != nil {
		if x.tasks.add(after); after.HoldsRoom() {
			after.standIn = x.addStandIn(after.AsPod())
		}
	}
	x.tasks.countStanding(pod, 1)
	for _, t := range [...]*Task{before, after} {
		if t == nil || !t.HoldsRoom() {
			continue
		}
		// A pod with predecessors fits where the others of its class do not.
		for _, p := range x.tasks.Successors(t) {
			if p.class != nil {
				x.queue.remove(p)
				x.queue.enqueue(p)
			}
		}
	}
}

func (x *indexer) addStandIn(p *Pod) *Pod {
	t := x.templates.of(p)
	p.template, p.templateIndex, t.outgoing = t, int32(len(t.outgoing)), append(t.outgoing, p)
	x.templates.withOutgoing[t] = struct{}{}
	h := x.nodes.host(p.Node)
	if p.slot = int32(h.slot); h.outgoing == 0 {
		h.podsOnly = slices.Clone(h.usage)
	}
	h.outgoing++
	x.holdResources(p, 1)
	x.countStandIn(p)
	return p
}

// dropStandIn undoes addStandIn, unless p is nil.
func (x *indexer) dropStandIn(p *Pod) {
	if p == nil {
		return
	}
	x.uncountStandIn(p)
	x.holdResources(p, -1)
	if h := x.nodes.hosts.items[p.slot]; h.outgoing == 1 {
		h.outgoing, h.podsOnly = 0, nil
	} else {
		h.outgoing--
	}
	if removeFrom(&p.template.outgoing, p, func(p *Pod) *int32 { return &p.templateIndex }); len(p.template.outgoing) == 0 {
		delete(x.templates.withOutgoing, p.template)
	}
}

func (x *indexer) holdResources(standIn *Pod, sign quantity.Amount) {
	h := x.nodes.hosts.items[standIn.slot]
	if h.usage.Use(standIn.Spec.Requests, sign); !h.Lost() {
		x.charge(standIn, sign)
	}
	if x.nodes.resourcesChanged(h); sign < 0 {
		x.queue.roomOn(h.slot)
	}
	x.version++
}

// countStandIn makes a stand-in count for rules, unless its node is lost. Its host says whether it does.
func (x *indexer) countStandIn(p *Pod) {
	if h := x.nodes.hosts.items[p.slot]; !h.Lost() {
		p.host = h
		x.countOutgoing(p, 1)
	}
}

func (x *indexer) uncountStandIn(p *Pod) {
	if p.host != nil {
		x.countOutgoing(p, -1)
		p.host = nil
	}
}

func (x *indexer) countOutgoing(p *Pod, delta int32) {
	for _, set := range x.rules.podSetsOf(p) {
		x.work.addVisits(len(set.counters))
		for _, c := range set.counters {
			c.countOutgoing(int(p.slot), delta)
		}
		x.queue.podsChanged(set, int(p.slot), delta)
	}
	x.carry([]*Pod{p}, true, delta)
	x.version++
}

// uncounted takes some stand-ins out of the counters while a change is made.
func (x *indexer) uncounted(standIns []*Pod, change func()) {
	for _, p := range standIns {
		x.uncountStandIn(p)
	}
	change()
	for _, p := range standIns {
		x.countStandIn(p)
	}
}

// withTasksAside runs an edit of a node, after which its tasks may count elsewhere or otherwise.
func (x *indexer) withTasksAside(h *host, after *Node, edit nodeEdit, change func()) {
	if len(h.tasks) == 0 {
		change()
		return
	}
	var standIns, pods []*Pod
	lossChanges := h.Lost() != after.Lost()
	if h.outgoing > 0 && (lossChanges || x.nodes.changesDomains(edit)) {
		standIns = h.standIns()
	}
	if lossChanges && len(x.tasks.standings.byKey) > 0 {
		for _, t := range h.tasks {
			if p := x.pods.get(t.Namespace, t.Name); p != nil {
				pods = append(pods, p)
			}
		}
		slices.SortFunc(pods, ComparePods)
		pods = slices.Compact(pods)
	}
	for _, p := range pods {
		x.tasks.countStanding(p, -1)
	}
	x.uncounted(standIns, change)
	for _, p := range standIns {
		if lossChanges && h.Lost() {
			x.charge(p, -1)
		} else if lossChanges {
			x.charge(p, 1)
		}
	}
	for _, p := range pods {
		x.tasks.countStanding(p, 1)
	}
	for i := 0; lossChanges && i < len(h.tasks); i++ {
		x.work.addVisits(visitsPerLookup)
		x.tasks.noteTidiness(h.tasks[i])
	}
}

func (h *host) standIns() (pods []*Pod) {
	for i := 0; len(pods) < h.outgoing && i < len(h.tasks); i++ {
		if p := h.tasks[i].standIn; p != nil {
			pods = append(pods, p)
		}
	}
	return pods
}

func standInsOf(templates []*template) (pods []*Pod) {
	for _, t := range templates {
		pods = append(pods, t.outgoing...)
	}
	return pods
}

// countOutgoing is count for a stand-in.
func (c *counter) countOutgoing(slot int, delta int32) {
	if c.key.Outgoing && c.filled {
		c.count(slot, delta)
		addTo(&c.outgoing, c.topology.domainOf[slot], delta)
	}
}

// fillOutgoing counts the stand-ins in a counter that has just been filled.
func (x *ruleIndex) fillOutgoing(c *counter) {
	if !c.key.Outgoing || len(x.templates.withOutgoing) == 0 {
		return
	}
	pods := c.pods.selector
	byName := model.ReadsOf(pods).Names
	for t := range x.templates.withOutgoing {
		if !byName && !x.pods.Matches(pods, t.outgoing[0]) {
			continue
		}
		for _, p := range t.outgoing {
			if p.host != nil && (!byName || x.pods.Matches(pods, p)) {
				c.countOutgoing(int(p.slot), 1)
			}
		}
	}
}

func addTo[K comparable](counts *map[K]int32, key K, delta int32) {
	if *counts == nil {
		*counts = map[K]int32{}
	}
	if (*counts)[key] += delta; (*counts)[key] == 0 {
		delete(*counts, key)
	}
}

// A carrierKey says where some of a guard's carriers are, and which exception they have.
type carrierKey struct {
	domain    *domain
	exception model.Exception
}
