package engine

import (
	"cmp"
	"fmt"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// rebalanceSteps is the budget of a plan, beyond judging every pod once.
const rebalanceSteps = 2_000_000

func (p *preparation) rebalance(r *v1.RebalanceRequest) *Op {
	pods := p.podFilter(r)
	if n := r.GetMaxMoves(); n < 0 || n > MaxObjects {
		p.Field("maxMoves").Fail("is %d; it must be between 0 and %d", n, MaxObjects)
	}
	return studying(func(x *sandbox) (*v1.RebalanceResponse, error) {
		if err := x.finishWork(); err != nil {
			return nil, err
		}
		plan := &v1.RebalanceResponse{Revision: x.revision}
		if err := x.planMoves(plan, pods, cmp.Or(int(r.GetMaxMoves()), MaxObjects), r.GetForce()); err != nil {
			return nil, err
		}
		return plan, x.eachStray(pods, func(p *placement.Pod) {
			if len(plan.Remaining) < MaxObjects {
				plan.Remaining = append(plan.Remaining, x.unmended(p, r.GetForce()))
			}
		})
	})
}

// planMoves goes over the pods until a whole round finds no move, so that a
// second plan is empty.
func (x *sandbox) planMoves(plan *v1.RebalanceResponse, pods selector.Selector, most int, force bool) error {
	m, limit := improver{Batch: x.Batch}, 0
	for before := -1; before != len(plan.GetMoves()); {
		before = len(plan.GetMoves())
		for _, p := range x.placedPods(pods) {
			if err := x.stopped(); err != nil {
				return err
			}
			if x.whyFixed(p, force) == "" {
				m.consider(p)
			}
		}
		limit = cmp.Or(limit, x.state.Work.SearchSteps()+rebalanceSteps)
		for len(m.offers) > 0 {
			o := m.next()
			if plan.More = o != nil && len(plan.GetMoves()) == most || x.state.Work.SearchSteps() > limit; plan.GetMore() || x.stopped() != nil {
				return x.stopped()
			}
			if o != nil {
				plan.Moves = append(plan.Moves, x.plannedMove(o.pod, o.node, x.motive(o)))
				x.relocate(o.pod, o.node)
				// MovePods too lets waiting pods into the room that each move leaves.
				x.queueWork, x.patrolWork = 0, 0
				x.advance(anyPriority)
				x.seal()
			}
		}
	}
	return nil
}

func (x *sandbox) motive(o *offer) string {
	switch {
	case !o.from.Valid():
		return drift(x.explainer, o.pod)
	case o.gain.Points > 0:
		return fmt.Sprintf("its soft rules give it %d more points there", o.gain.Points)
	default:
		return "that evens out a soft spread"
	}
}

// unmended says why a pod that does not hold is not in the plan.
func (x *sandbox) unmended(p *placement.Pod, force bool) *v1.Move {
	elsewhere, loose := x.state.Nodes.AllBut([]*placement.Node{x.state.Node(p.Node)}), x.loosened(p)
	node, why := x.state.Scheduler.ChooseAmong(elsewhere, loose, p), x.whyFixed(p, force)
	switch {
	case x.whyFixed(p, true) != "":
		node = ""
	case node == "":
		why = "elsewhere " + x.explainer.ReasonAmong(elsewhere, loose)
	case why == "":
		why = cmp.Or(x.whyHarmful(p, node, nil), "the plan was cut short")
	}
	return x.plannedMove(p, node, drift(x.explainer, p)+"; "+why)
}
