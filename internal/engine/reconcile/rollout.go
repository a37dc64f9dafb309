package reconcile

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/placement"
)

// rollOut gives outdated pods the group's present spec, and returns the work done.
func (c *Groups) rollOut(g *placement.Group, p *groupProgress, limit int) (work int) {
	for work < limit {
		if len(p.todo) == 0 && !c.startPass(g, p) {
			break
		}
		// Waiting pods go first, or an update could take the room that they wait for.
		pod := c.state.Pod(g.Namespace, p.todo[0].Name)
		if pod != nil && pod.Node != "" && !c.queue.placeWaiting(g.Spec.Priority()) {
			break
		}
		p.todo, work = p.todo[1:], work+1
		if pod == nil || pod.Group != g.Name || !c.state.Outdated(g, pod) {
			continue
		}
		if retrying := p.triedAll(); !c.update(g, pod, p.passes > 1) && retrying {
			work += meter.RetryCost
		}
	}
	return work
}

// startPass lists the outdated pods, unless trying them again is pointless.
func (c *Groups) startPass(g *placement.Group, p *groupProgress) bool {
	if p.triedAll() && p.changesAtPass == c.memory.changes {
		return false
	}
	if p.todo = c.state.Members.Of(g).Outdated.Flat(); len(p.todo) == 0 {
		return false
	}
	// Pending pods are updated first, or the room that others give up could go to their
	// old spec.
	slices.SortFunc(p.todo, func(x, y *placement.Pod) int {
		return cmp.Or(order.TrueFirst(x.Node == "", y.Node == ""), placement.CompareNumbers(x, y))
	})
	p.passes, p.changesAtPass = p.passes+1, c.memory.changes
	return true
}

// update gives a pod the group's spec where it is, if its node has nothing new against
// it, and otherwise on another node. It reports whether it could.
func (c *Groups) update(g *placement.Group, p *placement.Pod, mayMove bool) bool {
	s, next := c.state, disrupt.WithNewSpec(c.state, g, p)
	if p.Node != "" {
		if after := s.Scheduler.Violations(next, placement.Admission); after != nil && after.WorseThan(s.Scheduler.Violations(p, placement.Admission)) {
			return mayMove && disrupt.Allows(s, p, disrupt.MovedByRollout) && c.updateElsewhere(p)
		}
	}
	c.gate.Change(p, *next, disrupt.RolledOut)
	return true
}

func (c *Groups) updateElsewhere(p *placement.Pod) bool {
	next := disrupt.AsPendingWithNewSpec(c.state, p)
	node := c.state.Scheduler.ChooseInsteadOf(next, p)
	if node != "" {
		c.gate.Move(p, *next, node, disrupt.MovedByRollout)
	}
	return node != ""
}
