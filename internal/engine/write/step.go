package write

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A step is the moves of a MovePods that let one pod in or empty one node, or else a single move.

// isJoint reports whether a move may share its aim with those beside it.
func isJoint(m *v1.Move) bool { return m.GetMovedFor() != nil || m.GetEmptiesNode() }

// steps cuts a list into the moves that are made as one.
func steps(moves []*v1.Move) (all [][]*v1.Move) {
	sameAim := func(a, b *v1.Move) bool {
		if a.GetMovedFor() != nil {
			return proto.Equal(a.GetMovedFor(), b.GetMovedFor())
		}
		return a.GetEmptiesNode() && b.GetEmptiesNode() && a.GetFrom() == b.GetFrom()
	}
	for len(moves) > 0 {
		n := 1
		for n < min(len(moves), search.MaxStep) && sameAim(moves[0], moves[n]) {
			n++
		}
		all, moves = append(all, moves[:n]), moves[n:]
	}
	return all
}

// waitingPod returns the pod that a move is for, or nil if that does not wait.
func (w *Writer) waitingPod(m *v1.Move) *placement.Pod {
	ref := m.GetMovedFor()
	if p := w.state.Pod(request.NamespaceOf(ref), ref.GetName()); request.HasUID(p, ref.GetUid()) && p.Node == "" {
		return p
	}
	return nil
}

// heirOf returns who needs the room that a pod leaves by the first of the rest of a step's moves: the
// next that comes to its node, or else the pod that the step is for.
func (w *Writer) heirOf(p *placement.Pod, rest []*v1.Move) *v1.PodRef {
	waiting := w.waitingPod(rest[0])
	if waiting == nil {
		return nil
	}
	if at := slices.IndexFunc(rest, func(m *v1.Move) bool { return m.GetTo() == p.Node }); at >= 0 {
		return &v1.PodRef{Namespace: request.NamespaceOf(rest[at]), Name: rest[at].GetName()}
	}
	return &v1.PodRef{Namespace: waiting.Namespace, Name: waiting.Name}
}

// A stepTrial is how a step would go if tasks stopped and started in an instant.
type stepTrial struct {
	// whys says why each move would be skipped, or has "".
	whys []string
	// nodes is where the pods that it lets in would go. It is known only with onlyGains.
	nodes []string
}

// trySteps tries as many steps as there is time for, one after the other, and undoes them.
func (j *moveJob) trySteps(all [][]*v1.Move) (trials []stepTrial) {
	limit, allowance := meter.LimitSteps(j.state.Work, meter.MoveSteps), meter.ForMoves(j.state.Work)
	j.tx.Try(func() {
		j.gate.DropOutgoing()
		for i, step := range all {
			if i > 0 && (limit.Exceeded() || allowance.Spent()) {
				return
			}
			trials = append(trials, j.tryStep(step))
		}
	})
	return trials
}

// tryStep makes the moves of a step that would not be skipped, and places the pod that it is for.
func (j *moveJob) tryStep(step []*v1.Move) (trial stepTrial) {
	mark, aim, waiting := j.tx.Mark(), step[0], j.waitingPod(step[0])
	for _, m := range step {
		pod := j.state.Pod(request.NamespaceOf(m), m.GetName())
		why := j.whyNotMovable(pod, m, j.cause)
		if why == "" {
			if j.onlyGains {
				search.MakeWay(j.tx, waiting, search.Relocation{Pod: pod, Node: m.GetTo()})
			}
			why = j.whyNotThere(pod, m)
		}
		if trial.whys = append(trial.whys, why); why == "" {
			j.gate.MoveTo(pod, m.GetTo(), j.cause.Trial())
		}
	}
	var missed string
	switch ref := aim.GetMovedFor(); {
	case !j.onlyGains:
	case waiting != nil:
		if trial.nodes = search.PlaceOnTrial(j.tx, waiting); trial.nodes == nil {
			missed = view.Name(j.explainer, waiting) + " would still wait"
		}
	case ref != nil:
		missed = view.Qualified(request.NamespaceOf(ref), ref.GetName()) + " no longer waits"
	case aim.GetEmptiesNode() && len(search.Occupants(j.state, aim.GetFrom())) > 0:
		missed = aim.GetFrom() + " would not be empty"
	}
	if missed != "" {
		j.tx.RollbackTo(mark)
		for i, why := range trial.whys {
			trial.whys[i] = cmp.Or(why, missed)
		}
	}
	return trial
}
