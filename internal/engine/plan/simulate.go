package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/lease"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/engine/write"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const onceResumed = "moves are paused; this is what happens once the cluster is resumed"

// A scenario is a compiled SimulateRequest.
type scenario struct {
	changes   write.ApplyJob
	fail      selector.Selector // nil for no node
	templates []*v1.Node
	force     bool
}

func simulate(c *request.Compiler, r *v1.SimulateRequest) Op {
	given := scenario{
		changes: write.CompileApply(c, &v1.ApplyRequest{
			Namespaces: r.GetNamespaces(), Profiles: r.GetProfiles(), Nodes: r.GetNodes(), Groups: r.GetGroups(), Pods: r.GetPods(),
		}),
		templates: r.GetNodeTemplates(), force: r.GetForce(),
	}
	checkTemplates(c, given.templates)
	// Nothing is overwritten, so the objects may have been read at any revision.
	given.changes.Unconditional = true
	if !validate.Blank(r.GetFail()) {
		given.fail = validate.NodeSelector(c.Field("fail"), r.GetFail())
	}
	return newOp(func(x *sandbox) *v1.SimulateResponse { return (&simulation{sandbox: x, scenario: given}).run() })
}

// A simulation plays a scenario in a sandbox.
type simulation struct {
	*sandbox
	scenario
	failed   []string
	outcomes map[view.GroupName]*v1.GroupOutcome
	warnings []*v1.Warning
	tasks    *taskPlayer
}

// do is the sandbox's, with tasks that stop and start as they are told.
func (s *simulation) do(change func()) { s.tasks.do(change) }

// checkpoint is the loop's, and takes the tasks back too.
func (s *simulation) checkpoint() (restore func()) {
	restoreLoop, tasks := s.loop.Checkpoint(), s.tasks.clone()
	return func() {
		restoreLoop()
		s.tasks = tasks.clone()
	}
}

func (s *simulation) run() *v1.SimulateResponse {
	s.tasks = newTaskPlayer(s.sandbox)
	start, lastID := s.checkpoint(), s.state.LastID()
	s.play()
	if len(s.templates) > 0 {
		return s.planCapacity(start, lastID)
	}
	if s.force {
		s.forceOff()
	}
	return s.report(lastID)
}

// play makes the changes, and then fails the nodes.
func (s *simulation) play() {
	s.warnings = nil
	if s.state.MovesPaused() {
		s.warn(onceResumed)
		s.do(s.loop.Expiry.Resume)
	}
	s.do(func() {})
	s.do(func() { s.warnings = append(s.warnings, s.apply(s.changes).GetWarnings()...) })
	s.do(s.loseNodes)
	s.endTolerations()
}

func (s *simulation) warn(format string, args ...any) {
	s.warnings = append(s.warnings, &v1.Warning{Message: fmt.Sprintf(format, args...)})
}

func (s *simulation) loseNodes() {
	// A scenario that is played again fails the same nodes, and none that were added.
	if s.fail != nil && s.failed == nil {
		for _, n := range s.state.Nodes.Select(s.fail) {
			s.failed = append(s.failed, n.Name())
		}
		if s.failed == nil {
			s.err = request.Refuse(v1.ErrorReason_ERROR_REASON_INVALID, "fail", "no node matches %s; check the labels", s.fail)
			return
		}
	}

	before, live, silent := s.livePods(), s.state.Nodes.Len()-s.state.Nodes.LostCount(), 0
	for _, name := range s.failed {
		if n := s.state.Node(name); !n.Lost() {
			if s.loop.Expiry.SetLost(n, true); n.Object.GetTtl() != nil {
				silent++
			}
		}
	}
	if lease.MostAreSilent(silent, live) {
		s.loop.Tx.PutControl(&storagev1.Control{Braked: true})
		s.warn("%d of %d live nodes failing at once sets off the brake, so no pod moves until the cluster is resumed", silent, live)
	}
	s.outcomes = map[view.GroupName]*v1.GroupOutcome{}
	for name, survivors := range s.livePods() {
		s.outcomes[name] = &v1.GroupOutcome{Namespace: name.Namespace, Name: name.Name, Before: before[name], Survivors: survivors}
	}
}

// livePods counts each group's pods on nodes that are not lost.
func (s *simulation) livePods() map[view.GroupName]int32 {
	live := map[view.GroupName]int32{}
	for g := range s.state.Groups("", "") {
		live[view.NameOfGroup(g)] = int32(s.state.Members.Of(g).Placed.Len() - len(s.state.Members.OnLostNodes(g)))
	}
	return live
}

func (s *simulation) pending() []*placement.Pod {
	return slices.SortedFunc(s.state.Pods.Select(selector.Everything(), placement.Pending), placement.ComparePods)
}

