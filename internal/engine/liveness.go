package engine

import (
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (p *preparation) renew(r *v1.RenewRequest) *Op {
	if p.podRefs(p.Field("pods"), r.GetPods()); len(r.GetPods()) == 0 {
		p.Field("pods").Fail("is required: give at least one pod")
	}
	op := writing(func(b *Batch) (*v1.RenewResponse, error) {
		response := &v1.RenewResponse{}
		for _, ref := range r.GetPods() {
			if pod := b.state.Pod(namespaceOf(ref), ref.GetName()); pod != nil && (ref.GetUid() == "" || ref.GetUid() == uid(pod)) {
				b.term.renew(pod.ID, b.now)
			} else {
				response.Gone = append(response.Gone, ref)
			}
		}
		return response, nil
	})
	op.renewal = true
	return op
}

func (p *preparation) heartbeat(r *v1.HeartbeatRequest) *Op {
	if p.names(p.Field("nodes"), r.GetNodes()); len(r.GetNodes()) == 0 {
		p.Field("nodes").Fail("is required: give at least one node")
	}
	op := writing(func(b *Batch) (*v1.HeartbeatResponse, error) {
		response := &v1.HeartbeatResponse{}
		for _, name := range r.GetNodes() {
			switch n := b.state.Node(name); {
			case n == nil:
				response.Unknown = append(response.Unknown, name)
			case n.Lost():
				b.markLost(n, false)
			default:
				b.term.renew(n.ID, b.now)
			}
		}
		return response, nil
	})
	op.renewal = true
	return op
}

func (b *Batch) markLost(n *placement.Node, lost bool) {
	marked := *n
	marked.Object = editable(n)
	setStatus(marked.Object, lost, n.Object.GetStatus().GetOperatorLabels(), n.Object.GetStatus().GetOperatorTaints())
	b.tx.PutNode(marked)
}

func (b *Batch) pause() (*v1.PauseResponse, error) {
	if c := b.state.Control(); !c.GetPaused() {
		b.tx.PutControl(&storagev1.Control{Paused: true, Braked: c.GetBraked(), LostBeforeBrake: c.GetLostBeforeBrake()})
	}
	return &v1.PauseResponse{}, nil
}

func (b *Batch) resume() (*v1.ResumeResponse, error) {
	if b.state.Control().GetPaused() {
		b.term.renewAll(b.now)
	}
	if b.state.MovesPaused() {
		b.tx.PutControl(&storagev1.Control{})
	}
	return &v1.ResumeResponse{}, nil
}

// expire releases the pods and loses the nodes whose leases have run out, and ends
// the tolerations that have.
func (b *Batch) expire() {
	t := b.term
	if t.paused = b.state.Control().GetPaused(); t.paused || b.mode == pretending {
		return
	}
	due := t.due(b.now, maxChunk)
	if b.state.Control().GetBraked() {
		b.considerRelease()
	} else if slices.ContainsFunc(due, (*timer).ofNode) {
		b.considerBrake()
	}
	defer b.endStays()
	work := 0
	for _, held := range due {
		switch {
		case work >= maxChunk:
			return
		case held.ofNode():
			n := b.state.Node(held.name)
			b.markLost(n, true)
			work += costOf(n.Size())
		default:
			b.tx.DeletePod(b.state.Pod(held.namespace, held.name))
		}
	}
}

// considerBrake stops moves if most live nodes are silent, which is more likely
// the fault of a network than of the nodes. It looks ahead to the nodes that have
// not run out yet, since they do so one by one over a heartbeat interval.
func (b *Batch) considerBrake() {
	lost := b.state.Nodes.LostCount()
	if silent, _ := b.term.silentNodes(b.now); mostAreSilent(silent, b.state.Nodes.Len()-lost) {
		b.tx.PutControl(&storagev1.Control{Braked: true, LostBeforeBrake: int32(lost)})
		b.term.recoveredAt = time.Time{}
	}
}

func mostAreSilent(silent, live int) bool { return silent > 1 && 2*silent > live }

// considerRelease takes the brake off once half the nodes have been back for a
// whole ttl, which gives the others time to follow.
func (b *Batch) considerRelease() {
	t, before := b.term, int(b.state.Control().GetLostBeforeBrake())
	if b.now.Sub(t.brakeCheckedAt) < tickEvery/4 {
		// It takes a look at every lease.
		return
	}
	t.brakeCheckedAt = b.now
	// The first heartbeats of a new leader's term are not late yet, so this is
	// checked over time and not just once.
	silent, longest := t.silentNodes(b.now)
	switch missing := b.state.Nodes.LostCount() - before + silent; {
	case 2*missing > max(0, b.state.Nodes.Len()-before):
		t.recoveredAt = time.Time{}
	case t.recoveredAt.IsZero() && longest > 0:
		t.recoveredAt = b.now
	case b.now.Sub(t.recoveredAt) >= longest:
		b.tx.PutControl(&storagev1.Control{})
	}
}

// Alarms returns what in the state needs an operator's attention.
func Alarms(control *storagev1.Control) []*v1.Alarm {
	if !control.GetBraked() {
		return nil
	}
	return []*v1.Alarm{{
		Kind: v1.Alarm_KIND_NODES_SILENT,
		Message: "most nodes went silent at once, so no pod is being moved; " +
			"this ends when half are back, or run `schedctl cluster resume` if they are really gone",
	}}
}
