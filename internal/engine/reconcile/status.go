package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// GroupView shows a group with its status. The memory is nil on a member that does not lead.
func (m *Memory) GroupView(e explain.Explainer, g *placement.Group) *v1.Group {
	s := e.State
	shown, members, diff := view.StoredGroup(g), s.Members.Of(g), diffOf(s, g, nil, 0)
	status := shown.GetStatus()
	status.Desired, status.Outdated = int32(diff.desired), int32(members.Outdated.Len())
	status.Placed, status.Pending = int32(members.Placed.Len()), int32(members.Pending.Len())

	standing := s.Tasks.StandingOfGroup(g)
	status.Ready, status.Restarting = int32(standing.Ready), int32(standing.Moving)
	if g.Object.Completions != nil {
		status.Succeeded = int32(s.Tasks.Succeeded(g))
		status.Finished = diff.desired == 0 && status.GetSucceeded() > 0 && (g.Object.GetEach() != nil || status.GetSucceeded() >= g.Object.GetCompletions())
	}

	triedAll := status.GetOutdated() == 0 || status.GetPaused() || status.GetStalled()
	if m != nil && !triedAll {
		p := m.groups.now[view.NameOfGroup(g)]
		triedAll = p != nil && (p.triedAll() || p.held)
	}
	status.Working = g.Deleting || diff.surplus+diff.missing > 0 || !triedAll

	var reasons []string
	if status.GetStalled() {
		reasons = append(reasons, fmt.Sprintf("version %d has stalled: no more pods became ready within %v", g.Version(), deadlineOf(g)))
	}
	if standing.Moving > 0 || standing.Ready < standing.Reported || g.Spec.HasRun() && standing.Ready < members.Placed.Len() {
		reasons = append(reasons, m.whyUnready(e, members.Placed.Flat())...)
	}
	if status.GetPending() > 0 {
		first := slices.MinFunc(members.Pending.Flat(), placement.CompareNumbers)
		reasons = append(reasons, fmt.Sprintf("%s waits: %s", first.Name, e.Reason(first)))
	}
	if stuck := slices.DeleteFunc(members.Outdated.Flat(), placement.Pending.Has); triedAll && len(stuck) > 0 {
		first := slices.MinFunc(stuck, placement.CompareNumbers)
		status.WaitsForBudget = disrupt.PaceOf(s, first, disrupt.RolledOut).Held() || onItsWay(s, first)
		reasons = append(reasons, whyOutdated(e, g, first))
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
	if g.Object.GetEach() != nil && !g.Deleting && !status.GetFinished() && (status.GetDesired() == 0 || s.Members.AllowsOnly(g, placement.NodeSet{})) {
		reasons = append(reasons, "there is no node where it asks for a pod and may put one")
	}
	status.Reason = strings.Join(reasons, "; ")
	return shown
}

func whyOutdated(e explain.Explainer, g *placement.Group, p *placement.Pod) string {
	s, next := e.State, disrupt.WithNewSpec(e.State, g, p)
	if g.Progress.GetPaused() || g.Progress.GetStalled() {
		return p.Name + " keeps its old spec until the rollout is resumed"
	}
	if onItsWay(s, p) {
		return p.Name + " is updated once its move has ended"
	}
	pace := disrupt.PaceOf(s, p, disrupt.RolledOut)
	complaint := e.Complaint(next, placement.Admission)
	if complaint == "" && s.Holds.WouldDelay(p, next.Spec) {
		complaint = "is held for a waiting pod"
	}
	if restarts := complaint != "" || disrupt.Restarts(p, next); restarts && !pace.StopFirst {
		among := s.Nodes.AllBut(nil)
		if !disrupt.Allows(s, p, disrupt.MovedByRollout) {
			among = s.Nodes.Only(slices.Values([]string{p.Node}))
		}
		if why := disrupt.WhyNoRoute(e, p, disrupt.AsPendingWithNewSpec(s, p), among, disrupt.RolledOut); why != "" {
			return p.Name + " waits to be updated: " + why
		}
	}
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

// agentDelay is how long an agent may take to report on a new pod before that is worth a word.
const agentDelay = 3 * time.Second

// whyUnready gives a reason for the first placed pod that has been updated or moved and still waits,
// one for the first that no agent will start, and one for the first whose task says what is wrong,
// or else that its agent is slow to take up.
func (m *Memory) whyUnready(e explain.Explainer, placed []*placement.Pod) (reasons []string) {
	s := e.State
	s.Work.Charge(len(placed))
	var moving, agentless, troubled, untaken *placement.Pod
	keepFirst := func(first **placement.Pod, p *placement.Pod) {
		if *first == nil || placement.CompareNumbers(p, *first) < 0 {
			*first = p
		}
	}
	for _, p := range placed {
		if s.Tasks.StandingOf(p).Moving > 0 {
			keepFirst(&moving, p)
		}
		switch t := s.Tasks.Of(p); {
		case t != nil && t.Message != "" && t.State != v1.Task_STATE_READY && !s.Tasks.OnLostNode(t):
			keepFirst(&troubled, p)
		case !view.AwaitsAgent(s, p):
		case !view.HasAgent(s, p):
			keepFirst(&agentless, p)
		// Only the leader knows the time by which the pod was placed.
		case m != nil && m.Leases.LastTick().Sub(time.Unix(int64(p.Placed), 0)) > agentDelay:
			keepFirst(&untaken, p)
		}
	}
	named := []*placement.Pod{moving, agentless, cmp.Or(troubled, untaken)}
	for i, p := range named {
		if p != nil && !slices.Contains(named[:i], p) {
			reasons = append(reasons, whyNotReady(e, p))
		}
	}
	return reasons
}

// whyNotReady says what a placed pod still waits for.
func whyNotReady(e explain.Explainer, p *placement.Pod) string {
	const longestMessage = 200
	tasks := e.State.Tasks
	switch t, before := tasks.Of(p), tasks.Predecessors(p); {
	case view.AwaitsAgent(e.State, p) && (before == nil || !view.HasAgent(e.State, p)):
		return fmt.Sprintf("%s has not started: %s", p.Name, view.WhyNotStarted(e.State, p))
	case before != nil && tasks.Ready(t):
		return fmt.Sprintf("%s is ready, and %s has yet to stop", p.Name, explain.OutgoingText(before[0], p.Namespace, e.Audience))
	case before != nil:
		return fmt.Sprintf("%s waits for %s to stop", p.Name, explain.OutgoingText(before[0], p.Namespace, e.Audience))
	case t == nil:
		return fmt.Sprintf("%s has no task on %s yet", p.Name, p.Node)
	case tasks.Ready(t):
		return fmt.Sprintf("%s has yet to be ready on %s for its minReadyTime", p.Name, p.Node)
	case t.Message == "":
		return fmt.Sprintf("%s is not ready on %s", p.Name, p.Node)
	case t.Failing:
		return fmt.Sprintf("%s keeps failing on %s%s: %q", p.Name, p.Node, otherFailures(p), prose.Abridge(t.Message, longestMessage))
	default:
		return fmt.Sprintf("%s is not ready on %s%s: %q", p.Name, p.Node, otherFailures(p), prose.Abridge(t.Message, longestMessage))
	}
}

// otherFailures reads like ", after failing on n1, n2", or is "".
func otherFailures(p *placement.Pod) string {
	var nodes []string
	for _, f := range p.Failures.GetNodes() {
		if f.GetNode() != p.Node {
			nodes = append(nodes, f.GetNode())
		}
	}
	if nodes == nil {
		return ""
	}
	return ", after failing on " + view.ListSome(nodes)
}
