package engine

import (
	"math"

	"github.com/schedd-project/schedd/internal/placement"
)

// admit stores a new pod: on the best node if one takes it, after the waiting
// pods that go before it, and otherwise in the queue. If the batch has no room
// left for those, it waits behind them, unless it cannot wait.
func (b *Batch) admit(p placement.Pod, mayWait bool) *placement.Pod {
	if p.Gang = b.setOfGroup(&p); p.Gang != 0 || b.mode == loading {
		return b.tx.PutPod(p)
	}
	ahead := p.Spec.Priority()
	if p.Domain != "" && ahead < math.MaxInt32 {
		// Or waiting pods would fill a new node before its own agents arrive.
		ahead++
	}
	if b.settle(ahead) || !mayWait {
		if node := b.state.Scheduler.Choose(&p); node != "" {
			return b.putOn(p, node)
		}
	}
	return b.tx.PutPod(p)
}

// putOn stores a pod on the node that was chosen for it.
func (b *Batch) putOn(p placement.Pod, node string) *placement.Pod {
	if p.Node, p.Domain, p.Gang, p.Overstayed = node, "", 0, false; p.Group != "" {
		p.Pin = ""
	}
	if !p.Replaces.GetKeep() {
		if old := b.state.Pods.Replaced(&p); old != nil {
			b.tx.DeletePod(old)
		}
		p.Replaces = nil
	}
	return b.tx.PutPod(p)
}

// settle places the waiting pods of at least a priority that now fit. It
// reports whether it got through them all within the batch's cap.
func (b *Batch) settle(minPriority int32) bool {
	for b.queueWork < maxQueueWork {
		start := b.state.Work.Visits()
		switch waiting, node := b.state.Scheduler.NextToPlace(minPriority, start+(maxQueueWork-b.queueWork)*visitsPerWork); {
		case waiting == nil:
			b.queueWork += (b.state.Work.Visits() - start) / visitsPerWork
			return !b.anyWaiting(minPriority)
		case waiting.Group != "" && waiting.Gang != b.setOfGroup(waiting):
			b.queueWork += b.regroup(b.state.Group(waiting.Namespace, waiting.Group))
		case node == "":
			b.searchFor(waiting)
		default:
			b.putOn(*waiting, node)
			b.queueWork += costOf(waiting.Spec.Size())
		}
		b.queueWork += (b.state.Work.Visits() - start) / visitsPerWork
	}
	return !b.anyWaiting(minPriority)
}

func (b *Batch) anyWaiting(minPriority int32) bool {
	priority, waiting := b.state.Queue.NextPriority()
	return waiting && priority >= minPriority
}

// behindBacklog reports whether waiting pods that this batch has no room to
// place would have to go before any of these.
func (b *Batch) behindBacklog(pods []*candidate) bool {
	for _, c := range pods {
		if b.queueWork >= maxQueueWork && !c.Adopted && b.anyWaiting(c.Spec.Priority()) {
			return true
		}
	}
	return false
}

// compareIgnoringAge is the queue's order, for a stable sort that keeps ties as they are.
func compareIgnoringAge(a, b *placement.Pod) int {
	return placement.CompareWaiting(a.QueueKey().WithoutAge(), b.QueueKey().WithoutAge())
}
