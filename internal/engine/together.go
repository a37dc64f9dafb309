package engine

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Pods that are to be placed together wait in the queue as one set, be it only
// until their turn in the same request.

func (p *preparation) set(r *v1.PlaceRequest) {
	if !r.GetTogether() {
		return
	}
	if r.GetReplaces() != nil {
		p.Field("together").Fail("cannot be combined with replaces")
	}
	for i, pod := range r.GetPods() {
		f, faults := p.Field("pods").Index(i), p.Faults()
		if pod.GetAdopt() {
			f.Field("adopt").Fail("cannot be combined with together; adopt the pod first")
		}
		if pod.GetGroup() != "" {
			f.Field("group").Fail("cannot be combined with together; set together on the group")
		}
		if validate.SetMember(f.Field("spec"), pod.GetSpec()); p.Faults() > faults {
			return
		}
	}
}

func checkSetSize(g *placement.Group, replicas int32) error {
	var report validate.Report
	if g.Object.GetTogether() {
		validate.SetSize(report.Field("replicas"), replicas, g.Spec.Size())
	}
	return report.Err()
}

// placeTogether is place for a job whose new pods form a set.
func (b *Batch) placeTogether(job placeJob, w *warnings) (answers []*v1.Pod, search v1.PlaceResponse_Search, err error) {
	s := b.state
	if job.pods, err = resolve(s, job.pods); err != nil {
		return nil, 0, err
	}
	sorted, err := sortOut(s, job, w)
	if err != nil {
		return nil, 0, err
	}
	if c, waiting := firstPending(s, job.pods); waiting != nil && len(sorted.newcomers) > 0 {
		return nil, 0, apierror.Fields(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS, differs(c, "and waits outside this set"))
	}
	set := s.LastID() + 1
	for _, c := range sorted.newcomers {
		member := c.Pod
		member.Gang = set
		b.tx.PutPod(member)
	}
	b.advance(anyPriority)

	search = v1.PlaceResponse_SEARCH_FOUND
	if _, waiting := firstPending(s, job.pods); waiting != nil {
		search = s.Queue.GangResult(waiting.Gang).Search
	}
	w.advisePods(b.explainer, sorted.newcomers)
	return b.answer(job, sorted.existed, make([]*placement.Pod, len(job.pods))), search, nil
}

func firstPending(s *placement.State, candidates []*candidate) (*candidate, *placement.Pod) {
	for _, c := range candidates {
		if p := s.Pod(c.Namespace, c.Name); p != nil && p.Node == "" {
			return c, p
		}
	}
	return nil, nil
}

// setOfGroup returns the set that a pending pod's group puts it in, or 0.
func (b *Batch) setOfGroup(p *placement.Pod) uint64 {
	if p.Group == "" {
		return 0
	}
	if g := b.state.Group(p.Namespace, p.Group); g.Object.GetTogether() && b.state.Members.Of(g).Placed.Len() == 0 {
		return g.ID
	}
	return 0
}

// regroup forms or dissolves the set of a group's pending pods, as is due, and
// returns the work done.
func (b *Batch) regroup(g *placement.Group) (work int) {
	pending := b.state.Members.Of(g).Pending
	if pending.Len() == 0 || !g.Object.GetTogether() && !b.state.Queue.HasGang(g.ID) {
		return 0
	}
	pods := pending.Flat()
	slices.SortFunc(pods, placement.CompareNumbers)
	set := b.setOfGroup(pods[0])
	for _, p := range pods {
		if p.Gang != set {
			member := *p
			member.Gang, work = set, work+1
			b.tx.PutPod(member)
		} else if set != 0 {
			// It may have become complete by the group asking for fewer.
			b.state.Queue.Wake(p)
		}
	}
	return work
}

// placeSet places a waiting pod's whole set if it can, and otherwise records why not.
func (b *Batch) placeSet(first *placement.Pod, backtrack bool) (placed bool) {
	pods := b.state.Queue.GangOf(first)
	if !backtrack && len(pods) > maxQuickPods {
		return false
	}
	if g := b.state.Group(first.Namespace, first.Group); g != nil {
		if members := b.state.Members.Of(g); g.Deleting || len(pods) != int(g.Object.GetReplicas()) || members.Outdated.Len() > 0 {
			b.state.Queue.SetGangResult(first.Gang, placement.GangResult{})
			return false
		}
		slices.SortFunc(pods, placement.CompareNumbers)
	}

	// The verdict is for the set's owners, whoever's request set the search off.
	var audience explain.Audience
	for _, p := range pods {
		if !slices.Contains(audience, p.Namespace) {
			audience = append(audience, p.Namespace)
		}
	}
	found := searchTogether(b.tx, explain.Explainer{State: b.state, Audience: audience}, pods, b.state.Nodes.AllBut(nil), backtrack)
	if !backtrack && found.search != v1.PlaceResponse_SEARCH_FOUND {
		return false
	}
	verdict := placement.GangResult{Search: found.search, Namespaces: audience}
	switch found.search {
	case v1.PlaceResponse_SEARCH_FOUND:
		b.state.Queue.SetGangResult(first.Gang, placement.GangResult{})
		for _, p := range pods {
			b.putOn(*p, found.nodes[p.ID])
			b.queueWork += costOf(p.Spec.Size())
		}
		return true
	case v1.PlaceResponse_SEARCH_GAVE_UP:
		verdict.Reason = fmt.Sprintf("together: gave up on a set of %d, though there may be a way; one by one, %s", len(pods), found.obstacle)
	default:
		verdict.Reason = fmt.Sprintf("together: impossible for a set of %d; one by one, %s", len(pods), found.obstacle)
	}
	b.state.Queue.SetGangResult(first.Gang, verdict)
	return false
}
