package search

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// fewPods is how many pods can be searched through again for each one that waits. Of more, all
	// are searched through once at most, and only if the cluster has room for them all.
	fewPods = 256
	// maxMisses is with how many partners in a row a kind of pod is tried in vain.
	maxMisses = 3
)

// A Tentative pod was given its node in this revision. Nobody has heard of that yet, so it can be
// given another for nothing.
type Tentative struct {
	Pod *placement.Pod
	// Waiting is the pod as it was without a node.
	Waiting *placement.Pod
}

// An Arrangement lets waiting pods in by giving tentative ones other nodes. A tentative pod loses
// its place only to a higher priority.
type Arrangement struct {
	Tx        *placement.Tx
	Gate      *disrupt.Gate
	Allowance meter.Allowance
	Limit     meter.StepLimit

	tentative []Tentative
	// settled are the other pods that the revision has placed, and that need others.
	settled []*placement.Pod

	// Letting pods in leaves less room, so what has failed is not tried again.
	triedAll bool
	failed   map[podKind]bool
}

// A podKind is equal for waiting pods that differ in nothing but their names.
type podKind struct {
	spec                          *model.Spec
	namespace, group, pin, domain string
	gang                          uint64
}

func kindOf(p *placement.Pod) podKind {
	return podKind{p.Spec, p.Namespace, p.Group, p.Pin, p.Domain, p.Gang}
}

// LetIn places some of the waiting pods, and reports whether it did. The queue should then have its
// turn before LetIn is called again, for the rest. A gang must be given whole.
func (a *Arrangement) LetIn(waiting []*placement.Pod, tentative []Tentative, settled []*placement.Pod) bool {
	a.tentative, a.settled = tentative, settled
	few := len(tentative)+len(waiting) <= fewPods
	waiting, roomForAll := a.hopeful(waiting, few)
	switch {
	case len(waiting) == 0:
		return false
	case a.letInWithPartners(waiting):
		return true
	case !a.triedAll && roomForAll && a.letInAll(waiting):
		return true
	default:
		return few && a.letInFirst(waiting)
	}
}

func (a *Arrangement) spent() bool { return a.Limit.Exceeded() || a.Allowance.Spent() }

// hopeful returns, in the order of their turns, the waiting pods that a search might help. Unless they
// are few, that is no more than the cluster has room for.
func (a *Arrangement) hopeful(waiting []*placement.Pod, few bool) (pods []*placement.Pod, all bool) {
	s := a.Tx.State
	placed := make([]*placement.Pod, len(a.tentative))
	alike := !few && !slices.ContainsFunc(waiting, func(p *placement.Pod) bool { return kindOf(p) != kindOf(waiting[0]) })
	for i, t := range a.tentative {
		placed[i], alike = t.Pod, alike && len(waiting) > 0 && kindOf(t.Waiting) == kindOf(waiting[0])
	}
	if alike {
		return nil, false // any other order would have come to the same
	}
	slack, mayFit, hopelessGangs := s.Scheduler.NewSlack(placed), map[podKind]bool{}, map[uint64]bool{}
	all = true
	byTurn := func(p, q *placement.Pod) int { return placement.CompareWaiting(s.Queue.TurnOf(p), s.Queue.TurnOf(q)) }
	if !few {
		byTurn = placement.ByPriority
	}
	for _, p := range slices.SortedStableFunc(slices.Values(waiting), byTurn) {
		may, known := mayFit[kindOf(p)]
		if !known {
			may = !a.spent() && (len(placed) > 0 || s.Scheduler.DependsOnOtherPods(p)) && slack.MayFit(p)
			mayFit[kindOf(p)] = may
		}
		if may && !few && !slack.Take(p) {
			may, all = false, false
		}
		if may {
			pods = append(pods, p)
		} else if p.Gang != 0 {
			hopelessGangs[p.Gang] = true
		}
	}
	return slices.DeleteFunc(pods, func(p *placement.Pod) bool { return hopelessGangs[p.Gang] }), all
}

