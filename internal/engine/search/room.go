package search

import (
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// nodesInView is how many more nodes are tried for a way with fewer moves, and how many are
	// tried where a pod in the way needs room made for it in turn.
	nodesInView = 16
	// stepsPerMove is about what it takes to try a move, and to see whether that was enough.
	stepsPerMove = 4
	// maxPruned is the longest step that is gone over for needless moves.
	maxPruned = 16
)

// A roomSearch looks for few moves that let one waiting pod in, or one gang.
//
// It first clears a node of what is in the way there, and then does so with moves that make room for
// those pods in turn. That scales, and is greedy. So in a small cluster it goes on to try every move
// and every pair, which also finds the ways that bring a pod what its affinity or spread needs.
type roomSearch struct {
	*Shifter
	waiting []*placement.Pod
	limit   meter.StepLimit
	// fixed has the ids of pods that must stay where the trial has them.
	fixed map[uint64]bool
}

// RoomFor returns few moves after which a waiting pod can be placed, with its whole gang if it has one.
// It returns nil if it finds none, and then says whether it gave up.
func (sh *Shifter) RoomFor(p *placement.Pod) (moves []Relocation, gaveUp bool) {
	s := sh.state
	r := &roomSearch{Shifter: sh, waiting: []*placement.Pod{p}, fixed: map[uint64]bool{}}
	if p.Gang != 0 {
		r.waiting = s.Queue.GangOf(p)
	}
	if overrun, _ := s.Accounts.OverrunBy(r.waiting); overrun != nil || !s.Nodes.EnoughIsFree(r.waiting) {
		return nil, false
	}
	if _, hopeful := s.Scheduler.NodesToOpen(p, s.Nodes.AllBut(nil)); !hopeful {
		return nil, false
	}
	sh.tx.Try(func() {
		if liftHolds(sh.tx, p); !r.admitted() {
			moves = r.fewestMoves()
			gaveUp = moves == nil && r.limit.Exceeded()
		}
	})
	return moves, gaveUp
}

func (r *roomSearch) fewestMoves() []Relocation {
	s := r.state
	r.limit = meter.LimitSteps(s.Work, meter.SearchSteps+stepsPerPod*len(r.waiting))
	moves := r.attempt(r.clearForEach)
	clear(r.fixed)
	// A gang's pods were there for the later moves, and will not be.
	if moves != nil && !r.works(moves) {
		moves = nil
	}
	for i := len(moves) - 1; i >= 0 && len(moves) > 1 && len(moves) <= maxPruned && !r.limit.Exceeded(); i-- {
		if fewer := slices.Delete(slices.Clone(moves), i, i+1); r.works(fewer) {
			moves = fewer
		}
	}
	if fewer := r.tryAll(len(moves)); fewer != nil {
		moves = fewer
	}
	return moves
}

// liftHolds drops the holds that must not stand in the way of moves for a waiting pod.
func liftHolds(tx *placement.Tx, waiting *placement.Pod) {
	for _, h := range tx.State.Holds.All() {
		if tx.State.Holds.YieldsToMoves(h, waiting) {
			tx.DeleteHold(h)
		}
	}
}

// MakeWay is for a move that is about to be made for a waiting pod, which may be nil. If its node refuses it,
// the holds go that RoomFor has not heeded. The queue makes those again that are still of use.
func MakeWay(tx *placement.Tx, waiting *placement.Pod, m Relocation) {
	s := tx.State
	if waiting != nil && s.Holds.Len() > 0 && s.Scheduler.Violations(disrupt.AsMoved(s, m.Pod, m.Node), placement.Admission) != nil {
		liftHolds(tx, waiting)
	}
}

