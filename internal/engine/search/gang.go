// Package search answers the questions that take more than one placement decision: where
// a whole gang can go, whom a preemptor must evict, and which moves are worth making.
//
// A search tries changes in its caller's transaction and undoes them all, so it only gives
// advice. It stops at a limit on steps, and then says that it gave up, or returns the best
// answer so far. The same state always gives the same answer.
package search

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// stepsPerPod is what each pod of a gang adds to the limit of its search.
const stepsPerPod = 6

// Looking ahead costs steps for each kind and each pod that is placed, so with
// many of either it is done for some only, or left to the end.
const (
	kindsInView = 8
	podsInView  = 64
)

// A Solution is the outcome of searching for a place for every pod of a gang.
type Solution struct {
	Outcome v1.PlaceResponse_Search
	Nodes   map[uint64]string // by pod id
	// Obstacle says where placing them one by one fails.
	Obstacle string
}

// Gang looks for nodes that admit some pending pods once they are all placed. Unless it may
// backtrack, it gives up where placing them one by one fails.
func Gang(
	tx *placement.Tx, allowance meter.Allowance, audience explain.Audience, pods []*placement.Pod, within placement.NodeSet, backtrack bool,
) Solution {
	s := &gangSearch{
		tx: tx, explainer: explain.Explainer{State: tx.State, Audience: audience},
		allowance: allowance, nodes: make(map[uint64]string, len(pods)),
	}
	var obstacle string
	if tx.Try(func() { obstacle = s.oneByOne(pods, within) }); obstacle == "" {
		return Solution{Outcome: v1.PlaceResponse_SEARCH_FOUND, Nodes: s.nodes}
	}

	if s.gaveUp || !backtrack {
		return Solution{Outcome: v1.PlaceResponse_SEARCH_GAVE_UP, Obstacle: obstacle}
	}

	result := Solution{Outcome: v1.PlaceResponse_SEARCH_IMPOSSIBLE, Obstacle: obstacle}
	tx.Try(func() {
		s.limit = meter.LimitSteps(tx.State.Work, meter.SearchSteps+stepsPerPod*len(pods))
		s.gang = tx.State.Scheduler.NewGang(pods, within, s.allowance.Until())
		if s.gaveUp = s.gang == nil; !s.gaveUp && s.sortKinds() && s.startKind() {
			result = Solution{Outcome: v1.PlaceResponse_SEARCH_FOUND, Nodes: s.nodes}
		} else if s.gaveUp {
			result.Outcome = v1.PlaceResponse_SEARCH_GAVE_UP
		}
	})
	if result.Outcome == v1.PlaceResponse_SEARCH_GAVE_UP && s.startElsewhere(pods, within) {
		return Solution{Outcome: v1.PlaceResponse_SEARCH_FOUND, Nodes: s.nodes}
	}
	return result
}

// startElsewhere places the pods one by one a few more times, each without the nodes of the tries before. Pods that
// follow each other may have begun in a domain that is too small, and backtracking undoes the first choice last.
func (s *gangSearch) startElsewhere(pods []*placement.Pod, within placement.NodeSet) (found bool) {
	const tries = 8
	state := s.tx.State
	if s.allowance.Spent() || !slices.ContainsFunc(pods, state.Scheduler.DependsOnOtherPods) {
		return false
	}
	for range tries {
		clear(s.nodes)
		if s.tx.Try(func() { found = s.oneByOne(pods, within) == "" }); found || len(s.nodes) == 0 {
			break
		}
		within = within.Without(state.Nodes.Only(maps.Values(s.nodes)))
	}
	return found
}

// A gangSearch places one kind of pod after the other, and backtracks. A kind is the pods
// of the gang that are alike.
type gangSearch struct {
	tx        *placement.Tx
	explainer explain.Explainer
	gang      *placement.Gang
	nodes     map[uint64]string
	limit     meter.StepLimit
	// allowance stops rules that take seconds to count, before any step is made.
	allowance meter.Allowance
	gaveUp    bool
}

func (s *gangSearch) put(p *placement.Pod, node string) *placement.Pod {
	s.nodes[p.ID] = node
	return putOnTrial(s.tx, p, node)
}

// putOnTrial stores a waiting pod on a node, in a search that will take that back.
func putOnTrial(tx *placement.Tx, p *placement.Pod, node string) *placement.Pod {
	placed := *p
	placed.Node, placed.Domain, placed.Gang = node, "", 0
	return tx.PutPod(placed)
}