// letInWithPartners searches for each pod that needs others, with only those. These searches are
// small however many pods there are, where one through hundreds of pairs would give up.
func (a *Arrangement) letInWithPartners(waiting []*placement.Pod) (placed bool) {
	s := a.Tx.State
	// next is the tentative pod that a kind looks at next.
	next, misses := map[podKind]int{}, map[podKind]int{}
	for _, p := range waiting {
		kind := kindOf(p)
		for p.NeedsOthers() && p.Stored() && misses[kind] < maxMisses && !a.spent() {
			var partners []Tentative
			for ; partners == nil && next[kind] < len(a.tentative); next[kind]++ {
				// One that has a pod of this group beside it already is spoken for.
				if t := a.tentative[next[kind]]; t.Pod.Stored() && s.Scheduler.Needs(p, t.Pod) &&
					!slices.ContainsFunc(s.Scheduler.Followers(t.Pod), func(f *placement.Pod) bool { return p.Group != "" && f.Group == p.Group }) {
					partners = []Tentative{t}
				}
			}
			set := a.withNeeded(p, partners, waiting)
			switch {
			case len(set)+len(partners) > 1 && a.try(set, partners, nil):
				placed, misses[kind] = true, 0
			case partners == nil:
				misses[kind] = maxMisses
			default:
				misses[kind]++
			}
		}
	}
	return placed
}

// withNeeded returns a waiting pod with the others that it cannot go without: its gang, and as many as
// their affinities ask for beyond some tentative pods.
func (a *Arrangement) withNeeded(first *placement.Pod, with []Tentative, waiting []*placement.Pod) (set []*placement.Pod) {
	s := a.Tx.State
	add := func(p *placement.Pod) {
		if p.Gang == 0 {
			set = append(set, p)
		} else {
			set = append(set, s.Queue.GangOf(p)...)
		}
	}
	add(first)
	for i := 0; i < len(set) && len(set) <= fewPods; i++ {
		for _, r := range s.Scheduler.RulesOf(set[i]) {
			if !r.IsHardAffinity() {
				continue
			}
			counts, lacking := func(p *placement.Pod) bool { return p != set[i] && s.Pods.Matches(r.Pods, p) }, r.Bound
			for _, t := range with {
				if counts(t.Pod) {
					lacking--
				}
			}
			for _, p := range set {
				if counts(p) {
					lacking--
				}
			}
			for j := 0; j < len(waiting) && lacking > 0; j++ {
				if p := waiting[j]; p.Stored() && counts(p) && !slices.Contains(set, p) {
					add(p)
					lacking--
				}
			}
		}
	}
	return set
}

// letInAll searches for all the pods at once, but for those that could not be placed even if they came first.
func (a *Arrangement) letInAll(waiting []*placement.Pod) bool {
	s := a.Tx.State
	a.triedAll = true
	fits := map[podKind]bool{}
	a.Tx.Try(func() {
		a.dropHolds(waiting)
		all := slices.Concat(a.retract(a.tentative), waiting)
		for _, p := range waiting {
			if _, known := fits[kindOf(p)]; !known {
				fits[kindOf(p)] = !a.spent() && (s.Scheduler.Choose(p) != "" || p.Gang != 0 || s.Scheduler.DependsOnOtherPods(p) &&
					(!p.NeedsOthers() || slices.ContainsFunc(all, func(other *placement.Pod) bool { return s.Scheduler.Needs(p, other) })))
			}
		}
	})
	waiting = slices.DeleteFunc(slices.Clone(waiting), func(p *placement.Pod) bool { return !fits[kindOf(p)] })
	if len(waiting) == 0 {
		return false
	}
	return a.try(waiting, a.tentative, nil)
}

// letInFirst lets in the first waiting pod for which there is a way.
func (a *Arrangement) letInFirst(waiting []*placement.Pod) bool {
	for _, p := range waiting {
		if a.failed[kindOf(p)] {
			continue
		}
		kept, lower := a.splitAt(p.Spec.Priority())
		alone, helped := a.withNeeded(p, nil, nil), a.withNeeded(p, nil, waiting)
		for _, set := range slices.CompactFunc([][]*placement.Pod{alone, helped}, slices.Equal) {
			if a.try(set, a.tentative, nil) || lower != nil && a.try(set, kept, lower) {
				return true
			}
		}
		if a.failed == nil {
			a.failed = map[podKind]bool{}
		}
		a.failed[kindOf(p)] = true
	}
	return false
}

