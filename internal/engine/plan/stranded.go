package plan

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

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
func (s *simulation) forceOff() error {
	if err := s.resumeIfPaused(); err != nil {
		return err
	}
	return s.do(func() error {
		for _, p := range s.onLostNodes() {
			if cause := disrupt.Moved.Force(true); disrupt.Allows(s.state, p, cause) {
				s.loop.Gate.Requeue(p, cause)
			}
		}
		return nil
	})
}

func (s *simulation) resumeIfPaused() error {
	if !s.state.MovesPaused() {
		return nil
	}
	return s.do(func() error {
		s.loop.Expiry.Resume()
		return nil
	})
}

// reportStranded adds the pods that are left on lost nodes to a response. It learns
// where they could go by forcing them, so nothing can be reported after it.
func (s *simulation) reportStranded(response *v1.SimulateResponse, lastID uint64) error {
	pods := slices.DeleteFunc(s.onLostNodes(), placement.Pending.Has)
	if len(pods) == 0 {
		return nil
	}
	views, whys := make([]*v1.Pod, len(pods)), make([]string, len(pods))
	for i, p := range pods {
		views[i], whys[i] = s.simulatedView(p, lastID), cmp.Or(disrupt.WhyNot(s.explainer, p, disrupt.Moved), "the brake is on")
	}
	if err := s.forceOff(); err != nil {
		return err
	}
	for i, p := range pods {
		m := disrupt.PlannedMove(s.state, p, "", whys[i])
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
	return nil
}
