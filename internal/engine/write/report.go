package write

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/lease"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/validate"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const reported = storagev1.Cause_CAUSE_REPORTED

func report(c *request.Compiler, r *v1.ReportRequest) Op {
	list := c.Field("reports")
	if validate.OptionalName(c.Field("node"), r.GetNode()); len(r.GetReports()) == 0 {
		list.Fail("is required: give at least one report")
	}
	repeatable := true
	for i, given := range r.GetReports() {
		validate.TaskReport(list.Index(i), given)
		repeatable = repeatable && given.GetUid() != "" && given.GetGeneration() != 0
	}
	op := newOp(func(w *Writer) (*v1.ReportResponse, error) {
		reporter := reporter{Writer: w, node: r.GetNode()}
		response := &v1.ReportResponse{Answers: make([]*v1.Answer, len(r.GetReports()))}
		for i, given := range r.GetReports() {
			response.Answers[i] = reporter.take(given)
		}
		reporter.countSuccesses()
		return response, nil
	})
	op.Repeatable = repeatable
	return op
}

// A reporter takes the reports of one request.
type reporter struct {
	*Writer
	// node is the only one that they are about, if set.
	node string
	// successes has the names of pods by job, so that each job is stored once.
	successes map[view.GroupName][]string
}

func (w *reporter) take(r *v1.Report) *v1.Answer {
	p, stored := w.subjectOf(r)
	if p == nil && stored == nil {
		return w.answerForNoTask(r)
	}
	// A later task, which the restore has forgotten, may be running on another node.
	if r.GetState() == v1.Task_STATE_STARTING && p != nil && p.Spec.Exclusive() && w.state.Control().GetRestored() {
		return &v1.Answer{
			Action: v1.Answer_ACTION_WAIT, Reason: "it is exclusive, and the cluster has not been resumed since a restore",
			Uid: view.UID(p), Generation: uint64(p.PresentGeneration()),
		}
	}
	var t placement.Task
	if stored != nil {
		t = *stored
	} else {
		t = placement.NewTask(p)
		n := w.state.Node(p.Node)
		t.Address, t.NodeLost, t.CreateTime = cmp.Or(n.Object.GetAddress(), n.Name()), n.Lost(), w.gate.Now()
	}
	answer := &v1.Answer{Action: v1.Answer_ACTION_GO, Uid: view.TaskUID(&t), Generation: uint64(t.Generation)}
	if g := w.state.Group(t.Namespace, t.Group); g != nil {
		answer.Job = g.Object.Completions != nil
	}
	if r.GetSequence() == 0 || r.GetSequence() > t.Sequence {
		w.record(&t, r)
	}

	switch {
	case t.State == v1.Task_STATE_STOPPED:
		if answer.Action, answer.Reason = v1.Answer_ACTION_STOP, "it has stopped"; stored != nil {
			w.gate.EndTask(stored, reported)
		}
		return answer
	case t.Ended():
		answer.Action, answer.Reason = v1.Answer_ACTION_STOP, "it has ended"
		if stored != nil && stored.Kept() && t.State == v1.Task_STATE_SUCCEEDED && w.isJobOf(stored) {
			p = w.state.Pod(t.Namespace, t.Name) // whose next task need not do the work again
		}
		w.end(t, p)
		return answer
	case t.Stop:
		answer.Action, answer.Reason = v1.Answer_ACTION_STOP, "its pod has gone, or has a later generation"
	// An exclusive task's leave does not last: the lost node of an earlier task may be back.
	case !t.Started, t.State == v1.Task_STATE_STARTING && p != nil && p.Spec.Exclusive():
		w.giveLeave(&t, p, answer)
	}
	// A job need never serve, so it has settled once it runs.
	t.Settled = t.Settled || t.Started && w.isJobOf(&t)
	if stored == nil || !stored.SameReports(&t) {
		w.gate.PutTask(t, reported)
	}
	return answer
}

// subjectOf returns the task that a report is about, if it exists, and the pod if the report is about
// its present generation.
func (w *reporter) subjectOf(r *v1.Report) (*placement.Pod, *placement.Task) {
	s, namespace := w.state, request.NamespaceOf(r)
	p := s.Pod(namespace, r.GetName())
	if !request.HasUID(p, r.GetUid()) || p.Node == "" || cmp.Or(w.node, p.Node) != p.Node ||
		r.GetGeneration() != 0 && r.GetGeneration() != uint64(p.PresentGeneration()) {
		p = nil
	}
	exact := r.GetUid() != "" && r.GetGeneration() != 0
	if p != nil && (exact || r.GetState() != v1.Task_STATE_STOPPED) {
		return p, s.Tasks.Of(p)
	}
	for _, t := range s.Tasks.Named(namespace, r.GetName()) {
		if t.HoldsRoom() && cmp.Or(w.node, t.Node) == t.Node && cmp.Or(r.GetUid(), view.TaskUID(t)) == view.TaskUID(t) &&
			cmp.Or(r.GetGeneration(), uint64(t.Generation)) == uint64(t.Generation) {
			return nil, t
		}
	}
	if p != nil {
		return p, s.Tasks.Of(p)
	}
	return nil, nil
}

