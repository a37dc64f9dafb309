package engine

import (
	"fmt"

	"google.golang.org/protobuf/proto"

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
	switch {
	case p.Pin != "" && !p.Adopted:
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
	next := uprooted(b.tx.State, b.tx.Group(p.Namespace, p.Group), p)
	return &next
}

func (b *Batch) outdated(p *placement.Pod) bool {
	return p.Group != "" && b.tx.Outdated(b.tx.Group(p.Namespace, p.Group), p)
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
	if b.outdated(p) && b.tx.Objections(there, placement.Admission) != nil {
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
	before := b.tx.Dependents(p, gain != nil)
	b.tx.Try(func() {
		after := b.tx.Dependents(b.relocate(p, node), gain != nil)
		if others := after.Undermined(before); others != nil {
			why = fmt.Sprintf("%s would no longer hold on %s", qualified(others[0].Namespace, others[0].Name), others[0].Node)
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
		var outcomes []*v1.Move
		limit := b.tx.Effort() + moveSteps
		for i, m := range r.GetMoves() {
			if i > 0 && (b.tx.Effort() > limit || b.queueWork >= maxQueueWork || b.allowance.past(maxToil/4)) {
				break
			}
			pod := b.tx.Pod(namespaceOf(m), m.GetName())
			outcome := &v1.Move{NeedsForce: pod != nil && !b.movable(pod), Reason: b.whySkipped(pod, m, r)}
			if outcomes = append(outcomes, outcome); outcome.GetReason() == "" {
				outcome.Uid, outcome.From = uid(pod), pod.Node
				b.relocate(pod, m.GetTo())
				b.advance(anyPriority)
			}
		}
		return &v1.MovePodsResponse{Moves: outcomes}, nil
	})
	op.moves = r.GetMoves()
	return op
}

// spellOutMoves completes the outline of a MovePodsResponse, and leaves anything
// else alone. In the outline, Moves has a nameless outcome for each move that was
// tried, in the request's order, with a reason if it was skipped. The write returns
// that form, since the response does not tell which outcome is of which move.
func spellOutMoves(outline proto.Message, asked []*v1.Move) {
	r, _ := outline.(*v1.MovePodsResponse)
	outcomes := r.GetMoves()
	if len(outcomes) == 0 || outcomes[0].GetName() != "" {
		return
	}
	r.Moves, r.Deferred = nil, asked[len(outcomes):]
	for i, outcome := range outcomes {
		m := &v1.Move{Namespace: namespaceOf(asked[i]), Name: asked[i].GetName(), To: asked[i].GetTo(), NeedsForce: outcome.GetNeedsForce()}
		if outcome.GetReason() == "" {
			m.Uid, m.From, m.Reason = outcome.GetUid(), outcome.GetFrom(), asked[i].GetReason()
			r.Moves = append(r.Moves, m)
		} else {
			m.Uid, m.From, m.Reason = asked[i].GetUid(), asked[i].GetFrom(), outcome.GetReason()
			r.Skipped = append(r.Skipped, m)
		}
	}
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
	case b.tx.Node(to) == nil:
		return "there is no node " + to
	case b.whyFixed(p, r.GetForce()) != "":
		return b.whyFixed(p, r.GetForce())
	}
	there := b.arriving(p, to)
	if b.tx.Objections(there, placement.Admission) != nil {
		return there.Node + " " + b.tx.Complaint(there, placement.Admission)
	}
	if !r.GetOnlyGains() {
		return b.whyHarmful(p, there.Node, nil)
	}
	o := b.offerAt(p, b.tx.Standing(p), there.Node)
	if o == nil {
		return "it would gain nothing there now"
	}
	return b.whyHarmful(p, o.node, o.softGain())
}
