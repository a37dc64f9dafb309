package reconcile

import (
	"maps"
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Groups is the controller that keeps each group's pods in line with the group.
type Groups struct {
	tx     *placement.Tx
	state  *placement.State
	gate   *disrupt.Gate
	meter  *meter.Meter
	memory *Memory
	queue  *Queue
	now    time.Time

	// changed has the groups to reconcile: true if anything about one may have changed,
	// and false if only on changedNodes.
	changed      map[view.GroupName]bool
	changedNodes nodeNames
	// victimsSeen is how many of the queue's preemptions are in changed.
	victimsSeen int
	// reactions is the visits that this revision has spent on groups that it has not changed.
	// Beyond a limit, the others are leftForLater.
	reactions    int
	leftForLater []*placement.Group
}

type nodeNames map[string]bool

// A groupProgress is how far the leader has got with one revision of a group.
type groupProgress struct {
	revision uint64
	// unfinished says that pods may remain to be added or removed.
	unfinished       bool
	missing, surplus int
	// leaving has the pods that go by their number, if the group has too many.
	leaving placement.Agenda

	// Outdated pods are tried in passes. The first moves none, because a pod may
	// fit where it is once the others have changed.
	passes int
	todo   placement.Agenda
	// changesAtPass is Memory.changes when the latest pass began.
	changesAtPass uint64
	// held says that a budget or a pause has stopped the pass, when Memory.changes was changesAtHold.
	held          bool
	changesAtHold uint64
	// behind has the pods that are not ready and that the pass could not update. While it is held they
	// are tried again, by way of retry, once for each count of changes. changesAtRetry is that, plus one.
	behind, retry  []*placement.Pod
	changesAtRetry uint64

	// rolling says that there is a rollout, last looked at when Memory.changes was changesAtCheck.
	rolling        bool
	changesAtCheck uint64
	countdown
	// updated says that no pod is outdated.
	updated bool
}

// toMake returns how many pods the group was last known to lack.
func (p *groupProgress) toMake() int {
	if p == nil {
		return 0
	}
	return p.missing
}

// resumedAt returns a copy of the progress, which may be nil, if it is of a revision, and else a fresh start.
func (p *groupProgress) resumedAt(revision uint64) (_ groupProgress, known bool) {
	if p != nil && p.revision == revision {
		return *p, true
	}
	if p != nil {
		return groupProgress{revision: revision, countdown: p.countdown}, false
	}
	return groupProgress{revision: revision}, false
}

// triedAll reports whether every outdated pod has had its chance to move.
func (p *groupProgress) triedAll() bool { return p.passes > 2 || p.passes == 2 && p.todo.Len() == 0 }

func (p *groupProgress) due(changes uint64) bool {
	switch {
	case p.unfinished || p.rolling && p.changesAtCheck != changes:
		return true
	case p.held:
		return p.changesAtHold != changes
	default:
		return !p.updated && (!p.triedAll() || p.todo.Len() > 0 || p.changesAtPass != changes)
	}
}

func (c *Groups) notice(changes []placement.Change) {
	var edits placement.NodeEdits
	var anythingChanged bool
	for _, change := range changes {
		switch o := change.Subject().(type) {
		case *placement.Pod:
			c.noticePod(change, o)
		case *placement.Task:
			c.noticeTask(change, o)
		case *placement.Group:
			c.mark(view.NameOfGroup(o), true)
		case *placement.Node:
			edits.Add(change)
			c.markNode(o.Name())
		case *placement.Profile, *placement.Namespace, *placement.Control:
			anythingChanged = true
		}
	}
	if anythingChanged {
		for g := range c.state.Groups("", "") {
			c.mark(view.NameOfGroup(g), true)
		}
	} else {
		for g := range c.state.Members.ConcernedBy(edits) {
			c.mark(view.NameOfGroup(g), false)
		}
	}
}

func (c *Groups) noticePod(change placement.Change, p *placement.Pod) {
	before, _ := change.Before.(*placement.Pod)
	if p.Group != "" && !c.onlyWaitsAgain(before, change) {
		// A pod that only leaves its node concerns no other node. One that arrives may be
		// one too many, wherever it was meant for.
		leaves := before != nil && before.Node != "" && (change.After == nil || p.Node == "")
		if c.mark(view.GroupOf(p), !leaves); leaves {
			c.markNode(before.Node)
		}
	}
	if before != nil && before.Group != p.Group && before.Group != "" {
		c.mark(view.GroupOf(before), true)
	}
}

func (c *Groups) noticeTask(change placement.Change, t *placement.Task) {
	before, _ := change.Before.(*placement.Task)
	if before != nil && !before.Outgoing && before.State == v1.Task_STATE_READY && !before.NodeLost {
		c.restartPassFor(view.GroupName{Namespace: t.Namespace, Name: t.Group}, t.Name)
	}
}

// restartPassFor has a group's pass start again if a pod that it has yet to reach is no longer ready.
// That pod goes first now, and may be the very one that keeps the budget from letting the pass go on.
func (c *Groups) restartPassFor(group view.GroupName, pod string) {
	progress := c.memory.groups.now[group]
	if progress == nil || progress.todo.Len() == 0 {
		return
	}
	if p := c.state.Pod(group.Namespace, pod); p != nil && disrupt.Outdated(c.state, p) && disrupt.Idle(c.state, p) {
		again := *progress
		again.todo, again.held, again.passes = placement.Agenda{}, false, min(1, again.passes-1)
		c.memory.groups.set(group, &again)
	}
}

// onlyWaitsAgain reports whether a pod has gone back to the queue, and its group cares only how
// many pods it has.
func (c *Groups) onlyWaitsAgain(before *placement.Pod, change placement.Change) bool {
	after, _ := change.After.(*placement.Pod)
	if before == nil || after == nil || before.Node == "" || after.Node != "" || before.Group != after.Group {
		return false
	}
	g := c.state.Group(after.Namespace, after.Group)
	return g != nil && g.Object.GetEach() == nil && !g.Object.GetTogether() && c.memory.groups.now[view.NameOfGroup(g)] == nil
}

func (c *Groups) noticeVictims() {
	for _, p := range c.queue.searcher.Preemptions[c.victimsSeen:] {
		if p.Victim.Group != "" {
			c.mark(view.GroupOf(p.Victim), true)
		}
		if p.Victim.Group != "" && c.state.Tasks.AnyReported() {
			c.restartPassFor(view.GroupOf(p.Victim), p.Victim.Name)
		}
	}
	c.victimsSeen = len(c.queue.searcher.Preemptions)
}

func (c *Groups) mark(name view.GroupName, everywhere bool) {
	if c.changed == nil {
		c.changed = map[view.GroupName]bool{}
	}
	c.changed[name] = everywhere || c.changed[name]
}

func (c *Groups) markNode(name string) {
	if c.changedNodes == nil {
		c.changedNodes = nodeNames{}
	}
	c.changedNodes[name] = true
}

// reconcile brings the changed groups of at least a priority in line.
func (c *Groups) reconcile(minPriority int32) {
	c.noticeVictims()
	groups := c.changedGroups(minPriority)
	c.queue.Expect(func(yield func(string) bool) {
		for _, g := range groups {
			if !yield(g.Namespace) {
				return
			}
		}
	})
	for _, g := range groups {
		c.noticeVictims()
		name, nodes := view.NameOfGroup(g), c.changedNodes
		if c.changed[name] {
			nodes = nil
		}
		delete(c.changed, name)
		start, named := meter.Read(c.state.Work), g.EditRevision() > c.state.Revision()
		if c.meter.Request.Spent() || !named && c.reactions > meter.TurnVisits {
			c.leaveForLater(g)
		} else if c.reconcileGroup(g, nodes); !named {
			c.reactions += start.Visits()
		}
	}
}

func (c *Groups) leaveForLater(g *placement.Group) {
	name := view.NameOfGroup(g)
	old := c.memory.groups.now[name]
	p, _ := old.resumedAt(g.EditRevision())
	p.unfinished, p.missing = true, old.toMake()
	c.memory.groups.set(name, &p)
	c.leftForLater = append(c.leftForLater, g)
}

// EachLeftForLater returns how many groups with each, of an audience, the revision has had no time to look at.
func (c *Groups) EachLeftForLater(audience explain.Audience) (n int) {
	for _, g := range c.leftForLater {
		if g.Object.GetEach() != nil && audience.Sees(g.Namespace) {
			n++
		}
	}
	return n
}

// changedGroups returns groups in the order of their turns: by priority, and then those
// whose pods have no choice of domain before those that do.
func (c *Groups) changedGroups(minPriority int32) (groups []*placement.Group) {
	for name := range c.changed {
		if g := c.state.Group(name.Namespace, name.Name); g == nil {
			delete(c.changed, name)
		} else if g.Spec.Priority() >= minPriority {
			groups = append(groups, g)
		}
	}
	c.state.Work.Charge(8 * len(groups))
	slices.SortFunc(groups, func(a, b *placement.Group) int { return placement.CompareWaiting(a.QueueKey(), b.QueueKey()) })
	return groups
}

// reconcileGroup brings a group in line as far as the request's share goes. If nodes is
// set, nothing about the group has changed elsewhere.
func (c *Groups) reconcileGroup(g *placement.Group, nodes nodeNames) {
	old := c.memory.groups.now[view.NameOfGroup(g)]
	p, known := old.resumedAt(g.EditRevision())
	limit := min(c.meter.Groups.Left(), meter.Chunk)
	// A caller who happens to touch a group in the middle of a large change does not wait for it.
	if known && p.unfinished && c.state.Members.Of(g).Len() > meter.Chunk {
		limit = 0
	}
	if old != nil && (!known || old.unfinished) {
		nodes = nil
	}
	c.meter.Groups.Spend(c.advance(g, &p, nodes, limit, !known))
}

// continueUnfinished spends one chunk on the groups that have work left, in turns.
func (c *Groups) continueUnfinished() {
	m, share := c.memory, meter.Share(meter.Chunk)
	if deadline, found := m.nextDeadline(); found && !c.now.Before(deadline) {
		m.changes++ // which makes every rollout due a look
	}
	for _, name := range inTurns(c.state.Work, m.groups.now, m.changes, m.lastGroup) {
		if share.Spent() {
			break
		}
		m.lastGroup = name
		if g := c.state.Group(name.Namespace, name.Name); g != nil {
			p, nodes := new(*m.groups.now[name]), nodeNames(nil)
			if !p.unfinished && (p.held || p.updated) {
				nodes = nodeNames{} // It only waits for tasks.
			}
			share.Spend(1 + c.advance(g, p, nodes, share.Left(), true))
		} else {
			m.groups.set(name, nil)
		}
	}
}

// advance removes, updates and adds a group's pods within a limit, and returns the work
// done. It remembers the progress if anything is left.
func (c *Groups) advance(g *placement.Group, p *groupProgress, nodes nodeNames, limit int, mayUpdate bool) (work int) {
	cost, start := meter.Cost(g.Spec.Size()), meter.Read(c.state.Work)
	limit = (limit + cost - 1) / cost // in pods from here on
	diff := diffOf(c.state, g, nodes, limit)
	if work = c.shrink(g, p, diff, limit); work >= diff.surplus && mayUpdate {
		// Pods that cannot be updated must not keep new ones from being added.
		forUpdates := limit - work
		if diff.missing > 0 {
			forUpdates -= forUpdates / 2
		}
		work += c.rollOut(g, p, forUpdates)
	}
	added := 0
	if work >= diff.surplus {
		added = c.grow(g, diff, limit-work, !p.unfinished && g.EditRevision() <= c.state.Revision())
	}
	p.unfinished, p.missing = work < diff.surplus || added < diff.missing, diff.missing-added
	p.surplus = max(0, diff.surplus-work)

	work += c.queue.searcher.regroup(g)
	members := c.state.Members.Of(g)
	if p.updated = members.Outdated.Len() == 0; p.updated {
		p.todo, p.held = placement.Agenda{}, false
	}
	if g.Deleting && members.Len() == 0 {
		c.forgetCompleted(g)
		c.tx.DeleteGroup(g)
	} else if !g.Deleting {
		g = c.followRollout(g, p, members)
	}
	if p.rolling = g.Progress.GetRolling() && !g.Deleting; !p.unfinished && p.updated && !p.rolling {
		p = nil
	}
	c.memory.groups.set(view.NameOfGroup(g), p)
	return max((work+added)*cost, start.Work())
}

// Delete marks a group for deletion, and removes as many of its pods at once as it may, so
// that the same request can go on to delete their nodes and profile.
func (c *Groups) Delete(g *placement.Group) {
	if !g.Deleting {
		deleting := *g
		deleting.Deleting = true
		g = c.tx.PutGroup(deleting)
	}
	c.reconcileGroup(g, nil)
}

// Acted reports whether any group has been reconciled since the last revision.
func (c *Groups) Acted() bool { return c.memory.groups.before != nil }

// ToMake returns how many pods groups have yet to make.
func (c *Groups) ToMake() (pods int) {
	c.state.Work.Charge(len(c.memory.groups.now))
	for _, p := range c.memory.groups.now {
		pods += p.toMake()
	}
	return pods
}

// NewlyToMake returns how much ToMake has grown since the last revision.
func (c *Groups) NewlyToMake() (pods int) {
	for name, before := range c.memory.groups.before {
		pods += c.memory.groups.now[name].toMake() - before.toMake()
	}
	return pods
}

// NewlyShrinking yields, by name, the groups that have more pods left to remove than at
// the last revision, and how many they have.
func (c *Groups) NewlyShrinking(yield func(g *placement.Group, surplus int) bool) {
	for _, name := range slices.SortedFunc(maps.Keys(c.memory.groups.before), view.GroupName.Compare) {
		g, p, before := c.state.Group(name.Namespace, name.Name), c.memory.groups.now[name], c.memory.groups.before[name]
		if g != nil && p != nil && p.surplus > 0 && (before == nil || before.surplus < p.surplus) && !yield(g, p.surplus) {
			return
		}
	}
}

// Unfinished yields the groups that have work left or outdated pods, in no order.
func (c *Groups) Unfinished(yield func(*placement.Group) bool) {
	for name := range c.memory.groups.now {
		if g := c.state.Group(name.Namespace, name.Name); g != nil && !yield(g) {
			return
		}
	}
}
