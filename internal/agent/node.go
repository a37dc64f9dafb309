package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/agent/work"
	"github.com/schedd-project/schedd/internal/annotation"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// beatsPerTTL leaves time for one heartbeat to fail before exclusive work is stopped.
const beatsPerTTL = 3

var errTaken = errors.New("has another agent, which is live")

// A node keeps the agent's node registered and live.
type node struct {
	cluster  *client.Client
	declared *v1.Node
	renewed  func(work.Lease)
	log      *slog.Logger
	// changed is raised when the node is seen not to be as declared.
	changed wait.Signal

	mu    sync.Mutex
	lease work.Lease
	// next is closed, and replaced, with each lease.
	next chan struct{}
}

func newNode(cluster *client.Client, declared *v1.Node, renewed func(work.Lease), log *slog.Logger) *node {
	return &node{cluster: cluster, declared: declared, renewed: renewed, log: log, changed: wait.NewSignal(), next: make(chan struct{})}
}

// keep returns nil when ctx ends, and an error only if trying again would not help.
func (n *node) keep(ctx context.Context) error {
	reaching := trouble{log: n.log, what: "reach the cluster"}
	var takenSince time.Time
	for ; ctx.Err() == nil; wait.Sleep(ctx, retryPause) {
		other, err := n.register(ctx)
		if isFinal(err) {
			return fmt.Errorf("register node %q: %w", n.declared.GetName(), err)
		}
		switch reaching.note(ctx, err); {
		case other == nil:
			if takenSince = (time.Time{}); err == nil {
				n.beat(ctx, &reaching)
			}
		case takenSince.IsZero():
			takenSince = time.Now()
			n.setLease(work.Lease{})
			n.log.Warn("the node was registered from another data directory; waiting for it to be lost", "ttl", other.GetTtl().AsDuration())
		case n.mayBePaused(ctx):
			takenSince = time.Now() // no node is lost meanwhile, and a restore may have brought back an old agent's
		case time.Since(takenSince) > 2*other.GetTtl().AsDuration():
			return fmt.Errorf("node %q %w at %s; give this one another --name, or stop that one", other.GetName(), errTaken, other.GetAddress())
		}
	}
	return nil
}

func (n *node) mayBePaused(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	status, err := n.cluster.Status(ctx, &v1.StatusRequest{})
	return err != nil || status.GetPaused()
}

func reasonOf(err error) v1.ErrorReason {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal.Reason
	}
	return v1.ErrorReason_ERROR_REASON_UNSPECIFIED
}

func isFinal(err error) bool {
	switch reasonOf(err) {
	case v1.ErrorReason_ERROR_REASON_INVALID, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED, v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED:
		return true
	default:
		return false
	}
}

// register declares the node. If it is another agent's and live, it returns it instead.
func (n *node) register(ctx context.Context) (other *v1.Node, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := n.cluster.GetNode(ctx, &v1.GetNodeRequest{Name: n.declared.GetName()})
	if err != nil && reasonOf(err) != v1.ErrorReason_ERROR_REASON_NOT_FOUND {
		return nil, err
	}
	stored := found.GetNode()
	if id := stored.GetAnnotations()[annotation.Agent]; id != "" && id != n.declared.GetAnnotations()[annotation.Agent] &&
		stored.GetTtl() != nil && !stored.GetStatus().GetLost() {
		return stored, nil
	}
	applied, err := n.cluster.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{declaredOver(n.declared, stored)}})
	for _, change := range applied.GetChanges() {
		if change.GetAction() != v1.Change_ACTION_UNCHANGED {
			n.log.Info("registered the node", "node", change.GetName(), "capacity", n.declared.GetCapacity())
		}
	}
	return nil, err
}

// declaredOver returns the node with all that somebody else has given the stored one, which may be nil.
func declaredOver(declared, stored *v1.Node) *v1.Node {
	merge := func(theirs, ours map[string]string, oursBefore string) map[string]string {
		merged := map[string]string{}
		maps.Copy(merged, theirs)
		for _, key := range annotation.Listed(stored.GetAnnotations()[oursBefore]) {
			delete(merged, key)
		}
		maps.Copy(merged, ours)
		return merged
	}
	next := proto.CloneOf(declared)
	next.Labels = merge(stored.GetLabels(), declared.GetLabels(), annotation.AgentLabels)
	// The cluster refuses a copy of the present revision that changes an operator's label or lacks the cordon.
	for _, key := range stored.GetStatus().GetOperatorLabels() {
		next.Labels[key] = stored.GetLabels()[key]
	}
	if stored.GetCordoned() && !stored.GetDeclaredCordon() {
		next.Cordoned = new(true)
	}
	next.Capacity = merge(stored.GetCapacity(), declared.GetCapacity(), annotation.AgentCapacity)
	next.Annotations = merge(stored.GetAnnotations(), declared.GetAnnotations(), "")
	next.Taints, next.DeclaredCordon = stored.GetTaints(), stored.GetDeclaredCordon()
	if stored != nil {
		next.Status = &v1.NodeStatus{Revision: stored.GetStatus().GetRevision()} // so as not to undo an edit made since
	}
	return next
}

// notice takes the node as a watch shows it, or nil if it is gone.
func (n *node) notice(seen *v1.Node) {
	if seen.GetAnnotations()[annotation.Agent] != n.declared.GetAnnotations()[annotation.Agent] ||
		seen.GetAddress() != n.declared.GetAddress() || !proto.Equal(seen.GetTtl(), n.declared.GetTtl()) {
		n.changed.Raise()
	}
}

// beat sends heartbeats until the node must be registered again. That includes whenever it may have
// been lost, since another agent can then have taken it.
func (n *node) beat(ctx context.Context, reaching *trouble) {
	ttl := n.declared.GetTtl().AsDuration()
	for last := work.Uptime(); ctx.Err() == nil; {
		sent := work.Uptime()
		if sent >= last+ttl {
			return
		}
		calling, cancel := context.WithTimeout(ctx, min(ttl/beatsPerTTL, last+ttl-sent))
		answer, err := n.cluster.Heartbeat(calling, &v1.HeartbeatRequest{Nodes: []string{n.declared.GetName()}})
		cancel()
		next := sent + ttl/beatsPerTTL
		switch reaching.note(ctx, err); {
		case err != nil:
			next = sent + min(retryPause, ttl/beatsPerTTL)
		case len(answer.GetUnknown()) > 0:
			return
		default:
			last = sent
			n.setLease(work.Lease{From: sent, TTL: ttl})
		}
		select {
		case <-time.After(next - work.Uptime()):
		case <-n.changed:
			return
		case <-ctx.Done():
		}
	}
}

func (n *node) setLease(lease work.Lease) {
	n.renewed(lease)
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.next)
	n.lease, n.next = lease, make(chan struct{})
}

// awaitLease returns a lease under which work can start, or false if ctx ends first.
func (n *node) awaitLease(ctx context.Context) (work.Lease, bool) {
	for {
		n.mu.Lock()
		lease, next := n.lease, n.next
		n.mu.Unlock()
		if lease.UntilStop(lease.TTL) > 0 {
			return lease, true
		}
		select {
		case <-next:
		case <-ctx.Done():
			return work.Lease{}, false
		}
	}
}
