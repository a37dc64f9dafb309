package engine

import (
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
)

// maxPatrolWork is how many pods of groups with enforce one batch judges.
const maxPatrolWork = maxChunk

// A patrol is how far the leader has got with mending one group. Like progress,
// it only saves work.
type patrol struct {
	// suspect says that any of its pods may have stopped holding.
	suspect bool
	// todo is what is left of a round, and stuck what the round could not mend.
	todo, stuck []*placement.Pod
	// retrying says that the round has only what the last one could not mend.
	retrying bool
	// changesAtRound is the term's count when the round began.
	changesAtRound uint64
}

func (t *LeaderState) patrolIsDue(p patrol) bool {
	return p.suspect || len(p.todo) > 0 || p.changesAtRound != t.changes
}

// enforce moves pods that no longer hold, as far as the batch's budget goes, and
// reports whether it moved any.
func (b *Batch) enforce() (moved bool) {
	t := b.term
	if !b.state.Enforcing() && len(t.patrols) == 0 {
		return false
	}
	b.raiseSuspicions()
	for _, name := range inTurns(t.patrols, t.patrolIsDue, t.patrolTurn) {
		if b.patrolWork >= maxPatrolWork {
			break
		}
		b.savePatrols()
		t.patrolTurn = name
		g, p := b.state.Group(name.namespace, name.name), t.patrols[name]
		delete(t.patrols, name)
		// Resuming raises every suspicion again.
		if g == nil || !g.Object.GetEnforce() || b.state.MovesPaused() {
			continue
		}
		if moved = b.patrol(g, &p) || moved; p.suspect || len(p.todo)+len(p.stuck) > 0 {
			t.patrols[name] = p
		}
	}
	return moved
}

// savePatrols comes before changing any, in case the op is undone.
func (b *Batch) savePatrols() {
	if b.patrols == nil {
		b.patrols, b.sendings = maps.Clone(b.term.patrols), maps.Clone(b.term.sendings)
	}
}

func (b *Batch) suspect(g *placement.Group) {
	if p := b.term.patrols[nameOf(g)]; g.Object.GetEnforce() && !p.suspect {
		b.savePatrols()
		p.suspect = true
		b.term.patrols[nameOf(g)] = p
	}
}

// raiseSuspicions finds the groups that the latest changes could have harmed.
func (b *Batch) raiseSuspicions() {
	changes := b.tx.Changes()[b.patrolled:]
	b.patrolled = len(b.tx.Changes())
	if slices.ContainsFunc(changes, mayBreakAnything) {
		for g := range b.state.Groups("", "") {
			b.suspect(g)
		}
		return
	}
	for _, c := range changes {
		if g, ok := c.After.(*placement.Group); ok {
			b.suspect(g)
		}
		for _, side := range []placement.Object{c.Before, c.After} {
			if p, ok := side.(*placement.Pod); ok && p.Node != "" {
				for _, g := range b.state.Scheduler.GroupsDependingOn(p) {
					b.suspect(g)
				}
			}
		}
	}
}

// mayBreakAnything is false for a change that the rules allowed, which can only
// take away what an affinity or spread leans on.
func mayBreakAnything(c placement.Change) bool {
	switch o := c.Subject().(type) {
	case *placement.Request, *placement.Group:
		return false
	case *placement.Pod:
		before, _ := c.Before.(*placement.Pod)
		// It was adopted, changed in place, or placed with its original set aside.
		return c.After != nil && o.Node != "" && (o.Adopted || before != nil && before.Node == o.Node || o.Replaces != nil)
	default:
		return true
	}
}

// patrol judges and mends the next pods of a group's round.
func (b *Batch) patrol(g *placement.Group, p *patrol) (moved bool) {
	if len(p.todo) == 0 {
		round := patrol{todo: p.stuck, retrying: !p.suspect, changesAtRound: b.term.changes}
		if p.suspect {
			round.todo = b.state.Members.Of(g).Placed.Flat()
			slices.SortFunc(round.todo, placement.CompareNumbers)
		}
		*p = round
	}
	cost := costOf(g.Spec.Size())
	if p.retrying {
		cost += stuckCost
	}
	n := min(len(p.todo), 1+(maxPatrolWork-b.patrolWork)/cost)
	var strays []*placement.Pod
	m, start, toil := improver{Batch: b, enforcing: true}, b.state.Work.SearchSteps(), b.state.Work.Visits()
	for _, was := range p.todo[:n] {
		pod := b.state.Pod(was.Namespace, was.Name)
		if pod != nil && pod.Node != "" && pod.Group == g.Name && b.state.Scheduler.Violations(pod, placement.WhilePlaced) != nil {
			strays = append(strays, pod)
			m.consider(pod)
		}
	}
	p.todo = p.todo[n:]

	for len(m.offers) > 0 && b.state.Work.SearchSteps()-start < searchSteps {
		if o := m.next(); o != nil {
			moved = true
			b.relocate(o.pod, o.node)
		}
	}
	if g.Object.GetStrictNodes() && len(m.offers) == 0 {
		moved = b.sendAway(strays) || moved
	}
	p.suspect = p.suspect || moved && len(m.offers) > 0
	p.stuck = slices.Concat(p.stuck, slices.DeleteFunc(strays, func(pod *placement.Pod) bool { return !pod.Stored() }))
	b.patrolWork += 1 + max(n*cost, (b.state.Work.Visits()-toil)/visitsPerWork)
	return moved
}

// maxSendings ends what would otherwise never: a pod that is sent away can take with it a
// pod that leans on it, whose going lets the first come back.
const maxSendings = 3

// sendAway returns to the queue those of a strict group's pods that nothing could mend, and
// reports whether there were any.
func (b *Batch) sendAway(strays []*placement.Pod) (sent bool) {
	for _, p := range strays {
		if p.Stored() && b.term.sendings[p.ID] < maxSendings && !b.state.Node(p.Node).Object.GetCordoned() &&
			b.state.Scheduler.Violations(p, placement.WithAffinities) != nil {
			b.term.sendings[p.ID]++
			b.unplace(p)
			sent = true
		}
	}
	return sent
}

// forgetSendings follows a pod's release. That is no part of such a circle, and may give
// those that lean on the pod, or on its victims, a new reason to leave.
func (t *LeaderState) forgetSendings(s *placement.State, gone *placement.Pod) {
	if delete(t.sendings, gone.ID); len(t.sendings) > 0 && (gone.Spec.Object.GetPreempt() || len(s.Scheduler.GroupsDependingOn(gone)) > 0) {
		clear(t.sendings)
	}
}
