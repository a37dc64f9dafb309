package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// storedGroupView needs no state, and so has no counts.
func storedGroupView(g *placement.Group) *v1.Group {
	view := settingsOf(g.Object)
	view.Spec, view.Status = g.Spec.Object, &v1.GroupStatus{Revision: g.Revision, Deleting: g.Deleting}
	return view
}

// groupView reports on a group. The term is nil on a member that does not lead.
func groupView(e explain.Explainer, t *LeaderState, g *placement.Group) *v1.Group {
	s := e.State
	view, members, plan := storedGroupView(g), s.Members.Of(g), planFor(s, g, nil, 0)
	status := view.GetStatus()
	status.Desired, status.Outdated = int32(plan.desired), int32(members.Outdated.Len())
	status.Placed, status.Pending = int32(members.Placed.Len()), int32(members.Pending.Len())

	judged := status.GetOutdated() == 0
	if t != nil && t.groups[nameOf(g)] != nil {
		judged = judged || t.groups[nameOf(g)].judged()
	}
	status.Working = g.Deleting || plan.surplus+plan.missing > 0 || !judged

	var reasons []string
	if status.GetPending() > 0 {
		first := slices.MinFunc(members.Pending.Flat(), placement.CompareNumbers)
		reasons = append(reasons, fmt.Sprintf("%s waits: %s", first.Name, e.Reason(first)))
	}
	if stuck := slices.DeleteFunc(members.Outdated.Flat(), placement.Pending.Has); judged && len(stuck) > 0 {
		reasons = append(reasons, whyOutdated(e, g, slices.MinFunc(stuck, placement.CompareNumbers)))
	}
	if lost := s.Members.OnLostNodes(g); len(lost) > 0 {
		first := slices.MinFunc(lost, placement.CompareNumbers)
		status.Lost = int32(len(lost))
		reasons = append(reasons, fmt.Sprintf("%d on lost nodes, such as %s on %s", len(lost), first.Name, first.Node))
	}
	if violating := s.Scheduler.Misplaced(g, placement.Invariants); len(violating) > 0 {
		first := slices.MinFunc(violating, placement.CompareNumbers)
		status.Violating = int32(len(violating))
		reasons = append(reasons, fmt.Sprintf("%s stays on %s, which %s", first.Name, first.Node,
			cmp.Or(e.Complaint(first, placement.Invariants), "each leaves out")))
	}
	if plan.spare > 0 && g.Object.GetSticky() {
		reasons = append(reasons, fmt.Sprintf("it has %s more than its count, and keeps sticky ones until they are released", plural(plan.spare, "pod")))
	}
	if g.Object.GetEach() != nil && !g.Deleting && (status.GetDesired() == 0 || s.Members.AllowsOnly(g, placement.NodeSet{})) {
		reasons = append(reasons, "there is no node where it asks for a pod and may put one")
	}
	status.Reason = strings.Join(reasons, "; ")
	return view
}

func whyOutdated(e explain.Explainer, g *placement.Group, p *placement.Pod) string {
	s := e.State
	inPlace, elsewhere := updated(s, g, p), uprooted(s, g, p)
	complaint := e.Complaint(&inPlace, placement.Admission)
	if complaint == "" {
		return p.Name + " is about to be updated"
	}
	if g.Object.GetEach() != nil && len(g.Object.GetEach().GetPer()) == 0 {
		return fmt.Sprintf("%s keeps its old spec on %s, which %s", p.Name, p.Node, complaint)
	}
	if why := whyUnmovable(s, g, p); why != "" {
		return fmt.Sprintf("%s keeps its old spec: %s, and %s %s", p.Name, why, p.Node, complaint)
	}
	return fmt.Sprintf("%s keeps its old spec on %s: %s", p.Name, p.Node, e.Reason(&elsewhere))
}
