package reconcile

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
)

// The evictor is the controller that returns pods to the queue when their node is lost,
// has a NoExecute taint, or is outside their group's strict nodes.
type evictor struct {
	state *placement.State
	gate  *disrupt.Gate
	evictions
	// postponed says that they are left over from an earlier revision, and wait for the next batch.
	postponed bool
}

// evictions is the pods that may have to leave their nodes.
type evictions struct {
	// unlisted says that there may be others than those of todo.
	unlisted bool
	todo     placement.Agenda
}

func (e *evictions) due() bool { return e.unlisted || e.todo.Len() > 0 }

func (e *evictor) notice(changes []placement.Change) {
	for _, c := range changes {
		var due bool
		switch o := c.Subject().(type) {
		case *placement.Pod:
			before, _ := c.Before.(*placement.Pod)
			due = o.Group != "" && c.After != nil && e.mustLeave(o) || before != nil && before.Group != o.Group
		case *placement.Group:
			due = c.Before != nil
		case *placement.Node:
			due = c.Before != nil
			if before, _ := c.Before.(*placement.Node); before != nil && before.HasNoExecute() {
				e.restoreTolerations(o.Name())
			}
		case *placement.Profile, *placement.Namespace, *placement.Control:
			due = true
		}
		if due {
			e.unlisted, e.postponed = true, false
		}
	}
}

// mustLeave is for a pod that has just been stored. One that the scheduler placed is on
// a node that admits it, so only the others need a look.
func (e *evictor) mustLeave(p *placement.Pod) bool {
	if !p.Adopted && !p.Overstayed {
		return false
	}
	n := e.state.Node(p.Node)
	return n != nil && (n.Evicts(p) || e.state.Members.BreaksStrictNodes(p))
}

// restoreTolerations gives the pods that could not leave a node their full time again,
// once the taint that they overstayed is gone.
func (e *evictor) restoreTolerations(node string) {
	n := e.state.Node(node)
	for _, p := range e.state.Nodes.PodsOn(node) {
		if p.Overstayed && n.ToleratedFor(p.Spec) == 0 {
			setOverstayed(e.gate, p, false)
		}
	}
}

// reconcile evicts a chunk of those pods, if that is due, and reports whether it found any.
func (e *evictor) reconcile() (evicted bool) {
	if !e.due() || e.postponed {
		return false
	}
	if e.postponed = true; disrupt.Paused(e.state, disrupt.NodeLost) {
		e.evictions = evictions{}
	} else if e.unlisted {
		pods := slices.DeleteFunc(e.state.Members.ToEvict(), func(p *placement.Pod) bool { return e.causeFor(p) == 0 })
		// If they take several batches, those that go first get the room that there is.
		fairly := e.state.Accounts.InFairOrder(pods)
		e.evictions = evictions{todo: placement.NewAgenda(e.state.Work, pods, func(a, b *placement.Pod) int {
			return cmp.Or(fairly(a, b), placement.ComparePods(a, b))
		})}
	}
	start := meter.Read(e.state.Work)
	for share := meter.Share(meter.Chunk); e.todo.Len() > 0 && !share.Spent() && start.Work() < 2*meter.Chunk; {
		listed := e.todo.Next()
		share.Spend(meter.Cost(listed.Spec.Size()))
		p := e.state.Pod(listed.Namespace, listed.Name)
		if p == nil || p.Node == "" {
			continue
		}
		if cause := e.causeFor(p); cause != 0 {
			e.gate.Requeue(p, cause)
			evicted = true
		}
	}
	return evicted
}

// causeFor returns why a pod that its node does not want may be evicted, or 0 if it stays.
func (e *evictor) causeFor(p *placement.Pod) disrupt.Cause {
	n, cause := e.state.Node(p.Node), disrupt.Tainted
	if n.Lost() {
		cause = disrupt.NodeLost
	}
	switch {
	case n.Evicts(p) && disrupt.Allows(e.state, p, cause):
		return cause
	case e.state.Members.BreaksStrictNodes(p) && disrupt.Allows(e.state, p, disrupt.Deselected):
		return disrupt.Deselected
	default:
		return 0
	}
}