// report compares the present with the start, when lastID was the newest record.
func (s *simulation) report(lastID uint64) *v1.SimulateResponse {
	if s.stopped() {
		return nil
	}
	response := &v1.SimulateResponse{Revision: s.revision, FailedNodes: s.failed, Warnings: s.warnings}
	for _, change := range view.PodChanges(s.loop.Tx.Changes()) {
		wasPlaced := change.Before != nil && change.Before.Node != ""
		switch {
		case wasPlaced && change.After == nil:
			response.Removed = append(response.Removed, view.Move(change.Before, "", ""))
		case wasPlaced && change.Arrived():
			response.Moves = append(response.Moves, s.moveOf(change))
		case change.Arrived():
			m := &v1.Move{Namespace: change.After.Namespace, Name: change.After.Name, To: change.After.Node}
			if response.Placed = append(response.Placed, m); change.Before != nil {
				m.Uid = view.UID(change.Before)
			}
		}
	}
	for _, p := range s.pending() {
		response.Unplaced = append(response.Unplaced, s.simulatedView(p, lastID))
	}
	for g := range s.state.Groups("", "") {
		response.Groups = append(response.Groups, s.tasks.complete(s.outcomes[view.NameOfGroup(g)], g))
	}
	s.reportStranded(response, lastID)
	return response
}

// simulatedView leaves out the revision and uid that only the simulation gave a pod.
func (s *simulation) simulatedView(p *placement.Pod, lastID uint64) *v1.Pod {
	shown := view.Pod(s.explainer, p)
	if shown.Status.Revision = 0; p.ID > lastID {
		shown.Status.Uid = ""
	}
	return shown
}

func (s *simulation) moveOf(change view.PodChange) *v1.Move {
	m := view.Move(change.Before, change.After.Node, "its node no longer admits it")
	if winner := change.After.Eviction.GetEvictedFor(); winner != nil {
		m.Reason = "evicted for " + view.Qualified(winner.GetNamespace(), winner.GetName())
	} else if _, failed := slices.BinarySearch(s.failed, change.Before.Node); failed {
		m.Reason, m.NeedsForce = "its node fails", disrupt.NeedsForce(s.state, change.After)
	} else if s.state.Node(change.Before.Node).Lost() {
		m.Reason, m.NeedsForce = "its node is lost", disrupt.NeedsForce(s.state, change.After)
	}
	return m
}

// endTolerations skips ahead to when every toleration has run out.
func (s *simulation) endTolerations() {
	// A pod may go from one tainted node to the next for ever, so each is followed once.
	ended := map[uint64]bool{}
	for before := -1; before != len(ended); {
		before = len(ended)
		s.do(func() {
			for n := range s.state.Nodes.From("") {
				if !n.HasNoExecute() {
					continue
				}
				for _, p := range s.state.Nodes.PodsOn(n.Name()) {
					if !p.Overstayed && !ended[p.ID] && n.ToleratedFor(p.Spec) > 0 {
						ended[p.ID] = true
						s.loop.Expiry.EndToleration(p)
					}
				}
			}
		})
	}
}

// Bare and sticky pods stay on a lost node until an operator forces them off, and all pods
// do while the brake is on. A simulation that moved them would report a failure as survived
// that is not.

// onLostNodes returns the pods that are on lost nodes, or wait to return to one, by
// namespace and name.
func (s *simulation) onLostNodes() []*placement.Pod {
	lost := func(node string) bool { return s.state.Node(node) != nil && s.state.Node(node).Lost() }
	pods := s.state.Members.Returning(lost)
	for n := range s.state.Nodes.From("") {
		if n.Lost() {
			pods = append(pods, s.state.Nodes.PodsOn(n.Name())...)
		}
	}
	slices.SortFunc(pods, placement.ComparePods)
	return pods
}

// forceOff does what an operator would, after all that happens by itself.
func (s *simulation) forceOff() {
	if s.state.MovesPaused() {
		s.do(s.loop.Expiry.Resume)
	}
	s.do(func() {
		for _, p := range s.onLostNodes() {
			if cause := disrupt.Moved.Force(true).IgnoreBudgets(true); disrupt.Allows(s.state, p, cause) {
				s.loop.Gate.Requeue(p, cause)
			}
		}
	})
}

// reportStranded adds the pods that are left on lost nodes to a response. It learns
// where they could go by forcing them, so nothing can be reported after it.
func (s *simulation) reportStranded(response *v1.SimulateResponse, lastID uint64) {
	pods := slices.DeleteFunc(s.onLostNodes(), placement.Pending.Has)
	if len(pods) == 0 {
		return
	}
	views, whys := make([]*v1.Pod, len(pods)), make([]string, len(pods))
	for i, p := range pods {
		views[i], whys[i] = s.simulatedView(p, lastID), cmp.Or(disrupt.WhyNot(s.explainer, p, disrupt.Moved), "the brake is on")
	}
	if s.forceOff(); s.stopped() {
		return
	}
	for i, p := range pods {
		m := disrupt.Moved.PlannedMove(s.state, p, "", whys[i])
		switch now := s.state.Pod(p.Namespace, p.Name); {
		case now == nil || now.ID != p.ID:
			m.Reason = "group " + p.Group + " keeps it for that place alone"
		case now.Node == "":
			m.Reason += ", and " + s.explainer.Reason(now)
		case now.Node != p.Node:
			m.To = now.Node
		}
		m.Uid, views[i].Status.Reason = views[i].GetStatus().GetUid(), "it stays on "+p.Node+", which is lost: "+m.GetReason()
		if m.GetTo() != "" {
			views[i].Status.Reason += "; it could go to " + m.GetTo()
		}
		response.Stranded = append(response.Stranded, m)
	}
	response.Unplaced = append(response.Unplaced, views...)
	slices.SortFunc(response.GetUnplaced(), func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}
