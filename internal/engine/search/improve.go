package search

import (
	"cmp"
	"container/heap"
	"fmt"
	"hash/crc32"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
)

const (
	// maxRefreshes is how many moves are judged afresh to pick one. Every move that is
	// made outdates those of the pod's peers, and there may be a hundred thousand.
	maxRefreshes = 16
	// maxDestinations is how many nodes are tried for a pod whose best one would
	// harm others.
	maxDestinations = 4
)

// A Move is a strict gain for its own pod.
type Move struct {
	Pod  *placement.Pod
	Node string
	// From is how the pod does where it is.
	From placement.Evaluation
	Gain placement.Score
	// hash breaks ties, so that the moves that are judged afresh are a fair sample.
	hash uint32
}

// SoftGain is nil for a move that mends a hard rule, whatever soft ones make of it.
func (m *Move) SoftGain() *placement.Score {
	if !m.From.Valid() {
		return nil
	}
	return &m.Gain
}

// compareMoves puts first the pods that break a rule, in the fullest domain, and then the
// largest gain. That takes the fewest moves to even domains out.
func compareMoves(a, b *Move) int {
	return cmp.Or(
		order.TrueFirst(a.From.BreaksInvariant, b.From.BreaksInvariant),
		order.TrueFirst(a.From.BreaksAffinityOrSpread, b.From.BreaksAffinityOrSpread),
		cmp.Compare(b.From.Crowding, a.From.Crowding), b.Gain.Compare(a.Gain),
		cmp.Compare(a.hash, b.hash), placement.ComparePods(a.Pod, b.Pod),
	)
}

type moveHeap []*Move

func (h moveHeap) Len() int           { return len(h) }
func (h moveHeap) Less(i, j int) bool { return compareMoves(h[i], h[j]) < 0 }
func (h moveHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *moveHeap) Push(m any)        { *h = append(*h, m.(*Move)) }
func (h *moveHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// An Improver finds moves that mend hard rules or improve soft ones. For the cause
// Enforced it leaves soft rules alone, and mends an invariant even at the cost of another
// pod's affinity or spread.
//
// Moves cannot go on for ever. Each leaves fewer pods that break an invariant; or as many,
// and fewer that break any hard rule; or as many of both, and a better sum of soft scores.
type Improver struct {
	tx    *placement.Tx
	state *placement.State
	gate  *disrupt.Gate
	cause disrupt.Cause
	moves moveHeap
}

// NewImprover returns one that is given only pods that the cause may move.
func NewImprover(tx *placement.Tx, gate *disrupt.Gate, cause disrupt.Cause) *Improver {
	return &Improver{tx: tx, state: tx.State, gate: gate, cause: cause}
}

// Consider takes note of a placed pod, if it could gain by moving.
func (im *Improver) Consider(p *placement.Pod) {
	if m := im.bestMove(p, nil); m != nil {
		heap.Push(&im.moves, m)
	}
}

// More reports whether Next has pods left to look at.
func (im *Improver) More() bool { return len(im.moves) > 0 }

// Next returns a move to make now, or nil if the pod that it looked at has none.
func (im *Improver) Next() *Move {
	var fresh moveHeap
	for im.More() && len(fresh) < maxRefreshes && (len(fresh) == 0 || compareMoves(fresh[0], im.moves[0]) > 0) {
		if m := im.bestMove(heap.Pop(&im.moves).(*Move).Pod, nil); m != nil {
			heap.Push(&fresh, m)
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	for _, m := range fresh[1:] {
		heap.Push(&im.moves, m)
	}

	var tried []*placement.Node
	for m := fresh[0]; m != nil; m = im.bestMove(m.Pod, tried) {
		if im.cause == disrupt.Enforced && m.From.BreaksInvariant || im.WhyHarmful(explain.Explainer{State: im.state}, m.Pod, m.Node, m.SoftGain()) == "" {
			return m
		}
		if tried = append(tried, im.state.Node(m.Node)); len(tried) == maxDestinations {
			break
		}
	}
	return nil
}

func (im *Improver) bestMove(p *placement.Pod, tried []*placement.Node) *Move {
	if !p.Stored() {
		return nil
	}
	s := im.state
	from := s.Scheduler.Evaluate(p)
	if from.Valid() && (im.cause == disrupt.Enforced || from.Unbeaten) {
		return nil
	}
	node := s.Scheduler.ChooseAmong(s.Nodes.AllBut(append(tried, s.Node(p.Node))), disrupt.AsPending(s, p), p)
	if node == "" {
		return nil
	}
	return im.Judge(p, from, node)
}

// Judge returns the move of a pod to a node that admits it, or nil if it gains nothing there.
func (im *Improver) Judge(p *placement.Pod, from placement.Evaluation, node string) *Move {
	there := disrupt.AsPending(im.state, p)
	there.Node = node
	gain := im.state.Scheduler.Evaluate(there).Plus(from.Score, -1)
	if from.Valid() && gain.Compare(placement.Score{}) <= 0 {
		return nil
	}
	return &Move{Pod: p, Node: node, From: from, Gain: gain, hash: crc32.ChecksumIEEE([]byte(p.Name))}
}

// WhyHarmful says what speaks against moving a pod to a node that admits it: another pod
// would come to break a hard rule, or, if gain is set, soft rules as a whole would be no
// better off. gain is what the move does for the pod's own.
func (im *Improver) WhyHarmful(e explain.Explainer, p *placement.Pod, node string, gain *placement.Score) string {
	why, net := im.weigh(e, p, node, gain)
	if why == "" && gain != nil && net <= 0 {
		return "other pods' soft rules would lose as much as it gains"
	}
	return why
}

// WhyCostly is WhyHarmful for a move that is made for the sake of the nodes. Soft rules need gain
// nothing by it, but must not lose, or the next plan would take it back.
func (im *Improver) WhyCostly(e explain.Explainer, p *placement.Pod, node string) string {
	s := im.state
	gain := s.Scheduler.Evaluate(disrupt.AsMoved(s, p, node)).Plus(s.Scheduler.Evaluate(p).Score, -1)
	why, net := im.weigh(e, p, node, &gain)
	if why == "" && net < 0 {
		return "soft rules would lose by it"
	}
	return why
}

// weigh says whose hard rule a move would break. If none and gain is set, net is the sign of what it
// does to the sum of all soft scores.
func (im *Improver) weigh(e explain.Explainer, p *placement.Pod, node string, gain *placement.Score) (why string, net int) {
	before := im.state.Scheduler.Dependents(p, gain != nil)
	im.tx.Try(func() {
		after := im.state.Scheduler.Dependents(im.gate.MoveTo(p, node, im.cause.Trial()), gain != nil)
		if others := after.NewlyViolated(before); others != nil {
			why = fmt.Sprintf("%s would no longer hold on %s", view.Name(e, others[0]), others[0].Node)
		} else if gain != nil {
			net = after.Plus(*gain, 1).Compare(before.Score)
		}
	})
	return why, net
}