// answerForNoTask answers a report that fits no pod and no task. A node is told nothing of pods elsewhere.
func (w *reporter) answerForNoTask(r *v1.Report) *v1.Answer {
	p := w.state.Pod(request.NamespaceOf(r), r.GetName())
	known := request.HasUID(p, r.GetUid()) && r.GetGeneration() <= uint64(p.PresentGeneration())
	over := r.GetState() >= v1.Task_STATE_STOPPED
	answer := &v1.Answer{Action: v1.Answer_ACTION_STOP}
	switch {
	// A forgotten task of an exclusive pod must be gone by the time that the known one may start.
	case !known && !over && w.state.Control().GetPaused() && (p == nil || !p.Spec.Exclusive()):
		answer.Action, answer.Reason = v1.Answer_ACTION_WAIT, "the cluster is paused, and may have forgotten it in a restore"
	case w.node != "":
		answer.Reason = "node " + w.node + " has no such pod, or not in that generation"
	case p == nil:
		answer.Reason = fmt.Sprintf("there is no pod %q in namespace %q", r.GetName(), request.NamespaceOf(r))
	case !request.HasUID(p, r.GetUid()):
		answer.Reason = request.OtherUID(p)
	case p.Node == "" && r.GetGeneration() == 0 && r.GetState() == v1.Task_STATE_STARTING:
		answer.Action, answer.Reason = v1.Answer_ACTION_WAIT, "the pod has no node yet"
	case p.Node == "":
		answer.Reason = "the pod has no node"
	default:
		answer.Reason = fmt.Sprintf("the pod is in generation %d", p.PresentGeneration())
	}
	return answer
}

// record copies what a report says into a task.
func (w *reporter) record(t *placement.Task, r *v1.Report) {
	switch ready := r.GetState() == v1.Task_STATE_READY; {
	case !ready:
		t.ReadyTime, t.Available = 0, false
	case t.State != v1.Task_STATE_READY:
		t.ReadyTime, t.Available = w.gate.Now(), lease.MinReadyTime(w.state, t) == 0
	}
	t.State, t.Message, t.ExitCode = r.GetState(), r.GetMessage(), r.GetExitCode()
	t.Holder, t.Failing = cmp.Or(r.GetHolder(), t.Holder), r.GetFailing()
	t.Address, t.Restarts, t.Sequence = cmp.Or(r.GetAddress(), t.Address), max(t.Restarts, r.GetRestarts()), max(t.Sequence, r.GetSequence())
	if len(r.GetPorts()) > 0 {
		t.Ports = nil
		for _, name := range slices.Sorted(maps.Keys(r.GetPorts())) {
			t.Ports = append(t.Ports, &storagev1.Port{Name: name, Number: r.GetPorts()[name]})
		}
	}
	// Any other state is of work that already runs, with permission or without.
	if t.State != v1.Task_STATE_STARTING {
		w.start(t)
	}
}

func (w *reporter) start(t *placement.Task) {
	if t.Waiting = false; !t.Started {
		t.Started, t.StartTime = true, w.gate.Now()
	}
}

// giveLeave lets a pod's task start, unless others must stop first.
func (w *reporter) giveLeave(t *placement.Task, p *placement.Pod, answer *v1.Answer) {
	before := w.state.Tasks.Predecessors(p)
	if before == nil {
		w.start(t)
		return
	}
	t.Waiting = true
	answer.Action, answer.Reason = v1.Answer_ACTION_WAIT, "a task on another node has yet to stop"
	for _, other := range slices.Backward(before[:min(len(before), placement.MaxExamples)]) {
		if w.node != "" && other.Node != w.node && other.PodID != p.ID {
			continue
		}
		if answer.Reason = explain.OutgoingText(other, p.Namespace, w.explainer.Audience) + " has yet to stop"; w.explainer.Audience.Sees(other.Namespace) {
			answer.WaitsFor = slices.Insert(answer.WaitsFor, 0, view.TaskRef(other))
		}
	}
}

// isJobOf reports whether a task does the work of a job, and not of an earlier version of it.
func (w *reporter) isJobOf(t *placement.Task) bool {
	g := w.state.Group(t.Namespace, t.Group)
	return g != nil && g.Object.Completions != nil && t.Spec.SameWork(g.Spec)
}

// end stores a task that has succeeded or failed, and deals with its pod, unless that has moved on.
func (w *reporter) end(t placement.Task, p *placement.Pod) {
	cause, g := disrupt.Failed, w.state.Group(t.Namespace, t.Group)
	if t.State == v1.Task_STATE_SUCCEEDED {
		cause = disrupt.Succeeded
	}
	counts := p != nil && cause == disrupt.Succeeded && w.isJobOf(&t)
	if counts && g.Object.GetEach() != nil {
		t.Domain = w.state.Members.DomainsOf(g)(p)
	} else if counts {
		if w.successes == nil {
			w.successes = map[view.GroupName][]string{}
		}
		w.successes[view.NameOfGroup(g)] = append(w.successes[view.NameOfGroup(g)], p.Name)
	}
	t.Outgoing = true
	w.gate.PutTask(t, reported)
	switch {
	case p == nil:
	case g == nil && cause == disrupt.Failed && w.state.Tasks.KeptFor(p) != nil:
		// Releasing the pod would stop the task that still has its data. Its holder can try again.
	case g == nil || counts:
		w.gate.Remove(p, cause)
	default:
		w.gate.Replace(p, cause)
	}
}

func (w *reporter) countSuccesses() {
	for _, name := range slices.SortedFunc(maps.Keys(w.successes), view.GroupName.Compare) {
		g := w.state.Group(name.Namespace, name.Name)
		w.tx.PutProgress(g, func(p *storagev1.Progress) { g.CountSuccesses(p, w.successes[name]) })
		w.tx.Because(storagev1.Cause_CAUSE_SUCCEEDED)
	}
}
