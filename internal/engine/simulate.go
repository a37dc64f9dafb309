package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A scenario is a compiled SimulateRequest.
type scenario struct {
	changes   applyJob
	fail      selector.Selector // nil for no node
	templates []*v1.Node
	force     bool
}

func (p *preparation) simulate(r *v1.SimulateRequest) *Op {
	given := scenario{
		changes: p.applyJob(&v1.ApplyRequest{
			Namespaces: r.GetNamespaces(), Profiles: r.GetProfiles(), Nodes: r.GetNodes(), Groups: r.GetGroups(), Pods: r.GetPods(),
		}),
		templates: p.templates(r.GetNodeTemplates()), force: r.GetForce(),
	}
	// Nothing is overwritten, and a plan may rest on a copy of any age.
	given.changes.unconditional = true
	if !validate.Blank(r.GetFail()) {
		given.fail = validate.NodeSelector(p.Field("fail"), r.GetFail())
	}
	return studying(func(x *sandbox) (*v1.SimulateResponse, error) {
		return (&simulation{sandbox: x, scenario: given}).run()
	})
}

// A simulation plays a scenario in a sandbox.
type simulation struct {
	*sandbox
	scenario
	failed   []string
	outcomes map[groupName]*v1.GroupOutcome
	warnings []*v1.Warning
}

func (s *simulation) run() (*v1.SimulateResponse, error) {
	start, lastID := s.checkpoint(), s.state.LastID()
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
	if err := cmp.Or(s.resumeIfHeld(), s.finishWork()); err != nil {
		return err
	}
	err := s.do(func() error {
		s.allowance = allowanceOf(s.state)
		applied, err := s.apply(s.changes)
		s.allowance = allowance{}
		s.warnings = append(s.warnings, applied.GetWarnings()...)
		return err
	})
	if err != nil {
		return err
	}
	if err := s.do(s.loseNodes); err != nil {
		return err
	}
	return s.letStaysEnd()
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
			if s.markLost(n, true); n.Object.GetTtl() != nil {
				silent++
			}
		}
	}
	if mostAreSilent(silent, live) {
		s.tx.PutControl(&storagev1.Control{Braked: true})
		s.warn("%d of %d live nodes failing at once sets off the brake, so no pod moves until the cluster is resumed", silent, live)
	}
	s.outcomes = map[groupName]*v1.GroupOutcome{}
	for name, survivors := range s.livePods() {
		s.outcomes[name] = &v1.GroupOutcome{Namespace: name.namespace, Name: name.name, Before: before[name], Survivors: survivors}
	}
	return nil
}

// livePods counts each group's pods on nodes that are not lost.
func (s *simulation) livePods() map[groupName]int32 {
	live := map[groupName]int32{}
	for g := range s.state.Groups("", "") {
		live[nameOf(g)] = int32(s.state.Members.Of(g).Placed.Len())
	}
	for n := range s.state.Nodes.From("") {
		if !n.Lost() {
			continue
		}
		for _, p := range s.state.Nodes.PodsOn(n.Name()) {
			if p.Group != "" {
				live[groupName{p.Namespace, p.Group}]--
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
	for _, f := range fatesIn(s.tx.Changes()) {
		wasPlaced := f.was != nil && f.was.Node != ""
		switch {
		case wasPlaced && f.is == nil:
			response.Removed = append(response.Removed, moveOf(f.was, "", ""))
		case wasPlaced && f.arrived():
			response.Moves = append(response.Moves, s.moveOf(f))
		case f.arrived():
			m := &v1.Move{Namespace: f.is.Namespace, Name: f.is.Name, To: f.is.Node}
			if response.Placed = append(response.Placed, m); f.was != nil {
				m.Uid = uid(f.was)
			}
		}
	}
	for _, p := range s.pending() {
		response.Unplaced = append(response.Unplaced, s.simulatedView(p, lastID))
	}
	for g := range s.state.Groups("", "") {
		outcome := s.outcomes[nameOf(g)]
		outcome.Status = groupView(s.explainer, s.term, g).GetStatus()
		outcome.Status.Revision = 0
		response.Groups = append(response.Groups, outcome)
	}
	return response, s.reportStranded(response, lastID)
}

// simulatedView leaves out the revision and uid that only the simulation gave a pod.
func (s *simulation) simulatedView(p *placement.Pod, lastID uint64) *v1.Pod {
	view := podView(s.explainer, p)
	if view.Status.Revision = 0; p.ID > lastID {
		view.Status.Uid = ""
	}
	return view
}

func (s *simulation) moveOf(f fate) *v1.Move {
	m := moveOf(f.was, f.is.Node, "its node no longer admits it")
	if winner := f.is.Eviction.GetEvictedFor(); winner != nil {
		m.Reason = "evicted for " + qualified(winner.GetNamespace(), winner.GetName())
	} else if _, failed := slices.BinarySearch(s.failed, f.was.Node); failed {
		m.Reason, m.NeedsForce = "its node fails", !s.movable(f.is)
	} else if s.state.Node(f.was.Node).Lost() {
		m.Reason, m.NeedsForce = "its node is lost", !s.movable(f.is)
	}
	return m
}
