package workload

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A holder pretends to run the pods of one node. It learns of them from a watch, and
// asks again only when that says so. Its work is slow to start and to stop, and crashes.
type holder struct {
	w    *Workload
	node string
	work map[string]*work // by taskKey
	// sequence numbers its reports.
	sequence uint64
	// echoes are copies of reports, which it sends again after later ones.
	echoes []*v1.Report
	// forgotten has the tasks whose permission a restore may have undone.
	forgotten map[string]bool
}

// work is what a holder knows of one task.
type work struct {
	task *v1.TaskRef
	pod  *v1.Pod // nil if there is only a task to clear away
	// state is the true one, and sequence that of the report which says so.
	state    v1.Task_State
	sequence uint64
	// running lasts from the answer GO until nothing of the work is left.
	running, stopping bool
	// unchecked leaves it out of the check of rules, and superseded says that its generation now has another spec.
	unchecked, superseded bool
	// due is when it has started, or stopped.
	due time.Time
}

func taskKey(name, uid string, generation uint64) string {
	return fmt.Sprint(name, " uid ", uid, " generation ", generation)
}

func (k *work) key() string {
	return taskKey(k.task.GetName(), k.task.GetUid(), k.task.GetGeneration())
}

func (k *work) ended() bool {
	return k.state == v1.Task_STATE_STOPPED || k.state == v1.Task_STATE_FAILED
}

// hold goes on as long as life, but has no more mishaps once the turns have ended.
func (h *holder) hold(life, turns context.Context, rng *rand.Rand) error {
	for wait.Sleep(life, between(rng, 0, 2*h.w.options.ThinkTime)) {
		if err := h.step(life, rng, turns.Err() == nil); err != nil {
			return err
		}
	}
	return nil
}

func (h *holder) step(ctx context.Context, rng *rand.Rand, mishaps bool) error {
	tasks, seenAt := h.look()
	req, subjects := &v1.ReportRequest{Node: h.node}, []*work(nil)
	for _, key := range sortedKeys(h.work) {
		k, seen := h.work[key], tasks[key]
		h.advance(k, rng, seen.GetStop() || k.superseded, mishaps)
		if asking := !k.running && !k.ended(); seen.GetState() != k.state || asking && !seen.GetWaiting() || k.ended() {
			subjects = append(subjects, k)
			req.Reports = append(req.Reports, &v1.Report{
				Namespace: taskNamespace, Name: k.task.GetName(), Uid: k.task.GetUid(), Generation: k.task.GetGeneration(),
				State: k.state, Sequence: k.sequence,
			})
		}
	}
	if len(subjects) == 0 {
		return nil
	}
	if mishaps {
		h.echo(req, rng)
	}
	resp, err := callUntilAnswered(ctx, h.w, (*client.Client).Report, req)
	if err != nil {
		return err
	}
	if len(resp.GetAnswers()) != len(req.GetReports()) {
		return fmt.Errorf("%v was answered with %v", req, resp)
	}
	for i, k := range subjects {
		if err := h.obey(k, resp.GetAnswers()[i].GetAction(), seenAt, rng); err != nil {
			return fmt.Errorf("leave for %s at revision %d: %w", k.key(), resp.GetRevision(), err)
		}
	}
	return nil
}

// look takes on the node's new pods, and any task of which it knows nothing, as an echo
// or a restore leaves one. It returns the node's tasks, and the revision that it saw.
func (h *holder) look() (tasks map[string]*v1.Task, revision uint64) {
	v := h.w.watchers[0]
	v.mu.Lock()
	defer v.mu.Unlock()
	takeOn := func(k *work, state v1.Task_State) {
		if h.work[k.key()] == nil {
			h.work[k.key()] = k
			h.become(k, state)
		}
	}
	for _, p := range v.mirror.held {
		if s := p.GetStatus(); s.GetNode() == h.node {
			k := &work{pod: p, task: &v1.TaskRef{Name: p.GetName(), Uid: s.GetUid(), Generation: s.GetGeneration()}}
			takeOn(k, v1.Task_STATE_STARTING)
			h.work[k.key()].follow(p)
		}
	}
	tasks = map[string]*v1.Task{}
	for _, t := range v.mirror.tasks {
		if t.GetNode() == h.node {
			k := &work{task: &v1.TaskRef{Name: t.GetName(), Uid: t.GetUid(), Generation: t.GetGeneration()}}
			takeOn(k, v1.Task_STATE_STOPPED)
			tasks[k.key()] = t
		}
	}
	return tasks, v.mirror.revision
}

