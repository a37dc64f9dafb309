package write

import (
	"cmp"
	"fmt"
	"unique"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func movePods(c *request.Compiler, r *v1.MovePodsRequest) Op {
	for i, m := range r.GetMoves() {
		f := c.Field("moves").Index(i)
		validate.Ref(f, m)
		validate.OptionalName(f.Field("from"), m.GetFrom())
		validate.Name(f.Field("to"), m.GetTo())
		checkAim(f, m)
	}
	cause := disrupt.Moved.Force(r.GetForce()).Keep(r.GetKeep()).IgnoreBudgets(r.GetIgnoreBudgets())
	checkKeep(c, r.GetKeep(), r.GetIgnoreBudgets())
	op := newOp(func(w *Writer) (*v1.MovePodsResponse, error) { return w.movePods(r, cause), nil })
	op.Moves = r.GetMoves()
	return op
}

func checkAim(f validate.Field, m *v1.Move) {
	if m.GetMovedFor() != nil {
		validate.Ref(f.Field("movedFor"), m.GetMovedFor())
	}
	if m.GetEvensOut() != "" {
		validate.LabelKey(f.Field("evensOut"), m.GetEvensOut())
	}
	switch {
	case m.GetMovedFor() != nil && m.GetEmptiesNode() || isJoint(m) && m.GetEvensOut() != "":
		f.Fail("has more than one of movedFor, emptiesNode and evensOut; keep one")
	case m.GetEmptiesNode() && m.GetFrom() == "":
		f.Field("from").Fail("is needed with emptiesNode; name the node that is to be emptied")
	}
}

func checkKeep(c *request.Compiler, keep, ignoreBudgets bool) {
	if keep && ignoreBudgets {
		c.Field("ignoreBudgets").Fail("stops tasks at once, and keep lets them run on; remove one of them")
	}
}

// A moveJob is one MovePods call.
type moveJob struct {
	*Writer
	cause     disrupt.Cause
	onlyGains bool
	response  *v1.MovePodsResponse
}

func (w *Writer) movePods(r *v1.MovePodsRequest, cause disrupt.Cause) *v1.MovePodsResponse {
	s, j := w.state, &moveJob{w, cause, r.GetOnlyGains(), &v1.MovePodsResponse{}}
	// With tasks, a move may be possible only once earlier ones have been made.
	var inTheEnd []stepTrial
	all := steps(r.GetMoves())
	if s.Tasks.Len() > 0 {
		inTheEnd = j.trySteps(all)
		all = all[:len(inTheEnd)]
	}
	limit, allowance := meter.LimitSteps(s.Work, meter.MoveSteps), meter.ForMoves(s.Work)
	taken := 0
	for i, step := range all {
		if i > 0 && (limit.Exceeded() || w.meter.Queue.Spent() || allowance.Spent()) {
			break
		}
		if taken += len(step); inTheEnd != nil {
			j.makeStep(step, inTheEnd[i])
		} else {
			j.makeStep(step, stepTrial{})
		}
	}
	j.response.Deferred = r.GetMoves()[taken:]
	return j.response
}

// underWay reports whether what refuses a move now may be gone once tasks have stopped and started.
func (j *moveJob) underWay() bool { return j.response.Waiting != nil || j.state.Tasks.AnyOutgoing() }

// makeStep makes, stores or skips each of a step's moves. inTheEnd is empty if there are no tasks.
func (j *moveJob) makeStep(step []*v1.Move, inTheEnd stepTrial) {
	// Where one move is worth nothing without the others, all are tried first.
	whole := stepTrial{whys: make([]string, len(step))}
	if joint := j.onlyGains && isJoint(step[0]); joint && inTheEnd.whys != nil && j.underWay() {
		whole = inTheEnd
	} else if joint {
		whole = j.trySteps([][]*v1.Move{step})[0]
	}
	s, r, made := j.state, j.response, len(j.response.Moves)
	for i, m := range step {
		pod, route := s.Pod(request.NamespaceOf(m), m.GetName()), disrupt.Route{}
		why := cmp.Or(whole.whys[i], j.whyNotMovable(pod, m, j.cause))
		if why == "" {
			if whole.nodes != nil {
				search.MakeWay(j.tx, j.waitingPod(m), search.Relocation{Pod: pod, Node: m.GetTo()})
			}
			if why = j.whyNotThere(pod, m); why == "" {
				route = disrupt.RouteTo(s, pod, m.GetTo(), j.cause)
			}
			if held, mayClear := why == "" && route.Node == "", why != "" && j.underWay(); inTheEnd.whys != nil && (held || mayClear) {
				why = inTheEnd.whys[i]
			}
			if why == "" && route.Node == "" && pod.Move != nil && pod.Move.GetTo() == "" {
				why = "it already waits to be drained"
			}
		}
		switch {
		case why != "":
			r.Skipped = append(r.Skipped, view.WithAim(&v1.Move{
				Namespace: request.NamespaceOf(m), Name: m.GetName(), Uid: m.GetUid(), From: m.GetFrom(), To: m.GetTo(),
				NeedsForce: pod != nil && disrupt.NeedsForce(s, pod), Reason: why,
			}, m))
		case route.Node == "":
			pod = j.gate.StoreMoveFor(j.heirOf(pod, step[i:]), pod, m.GetTo(), j.cause)
			r.Waiting = append(r.Waiting, view.WithAim(j.cause.PlannedMove(s, pod, m.GetTo(), disrupt.WhyLeaving(j.explainer, pod)), m))
		default:
			r.Moves = append(r.Moves, view.WithAim(j.cause.PlannedMove(s, pod, m.GetTo(), m.GetReason()), m))
			j.gate.MoveFor(j.heirOf(pod, step[i:]), pod, m.GetTo(), route.Cause)
		}
	}
	// A smaller pod would take the first of the room that a step gathers. So the queue has its turn
	// only now, and what tasks are yet to give up is held.
	if waiting := j.waitingPod(step[0]); waiting != nil && whole.nodes != nil && j.underWay() {
		j.loop.HoldForMoves(waiting, whole.nodes)
	}
	if len(r.Moves) > made {
		j.loop.Run(reconcile.AnyPriority)
	}
}

// whyNotMovable says why a move makes no sense any more, or returns "". Its plan may be of any age.
func (w *Writer) whyNotMovable(p *placement.Pod, m *v1.Move, cause disrupt.Cause) string {
	to := m.GetTo()
	switch {
	case !request.HasUID(p, m.GetUid()):
		return "the pod is gone"
	case p.Node == "":
		return "the pod has no node"
	case p.Node == to:
		return "it is already on " + to
	case m.GetFrom() != "" && m.GetFrom() != p.Node:
		return fmt.Sprintf("it is on %s, not %s", p.Node, m.GetFrom())
	case w.state.Node(to) == nil:
		return "there is no node " + to
	default:
		return disrupt.WhyNot(w.explainer, p, cause)
	}
}

// whyNotThere says what speaks against a pod on the node of a move, or returns "".
func (j *moveJob) whyNotThere(p *placement.Pod, m *v1.Move) string {
	const noGain = "it would gain nothing there now"
	to := m.GetTo()
	there := disrupt.AsMoved(j.state, p, to)
	if j.state.Scheduler.Violations(there, placement.Admission) != nil {
		return to + " " + j.explainer.Complaint(there, placement.Admission)
	}
	improver := search.NewImprover(j.tx, j.gate, j.cause)
	switch {
	case !j.onlyGains || m.GetMovedFor() != nil:
		return improver.WhyHarmful(j.explainer, p, to, nil)
	case m.GetEvensOut() != "" && !search.EvensOut(j.state, p, to, unique.Make(m.GetEvensOut())):
		return noGain
	case m.GetEvensOut() != "" || m.GetEmptiesNode():
		return improver.WhyCostly(j.explainer, p, to)
	}
	gain := improver.Judge(p, j.state.Scheduler.Evaluate(p), to)
	if gain == nil {
		return noGain
	}
	return improver.WhyHarmful(j.explainer, p, to, gain.SoftGain())
}
