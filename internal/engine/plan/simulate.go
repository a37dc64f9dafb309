package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/lease"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/engine/write"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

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
		templates: checkTemplates(c, r.GetNodeTemplates()), force: r.GetForce(),
	}
	// Nothing is overwritten, and a plan may rest on a copy of any age.
	given.changes.Unconditional = true
	if !validate.Blank(r.GetFail()) {
		given.fail = validate.NodeSelector(c.Field("fail"), r.GetFail())
	}
	return newOp(func(s *sandbox) (*v1.SimulateResponse, error) {
		return (&simulation{sandbox: s, scenario: given}).run()
	})
}

// A simulation plays a scenario in a sandbox.
type simulation struct {
	*sandbox
	scenario
	failed   []string
	outcomes map[view.GroupName]*v1.GroupOutcome
	warnings []*v1.Warning
}

func (s *simulation) run() (*v1.SimulateResponse, error) {
	start, lastID := s.loop.Checkpoint(), s.state.LastID()
	if err := s.play(); err != nil {
		return nil, err
	}
	if len(s.templates) > 0 {
		return s.planCapacity(start, lastID)
	}
	if s.force {
		if err := s.forceOff(); err != nil {
			return nil, err
		}
	}
	return s.report(lastID)
}

// play makes the changes, and then fails the nodes.
func (s *simulation) play() error {
	s.warnings = nil
	if s.state.MovesPaused() {
		s.warn("moves are paused; this is what happens once the cluster is resumed")
	}
	if err := cmp.Or(s.resumeIfPaused(), s.finishWork()); err != nil {
		return err
	}
	err := s.do(func() error {
		w := write.NewWriter(s.loop, s.explainer.Audience)
		s.loop.Meter.Request = meter.ForRequest(s.state.Work)
		applied, err := w.Apply(s.changes)
		s.loop.Meter.Request = meter.Allowance{}
		s.warnings = append(s.warnings, applied.GetWarnings()...)
		return err
	})
	if err != nil {
		return err
	}
	if err := s.do(s.loseNodes); err != nil {
		return err
	}
	return s.endTolerations()
}

func (s *simulation) warn(format string, args ...any) {
	s.warnings = append(s.warnings, &v1.Warning{Message: fmt.Sprintf(format, args...)})
}

func (s *simulation) loseNodes() error {
	// A scenario that is played again fails the same nodes, and none that were added.
	if s.fail != nil && s.failed == nil {
		for _, n := range s.state.Nodes.Select(s.fail) {
			s.failed = append(s.failed, n.Name())
		}
		if s.failed == nil {
			return apierror.Fields(v1.ErrorReason_ERROR_REASON_INVALID,
				apierror.Violation{Field: "fail", Description: fmt.Sprintf("no node matches %s; check the labels", s.fail)})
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
	return nil
}

// livePods counts each group's pods on nodes that are not lost.
func (s *simulation) livePods() map[view.GroupName]int32 {
	live := map[view.GroupName]int32{}
	for g := range s.state.Groups("", "") {
		live[view.NameOfGroup(g)] = int32(s.state.Members.Of(g).Placed.Len())
	}
	for n := range s.state.Nodes.From("") {
		if !n.Lost() {
			continue
		}
		for _, p := range s.state.Nodes.PodsOn(n.Name()) {
			if p.Group != "" {
				live[view.GroupOf(p)]--
			}
		}
	}
	return live
}

func (s *simulation) pending() []*placement.Pod {
	return slices.SortedFunc(s.state.Pods.Select(selector.Everything(), placement.Pending), placement.ComparePods)
}

// report compares the present with the start, when lastID was the newest record.
func (s *simulation) report(lastID uint64) (*v1.SimulateResponse, error) {
	response := &v1.SimulateResponse{Revision: s.revision, FailedNodes: s.failed, Warnings: s.warnings}
	for _, f := range view.PodChanges(s.loop.Tx.Changes()) {
		wasPlaced := f.Before != nil && f.Before.Node != ""
		switch {
		case wasPlaced && f.After == nil:
			response.Removed = append(response.Removed, view.Move(f.Before, "", ""))
		case wasPlaced && f.Arrived():
			response.Moves = append(response.Moves, s.moveOf(f))
		case f.Arrived():
			m := &v1.Move{Namespace: f.After.Namespace, Name: f.After.Name, To: f.After.Node}
			if response.Placed = append(response.Placed, m); f.Before != nil {
				m.Uid = view.UID(f.Before)
			}
		}
	}
	for _, p := range s.pending() {
		response.Unplaced = append(response.Unplaced, s.simulatedView(p, lastID))
	}
	for g := range s.state.Groups("", "") {
		outcome := s.outcomes[view.NameOfGroup(g)]
		outcome.Status = s.loop.GroupView(s.explainer, g).GetStatus()
		outcome.Status.Revision = 0
		response.Groups = append(response.Groups, outcome)
	}
	return response, s.reportStranded(response, lastID)
}

// simulatedView leaves out the revision and uid that only the simulation gave a pod.
func (s *simulation) simulatedView(p *placement.Pod, lastID uint64) *v1.Pod {
	shown := view.Pod(s.explainer, p)
	if shown.Status.Revision = 0; p.ID > lastID {
		shown.Status.Uid = ""
	}
	return shown
}

func (s *simulation) moveOf(f view.PodChange) *v1.Move {
	m := view.Move(f.Before, f.After.Node, "its node no longer admits it")
	if winner := f.After.Eviction.GetEvictedFor(); winner != nil {
		m.Reason = "evicted for " + view.Qualified(winner.GetNamespace(), winner.GetName())
	} else if _, failed := slices.BinarySearch(s.failed, f.Before.Node); failed {
		m.Reason, m.NeedsForce = "its node fails", disrupt.NeedsForce(s.state, f.After)
	} else if s.state.Node(f.Before.Node).Lost() {
		m.Reason, m.NeedsForce = "its node is lost", disrupt.NeedsForce(s.state, f.After)
	}
	return m
}

// endTolerations skips ahead to when every toleration has run out.
func (s *simulation) endTolerations() error {
	// A pod may go from one tainted node to the next for ever, so each is followed once.
	ended := map[uint64]bool{}
	for before := -1; before != len(ended); {
		before = len(ended)
		err := s.do(func() error {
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
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
