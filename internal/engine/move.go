package engine

import (
	"fmt"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// moveSteps is the budget of one MovePods call.
const moveSteps = 50_000

func moveOf(p *placement.Pod, to, reason string) *v1.Move {
	return &v1.Move{Namespace: p.Namespace, Name: p.Name, Uid: uid(p), From: p.Node, To: to, Reason: reason}
}

// plannedMove is moveOf, and says whether it takes force.
func (b *Batch) plannedMove(p *placement.Pod, to, reason string) *v1.Move {
	m := moveOf(p, to, reason)
	m.NeedsForce = !b.movable(p)
	return m
}

// whyFixed says what keeps a placed pod where it is, if anything does.
func (b *Batch) whyFixed(p *placement.Pod, force bool) string {
	switch other := b.state.Pods.Counterpart(p); {
	case other != nil && other == b.state.Pods.Replaced(p):
		return fmt.Sprintf("it is a copy of %s, so it stays until that is released", nameOfPod(b.explainer, other))
	case other != nil:
		return fmt.Sprintf("it is being copied to %s, so it stays until one of them is released", nameOfPod(b.explainer, other))
	case p.Pin != "" && !p.Adopted && p.Group == "":
		return "it is pinned to " + p.Pin
	case force || b.movable(p):
		return ""
	case p.Group == "":
		return "it is a bare pod, which only force moves"
	default:
		return fmt.Sprintf("group %s is sticky, so only force moves it", p.Group)
	}
}

// upToDate is loosened, but with the present spec of the pod's group. A pod that has
// to move should go where that spec allows, or a sticky one would stay outdated.
func (b *Batch) upToDate(p *placement.Pod) *placement.Pod {
	if !b.outdated(p) {
		return b.loosened(p)
	}
	next := uprooted(b.state, b.state.Group(p.Namespace, p.Group), p)
	return &next
}

func (b *Batch) outdated(p *placement.Pod) bool {
	return p.Group != "" && b.state.Outdated(b.state.Group(p.Namespace, p.Group), p)
}

// at returns a placed pod as it would be on another node.
func (b *Batch) at(p *placement.Pod, node string) *placement.Pod {
	there := b.loosened(p)
	there.Node = node
	return there
}

// arriving returns a placed pod as a move would put it on another node: with its
// old spec, unless only its group's present one is admitted there.
func (b *Batch) arriving(p *placement.Pod, node string) *placement.Pod {
	there := b.at(p, node)
	if b.outdated(p) && b.state.Scheduler.Violations(there, placement.Admission) != nil {
		there = b.upToDate(p)
		there.Node = node
	}
	return there
}

// relocate moves a placed pod to a node that admits it.
func (b *Batch) relocate(p *placement.Pod, node string) *placement.Pod {
	return b.putOn(*b.arriving(p, node), node)
}

// whyHarmful says what speaks against moving a pod to a node that admits it: a
// pod that would stop holding, or, if gain is set, soft rules as a whole being no
// better off. gain is what the move does for the pod's own.
func (b *Batch) whyHarmful(p *placement.Pod, node string, gain *placement.Score) (why string) {
	before := b.state.Scheduler.Dependents(p, gain != nil)
	b.tx.Try(func() {
		after := b.state.Scheduler.Dependents(b.relocate(p, node), gain != nil)
		if others := after.NewlyViolated(before); others != nil {
			why = fmt.Sprintf("%s would no longer hold on %s", nameOfPod(b.explainer, others[0]), others[0].Node)
		} else if gain != nil && after.Plus(*gain, 1).Compare(before.Score) <= 0 {
			why = "other pods' soft rules would lose as much as it gains"
		}
	})
	return why
}

func (p *preparation) movePods(r *v1.MovePodsRequest) *Op {
	for i, m := range r.GetMoves() {
		f := p.Field("moves").Index(i)
		validate.OptionalName(f.Field("namespace"), m.GetNamespace())
		validate.Name(f.Field("name"), m.GetName())
		validate.OptionalName(f.Field("from"), m.GetFrom())
		validate.Name(f.Field("to"), m.GetTo())
	}
	op := writing(func(b *Batch) (*v1.MovePodsResponse, error) {
		response, limit := &v1.MovePodsResponse{}, b.state.Work.SearchSteps()+moveSteps
		for i, m := range r.GetMoves() {
			if i > 0 && (b.state.Work.SearchSteps() > limit || b.queueWork >= maxQueueWork || b.allowance.past(maxToil/4)) {
				response.Deferred = r.GetMoves()[i:]
				break
			}
			pod := b.state.Pod(namespaceOf(m), m.GetName())
			if why := b.whySkipped(pod, m, r); why != "" {
				response.Skipped = append(response.Skipped, &v1.Move{
					Namespace: namespaceOf(m), Name: m.GetName(), Uid: m.GetUid(), From: m.GetFrom(), To: m.GetTo(),
					NeedsForce: pod != nil && !b.movable(pod), Reason: why,
				})
				continue
			}
			response.Moves = append(response.Moves, b.plannedMove(pod, m.GetTo(), m.GetReason()))
			b.relocate(pod, m.GetTo())
			b.advance(anyPriority)
		}
		return response, nil
	})
	op.moves = r.GetMoves()
	return op
}

func (b *Batch) whySkipped(p *placement.Pod, m *v1.Move, r *v1.MovePodsRequest) string {
	to := m.GetTo()
	switch {
	case p == nil || m.GetUid() != "" && m.GetUid() != uid(p):
		return "the pod is gone"
	case p.Node == "":
		return "the pod has no node"
	case p.Node == to:
		return "it is already on " + to
	case m.GetFrom() != "" && m.GetFrom() != p.Node:
		return fmt.Sprintf("it is on %s, not %s", p.Node, m.GetFrom())
	case b.state.Node(to) == nil:
		return "there is no node " + to
	case b.whyFixed(p, r.GetForce()) != "":
		return b.whyFixed(p, r.GetForce())
	}
	there := b.arriving(p, to)
	if b.state.Scheduler.Violations(there, placement.Admission) != nil {
		return there.Node + " " + b.explainer.Complaint(there, placement.Admission)
	}
	if !r.GetOnlyGains() {
		return b.whyHarmful(p, there.Node, nil)
	}
	o := b.offerAt(p, b.state.Scheduler.Evaluate(p), there.Node)
	if o == nil {
		return "it would gain nothing there now"
	}
	return b.whyHarmful(p, o.node, o.softGain())
}
