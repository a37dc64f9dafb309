// Package disrupt is the one gate through which a placed pod leaves its node or changes.
//
// Whoever wants to remove, evict, move or update a pod names a Cause. The table in
// cause.go says which pods each cause must leave alone. The caller asks first, with
// Allows or WhyNot, and then acts through a Gate, which panics if the answer was no.
//
// A pod whose task is ready also has budgets. For a cause that must keep them, the caller asks
// PaceOf or FindRoute too. The gate numbers the pod's generations, makes its task outgoing, and
// stores the cause with each change, for the history.
//
// The rest of the engine stores and deletes pods only through a Gate, and a test checks
// that. The exception is package search, which undoes all that it tries.
package disrupt

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Gate changes the pods and tasks of one transaction.
type Gate struct {
	tx  *placement.Tx
	now time.Time
}

// NewGate returns the gate of a transaction. now is the zero time where there is no clock.
func NewGate(tx *placement.Tx, now time.Time) Gate {
	if now.IsZero() {
		now = time.Unix(0, 0) // which is stored as no time
	}
	return Gate{tx, now}
}

// Now returns the batch's time as it is stored, in milliseconds since 1970.
func (g *Gate) Now() int64 { return g.now.UnixMilli() }

// disrupt replaces a stored pod with next, or removes it if that is nil. Every change to
// a placed pod ends here. heir is the pod that is given its room, if any.
func (g *Gate) disrupt(p, next *placement.Pod, cause Cause, heir *v1.PodRef) *placement.Pod {
	s := g.tx.State
	if p.Node != "" && !Allows(s, p, cause) {
		panic(fmt.Sprintf("disrupt: pod %s/%s is protected from cause %d", p.Namespace, p.Name, cause))
	}
	task, restarts := s.Tasks.Of(p), next == nil || Restarts(p, next)
	if task != nil && restarts {
		if pace := PaceOf(s, p, cause); cause&startsFirst == 0 && !pace.StopFirst || cause&startsFirst != 0 && !pace.StartFirst {
			panic(fmt.Sprintf("disrupt: pod %s/%s is held back from cause %d: %v", p.Namespace, p.Name, cause, pace.Hold))
		}
	}
	if next == nil || cause&startsFirst != 0 || next.Spec.Exclusive() {
		g.StopKept(p, cause.stored())
	}
	if next == nil {
		g.tx.DeletePod(p)
	} else {
		g.carryOver(p, next, cause)
		next.Restarted = p.Restarted || restarts && task != nil
		next = g.tx.PutPod(*next)
	}
	g.tx.Because(cause.stored())
	switch {
	case task == nil:
	case restarts:
		g.retire(task, cause, heir)
	case !task.Spec.Identical(next.Spec) || task.Group != next.Group || task.Basis != next.Basis:
		following := *task
		following.Follow(next)
		g.tx.PutTask(following)
	}
	return next
}

// Restarts reports whether a pod in its next form needs another task than it has, if it has one.
func Restarts(p, next *placement.Pod) bool {
	return p.Node != next.Node || p.Node != "" && !p.Spec.SameWork(next.Spec)
}

// carryOver gives a pod's next form what only the gate keeps track of.
func (g *Gate) carryOver(p, next *placement.Pod, cause Cause) {
	next.Created, next.Placed, next.Generation = p.Created, p.Placed, p.Generation
	if next.Placed == 0 && next.Node != "" && next.Spec.TimeLimit() > 0 {
		// It got its node at the first feature level, so its limit counts from now.
		next.Placed = uint32(g.now.Unix())
	}
	next.Failures, next.Cohort = g.failuresAfter(p, next), p.Cohort
	switch kind := cause &^ flags; {
	case next.Node != p.Node:
		next.Move = nil
	case kind != Drained && kind != Moved && kind != MoveCancelled:
		next.Move = p.Move
	}
	if g.tx.State.AtFirstLevel() || !Restarts(p, next) {
		return
	}
	if next.Generation = p.PresentGeneration(); next.Node != "" {
		next.Generation++
	}
	if next.Node == "" {
		next.Placed = 0
	} else if next.Node != p.Node {
		next.Placed = uint32(g.now.Unix())
	}
}

// Remove deletes a pod.
func (g *Gate) Remove(p *placement.Pod, cause Cause) { g.disrupt(p, nil, cause, nil) }

// StoreMove notes on a pod that it is to be drained, or moved to a node, as soon as it can be. It
// returns the stored pod.
func (g *Gate) StoreMove(p *placement.Pod, to string, cause Cause) *placement.Pod {
	return g.StoreMoveFor(nil, p, to, cause)
}

// StoreMoveFor is StoreMove for a move that is to be made as by MoveFor.
func (g *Gate) StoreMoveFor(heir *v1.PodRef, p *placement.Pod, to string, cause Cause) *placement.Pod {
	next := *p
	next.Move = cause.StoredMove(to)
	if next.Move.Heir = heir; proto.Equal(next.Move, p.Move) {
		return p
	}
	return g.Change(p, next, cause)
}