// PlaceOnTrial places a waiting pod if it can, with its whole gang if it has one, and returns their
// nodes, oldest pod first. The caller must undo that.
func PlaceOnTrial(tx *placement.Tx, p *placement.Pod) (nodes []string) {
	s := tx.State
	if p.Gang == 0 {
		if node := s.Scheduler.Choose(p); node != "" {
			putOnTrial(tx, p, node)
			nodes = []string{node}
		}
		return nodes
	}
	pods := s.Queue.GangOf(p)
	if found := Gang(tx, meter.ForSearch(s.Work), nil, pods, s.Nodes.AllBut(nil), true); found.Outcome == v1.PlaceResponse_SEARCH_FOUND {
		for _, p := range pods {
			putOnTrial(tx, p, found.Nodes[p.ID])
			nodes = append(nodes, found.Nodes[p.ID])
		}
	}
	return nodes
}

func (r *roomSearch) admitted() (admitted bool) {
	r.tx.Try(func() { admitted = PlaceOnTrial(r.tx, r.waiting[0]) != nil })
	return admitted
}

// move makes a move if it is sound.
func (r *roomSearch) move(m Relocation) bool {
	sound := m.Node != m.Pod.Node && r.state.Scheduler.Violations(disrupt.AsMoved(r.state, m.Pod, m.Node), placement.Admission) == nil && r.harmless(m)
	if sound {
		r.apply(m)
	}
	return sound
}

// works reports whether some moves are sound, and let the waiting pods in.
func (r *roomSearch) works(moves []Relocation) bool {
	return r.attempt(func() bool {
		return !slices.ContainsFunc(moves, func(m Relocation) bool { return !r.move(m) }) && r.admitted()
	}) != nil
}

// mayMove lets no pod move twice in a step.
func (r *roomSearch) mayMove(p *placement.Pod) bool {
	return !r.fixed[p.ID] && !slices.ContainsFunc(r.made, func(m Relocation) bool { return m.Pod.ID == p.ID }) && r.movable(p)
}

// clearForEach places the waiting pods one by one, and clears a node for each that needs it.
func (r *roomSearch) clearForEach() bool {
	s := r.state
	for _, p := range r.waiting {
		node := s.Scheduler.Choose(p)
		if node == "" {
			nodes, _ := s.Scheduler.NodesToOpen(p, s.Nodes.AllBut(nil))
			most := MaxStep - len(r.made)
			moves := r.clearBest(p, nodes, most, false)
			if moves != nil {
				most = len(moves) - 1
			}
			// A chain has two moves at least.
			if most >= 2 {
				if chained := r.clearBest(p, nodes[:min(len(nodes), nodesInView)], most, true); chained != nil {
					moves = chained
				}
			}
			r.apply(moves...)
			node = s.Scheduler.Choose(p)
		}
		if node == "" {
			return false
		}
		putOnTrial(r.tx, p, node)
		r.fixed[p.ID] = true
	}
	return true
}

// clearBest returns the fewest moves that it finds to clear one of some nodes for a pod, up to a number.
func (r *roomSearch) clearBest(p *placement.Pod, nodes []string, most int, chains bool) (best []Relocation) {
	for i := 0; i < len(nodes) && most > 0 && !r.limit.Exceeded(); i++ {
		if moves := r.attempt(func() bool { return r.clear(p, nodes[i], most, chains) }); moves != nil {
			best, most, nodes = moves, len(moves)-1, nodes[:min(len(nodes), i+1+nodesInView)]
		}
	}
	return best
}

// A likeness is equal for pods that can most likely go to the same nodes.
type likeness struct {
	spec            *model.Spec
	namespace, node string
}

func likenessOf(p *placement.Pod) likeness { return likeness{p.Spec, p.Namespace, p.Node} }

// clear moves pods out of the way until a node admits a pod. With chains, it makes room for them too.
func (r *roomSearch) clear(p *placement.Pod, node string, most int, chains bool) bool {
	s, until, stuck := r.state, len(r.made)+most, map[likeness]bool{}
	mayGo := func(other *placement.Pod) bool {
		return !stuck[likenessOf(other)] && (chains || s.Nodes.AnyHasRoomFor(other.Spec)) && r.mayMove(other)
	}
	for !r.limit.Exceeded() {
		o, possible := s.Scheduler.ObstructionOn(node, p, mayGo)
		spare := until - len(r.made) - o.AtLeast
		switch {
		case !possible || spare < 0:
			return false
		case o.AtLeast == 0:
			return true
		case r.relocate(o.First, o.Elsewhere, r.harmless):
		case chains && spare > 0 && r.orUndo(func() bool { return r.relocateAfterOthers(o, spare) }):
		default:
			stuck[likenessOf(o.First)] = true
		}
	}
	return false
}

