package search

import (
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
)

// MaxStep is how many moves may serve one aim. MovePods makes them in one revision.
const MaxStep = 256

// A Relocation is a pod, as it is where it is, and the node to move it to.
type Relocation struct {
	Pod  *placement.Pod
	Node string
}

// A Shifter finds moves that are no gain for their own pods: they let a waiting pod in, empty a
// node, or even out a resource. Each goes to a node that admits its pod, and stops no other pod from
// holding, after the moves before it. The state must have no outgoing tasks.
type Shifter struct {
	tx       *placement.Tx
	state    *placement.State
	gate     *disrupt.Gate
	cause    disrupt.Cause
	improver *Improver
	movable  func(*placement.Pod) bool
	// made has the moves of the trials that are under way.
	made []Relocation
}

// NewShifter returns one that moves only the pods that pass a test. The cause must allow those, and
// the test must make no decision.
func NewShifter(tx *placement.Tx, gate *disrupt.Gate, cause disrupt.Cause, movable func(*placement.Pod) bool) *Shifter {
	return &Shifter{tx: tx, state: tx.State, gate: gate, cause: cause, improver: NewImprover(tx, gate, cause), movable: movable}
}

// attempt runs a trial and undoes it. It returns the trial's moves if that succeeded.
func (sh *Shifter) attempt(trial func() bool) (moves []Relocation) {
	start := len(sh.made)
	sh.tx.Try(func() {
		if trial() {
			moves = append(moves, sh.made[start:]...)
		}
	})
	sh.made = sh.made[:start]
	return moves
}

// orUndo runs a part of a trial, and undoes it if it fails.
func (sh *Shifter) orUndo(part func() bool) bool {
	mark, start := sh.tx.Mark(), len(sh.made)
	if part() {
		return true
	}
	sh.tx.RollbackTo(mark)
	sh.made = sh.made[:start]
	return false
}

func (sh *Shifter) apply(moves ...Relocation) {
	for _, m := range moves {
		sh.gate.MoveTo(m.Pod, m.Node, sh.cause.Trial())
	}
	sh.made = append(sh.made, moves...)
}

func (sh *Shifter) harmless(m Relocation) bool {
	return sh.improver.WhyHarmful(explain.Explainer{State: sh.state}, m.Pod, m.Node, nil) == ""
}

func (sh *Shifter) costless(m Relocation) bool {
	return sh.improver.WhyCostly(explain.Explainer{State: sh.state}, m.Pod, m.Node) == ""
}

// relocate moves a pod to the best of some other nodes that passes a test, if one of the first few does.
func (sh *Shifter) relocate(p *placement.Pod, among placement.NodeSet, sound func(Relocation) bool) bool {
	s, pending := sh.state, disrupt.AsPending(sh.state, p)
	for range maxDestinations {
		m := Relocation{p, s.Scheduler.ChooseAmong(among, pending, p)}
		if m.Node == "" {
			break
		}
		if m.Node != p.Node && sound(m) {
			sh.apply(m)
			return true
		}
		among = s.Nodes.Without(among, m.Node)
	}
	return false
}

// Occupants returns a node's pods, without those that a group keeps for that node alone.
func Occupants(s *placement.State, node string) []*placement.Pod {
	return slices.DeleteFunc(s.Nodes.PodsOn(node), func(p *placement.Pod) bool {
		return p.Group != "" && s.Group(p.Namespace, p.Group).Object.GetEach() != nil && disrupt.AsPending(s, p).ForOneNode()
	})
}