// follow does what the agent does if a generation that a restore has undone is given to another spec.
func (k *work) follow(p *v1.Pod) {
	switch {
	case k.pod == nil || maps.Equal(k.pod.GetSpec().GetAnnotations(), p.GetSpec().GetAnnotations()):
	case k.running:
		k.superseded = true
	default:
		k.pod = p
	}
}

// advance lets time pass for some work.
func (h *holder) advance(k *work, rng *rand.Rand, toldToStop, mayCrash bool) {
	switch due := time.Now().After(k.due); {
	case !k.running:
	case mayCrash && rng.IntN(100) == 0:
		// After `stopped` it asks to start again, and after `failed` the pod is replaced.
		h.become(k, []v1.Task_State{v1.Task_STATE_STOPPED, v1.Task_STATE_FAILED}[rng.IntN(2)])
		h.w.count(TaskCrashed, 1)
	case toldToStop && !k.stopping:
		h.beginStop(k, rng)
	case due && k.stopping:
		h.become(k, v1.Task_STATE_STOPPED)
		h.w.count(TaskStopped, 1)
	case due && k.state == v1.Task_STATE_STARTING && isBroken(k.pod):
		h.become(k, v1.Task_STATE_UNREADY)
	case due && k.state == v1.Task_STATE_STARTING:
		h.become(k, v1.Task_STATE_READY)
	}
}

func (h *holder) beginStop(k *work, rng *rand.Rand) {
	k.stopping, k.due = true, time.Now().Add(between(rng, 0, 5*h.w.options.ThinkTime))
}

func (h *holder) become(k *work, state v1.Task_State) {
	h.sequence++
	if k.state, k.sequence = state, h.sequence; k.ended() && k.running {
		k.running = false
		h.w.mu.Lock()
		defer h.w.mu.Unlock()
		delete(h.w.atWork, k)
	}
}

// echo adds an earlier report to a request at times, and keeps one for a later request.
func (h *holder) echo(req *v1.ReportRequest, rng *rand.Rand) {
	fresh := req.GetReports()[rng.IntN(len(req.GetReports()))]
	if len(h.echoes) > 0 && rng.IntN(3) == 0 {
		i := rng.IntN(len(h.echoes))
		req.Reports = append(req.Reports, h.echoes[i])
		h.echoes = slices.Delete(h.echoes, i, i+1)
		h.w.count(ReportEchoed, 1)
	}
	if len(h.echoes) < 3 {
		h.echoes = append(h.echoes, fresh)
	}
}

// obey acts on the answer to a report. seenAt is the revision on which the report rested.
func (h *holder) obey(k *work, action v1.Answer_Action, seenAt uint64, rng *rand.Rand) error {
	switch {
	case k.ended():
		delete(h.work, k.key())
	case k.running:
		if action == v1.Answer_ACTION_STOP && !k.stopping {
			h.beginStop(k, rng)
		}
	case action == v1.Answer_ACTION_STOP:
		h.become(k, v1.Task_STATE_STOPPED)
	case action == v1.Answer_ACTION_WAIT:
		h.w.count(LeaveAwaited, 1)
	default:
		k.running, k.due = true, time.Now().Add(between(rng, 0, 3*h.w.options.ThinkTime))
		// Its reports, even late ones, may make the cluster adopt a forgotten task where
		// there is no room. So that task is left out of the check of rules for good.
		if seenAt < h.w.rememberedFrom.Load() {
			h.forgotten[k.key()] = true
		}
		if k.unchecked = h.forgotten[k.key()]; !k.unchecked {
			h.w.count(LeaveGiven, 1)
		}
		return h.w.startWork(k)
	}
	return nil
}

// startWork fails if the work breaks a rule, together with all that has yet to stop.
// Only a start can break one, so this covers every moment.
func (w *Workload) startWork(k *work) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.atWork[k] = k.pod
	var checked []*v1.Pod
	for other, p := range w.atWork {
		if !other.unchecked {
			checked = append(checked, p)
		}
	}
	return checkRules(checked)
}
