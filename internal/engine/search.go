package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The budget of one search, in the steps of placement.State.Effort.
const (
	searchSteps = 30_000
	stepsPerPod = 6
)

// Looking ahead costs steps for each kind and each pod that has entered, so with
// many of either it is done for some only, or left to the end.
const (
	kindsInView = 8
	podsInView  = 64
)

// A solution is the outcome of searching for a place for every pod of a set.
type solution struct {
	search v1.PlaceResponse_Search
	nodes  map[uint64]string // by pod id
	// obstacle says where placing them one by one fails.
	obstacle string
}

// searchTogether looks for nodes on which pending pods all hold in the end. It
// changes nothing. Unless it may backtrack, it gives up where one by one fails.
func searchTogether(tx *placement.Tx, e explain.Explainer, pods []*placement.Pod, within placement.NodeSet, backtrack bool) solution {
	s := &search{tx: tx, explainer: e, allowance: allowanceOf(tx.State), nodes: make(map[uint64]string, len(pods))}
	var obstacle string
	if tx.Try(func() { obstacle = s.oneByOne(pods, within) }); obstacle == "" {
		return solution{search: v1.PlaceResponse_SEARCH_FOUND, nodes: s.nodes}
	}

	if s.gaveUp || !backtrack {
		return solution{search: v1.PlaceResponse_SEARCH_GAVE_UP, obstacle: obstacle}
	}

	result := solution{search: v1.PlaceResponse_SEARCH_IMPOSSIBLE, obstacle: obstacle}
	tx.Try(func() {
		s.limit = tx.State.Work.SearchSteps() + searchSteps + stepsPerPod*len(pods)
		s.party = tx.State.Scheduler.NewGang(pods, within, s.allowance.start+maxToil)
		if s.gaveUp = s.party == nil; !s.gaveUp && s.survey() && s.startKind() {
			result = solution{search: v1.PlaceResponse_SEARCH_FOUND, nodes: s.nodes}
		} else if s.gaveUp {
			result.search = v1.PlaceResponse_SEARCH_GAVE_UP
		}
	})
	return result
}

// A search places one kind of pod after the other, and backtracks.
type search struct {
	tx        *placement.Tx
	explainer explain.Explainer
	party     *placement.Gang
	nodes     map[uint64]string
	limit     int
	// allowance stops rules that take seconds to count, before any step is made.
	allowance allowance
	gaveUp    bool
}

func (s *search) put(p *placement.Pod, node string) *placement.Pod {
	placed := *p
	placed.Node, placed.Domain, placed.Gang, s.nodes[p.ID] = node, "", 0, node
	return s.tx.PutPod(placed)
}

// oneByOne places the pods as separate requests would, so that together changes
// nothing where that works. It returns what goes wrong, if anything.
func (s *search) oneByOne(pods []*placement.Pod, within placement.NodeSet) (obstacle string) {
	var leaning []*placement.Pod
	for _, p := range pods {
		if s.gaveUp = s.allowance.past(maxToil); s.gaveUp {
			return "its rules take too long to judge"
		}
		node := s.tx.State.Scheduler.ChooseAmong(within, p, nil)
		if node == "" {
			return fmt.Sprintf("%s would wait: %s", p.Name, s.explainer.ReasonAmong(within, p))
		}
		if placed := s.put(p, node); s.tx.State.Scheduler.DependsOnOtherPods(placed) {
			leaning = append(leaning, placed)
		}
	}
	for _, p := range leaning {
		if s.tx.State.Scheduler.Violations(p, placement.Admission) != nil {
			return fmt.Sprintf("%s would end on %s, which %s", p.Name, p.Node, s.explainer.Complaint(p, placement.Admission))
		}
	}
	return ""
}

func (s *search) outOfSteps() bool {
	s.gaveUp = s.gaveUp || s.tx.State.Work.SearchSteps() > s.limit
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
func (s *search) measure(k *placement.PodKind) (tightness, bool) {
	node, already := s.party.NodeFor(k)
	t := tightness{kind: k, room: s.party.Room(k), dependent: !already}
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

// survey sorts as many kinds as half the budget allows. It returns false if that
// shows that there is no way.
func (s *search) survey() bool {
	var measured []tightness
	for _, k := range s.party.Kinds {
		if s.tx.State.Work.SearchSteps() > s.limit-searchSteps/2 {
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
		s.party.Kinds[i] = t.kind
	}
	return !s.party.ShortOfResources()
}

// startKind goes on with the most constrained kind that is left, if any.
func (s *search) startKind() bool {
	var inView []*placement.PodKind
	for _, k := range s.party.Kinds {
		if k.Remaining() > 0 {
			if inView = append(inView, k); len(inView) > kindsInView {
				break
			}
		}
	}
	if leaning := s.party.Dependent; len(inView) == 0 || len(leaning) <= podsInView {
		if slices.ContainsFunc(leaning, func(p *placement.Pod) bool { return !s.party.MayBeValid(p) }) {
			return false
		}
	}
	switch {
	case len(inView) == 0:
		return true
	case len(inView) > kindsInView:
		return s.placeKind(inView[0])
	case s.party.ShortOfResources():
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
func (s *search) placeKind(k *placement.PodKind) bool {
	if k.Remaining() == 0 {
		return s.startKind()
	}
	defer func(open placement.NodeSet) { k.Candidates = open }(k.Candidates)
	for !s.outOfSteps() {
		node, _ := s.party.NodeFor(k)
		if node == "" {
			break
		}
		mark := s.tx.Mark()
		leave := s.party.MarkPlaced(k, s.put(k.Next(), node))
		if s.placeKind(k) {
			return true
		}
		leave()
		if s.tx.RollbackTo(mark); s.gaveUp {
			break
		}
		if s.party.RuleOut(k, node); s.party.Room(k) < int64(k.Remaining()) {
			break
		}
	}
	return false
}
