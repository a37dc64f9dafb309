package engine

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/shallow"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Local is a cluster in memory, with no Raft and no clock. It is not safe for
// concurrent use.
type Local struct {
	state    *placement.State
	leader   *LeaderState // nil until a request writes, and again after Load
	preparer Preparer
	// unpaired has the loaded pods that replace one which is yet to be loaded.
	unpaired []*v1.Pod
}

// NewLocal returns an empty cluster.
func NewLocal() *Local { return &Local{state: placement.New()} }

// Load stores objects as their statuses show them: nodes that are lost, pods on their
// nodes, and copies beside their originals. No pod is placed, moved or made until a
// request writes or plans.
func (l *Local) Load(ctx context.Context, requests ...*v1.ApplyRequest) error {
	l.leader = nil
	for _, r := range requests {
		if err := ctx.Err(); err != nil {
			return err
		}
		op, err := l.preparer.Prepare(adoptingAll(r))
		if err != nil {
			return err
		}
		b := &Batch{leader: leaderWithoutTimers(placement.New(), time.Time{})}
		b.loop.Start(l.state, b.leader.memory, time.Time{}, reconcile.Loading)
		if _, err := InTurns(ctx, op, b.Run); err != nil {
			b.loop.Tx.Rollback()
			return err
		}
		for _, n := range r.GetNodes() {
			if n.GetStatus().GetLost() {
				b.loop.Expiry.SetLost(l.state.Node(n.GetName()), true)
			}
		}
		l.restorePods(&b.loop.Gate, r.GetPods())
		b.loop.Seal()
		if err := l.commit(b.loop.Tx.Rollback()); err != nil {
			return err
		}
	}
	return nil
}

// adoptingAll returns a request in which each pod is adopted on the node of its status.
func adoptingAll(r *v1.ApplyRequest) *v1.ApplyRequest {
	adopting := shallow.Copy(r)
	adopting.Pods = slices.Clone(r.GetPods())
	for i, pod := range r.GetPods() {
		if node := pod.GetStatus().GetNode(); node != "" {
			adopted := shallow.Copy(pod)
			adopted.Node, adopted.Adopt, adopted.Status = node, true, nil
			adopting.Pods[i] = adopted
		}
	}
	return adopting
}

// restorePods gives pods what no request can: a pin that binds although they were
// adopted, and the pod that they replace.
func (l *Local) restorePods(gate *disrupt.Gate, pods []*v1.Pod) {
	for _, pod := range pods {
		if pod.GetStatus().GetReplaces() != nil {
			l.unpaired = append(l.unpaired, pod)
		}
		if pin := pod.GetNode(); pin != "" && pin == pod.GetStatus().GetNode() && !pod.GetAdopt() && pod.GetGroup() == "" {
			p := l.state.Pod(request.NamespaceOf(pod), pod.GetName())
			pinned := *p
			pinned.Adopted = false
			gate.Change(p, pinned, disrupt.Adopted)
		}
	}
	l.unpaired = slices.DeleteFunc(l.unpaired, func(pod *v1.Pod) bool {
		ref := pod.GetStatus().GetReplaces()
		p, old := l.state.Pod(request.NamespaceOf(pod), pod.GetName()), l.state.Pod(request.NamespaceOf(ref), ref.GetName())
		if p != nil && old != nil && p != old && p.Group == "" && l.state.Pods.Replacer(old) == nil {
			paired := *p
			paired.Replaces = &storagev1.Replacement{Id: old.ID, Namespace: old.Namespace, Name: old.Name, Keep: pod.GetStatus().GetKeep()}
			gate.Change(p, paired, disrupt.Adopted)
		}
		return old != nil
	})
}

// Do answers a unary request of the SchedulerService, as a leader with no other
// caller would.
func (l *Local) Do(ctx context.Context, message proto.Message) (proto.Message, error) {
	op, err := l.preparer.Prepare(message)
	if err != nil {
		return nil, err
	}
	if op.reads() {
		var memory *reconcile.Memory
		if l.leader != nil {
			memory = l.leader.memory
		}
		response, err := InTurns(ctx, op, func(op *Op) (proto.Message, error) { return op.read(l.state, memory) })
		if err != nil {
			return nil, err
		}
		return op.Complete(ctx, response)
	}
	if l.leader == nil {
		l.leader = leaderWithoutTimers(l.state, time.Time{})
	}
	if err := l.finishWork(ctx); err != nil {
		return nil, err
	}
	b := l.begin()
	response, refusal := InTurns(ctx, op, b.Run)
	if err := l.commit(b.Finish()); err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, refusal
	}
	return response, l.finishWork(ctx)
}

func (l *Local) begin() *Batch {
	// Nobody else is waiting, so no search need be postponed.
	l.leader.memory.Throttle, l.leader.memory.HoldThrottle = meter.Throttle{}, meter.Throttle{}
	return l.leader.Begin(l.state, time.Time{})
}

func (l *Local) finishWork(ctx context.Context) error {
	for ctx.Err() == nil && (l.leader.HasWork(l.state) || l.state.Queue.AnyPostponed()) {
		if err := l.commit(l.begin().Finish()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (l *Local) commit(entry *storagev1.Entry) error {
	if entry == nil {
		return nil
	}
	_, err := l.state.Apply(entry)
	return err
}
