package plan

import (
	"cmp"
	"fmt"
	"iter"
	"unique"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func rebalance(c *request.Compiler, r *v1.RebalanceRequest) Op {
	pods := c.PodSelector(r)
	if n := r.GetMaxMoves(); n < 0 || n > meter.MaxObjects {
		c.Field("maxMoves").Fail("is %d; it must be between 0 and %d", n, meter.MaxObjects)
	}
	by := unique.Make(r.GetBy())
	if r.GetBy() != "" {
		validate.LabelKey(c.Field("by"), r.GetBy())
	}
	return newOp(func(x *sandbox) *v1.RebalanceResponse {
		if r.GetBy() != "" && by != model.PodsResource && !x.state.Nodes.HasResource(by) {
			x.err = request.Refuse(v1.ErrorReason_ERROR_REASON_INVALID, "by", "no node has a capacity for %q; name a resource that the nodes declare", r.GetBy())
			return nil
		}
		x.finishWork()
		pl := x.newPlanner(pods, disrupt.Moved.Force(r.GetForce()).Keep(r.GetKeep()), cmp.Or(int(r.GetMaxMoves()), meter.MaxObjects), meter.RoomSteps)
		pl.planAll(by)
		plan := &v1.RebalanceResponse{Revision: x.revision, Moves: pl.moves, More: pl.more || pl.cutShort, Unsearched: int32(pl.unsearched)}
		for p := range x.violators(pods) {
			if plan.Remaining = append(plan.Remaining, x.unmended(p, pl.cause)); len(plan.Remaining) == meter.MaxObjects {
				break
			}
		}
		if !plan.GetMore() {
			plan.WithForce = pl.letInByForce(meter.RoomSteps / 4)
		}
		return plan
	})
}

// A planner makes moves in a sandbox, and lists them.
//
// Its aims cannot undo each other for ever, in one plan or in several, since each move harms
// none that comes before its own: fewer pods that wait; fewer that break hard rules; better soft
// scores; fewer nodes with pods that pack; a more even use of a resource.
type planner struct {
	*sandbox
	pods  selector.Selector
	cause disrupt.Cause
	most  int
	// held has the ids of the pods that a budget held back at the start, and leaving of those whose
	// stored moves count as made.
	held, leaving map[uint64]bool
	// limit starts once each pod has been judged. roomSteps is what is left for letting pods in.
	limit     meter.StepLimit
	roomSteps int

	moves []*v1.Move
	// cutShort says that the plan ends at a limit, and more that it had no room for some step.
	cutShort, more bool
	// wantsForce says that some pod was left out of a search only for lack of force.
	wantsForce bool
	unsearched int
}

func (x *sandbox) newPlanner(pods selector.Selector, cause disrupt.Cause, most, roomSteps int) *planner {
	pl := &planner{sandbox: x, pods: pods, cause: cause, most: most, roomSteps: roomSteps, held: map[uint64]bool{}, leaving: map[uint64]bool{}}
	if x.state.Tasks.AnyReported() {
		for p := range x.placedPods(pods) {
			if disrupt.PaceOf(x.state, p, cause).Held() {
				pl.held[p.ID] = true
			}
		}
	}
	// The plan is of where pods should end. MovePods then waits for their tasks.
	x.loop.Gate.DropOutgoing()
	pl.finishSteps()
	pl.placeWaiting()
	x.loop.Seal()
	return pl
}

// placeWaiting lets waiting pods take the room that moves have left, as they will under MovePods.
func (pl *planner) placeWaiting() {
	pl.loop.Meter = meter.New()
	pl.loop.Run(reconcile.AnyPriority)
}

// planAll goes over the aims until a whole round finds no move, so that a second plan is empty.
func (pl *planner) planAll(by model.ResourceName) {
	if pl.state.Pods.PendingCount() > 0 {
		// A pod that is let in could take the only room that mends a rule.
		pl.improve(pl.violators(pl.pods))
		pl.limit = meter.StepLimit{}
	}
	for before := -1; before != len(pl.moves) && !pl.over(); {
		before = len(pl.moves)
		pl.letIn()
		// Moves for soft rules come first, since they could refill a node that has been emptied.
		if pl.improve(pl.placedPods(pl.pods)); before == len(pl.moves) {
			pl.emptyNodes()
			pl.evenOut(by)
		}
	}
}

// over reports whether the plan must end.
func (pl *planner) over() bool {
	pl.cutShort = pl.cutShort || pl.limit != (meter.StepLimit{}) && pl.limit.Exceeded()
	return pl.cutShort || pl.stopped()
}

// movable reports whether a pod may be moved for the sake of other pods or of the nodes. One that
// a budget holds back is not, since the rest of its step would be made in vain.
func (pl *planner) movable(p *placement.Pod) bool {
	if p.Move != nil || pl.leaving[p.ID] || pl.held[p.ID] || !pl.state.Pods.Matches(pl.pods, p) {
		return false
	}
	allowed := disrupt.Allows(pl.state, p, pl.cause)
	pl.wantsForce = pl.wantsForce || !allowed && disrupt.Allows(pl.state, p, pl.cause.Force(true))
	return allowed
}

// take adds a step to the plan, unless that would get too long or the pod that the step is for still
// waits. aim has what each of its moves says of its purpose.
func (pl *planner) take(step []search.Relocation, aim *v1.Move) (taken bool) {
	if len(pl.moves)+len(step) > pl.most {
		pl.more, pl.cutShort = true, len(pl.moves) == pl.most
		return false
	}
	mark, moves := pl.loop.Tx.Mark(), pl.moves
	waiting := pl.state.Pod(aim.GetMovedFor().GetNamespace(), aim.GetMovedFor().GetName())
	for _, m := range step {
		search.MakeWay(pl.loop.Tx, waiting, m)
		moves = append(moves, view.WithAim(pl.cause.PlannedMove(pl.state, m.Pod, m.Node, aim.GetReason()), aim))
		pl.loop.Gate.MoveTo(m.Pod, m.Node, pl.cause.Trial())
	}
	// The queue has the last word, and may give the room to a pod that goes first.
	if pl.placeWaiting(); waiting != nil && pl.stillWaits(waiting) {
		pl.loop.Undo(mark)
		return false
	}
	pl.loop.Seal()
	pl.moves = moves
	return true
}

// improve makes the moves of some pods that mend their hard rules or improve their soft ones.
func (pl *planner) improve(pods iter.Seq[*placement.Pod]) {
	if pl.over() {
		return
	}
	improver := search.NewImprover(pl.loop.Tx, &pl.loop.Gate, pl.cause)
	for p := range pods {
		if p.Move == nil && !pl.leaving[p.ID] && disrupt.Allows(pl.state, p, pl.cause) {
			improver.Consider(p)
		}
	}
	pl.limit = cmp.Or(pl.limit, meter.LimitSteps(pl.state.Work, meter.RebalanceSteps))
	for improver.More() && !pl.over() {
		if m := improver.Next(); m != nil {
			pl.take([]search.Relocation{{Pod: m.Pod, Node: m.Node}}, &v1.Move{Reason: pl.whyMove(m)})
		}
	}
}

func (pl *planner) emptyNodes() {
	if pl.over() {
		return
	}
	for step := range pl.shifter().Emptyings(pl.over) {
		if !pl.take(step, &v1.Move{Reason: "that helps to empty " + step[0].Pod.Node, EmptiesNode: true}) && pl.over() || pl.stopped() {
			return
		}
	}
}

func (pl *planner) evenOut(resource model.ResourceName) {
	if resource.Value() == "" || pl.over() {
		return
	}
	for step := range pl.shifter().Evenings(resource, pl.over) {
		if !pl.take(step, &v1.Move{Reason: "that evens out " + resource.Value(), EvensOut: resource.Value()}) || pl.stopped() {
			return
		}
	}
}

func (pl *planner) shifter() *search.Shifter {
	return search.NewShifter(pl.loop.Tx, &pl.loop.Gate, pl.cause, pl.movable)
}

func (x *sandbox) whyMove(m *search.Move) string {
	switch {
	case !m.From.Valid():
		return view.Violation(x.explainer, m.Pod)
	case m.Gain.Points > 0:
		return fmt.Sprintf("its soft rules give it %d more points there", m.Gain.Points)
	default:
		return "that evens out a soft spread"
	}
}

// unmended says why a pod that breaks a hard rule is not in the plan.
func (x *sandbox) unmended(p *placement.Pod, cause disrupt.Cause) *v1.Move {
	elsewhere, pending := x.state.Nodes.AllBut([]*placement.Node{x.state.Node(p.Node)}), disrupt.AsPending(x.state, p)
	node, why := x.state.Scheduler.ChooseAmong(elsewhere, pending, p), disrupt.WhyNot(x.explainer, p, cause)
	switch {
	case p.Move != nil:
		node, why = p.Move.GetTo(), "it is already to leave its node"
	case !disrupt.Allows(x.state, p, cause.Force(true)):
		node = ""
	case node == "":
		why = "elsewhere " + x.explainer.ReasonAmong(elsewhere, pending)
	case why == "":
		why = cmp.Or(search.NewImprover(x.loop.Tx, &x.loop.Gate, cause).WhyHarmful(x.explainer, p, node, nil), "the plan was cut short")
	}
	return cause.PlannedMove(x.state, p, node, view.Violation(x.explainer, p)+"; "+why)
}