// oneByOne places the pods as separate requests would, so that together changes
// nothing where that works. It returns what goes wrong, if anything.
func (s *gangSearch) oneByOne(pods []*placement.Pod, within placement.NodeSet) (obstacle string) {
	var dependent []*placement.Pod
	for _, p := range pods {
		if s.gaveUp = s.allowance.Spent(); s.gaveUp {
			return "its rules take too long to judge"
		}
		node := s.tx.State.Scheduler.ChooseAmong(within, p, nil)
		if node == "" {
			return fmt.Sprintf("%s would wait: %s", p.Name, s.explainer.ReasonAmong(within, p))
		}
		if placed := s.put(p, node); s.tx.State.Scheduler.DependsOnOtherPods(placed) {
			dependent = append(dependent, placed)
		}
	}
	for _, p := range dependent {
		if s.tx.State.Scheduler.Violations(p, placement.Admission) != nil {
			return fmt.Sprintf("%s would end on %s, which %s", p.Name, p.Node, s.explainer.Complaint(p, placement.Admission))
		}
	}
	return ""
}

func (s *gangSearch) outOfSteps() bool {
	s.gaveUp = s.gaveUp || s.limit.Exceeded() || s.allowance.Spent()
	return s.gaveUp
}

// A tightness is how little choice a kind has.
type tightness struct {
	kind *placement.PodKind
	room int64
	// dependent says that no node admits it until other pods have come.
	dependent bool
}

// measure returns false if the kind's pods cannot all be placed.
func (s *gangSearch) measure(k *placement.PodKind) (tightness, bool) {
	node, already := s.gang.NodeFor(k)
	t := tightness{kind: k, room: s.gang.Room(k), dependent: !already}
	return t, node != "" && t.room >= int64(k.Remaining())
}

// compareTightness puts first the kind with the least room for each pod. Kinds
// that depend on others come after those, and of kinds that all depend on each
// other, the smallest leads the way.
func compareTightness(a, b tightness) int {
	if a.dependent && b.dependent && a.kind.Remaining() != b.kind.Remaining() {
		return cmp.Compare(a.kind.Remaining(), b.kind.Remaining())
	}
	return cmp.Or(order.TrueFirst(!a.dependent, !b.dependent), cmp.Compare(a.room*int64(b.kind.Remaining()), b.room*int64(a.kind.Remaining())))
}

// sortKinds sorts as many kinds as half the steps allow. It returns false if that
// shows that there is no way.
func (s *gangSearch) sortKinds() bool {
	var measured []tightness
	for _, k := range s.gang.Kinds {
		if s.limit.Left() < meter.SearchSteps/2 {
			break
		}
		t, possible := s.measure(k)
		if !possible {
			return false
		}
		measured = append(measured, t)
	}
	slices.SortStableFunc(measured, compareTightness)
	for i, t := range measured {
		s.gang.Kinds[i] = t.kind
	}
	return !s.gang.ShortOfResources()
}

// startKind goes on with the most constrained kind that is left, if any.
func (s *gangSearch) startKind() bool {
	var inView []*placement.PodKind
	for _, k := range s.gang.Kinds {
		if k.Remaining() > 0 {
			if inView = append(inView, k); len(inView) > kindsInView {
				break
			}
		}
	}
	if dependent := s.gang.Dependent; len(inView) == 0 || len(dependent) <= podsInView {
		if slices.ContainsFunc(dependent, func(p *placement.Pod) bool { return !s.gang.MayBeValid(p) }) {
			return false
		}
	}
	switch {
	case len(inView) == 0:
		return true
	case len(inView) > kindsInView:
		return s.placeKind(inView[0])
	case s.gang.ShortOfResources():
		return false
	}
	measured := make([]tightness, len(inView))
	for i, k := range inView {
		var possible bool
		if measured[i], possible = s.measure(k); !possible {
			return false
		}
	}
	return s.placeKind(slices.MinFunc(measured, compareTightness).kind)
}

// placeKind tries one more pod of a kind on a node, and then none more there. So
// pods that are alike are never tried in each other's places.
func (s *gangSearch) placeKind(k *placement.PodKind) bool {
	if k.Remaining() == 0 {
		return s.startKind()
	}
	defer func(open placement.NodeSet) { k.Candidates = open }(k.Candidates)
	for !s.outOfSteps() {
		node, _ := s.gang.NodeFor(k)
		if node == "" {
			break
		}
		mark := s.tx.Mark()
		unmark := s.gang.MarkPlaced(k, s.put(k.Next(), node))
		if s.placeKind(k) {
			return true
		}
		unmark()
		if s.tx.RollbackTo(mark); s.gaveUp {
			break
		}
		if s.gang.RuleOut(k, node); s.gang.Room(k) < int64(k.Remaining()) {
			break
		}
	}
	return false
}
