package reconcile

import (
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/lease"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// Expiry is the controller that acts on deadlines, and puts the brake on and off.
type Expiry struct {
	tx     *placement.Tx
	gate   *disrupt.Gate
	memory *Memory
	now    time.Time
}

func (e *Expiry) expireLeases() {
	s, share := e.tx.State, meter.Share(meter.Chunk)
	due := e.memory.Leases.Due(e.now, meter.Chunk)
	if s.Control().GetBraked() {
		if before := int(s.Control().GetLostBeforeBrake()); e.memory.Leases.Recovered(s.Nodes.LostCount()-before, s.Nodes.Len()-before, e.now) {
			e.tx.PutControl(&storagev1.Control{})
		}
	} else if slices.ContainsFunc(due, (*lease.Timer).OfNode) && e.memory.Leases.Outage(s.Nodes.Len()-s.Nodes.LostCount(), e.now) {
		e.tx.PutControl(&storagev1.Control{Braked: true, LostBeforeBrake: int32(s.Nodes.LostCount())})
	}
	for _, t := range due {
		switch {
		case share.Spent():
			return
		case t.OfNode():
			n := s.Node(t.Name)
			e.SetLost(n, true)
			share.Spend(meter.Cost(n.Size()))
		case t.OfTask():
			// It may just have gone with its pod.
			if task := t.Task(s); task != nil {
				e.gate.EndTask(task, storagev1.Cause_CAUSE_LEASE_EXPIRED)
			}
		default:
			// Its holder is taken to be gone, so nobody would ever report its tasks stopped. An agent
			// still would, since it is not the one who renews.
			p := s.Pod(t.Namespace, t.Name)
			e.gate.EndTasksOf(p.Namespace, p.Name, func(t *placement.Task) bool { return t.PodID == p.ID && !t.Spec.HasRun() }, storagev1.Cause_CAUSE_LEASE_EXPIRED)
			e.gate.Remove(p, disrupt.LeaseExpired)
		}
	}
}

// expireTimeLimits releases pods as their owners would, so their tasks keep their room until they have stopped.
func (e *Expiry) expireTimeLimits() {
	share := meter.Share(meter.Chunk)
	for _, t := range e.memory.TimeLimits.Due(e.now, meter.Chunk) {
		// Its lease may just have run out too.
		if p := e.tx.State.Pod(t.Namespace, t.Name); p != nil && !share.Spent() {
			e.gate.Remove(p, disrupt.TimeLimit)
			share.Spend(meter.Cost(p.Spec.Size()))
		}
	}
}

func (e *Expiry) expireTolerations() {
	share := meter.Share(meter.Chunk)
	for _, t := range e.memory.Tolerations.Due(e.now, meter.Chunk) {
		// Its lease may just have run out too.
		if p := e.tx.State.Pod(t.Namespace, t.Name); p != nil && !share.Spent() {
			e.EndToleration(p)
			share.Spend(meter.Cost(p.Spec.Size()))
		}
	}
}

// EndToleration marks a pod as overstayed. From then on, a taint that it tolerated for a
// duration is like any that it does not tolerate.
func (e *Expiry) EndToleration(p *placement.Pod) { setOverstayed(e.gate, p, true) }

func setOverstayed(gate *disrupt.Gate, p *placement.Pod, overstayed bool) {
	next := *p
	next.Overstayed = overstayed
	gate.Change(p, next, disrupt.TolerationTimed)
}

// toleratedFor returns how long in all a pod may stay on its node, or 0 if that is not timed.
func toleratedFor(s *placement.State, p *placement.Pod) time.Duration {
	if p.Node != "" && !p.Overstayed && len(p.Spec.Object.GetTolerations()) > 0 {
		if n := s.Node(p.Node); n != nil {
			return n.ToleratedFor(p.Spec)
		}
	}
	return 0
}

// Renew gives the pod, task or node with an id its full ttl.
func (e *Expiry) Renew(id uint64) { e.memory.Leases.Renew(id, e.now) }

// SetLost marks a node as lost, or as back.
func (e *Expiry) SetLost(n *placement.Node, lost bool) {
	next := *n
	next.Object = view.EditableNode(n)
	view.SetNodeStatus(next.Object, lost, n.Object.GetStatus().GetOperatorLabels(), n.Object.GetStatus().GetOperatorTaints())
	e.tx.PutNode(next)
}

// Pause stops expiry, and every move that the scheduler makes by itself.
func (e *Expiry) Pause() {
	if c := e.tx.State.Control(); !c.GetPaused() {
		e.tx.PutControl(&storagev1.Control{Paused: true, Braked: c.GetBraked(), LostBeforeBrake: c.GetLostBeforeBrake()})
	}
}

// Resume ends a pause, after which every lease has its full time, and takes the brake off.
func (e *Expiry) Resume() {
	if e.tx.State.Control().GetPaused() {
		e.memory.Leases.RenewAll(e.now)
	}
	if e.tx.State.MovesPaused() {
		e.tx.PutControl(&storagev1.Control{})
	}
}