// splitAt returns the tentative pods that keep their place against a priority, and those that do not. A gang stays whole.
func (a *Arrangement) splitAt(priority int32) (kept, lower []Tentative) {
	keptGangs := map[uint64]bool{}
	for _, t := range a.tentative {
		if t.Waiting.Gang != 0 && t.Pod.Spec.Priority() >= priority {
			keptGangs[t.Waiting.Gang] = true
		}
	}
	for _, t := range a.tentative {
		if t.Pod.Spec.Priority() >= priority || keptGangs[t.Waiting.Gang] {
			kept = append(kept, t)
		} else {
			lower = append(lower, t)
		}
	}
	return kept, lower
}

func (a *Arrangement) retract(tentative []Tentative) []*placement.Pod {
	pods := make([]*placement.Pod, len(tentative))
	for i, t := range tentative {
		pods[i] = a.Gate.Retract(t.Pod, t.Waiting)
	}
	return pods
}

// dropHolds is for a trial in which some pods are to be placed. The room that they hold must not
// keep out the pods that come with them.
func (a *Arrangement) dropHolds(waiting []*placement.Pod) {
	for _, hold := range a.Tx.State.Holds.All() {
		if slices.ContainsFunc(waiting, func(p *placement.Pod) bool { return p.ID == hold.Object.GetPodId() }) {
			a.Tx.DeleteHold(hold)
		}
	}
}

// try places some waiting pods, if there is a way with some tentative ones anywhere and others back
// in the queue.
func (a *Arrangement) try(waiting []*placement.Pod, moved, yielding []Tentative) (placed bool) {
	if a.spent() {
		return false
	}
	s, followers := a.Tx.State, a.followersLeft(slices.Concat(moved, yielding))
	var found Solution
	a.Tx.Try(func() {
		a.dropHolds(waiting)
		a.retract(yielding)
		pods := slices.Concat(a.retract(moved), waiting)
		slices.SortFunc(pods, func(p, q *placement.Pod) int { return cmp.Or(placement.ByPriority(p, q), cmp.Compare(p.ID, q.ID)) })
		found = Gang(a.Tx, a.Allowance, nil, pods, s.Nodes.AllBut(nil), true)
		if placed = found.Outcome == v1.PlaceResponse_SEARCH_FOUND; placed && followers != nil {
			for _, p := range pods {
				a.Gate.Bind(*p, found.Nodes[p.ID])
			}
			placed = !slices.ContainsFunc(followers, func(p *placement.Pod) bool { return s.Scheduler.Violations(p, placement.WithAffinities) != nil })
		}
	})
	if !placed {
		return false
	}
	a.retract(yielding)
	moved = slices.DeleteFunc(slices.Clone(moved), func(t Tentative) bool { return t.Pod.Node == found.Nodes[t.Pod.ID] })
	for _, p := range slices.Concat(a.retract(moved), waiting) {
		s.Queue.SetGangResult(p.Gang, placement.GangResult{})
		if bound := a.Gate.Bind(*p, found.Nodes[p.ID]); bound.NeedsOthers() {
			a.settled = append(a.settled, bound)
		}
	}
	return true
}

// followersLeft returns the other pods of this revision that owe their nodes to some tentative ones.
func (a *Arrangement) followersLeft(leaving []Tentative) (followers []*placement.Pod) {
	s, leaves := a.Tx.State, make(map[*placement.Pod]bool, len(leaving))
	for _, t := range leaving {
		leaves[t.Pod] = true
	}
	consider := func(p *placement.Pod) {
		if p.Stored() && p.NeedsOthers() && !leaves[p] && slices.ContainsFunc(leaving, func(t Tentative) bool { return s.Scheduler.Follows(p, t.Pod) }) {
			followers = append(followers, p)
		}
	}
	s.Work.Charge(len(a.tentative))
	for _, t := range a.tentative {
		consider(t.Pod)
	}
	for _, p := range a.settled {
		consider(p)
	}
	return followers
}
