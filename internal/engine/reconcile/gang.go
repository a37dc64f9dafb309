package reconcile

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Pods that are to be placed together, all or none, wait in the queue as a gang. The API
// calls it a set.

// gangOfGroup returns the gang that a pending pod's group puts it in, or 0. Once some pods
// of a group are placed, the others come singly.
func (q *Queue) gangOfGroup(p *placement.Pod) uint64 {
	if p.Group == "" {
		return 0
	}
	if g := q.state.Group(p.Namespace, p.Group); g.Object.GetTogether() && q.state.Members.Of(g).Placed.Len() == 0 {
		return g.ID
	}
	return 0
}

// regroup forms or dissolves the gang of a group's pending pods, as is due, and returns
// the work done.
func (q *Queue) regroup(g *placement.Group) (work int) {
	pending := q.state.Members.Of(g).Pending
	if pending.Len() == 0 || !g.Object.GetTogether() && !q.state.Queue.HasGang(g.ID) {
		return 0
	}
	pods := pending.Flat()
	slices.SortFunc(pods, placement.CompareNumbers)
	gang := q.gangOfGroup(pods[0])
	for _, p := range pods {
		if p.Gang != gang {
			member := *p
			member.Gang, work = gang, work+1
			q.gate.Put(member)
		} else if gang != 0 {
			// The gang may have become complete by the group asking for fewer.
			q.state.Queue.Wake(p)
		}
	}
	return work
}

// placeGang places a waiting pod's whole gang if it can, and otherwise records why not.
// Without backtrack it only tries a small gang pod by pod.
func (q *Queue) placeGang(first *placement.Pod, backtrack bool) (placed bool) {
	s := q.state
	pods := s.Queue.GangOf(first)
	if !backtrack && len(pods) > maxQuickPods {
		return false
	}
	if g := s.Group(first.Namespace, first.Group); g != nil {
		if members := s.Members.Of(g); g.Deleting || len(pods) != int(g.Object.GetReplicas()) || members.Outdated.Len() > 0 {
			s.Queue.SetGangResult(first.Gang, placement.GangResult{})
			return false
		}
		slices.SortFunc(pods, placement.CompareNumbers)
	}

	// The reason is worded for the gang's owners, whoever's request set the search off.
	var owners explain.Audience
	for _, p := range pods {
		if !slices.Contains(owners, p.Namespace) {
			owners = append(owners, p.Namespace)
		}
	}
	found := search.Gang(q.tx, owners, pods, s.Nodes.AllBut(nil), backtrack)
	result := placement.GangResult{Search: found.Outcome, Namespaces: owners}
	switch {
	case found.Outcome == v1.PlaceResponse_SEARCH_FOUND:
		s.Queue.SetGangResult(first.Gang, placement.GangResult{})
		for _, p := range pods {
			q.bind(p, found.Nodes[p.ID])
		}
		return true
	case !backtrack:
		return false
	case found.Outcome == v1.PlaceResponse_SEARCH_GAVE_UP:
		result.Reason = fmt.Sprintf("together: gave up on a set of %d, though there may be a way; one by one, %s", len(pods), found.Obstacle)
	default:
		result.Reason = fmt.Sprintf("together: impossible for a set of %d; one by one, %s", len(pods), found.Obstacle)
	}
	s.Queue.SetGangResult(first.Gang, result)
	return false
}