// CancelMove drops a pod's stored move.
func (g *Gate) CancelMove(p *placement.Pod) {
	next := *p
	next.Move = nil
	g.Change(p, next, MoveCancelled)
}

// Change stores next in place of a pod, just as it is given, and returns the stored copy.
func (g *Gate) Change(p *placement.Pod, next placement.Pod, cause Cause) *placement.Pod {
	return g.disrupt(p, &next, cause, nil)
}

// Move puts a pod on another node, in the form in which it was judged there, and returns
// the stored copy.
func (g *Gate) Move(p *placement.Pod, next placement.Pod, node string, cause Cause) *placement.Pod {
	g.arrive(&next, node)
	return g.disrupt(p, &next, cause, nil)
}

// MoveTo is Move in the form that AsMoved gives the pod.
func (g *Gate) MoveTo(p *placement.Pod, node string, cause Cause) *placement.Pod {
	return g.Move(p, *AsMoved(g.tx.State, p, node), node, cause)
}

// MoveFor is MoveTo, and gives the room of the pod's task to another pod, unless that is nil. The heir
// can then have it as soon as the task is told to stop, and so before any other.
func (g *Gate) MoveFor(heir *v1.PodRef, p *placement.Pod, node string, cause Cause) *placement.Pod {
	next := AsMoved(g.tx.State, p, node)
	g.arrive(next, node)
	return g.disrupt(p, next, cause, heir)
}

// Requeue returns a pod to the queue, where it keeps its age. Unless the cause is forced,
// a sticky pod then waits for the node that has its data.
func (g *Gate) Requeue(p *placement.Pod, cause Cause) {
	if cause.Forced() {
		g.disrupt(p, AsPending(g.tx.State, p), cause, nil)
	} else {
		g.disrupt(p, AsEvicted(g.tx.State, p), cause, nil)
	}
}

// Preempt is Requeue for a victim, which records whom it made room for. The bare pods of a cohort wait as a gang again.
func (g *Gate) Preempt(victim *placement.Pod, why *storagev1.Eviction) {
	next := AsEvicted(g.tx.State, victim)
	if next.Eviction = why; next.Group == "" {
		next.Gang = next.Cohort
	}
	g.disrupt(victim, next, Preempted, &v1.PodRef{Namespace: why.GetEvictedFor().GetNamespace(), Name: why.GetEvictedFor().GetName()})
}

// Put stores a pod that is new or pending, which disrupts nothing, and returns the stored
// copy. It panics if a placed pod has that name.
func (g *Gate) Put(p placement.Pod) *placement.Pod {
	if now := uint32(g.now.Unix()); !g.tx.State.AtFirstLevel() {
		if p.ID == 0 {
			p.Created = now
		}
		if p.Node != "" {
			p.Generation, p.Placed = p.Generation+1, now
		}
	}
	stored := g.tx.PutPod(p)
	changes := g.tx.Changes()
	if old, _ := changes[len(changes)-1].Before.(*placement.Pod); old != nil && old.Node != "" {
		panic(fmt.Sprintf("disrupt: pod %s/%s was changed on its node with no cause", p.Namespace, p.Name))
	}
	return stored
}

// Bind is Put on the node that was chosen for the pod.
func (g *Gate) Bind(p placement.Pod, node string) *placement.Pod {
	g.arrive(&p, node)
	return g.Put(p)
}

// Retract takes back the node that a pod was given in this revision, and stores the pod as it
// waited. That disrupts nothing, since only a revision's last word on a pod is ever seen.
func (g *Gate) Retract(p, waiting *placement.Pod) *placement.Pod {
	if s := g.tx.State; p.Revision <= s.Revision() || s.Tasks.Of(p) != nil {
		panic(fmt.Sprintf("disrupt: the node of pod %s/%s is no longer a secret", p.Namespace, p.Name))
	}
	return g.tx.PutPod(*waiting)
}

// arrive gives a pod a node, drops what matters only while it waits, and removes the pod
// that it replaces.
func (g *Gate) arrive(p *placement.Pod, node string) {
	p.Substitute = false
	if p.Gang != 0 && p.Group == "" && !g.tx.State.AtFirstLevel() {
		p.Cohort = p.Gang
	}
	if p.Node, p.Domain, p.Gang, p.Overstayed = node, "", 0, false; p.Group != "" {
		p.Pin = ""
	}
	if !p.Replaces.GetKeep() {
		if old := g.tx.State.Pods.Replaced(p); old != nil {
			g.disrupt(old, nil, Replaced, &v1.PodRef{Namespace: p.Namespace, Name: p.Name})
		}
		p.Replaces = nil
	}
}
