package reconcile

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/search"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
)

// heldCost is charged for finding that a budget still holds a pod back.
const heldCost = 4

// The mover is the controller that makes the moves which a drain or a MovePods has stored.
//
// It sorts them into lines by the budget that they wait for. After a change it makes a pass over
// the lines, and leaves each as soon as its first pod is still held. So a drain that goes one pod
// at a time does not look at all its pods for each.
type mover struct {
	tx     *placement.Tx
	state  *placement.State
	gate   *disrupt.Gate
	memory *Memory
	*moves
}

// moves is how far the mover has got. The zero value starts afresh.
type moves struct {
	// listed says that the lines have every stored move, and that no pod has become free to go but
	// by its line's budget.
	listed bool
	// todo is what is left of a pass, and next the lines for the one after.
	todo, next []*line
	byHold     map[disrupt.HoldKey]*line // those of next
	// changesAtPass is Memory.changes when the pass began.
	changesAtPass uint64
	// refused has the pods that their node does not admit. Another move may yet make room for
	// them, so they are given up only if the pass has found none that is hopeful.
	refused []*placement.Pod
	hopeful bool
}

// A line is pods that wait for one budget. With the zero key they wait for room, and each is tried.
type line struct {
	hold disrupt.HoldKey
	pods []*placement.Pod
}

func (m *moves) due(s *placement.State, changes uint64) bool {
	return (s.Members.AnyLeaving() || s.Tasks.AnyKept() && s.Pods.PendingCount() > 0) &&
		(len(m.todo) > 0 || !m.listed || m.changesAtPass != changes)
}

// notice follows a sealed change, and starts afresh if it may concern a pod in the middle of a line.
func (m *moves) notice(s *placement.State, c placement.Change) {
	if !m.listed {
		return
	}
	switch o := c.Subject().(type) {
	case *placement.Pod:
		m.listed = c.After == nil || o.Move == nil && (o.Node != "" || s.Tasks.KeptFor(o) == nil)
	case *placement.Task:
		if !o.Outgoing && s.Members.AnyLeaving() && (c.After == nil || !s.Tasks.Ready(o)) {
			p := s.Pod(o.Namespace, o.Name)
			m.listed = p == nil || p.Move == nil
		}
	case *placement.Group:
		m.listed = c.After != nil && o.EditRevision() != o.Revision
	default:
		m.listed = false
	}
}

// reconcile spends one chunk on the stored moves.
func (m *mover) reconcile() {
	s := m.state
	if len(m.todo) == 0 {
		m.startPass()
	}
	elsewhere, share, start := s.Nodes.Uncordoned(), meter.Share(meter.Chunk), meter.Read(s.Work)
	var stuck []*placement.Pod
	for len(m.todo) > 0 && !share.Spent() && start.Work() < meter.Chunk {
		l := m.todo[0]
		p, hold := s.Pod(l.pods[0].Namespace, l.pods[0].Name), disrupt.HoldKey{}
		done := true
		switch share.Spend(heldCost); {
		case p == nil || p.Node != "" && p.Move == nil:
		case p.Node == "":
			done = m.makeRoomFor(p)
		case m.obsolete(p):
			m.gate.CancelMove(p)
		default:
			if done, hold = m.try(p, elsewhere); !done && hold == (disrupt.HoldKey{}) {
				stuck = append(stuck, p)
			}
			share.Spend(meter.Cost(p.Spec.Size()))
		}
		taken := 1
		if !done {
			if hold == l.hold && hold != (disrupt.HoldKey{}) {
				taken = len(l.pods)
			}
			m.requeue(hold, l.pods[:taken:taken])
		}
		if l.pods = l.pods[taken:]; len(l.pods) == 0 {
			m.todo = m.todo[1:]
		}
	}
	m.drainTogether(stuck, elsewhere)
	if len(m.todo) == 0 && !m.hopeful && m.changesAtPass == m.memory.changes {
		for _, p := range m.refused[:min(len(m.refused), meter.Chunk)] {
			if p.Stored() {
				m.gate.CancelMove(p)
			}
		}
	}
}

func (m *mover) startPass() {
	s, lines := m.state, m.next
	if !m.listed {
		pods := s.Members.Leaving()
		for _, t := range s.Tasks.AllKept() {
			if p := s.Pod(t.Namespace, t.Name); p.Node == "" {
				pods = append(pods, p)
			}
		}
		s.Work.Charge(8 * len(pods))
		slices.SortFunc(pods, func(a, b *placement.Pod) int { return cmp.Or(placement.ByPriority(a, b), placement.ComparePods(a, b)) })
		if lines = nil; len(pods) > 0 {
			lines = []*line{{pods: pods}}
		}
	}
	*m.moves = moves{listed: true, todo: lines, byHold: map[disrupt.HoldKey]*line{}, changesAtPass: m.memory.changes}
}

