package reconcile

import (
	"cmp"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// rollOut gives outdated pods the group's present spec, and returns the work done.
func (c *Groups) rollOut(g *placement.Group, p *groupProgress, limit int) (work int) {
	p.held = false
	unproven := false
	for start := meter.Read(c.state.Work); work < limit && (work == 0 || start.Visits() <= visitsPerChunk); {
		if p.todo.Len() == 0 && !c.startPass(g, p) {
			break
		}
		listed, retrying := p.todo.Peek(), len(p.retry) > 0
		if retrying {
			listed = p.retry[0]
		}
		pod := c.state.Pod(g.Namespace, listed.Name)
		due := pod != nil && pod.Group == g.Name && c.state.Outdated(g, pod)
		// Waiting pods go first, or an update could take the room that they wait for.
		if due && pod.Node != "" {
			if !c.queue.placeWaiting(g.Spec.Priority()) {
				break
			}
			if !pod.Stored() { // it has just been preempted
				continue
			}
			if g.Progress.GetPaused() || g.Progress.GetStalled() {
				p.held, p.changesAtHold = true, c.memory.changes
				break
			}
		}
		done, hold := !due, disrupt.Hold{}
		if due && onItsWay(c.state, pod) {
			unproven = unproven || c.unproven(g)
			due = !unproven
		}
		if due {
			done, hold = c.updateSomehow(g, pod, p.passes > 1 || retrying)
		}
		switch {
		case retrying:
			p.retry = p.retry[1:]
		case hold.OfGroup() || hold.Any() && c.state.Members.Of(g).Outdated.OfOneTemplate():
			if p.hold(c.memory.changes) {
				return work
			}
			continue
		default:
			p.todo.Next()
		}
		switch work++; {
		case done:
		case hold.Any():
			work += heldCost
		case p.triedAll() || retrying:
			work += meter.RetryCost
		}
		if !done && c.state.Tasks.AnyReported() && disrupt.Idle(c.state, pod) {
			p.behind = append(p.behind, pod)
		}
	}
	return work
}

// hold rests a pass whose other pods would be held by the same budget, until anything has changed. It
// reports false if the pods that were left behind are to be tried first, since it may be they who use it up.
func (p *groupProgress) hold(changes uint64) (rests bool) {
	if len(p.behind) > 0 && p.changesAtRetry != changes+1 {
		p.retry, p.behind, p.changesAtRetry = p.behind, nil, changes+1
		return false
	}
	p.held, p.changesAtHold = true, changes
	return true
}

// onItsWay reports whether a pod has been moved with its old spec, and its old task serves until
// the new one is ready. Updating it would cost no budget, but a broken spec would keep that move
// from ever ending.
func onItsWay(s *placement.State, p *placement.Pod) bool {
	kept, t := s.Tasks.KeptFor(p), s.Tasks.Of(p)
	return p.Node != "" && s.Tasks.Ready(kept) && kept.Spec.SameWork(p.Spec) && (t == nil || t.State != v1.Task_STATE_UNREADY)
}

// unproven reports whether any pod of a group is restarting, other than those that are on their way.
func (c *Groups) unproven(g *placement.Group) bool {
	restarting := c.state.Tasks.StandingOfGroup(g).Moving
	for _, t := range c.state.Tasks.AllKept() {
		if t.Group == g.Name && t.Namespace == g.Namespace && onItsWay(c.state, c.state.Pod(t.Namespace, t.Name)) {
			restarting--
		}
	}
	return restarting > 0
}

// startPass lists the outdated pods, unless trying them again is pointless.
func (c *Groups) startPass(g *placement.Group, p *groupProgress) bool {
	if p.triedAll() && p.changesAtPass == c.memory.changes {
		return false
	}
	s := c.state
	outdated := s.Members.Of(g).Outdated.Flat()
	if len(outdated) == 0 {
		return false
	}
	// Pending pods are updated first, or the room that others give up could go to their
	// old spec. Then come those that cost the budget least.
	const pending, idle, ready, available = -1, 0, 1, 2
	costs := map[*placement.Pod]int{}
	for i := 0; i < len(outdated) && s.Tasks.Len() > 0; i++ {
		switch pod := outdated[i]; {
		case disrupt.Idle(s, pod):
		case s.Tasks.StandingOf(pod).Available > 0:
			costs[pod] = available
		default:
			costs[pod] = ready
		}
	}
	cost := func(pod *placement.Pod) int {
		if pod.Node == "" {
			return pending
		}
		return cmp.Or(costs[pod], idle)
	}
	p.todo = placement.NewAgenda(s.Work, outdated, func(x, y *placement.Pod) int {
		return cmp.Or(cost(x)-cost(y), placement.CompareNumbers(x, y))
	})
	p.passes, p.changesAtPass, p.behind, p.retry = p.passes+1, c.memory.changes, nil, nil
	return true
}

// updateSomehow is update, if need be with the task stopped that still serves for the pod.
func (c *Groups) updateSomehow(g *placement.Group, p *placement.Pod, mayMove bool) (done bool, hold disrupt.Hold) {
	if done, hold = c.update(g, p, mayMove); done || hold.Any() || !mayMove {
		return done, hold
	}
	return c.gate.WithoutKept(p, disrupt.RolledOut, func() bool {
		done, _ = c.update(g, p, true)
		return done
	}), hold
}

// update gives a pod the group's spec where it is, if its node has nothing new against it, and
// otherwise on another node. It reports whether it could, or else the budget that is in the way.
func (c *Groups) update(g *placement.Group, p *placement.Pod, mayMove bool) (done bool, hold disrupt.Hold) {
	s, next := c.state, disrupt.WithNewSpec(c.state, g, p)
	pace, restarts := disrupt.PaceOf(s, p, disrupt.RolledOut), disrupt.Interrupts(s, p, next)
	if restarts && pace.Held() {
		return false, pace.Hold
	}
	stays := p.Node == "" || disrupt.MayStay(s, p, next)
	switch {
	case !stays && mayMove && c.moveTied(p):
		return true, hold
	case restarts && pace.StartFirst && c.updateBeside(g, p, next, pace, stays):
		return true, hold
	case stays && (!restarts || pace.StopFirst):
		c.gate.Change(p, *next, disrupt.RolledOut)
		return true, hold
	case stays || !mayMove || !disrupt.Allows(s, p, disrupt.MovedByRollout):
		return false, hold
	case s.Scheduler.AdmitsSoon(next):
		return false, hold // it can stay once some tasks have stopped
	case pace.Held():
		return false, pace.Hold
	}
	// A pending pod is judged without its predecessors, since it will wait for them. On its own
	// node with the same work it would not.
	var except []*placement.Node
	if !restarts && s.Tasks.Of(p) != nil {
		except = append(except, s.Node(p.Node))
	}
	pending := disrupt.AsPendingWithNewSpec(s, p)
	route := disrupt.FindRoute(s, p, pending, s.Nodes.AllBut(except), disrupt.MovedByRollout)
	if route.Node != "" {
		c.gate.Move(p, *pending, route.Node, route.Cause)
	}
	return route.Node != "", hold
}

// moveTied updates a pod that has to move together with the pods that are tied to it, if it takes that.
func (c *Groups) moveTied(p *placement.Pod) bool {
	moved := search.MoveTied(c.tx, c.gate, p, disrupt.MovedByRollout)
	for _, other := range moved {
		if other.Group != p.Group || other.Namespace != p.Namespace {
			c.mark(view.GroupOf(other), true)
		}
	}
	return moved != nil
}

// updateBeside starts a pod's next generation while its task goes on, and reports whether there
// was room for that. next is the pod as updated in place, and stays says that its node allows that.
func (c *Groups) updateBeside(g *placement.Group, p, next *placement.Pod, pace disrupt.Pace, stays bool) bool {
	s := c.state
	if disrupt.Allows(s, p, disrupt.MovedByRollout) {
		there := disrupt.AsPendingWithNewSpec(s, p)
		node := s.Scheduler.ChooseBeside(s.Nodes.AllBut(nil), there, p, pace.Overlap)
		there.Node = node
		// The best node may be one that an old task fills. Staying keeps the group as even as it is. That
		// is worth a pod of the budget, unless it is the last, or a wait for others to get out of the way.
		all := s.Tasks.StandingOfGroup(g)
		mayWait := stays && (pace.StopFirst && all.Available > 1 || all.Moving > s.Tasks.StandingOf(p).Moving)
		if node != "" && node != p.Node && (!mayWait || s.Scheduler.Evaluate(there).Compare(s.Scheduler.Evaluate(next).Score) >= 0) {
			c.gate.Move(p, *there, node, pace.StartingFirst(disrupt.MovedByRollout))
			return true
		}
	}
	if !stays || !s.Scheduler.FitsBeside(next, p, pace.Overlap) {
		return false
	}
	c.gate.Change(p, *next, pace.StartingFirst(disrupt.RolledOut))
	return true
}
