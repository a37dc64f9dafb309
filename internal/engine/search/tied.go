package search

import (
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxTied is the most pods that move as one set for enforce or a rollout.
const maxTied = 32

// A mover is a placed pod that is to move, in some form and for some cause.
type mover struct {
	pod   *placement.Pod
	form  form
	cause disrupt.Cause
}

// routesFor returns, by pod id, a way for all of some placed and some waiting pods that their
// budgets allow, or nil.
func routesFor(
	tx *placement.Tx, gate *disrupt.Gate, allowance meter.Allowance, set []mover, waiting []*placement.Pod, within placement.NodeSet, mayStartFirst bool,
) map[uint64]disrupt.Route {
	s, routes := tx.State, map[uint64]disrupt.Route{}
	var found Solution
	tx.Try(func() {
		var next []*placement.Pod
		for _, m := range set {
			cause := m.cause
			switch pace := disrupt.PaceOf(s, m.pod, cause); {
			case pace.StartFirst && (mayStartFirst || !pace.StopFirst):
				cause = pace.StartingFirst(cause)
			case !pace.StopFirst:
				return
			}
			routes[m.pod.ID] = disrupt.Route{Cause: cause}
			next = append(next, gate.Change(m.pod, *m.form(s, m.pod), cause))
		}
		found = Gang(tx, allowance, nil, append(next, waiting...), within, true)
	})
	if found.Outcome != v1.PlaceResponse_SEARCH_FOUND {
		return nil
	}
	for id, node := range found.Nodes {
		routes[id] = disrupt.Route{Node: node, Cause: routes[id].Cause}
	}
	return routes
}

// MoveTied moves a pod that enforce or a rollout wants off its node, as one set with the pods that
// are tied to it, and returns those that got new nodes. It returns nil if the pod is better left
// to move alone, or there is no way for them all.
//
// It takes along only pods that would move by themselves if they could: those that a rollout has to
// move, those with enforce, and those that wait.
func MoveTied(tx *placement.Tx, gate *disrupt.Gate, p *placement.Pod, cause disrupt.Cause) []*placement.Pod {
	s, first := tx.State, mover{p, disrupt.AsPending, cause}
	if cause == disrupt.MovedByRollout {
		first.form = disrupt.AsPendingWithNewSpec
	}
	if !s.Scheduler.AnyNeedOthers(placement.Placed) || !disrupt.Allows(s, p, cause) {
		return nil
	}
	set, waiting := tiedTo(s, first)
	// As for an Improver, only a rollout or an invariant is worth another pod's affinity or spread.
	mustGo := func() bool { return cause != disrupt.Enforced || s.Scheduler.Evaluate(p).BreaksInvariant }
	switch size := len(set) + len(waiting); {
	case size == 1 || size > maxTied:
		return nil
	// Each set mends an invariant or places a pod, so that enforce cannot go on for ever.
	case waiting == nil && !mustGo():
		return nil
	case cause == disrupt.MovedByRollout && s.Scheduler.AdmitsSoon(disrupt.WithNewSpec(s, s.Group(p.Namespace, p.Group), p)):
		return nil
	case mayGoAlone(tx, gate, set):
		return nil
	}
	allowance, all := meter.ForWork(s.Work, meter.Chunk), s.Nodes.AllBut(nil)
	routes := routesFor(tx, gate, allowance, set, waiting, all, true)
	if routes == nil && s.Tasks.AnyReported() {
		routes = routesFor(tx, gate, allowance, set, waiting, all, false)
	}
	// A pod whose new spec is found its old node is updated there later, and has not been dealt with.
	if routes == nil || slices.ContainsFunc(set, func(m mover) bool { return m.cause != disrupt.Enforced && routes[m.pod.ID].Node == m.pod.Node }) {
		return nil
	}
	moveAll := func() (moved []*placement.Pod) {
		for _, m := range set {
			if route := routes[m.pod.ID]; route.Node != m.pod.Node {
				moved = append(moved, gate.Move(m.pod, *m.form(s, m.pod), route.Node, route.Cause))
			}
		}
		for _, w := range waiting {
			moved = append(moved, gate.Bind(*w, routes[w.ID].Node))
		}
		return moved
	}
	if !mustGo() && harmsOthers(tx, set, moveAll) {
		return nil
	}
	return moveAll()
}

// harmsOthers tries the moves of a set, and reports whether some pod would no longer hold.
func harmsOthers(tx *placement.Tx, set []mover, moveAll func() []*placement.Pod) (harms bool) {
	s, before := tx.State, map[uint64]placement.Dependents{}
	for _, m := range set {
		before[m.pod.ID] = s.Scheduler.Dependents(m.pod, false)
	}
	tx.Try(func() {
		harms = slices.ContainsFunc(moveAll(), func(p *placement.Pod) bool {
			was, hadNode := before[p.ID]
			return hadNode && s.Scheduler.Dependents(p, false).NewlyViolated(was) != nil
		})
	})
	return harms
}

// tiedTo returns a mover, the others that go with it, and the waiting pods that they lack. It stops
// soon after maxTied.
func tiedTo(s *placement.State, first mover) (set []mover, waiting []*placement.Pod) {
	set = []mover{first}
	seen := map[uint64]bool{first.pod.ID: true}
	for i := 0; i < len(set) && len(set) <= maxTied; i++ {
		p := set[i].pod
		followers := s.Scheduler.Followers(p)
		var followed []*placement.Pod
		if p.NeedsOthers() {
			followed = slices.DeleteFunc(s.Nodes.PodsOn(p.Node), func(other *placement.Pod) bool { return !s.Scheduler.Follows(p, other) })
		}
		for j, other := range slices.Concat(followers, followed) {
			if seen[other.ID] {
				continue
			}
			if m, moves := asMover(s, other, j < len(followers)); moves {
				set, seen[other.ID] = append(set, m), true
			}
		}
		if !p.NeedsOthers() || len(followed) > 0 || !s.Scheduler.AnyNeedOthers(placement.Pending) {
			continue
		}
		for _, w := range s.Scheduler.WaitingFor([]*placement.Pod{p}) {
			if !seen[w.ID] && w.Gang == 0 && !s.Queue.Due(w) && s.Scheduler.Needs(p, w) {
				waiting, seen[w.ID] = append(waiting, w), true
				break
			}
		}
	}
	return set, waiting
}

// asMover says whether a pod would move by itself, if need be once the pod that it follows has gone.
func asMover(s *placement.State, p *placement.Pod, follows bool) (_ mover, moves bool) {
	g := s.Group(p.Namespace, p.Group)
	switch {
	case g == nil || g.Deleting || p.Move != nil:
		return mover{}, false
	case s.Outdated(g, p) && !g.Progress.GetPaused() && !g.Progress.GetStalled() && disrupt.Allows(s, p, disrupt.MovedByRollout) &&
		!disrupt.MayStay(s, p, disrupt.WithNewSpec(s, g, p)):
		return mover{p, disrupt.AsPendingWithNewSpec, disrupt.MovedByRollout}, true
	default:
		moves = g.Object.GetEnforce() && disrupt.Allows(s, p, disrupt.Enforced) && (follows || s.Scheduler.Evaluate(p).BreaksInvariant)
		return mover{p, disrupt.AsPending, disrupt.Enforced}, moves
	}
}

// mayGoAlone reports whether the first of a set has a node, where it leaves none of the others lacking it.
func mayGoAlone(tx *placement.Tx, gate *disrupt.Gate, set []mover) (may bool) {
	s, first := tx.State, set[0]
	next := first.form(s, first.pod)
	node := s.Scheduler.ChooseInsteadOf(next, first.pod)
	if node == "" {
		return false
	}
	tx.Try(func() {
		gate.Move(first.pod, *next, node, first.cause.Trial())
		may = !slices.ContainsFunc(set[1:], func(m mover) bool {
			return s.Scheduler.Follows(m.pod, first.pod) && s.Scheduler.Evaluate(m.pod).BreaksAffinityOrSpread
		})
	})
	return may
}
