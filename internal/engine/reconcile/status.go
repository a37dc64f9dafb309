package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// GroupView shows a group with its status. The memory is nil on a member that does not lead.
func (m *Memory) GroupView(e explain.Explainer, g *placement.Group) *v1.Group {
	s := e.State
	shown, members, diff := view.StoredGroup(g), s.Members.Of(g), diffOf(s, g, nil, 0)
	status := shown.GetStatus()
	status.Desired, status.Outdated = int32(diff.desired), int32(members.Outdated.Len())
	status.Placed, status.Pending = int32(members.Placed.Len()), int32(members.Pending.Len())

	triedAll := status.GetOutdated() == 0
	if m != nil && !triedAll {
		p := m.groups.now[view.NameOfGroup(g)]
		triedAll = p != nil && p.triedAll()
	}
	status.Working = g.Deleting || diff.surplus+diff.missing > 0 || !triedAll

	var reasons []string
	if status.GetPending() > 0 {
		first := slices.MinFunc(members.Pending.Flat(), placement.CompareNumbers)
		reasons = append(reasons, fmt.Sprintf("%s waits: %s", first.Name, e.Reason(first)))
	}
	if stuck := slices.DeleteFunc(members.Outdated.Flat(), placement.Pending.Has); triedAll && len(stuck) > 0 {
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
	if diff.spare > 0 && g.Object.GetSticky() {
		reasons = append(reasons, fmt.Sprintf("it has %s more than its count, and keeps sticky ones until they are released", view.Plural(diff.spare, "pod")))
	}
	if g.Object.GetEach() != nil && !g.Deleting && (status.GetDesired() == 0 || s.Members.AllowsOnly(g, placement.NodeSet{})) {
		reasons = append(reasons, "there is no node where it asks for a pod and may put one")
	}
	status.Reason = strings.Join(reasons, "; ")
	return shown
}

func whyOutdated(e explain.Explainer, g *placement.Group, p *placement.Pod) string {
	complaint := e.Complaint(disrupt.WithNewSpec(e.State, g, p), placement.Admission)
	if complaint == "" {
		return p.Name + " is about to be updated"
	}
	if g.Object.GetEach() != nil && len(g.Object.GetEach().GetPer()) == 0 {
		return fmt.Sprintf("%s keeps its old spec on %s, which %s", p.Name, p.Node, complaint)
	}
	if why := disrupt.WhyNot(e, p, disrupt.MovedByRollout); why != "" {
		return fmt.Sprintf("%s keeps its old spec: %s, and %s %s", p.Name, why, p.Node, complaint)
	}
	return fmt.Sprintf("%s keeps its old spec on %s: %s", p.Name, p.Node, e.Reason(disrupt.AsPendingWithNewSpec(e.State, p)))
}
