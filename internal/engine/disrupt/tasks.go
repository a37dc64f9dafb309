package disrupt

import (
	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// This is the gate's part in the life of a task: it makes a task outgoing when its pod moves on,
// tells it to stop, and lets those that waited for it know when it has gone.

// retire deals with a task whose pod has gone or has a new generation. heir is the pod that was
// given its room, if that has another name.
func (g *Gate) retire(t *placement.Task, cause Cause, heir *v1.PodRef) {
	if !t.Started || cause&trial != 0 {
		g.tx.DeleteTask(t)
		g.tx.Because(cause.stored())
		return
	}
	next := *t
	next.Outgoing, next.Heir, next.Overlap = true, heir, cause&overlaps != 0
	if cause&startsFirst == 0 {
		next.Stop, next.StopTime = true, g.now.UnixMilli()
	}
	g.tx.PutTask(next)
	g.tx.Because(cause.stored())
}

// Bequeath has some more pods wait for a task that has just been told to stop, unless it had yet to start.
func (g *Gate) Bequeath(t *placement.Task, coheirs []*placement.Pod) {
	if t == nil || !t.Started || len(coheirs) == 0 {
		return
	}
	next := *g.tx.State.Tasks.WithID(t.Namespace, t.Name, t.ID)
	for _, p := range coheirs {
		next.Coheirs = append(next.Coheirs, &v1.PodRef{Namespace: p.Namespace, Name: p.Name})
	}
	g.tx.PutTask(next)
	g.tx.Because(Preempted.stored())
}

// StopKept tells the outgoing task that has been serving for a pod to stop, if there is one.
func (g *Gate) StopKept(p *placement.Pod, cause storagev1.Cause) {
	if t := g.tx.State.Tasks.KeptFor(p); t != nil {
		next := *t
		next.Stop, next.StopTime = true, g.now.UnixMilli()
		g.tx.PutTask(next)
		g.tx.Because(cause)
	}
}

// WithoutKept is the last resort for a pod that its own earlier task keeps from going on. It tells that
// task to stop, if the budgets allow it and then an attempt succeeds. Otherwise it changes nothing.
func (g *Gate) WithoutKept(p *placement.Pod, cause Cause, attempt func() bool) (done bool) {
	s := g.tx.State
	kept := s.Tasks.KeptFor(p)
	if kept == nil {
		return false
	}
	hasData := cause&keeping != 0 || kept.Overlap && (p.Group == "" || !groupOf(s, p).Object.GetRollout().GetOverlap())
	if cause.budgeted() && (hasData || s.Tasks.Ready(kept) && Shortfall(s, p).Any()) {
		return false
	}
	mark := g.tx.Mark()
	g.StopKept(p, cause.stored())
	if done = attempt(); !done {
		g.tx.RollbackTo(mark)
	}
	return done
}

// PutTask stores a task as a report or a timer has changed it, and returns the stored copy. One
// that is available takes over from the task that was kept for its pod.
func (g *Gate) PutTask(t placement.Task, cause storagev1.Cause) *placement.Task {
	s := g.tx.State
	t.Settled = t.Settled || t.Available
	stored := g.tx.PutTask(t)
	g.tx.Because(cause)
	switch {
	case t.Outgoing:
		g.wakeSuccessors(stored)
	case t.Available && s.Tasks.AnyKept() && s.Tasks.Ready(stored):
		g.StopKept(s.Pod(t.Namespace, t.Name), storagev1.Cause_CAUSE_SUCCESSOR_READY)
	}
	return stored
}

// EndTask removes a task of which nothing is left.
func (g *Gate) EndTask(t *placement.Task, cause storagev1.Cause) {
	g.tx.DeleteTask(t)
	g.tx.Because(cause)
	if t.HoldsRoom() {
		g.wakeSuccessors(t)
	}
}

// EndTasksOf is EndTask for those tasks of a name that have not ended and pass a test. It returns them.
func (g *Gate) EndTasksOf(namespace, name string, test func(*placement.Task) bool, cause storagev1.Cause) (ended []*placement.Task) {
	for _, t := range g.tx.State.Tasks.Named(namespace, name) {
		// Ending an older one may have rewritten it.
		if t = g.tx.State.Tasks.WithID(namespace, name, t.ID); !t.Ended() && test(t) {
			g.EndTask(t, cause)
			ended = append(ended, t)
		}
	}
	return ended
}

// wakeSuccessors tells those who waited for an outgoing task to ask again, if nothing is left in their way.
func (g *Gate) wakeSuccessors(outgoing *placement.Task) {
	tasks := g.tx.State.Tasks
	for _, p := range tasks.Successors(outgoing) {
		if t := tasks.Of(p); t != nil && t.Waiting && tasks.Predecessors(p) == nil {
			next := *t
			next.Waiting = false
			g.tx.PutTask(next)
		}
	}
}

// DropOutgoing removes every outgoing task. It is for trials, which ask how things will be.
func (g *Gate) DropOutgoing() {
	for _, t := range g.tx.State.Tasks.Outgoing() {
		g.tx.DeleteTask(t)
	}
}

// Replace makes a new pod of the same name, for a group's pod whose task has ended. It has the same
// spec, so that a rollout which is paused does not spread by crashes. It joins the queue, unless it
// could go to no other node: then it keeps its room, which a pod that waits would take. After a
// failure it prefers another node.
func (g *Gate) Replace(p *placement.Pod, cause Cause) {
	next := AsEvicted(g.tx.State, p)
	if next.Pin != "" || next.ForOneNode() {
		next = p.Detached()
	} else {
		next.Move = nil
	}
	if next.Failures = nil; cause == Failed && next.Node == "" {
		next.Failures = g.withFailureHere(p)
	}
	next.Stamp, next.Generation, next.Placed = placement.Stamp{}, 0, 0
	next.Substitute = cause == Failed && next.Node == "" && groupOf(g.tx.State, p).Object.GetTogether()
	g.tx.DeletePod(p)
	g.tx.Because(cause.stored())
	g.Put(*next)
	g.tx.Because(cause.stored())
}
