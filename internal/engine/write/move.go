package write

import (
	"fmt"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/search"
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
	}
	op := newOp(func(w *Writer) (*v1.MovePodsResponse, error) {
		response, limit := &v1.MovePodsResponse{}, meter.LimitSteps(w.state.Work, meter.MoveSteps)
		allowance, cause := meter.ForMoves(w.state.Work), disrupt.Moved.Force(r.GetForce())
		for i, m := range r.GetMoves() {
			if i > 0 && (limit.Exceeded() || w.meter.Queue.Spent() || allowance.Spent()) {
				response.Deferred = r.GetMoves()[i:]
				break
			}
			pod := w.state.Pod(request.NamespaceOf(m), m.GetName())
			if why := w.whySkipped(pod, m, cause, r.GetOnlyGains()); why != "" {
				response.Skipped = append(response.Skipped, &v1.Move{
					Namespace: request.NamespaceOf(m), Name: m.GetName(), Uid: m.GetUid(), From: m.GetFrom(), To: m.GetTo(),
					NeedsForce: pod != nil && disrupt.NeedsForce(w.state, pod), Reason: why,
				})
				continue
			}
			response.Moves = append(response.Moves, disrupt.PlannedMove(w.state, pod, m.GetTo(), m.GetReason()))
			w.gate.MoveTo(pod, m.GetTo(), cause)
			w.loop.Run(reconcile.AnyPriority)
		}
		return response, nil
	})
	op.Moves = r.GetMoves()
	return op
}

// whySkipped says why a move is not made, or returns "". Its plan may be of any age.
func (w *Writer) whySkipped(p *placement.Pod, m *v1.Move, cause disrupt.Cause, onlyGains bool) string {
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
	case !disrupt.Allows(w.state, p, cause):
		return disrupt.WhyNot(w.explainer, p, cause)
	}
	there := disrupt.AsMoved(w.state, p, to)
	if w.state.Scheduler.Violations(there, placement.Admission) != nil {
		return to + " " + w.explainer.Complaint(there, placement.Admission)
	}
	improver := search.NewImprover(w.tx, w.gate, cause)
	if !onlyGains {
		return improver.WhyHarmful(w.explainer, p, to, nil)
	}
	gain := improver.Judge(p, w.state.Scheduler.Evaluate(p), to)
	if gain == nil {
		return "it would gain nothing there now"
	}
	return improver.WhyHarmful(w.explainer, p, to, gain.SoftGain())
}