// requeue leaves some pods for the next pass.
func (m *mover) requeue(hold disrupt.HoldKey, pods []*placement.Pod) {
	l := m.byHold[hold]
	if l == nil {
		l = &line{hold, pods}
		m.byHold[hold], m.next = l, append(m.next, l)
		return
	}
	m.state.Work.Charge(len(pods) / 8)
	l.pods = append(l.pods, pods...)
}

// obsolete reports whether a stored move is no longer wanted, or may no longer be made.
func (m *mover) obsolete(p *placement.Pod) bool {
	s, cause := m.state, disrupt.CauseOf(p.Move)
	if to := p.Move.GetTo(); to != "" {
		return s.Node(to) == nil || !disrupt.Allows(s, p, cause) || m.lostItsHeir(p)
	}
	return !s.Node(p.Node).Object.GetCordoned()
}

// lostItsHeir reports whether a stored move was to make room for a pod that has gone, or has settled elsewhere.
func (m *mover) lostItsHeir(p *placement.Pod) bool {
	ref := p.Move.GetHeir()
	if ref == nil {
		return false
	}
	heir := m.state.Pod(ref.GetNamespace(), ref.GetName())
	return heir == nil || heir.Node != "" && heir.Node != p.Node && heir.Move == nil
}

// try makes a pod's stored move if it can, or else returns the budget that holds it, if any.
func (m *mover) try(p *placement.Pod, elsewhere placement.NodeSet) (moved bool, hold disrupt.HoldKey) {
	s, cause, hopeful := m.state, disrupt.CauseOf(p.Move), true
	switch pace := disrupt.PaceOf(s, p, cause); {
	case s.MovesPaused() || !disrupt.Allows(s, p, cause):
	case pace.Held():
		hold = pace.Hold.Key(p)
	case p.Move.GetTo() == "":
		moved = len(m.drainFor(cause, elsewhere).MoveAll([]*placement.Pod{p})) == 0
	default:
		moved = m.move(p) || m.gate.WithoutKept(p, cause, func() bool { return m.move(p) })
		if hopeful = moved || m.mayMoveLater(p); !hopeful {
			m.refused = append(m.refused, p)
		}
	}
	m.hopeful = m.hopeful || hopeful
	return moved, hold
}

func (m *mover) drainFor(cause disrupt.Cause, elsewhere placement.NodeSet) *search.Drain {
	return &search.Drain{Tx: m.tx, Gate: m.gate, Cause: cause, Elsewhere: elsewhere, Allowance: meter.ForMoves(m.state.Work)}
}

// drainTogether tries the pods of a node as one, if one of them has an affinity and could not go alone.
func (m *mover) drainTogether(stuck []*placement.Pod, elsewhere placement.NodeSet) {
	s, tried, allowance := m.state, map[string]bool{}, meter.ForMoves(m.state.Work)
	for _, p := range stuck {
		if len(p.Spec.Object.GetAffinities()) == 0 || p.Move.GetTo() != "" || tried[p.Node] || s.MovesPaused() || allowance.Spent() {
			continue
		}
		cause := disrupt.CauseOf(p.Move)
		tried[p.Node] = true
		m.drainFor(cause, elsewhere).MoveAll(slices.DeleteFunc(s.Nodes.PodsOn(p.Node), func(other *placement.Pod) bool {
			return other.Move == nil || disrupt.CauseOf(other.Move) != cause || !disrupt.Allows(s, other, cause)
		}))
	}
}

// move makes the move of a pod to a given node, if it can.
func (m *mover) move(p *placement.Pod) (moved bool) {
	s, to := m.state, p.Move.GetTo()
	if s.Scheduler.Violations(disrupt.AsMoved(s, p, to), placement.Admission) != nil || m.harms(p) {
		return false
	}
	route := disrupt.RouteTo(s, p, to, disrupt.CauseOf(p.Move))
	if route.Node != "" {
		m.gate.MoveFor(p.Move.GetHeir(), p, to, route.Cause)
	}
	return route.Node != ""
}

// mayMoveLater reports whether only tasks keep a pod from its given node.
func (m *mover) mayMoveLater(p *placement.Pod) bool {
	there := disrupt.AsMoved(m.state, p, p.Move.GetTo())
	return m.state.Scheduler.ViolationsWith(there, placement.Admission, placement.WithoutOutgoing) == nil && !m.harms(p)
}

func (m *mover) harms(p *placement.Pod) bool {
	return search.NewImprover(m.tx, m.gate, disrupt.Moved).WhyHarmful(explain.Explainer{State: m.state}, p, p.Move.GetTo(), nil) != ""
}

// makeRoomFor is the fall-back for a pod that started first and has then lost its node. It reports
// whether the pod needs none any more.
func (m *mover) makeRoomFor(p *placement.Pod) (done bool) {
	s := m.state
	fits := func() bool { return s.Scheduler.Choose(p) != "" }
	return s.Tasks.KeptFor(p) == nil || !s.MovesPaused() && !fits() && m.gate.WithoutKept(p, disrupt.Moved, fits)
}