// relocateAfterOthers makes room for the first pod of an obstruction by some moves, and moves it there.
func (r *roomSearch) relocateAfterOthers(o placement.Obstruction, most int) bool {
	r.fixed[o.First.ID] = true
	defer delete(r.fixed, o.First.ID)
	pending := disrupt.AsPending(r.state, o.First)
	nodes, _ := r.state.Scheduler.NodesToOpen(pending, o.Elsewhere)
	moves := r.clearBest(pending, nodes[:min(len(nodes), nodesInView)], most, false)
	r.apply(moves...)
	return moves != nil && r.relocate(o.First, o.Elsewhere, r.harmless)
}

// tryAll looks for one move, and then for two, that beat a number of them. 0 is beaten by any. Pairs
// take a small cluster, and in a large one it moves only the pods that an affinity or a spread counts.
func (r *roomSearch) tryAll(toBeat int) []Relocation {
	if toBeat == 1 {
		return nil
	}
	s, first, most := r.state, r.waiting[0], 1
	placed := s.Pods.Len() - s.Pods.PendingCount()
	moves, stepsForLast := placed*s.Nodes.Len(), stepsPerMove+placed
	if first.Gang != 0 || s.Scheduler.DependsOnOtherPods(first) {
		stepsForLast = stepsPerMove * (moves + 1) // See mayBeLast.
	}
	var pods []*placement.Pod
	if moves <= meter.SearchSteps/stepsForLast {
		most = 2
	}
	if moves <= meter.SearchSteps/(2*stepsPerMove) {
		for n := range s.Nodes.From("") {
			pods = append(pods, s.Nodes.PodsOn(n.Name())...)
		}
	} else {
		for _, rule := range s.Scheduler.RulesOf(first) {
			if rule.DependsOnOthers() {
				pods = slices.AppendSeq(pods, s.Pods.InOrder(rule.Pods, placement.Placed))
			}
		}
		s.Work.ChargeScan(len(pods))
	}
	pods = slices.DeleteFunc(pods, func(p *placement.Pod) bool { return !r.movable(p) })
	for n := 1; n <= most && n != toBeat; n++ {
		if moves := r.attempt(func() bool { return r.anyMoves(pods, n) }); moves != nil {
			return moves
		}
	}
	return nil
}

// anyMoves makes a number of moves, of some pods, that let the waiting ones in.
func (r *roomSearch) anyMoves(pods []*placement.Pod, n int) bool {
	if n == 0 {
		return r.admitted()
	}
	for _, p := range pods {
		if r.limit.Exceeded() {
			return false
		}
		if !p.Stored() || n == 1 && !r.mayBeLast(p) {
			continue
		}
		// A trial changes no node, so the walk is safe.
		for to := range r.state.Nodes.From("") {
			if !r.limit.Exceeded() && r.orUndo(func() bool { return r.move(Relocation{p, to.Name()}) && r.anyMoves(pods, n-1) }) {
				return true
			}
		}
	}
	return false
}

// mayBeLast reports whether some move of a pod could be all that is lacking. Unless an affinity or a
// spread counts it, it can do no more good anywhere than by being gone.
func (r *roomSearch) mayBeLast(p *placement.Pod) bool {
	s, first := r.state, r.waiting[0]
	counts := func(rule model.BoundRule) bool { return rule.DependsOnOthers() && s.Pods.Matches(rule.Pods, p) }
	return first.Gang != 0 || slices.ContainsFunc(s.Scheduler.RulesOf(first), counts) || s.Scheduler.ChooseInsteadOf(first, p) != ""
}
