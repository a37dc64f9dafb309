package reconcile

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
)

// The enforcer is the controller that moves the pods of groups with enforce, when they
// break a hard rule where they are. It checks each group's pods in rounds.
type enforcer struct {
	tx     *placement.Tx
	state  *placement.State
	gate   *disrupt.Gate
	share  *meter.Share
	memory *Memory
	// changes is a feed of its own, since even a placement can break another pod's spread.
	changes feed
}

// An enforceProgress is how far the leader has got with one group.
type enforceProgress struct {
	// recheck says that any of its pods may have come to break a rule.
	recheck bool
	// todo is what is left of a round, and stuck what the round could not mend.
	todo  placement.Agenda
	stuck []*placement.Pod
	// retrying says that the round has only what the last one could not mend.
	retrying bool
	// changesAtRound is Memory.changes when the round began.
	changesAtRound uint64
}

func (p *enforceProgress) due(changes uint64) bool {
	return p.recheck || p.todo.Len() > 0 || p.changesAtRound != changes
}

// reconcile goes on with the groups that are due, in turns, and reports whether it moved a pod.
func (e *enforcer) reconcile() (moved bool) {
	m := e.memory
	if !e.state.Enforcing() && len(m.enforced.now) == 0 {
		return false
	}
	if e.markGroupsToCheck(); e.share.Spent() {
		return false
	}
	for _, name := range inTurns(e.state.Work, m.enforced.now, m.changes, m.lastEnforced) {
		if e.share.Spent() {
			break
		}
		m.lastEnforced = name
		g, p := e.state.Group(name.Namespace, name.Name), *m.enforced.now[name]
		m.enforced.set(name, nil)
		// Nothing is lost by forgetting a group while paused: resuming marks them all.
		if g == nil || !g.Object.GetEnforce() || disrupt.Paused(e.state, disrupt.Enforced) {
			continue
		}
		if moved = e.enforce(g, &p) || moved; p.recheck || p.todo.Len()+len(p.stuck) > 0 {
			m.enforced.set(name, &p)
		}
	}
	return moved
}

// markGroupsToCheck finds the groups that the latest changes could have harmed.
func (e *enforcer) markGroupsToCheck() {
	changes := e.changes.unseen()
	e.changes.markSeen()
	if slices.ContainsFunc(changes, mayBreakAnything) {
		for g := range e.state.Groups("", "") {
			e.mark(g)
		}
		return
	}
	for _, c := range changes {
		if g, ok := c.After.(*placement.Group); ok {
			e.mark(g)
		}
		for _, side := range []placement.Object{c.Before, c.After} {
			if p, ok := side.(*placement.Pod); ok && p.Node != "" {
				for _, g := range e.state.Scheduler.GroupsDependingOn(p) {
					e.mark(g)
				}
			}
		}
	}
}

func (e *enforcer) mark(g *placement.Group) {
	if !g.Object.GetEnforce() {
		return
	}
	name := view.NameOfGroup(g)
	if p := *cmp.Or(e.memory.enforced.now[name], &enforceProgress{}); !p.recheck {
		p.recheck = true
		e.memory.enforced.set(name, new(p))
	}
}

// mayBreakAnything is false for a change that the rules allowed. Such a change can only
// harm the pods whose affinities or spreads count its pod.
func mayBreakAnything(c placement.Change) bool {
	switch o := c.Subject().(type) {
	case *placement.Request, *placement.Group, *placement.Task:
		return false
	case *placement.Pod:
		before, _ := c.Before.(*placement.Pod)
		// It was adopted, changed in place, or placed with its original set aside.
		return c.After != nil && o.Node != "" && (o.Adopted || before != nil && before.Node == o.Node || o.Replaces != nil)
	default:
		return true
	}
}

// enforce checks and mends the next pods of a group's round.
func (e *enforcer) enforce(g *placement.Group, p *enforceProgress) (moved bool) {
	s := e.state
	if p.todo.Len() == 0 {
		pods := slices.Clone(p.stuck)
		if p.recheck {
			pods = s.Members.Of(g).Placed.Flat()
		}
		*p = enforceProgress{todo: placement.NewAgenda(s.Work, pods, placement.CompareNumbers), retrying: !p.recheck, changesAtRound: e.memory.changes}
	}
	cost := meter.Cost(g.Spec.Size())
	if p.retrying {
		cost += meter.RetryCost
	}
	var violators []*placement.Pod
	improver, start := search.NewImprover(e.tx, e.gate, disrupt.Enforced), meter.Read(s.Work)
	n := 0
	for ; p.todo.Len() > 0 && max(n*cost, start.Work()) <= e.share.Left(); n++ {
		was := p.todo.Next()
		pod := s.Pod(was.Namespace, was.Name)
		if pod != nil && pod.Node != "" && pod.Group == g.Name && s.Scheduler.Violations(pod, placement.WhilePlaced) != nil {
			switch violators = append(violators, pod); {
			case disrupt.PaceOf(s, pod, disrupt.Enforced).Held():
			case search.MoveTied(e.tx, e.gate, pod, disrupt.Enforced) != nil:
				moved = true
			default:
				improver.Consider(pod)
			}
		}
	}

	for moving := meter.ForMoves(s.Work); improver.More() && (!moved || !moving.Spent()) && start.Steps() < meter.SearchSteps; {
		if m := improver.Next(); m != nil {
			if route := disrupt.RouteTo(s, m.Pod, m.Node, disrupt.Enforced); route.Node != "" {
				moved = true
				e.gate.MoveTo(m.Pod, m.Node, route.Cause)
			}
		}
	}
	if g.Object.GetStrictNodes() && !improver.More() {
		moved = e.requeue(violators) || moved
	}
	p.recheck = p.recheck || moved && improver.More()
	p.stuck = slices.Concat(p.stuck, slices.DeleteFunc(violators, func(pod *placement.Pod) bool { return !pod.Stored() }))
	e.share.Spend(1 + max(n*cost, start.Work()))
	return moved
}

// requeue returns to the queue those of a strict group's pods that no move could mend, and
// reports whether there were any.
func (e *enforcer) requeue(violators []*placement.Pod) (requeued bool) {
	for _, p := range violators {
		if p.Stored() && e.memory.MayRequeue(p) && !e.state.Node(p.Node).Object.GetCordoned() && disrupt.PaceOf(e.state, p, disrupt.Enforced).StopFirst &&
			e.state.Scheduler.Violations(p, placement.WithAffinities) != nil {
			e.memory.requeues.set(p.ID, e.memory.requeues.now[p.ID]+1)
			e.gate.Requeue(p, disrupt.Enforced)
			requeued = true
		}
	}
	return requeued
}

// maxRequeues ends a cycle that would otherwise go on for ever: a pod that is requeued can
// take with it a pod that depends on it, whose going lets the first come back.
const maxRequeues = 3

// MayRequeue reports whether enforce may still return a pod to the queue. It gives up after
// a few times, until something new happens.
func (m *Memory) MayRequeue(p *placement.Pod) bool { return m.requeues.now[p.ID] < maxRequeues }

// forgetRequeues follows a pod's release. That is no part of such a cycle, and may give the
// pods that depend on it, or on its victims, a new reason to leave.
func (m *Memory) forgetRequeues(s *placement.State, gone *placement.Pod) {
	counts := m.requeues.now
	if delete(counts, gone.ID); len(counts) > 0 && (gone.Spec.Object.GetPreempt() || len(s.Scheduler.GroupsDependingOn(gone)) > 0) {
		clear(counts)
	}
}
