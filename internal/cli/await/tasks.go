package await

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// PodsFor waits until the pods have reached a goal, or ctx its deadline. All were as given at
// revision. For Gone, one with no status stands for the tasks that its name has left.
func PodsFor(ctx context.Context, s *session.Session, pods []*v1.Pod, revision uint64, goal Goal) error {
	w, err := watchPods(ctx, s, pods, revision)
	if err != nil {
		return err
	}
	return w.untilOrGiveUp(ctx, map[Goal]podCheck{
		Placed: (*podState).isPlaced, Ready: (*podState).isReady, Finished: (*podState).isFinished, Gone: (*podState).isGone,
	}[goal])
}

// A podCheck reports whether a pod has reached a goal, and fails if it never will.
type podCheck func(*podState) (bool, error)

// A podState is what is known of one pod and its tasks.
type podState struct {
	name     string // as the user spells it
	pod      *v1.Pod
	gone     bool
	tasks    map[taskID]*v1.Task
	reported bool     // it has had a task
	ended    *v1.Task // one that has succeeded or failed, which is shown for only one revision
	told     string   // what its task said when that was last passed on
	noAgent  string   // why no agent had picked it up when that was last read
}

type taskID struct {
	uid        string
	generation uint64
}

func (p *podState) succeeded() bool { return p.ended.GetState() == v1.Task_STATE_SUCCEEDED }

func (p *podState) expectsReports() bool { return p.reported || p.pod.GetSpec().GetRun() != nil }

// awaitsAgent reports whether the pod has a run and a node, and has yet to have a task.
func (p *podState) awaitsAgent() bool {
	return !p.reported && !p.gone && p.pod.GetSpec().GetRun() != nil && !object.IsPending(p.pod)
}

func (p *podState) isPlaced() (bool, error) {
	if p.succeeded() || !p.gone && !object.IsPending(p.pod) {
		return true, nil
	}
	return false, p.errIfGone()
}

func (p *podState) isReady() (bool, error) {
	if t := p.present(); client.IsEndpoint(t) {
		return true, nil
	}
	return false, p.errIfGone()
}

func (p *podState) isFinished() (bool, error) {
	if p.succeeded() {
		return true, nil
	}
	return false, p.errIfGone()
}

func (p *podState) isGone() (bool, error) { return p.gone && len(p.tasks) == 0, nil }

func (p *podState) present() *v1.Task {
	if t := p.tasks[taskID{p.pod.GetStatus().GetUid(), p.pod.GetStatus().GetGeneration()}]; !t.GetOutgoing() {
		return t
	}
	return nil
}

func (p *podState) errIfGone() error {
	switch {
	case p.succeeded():
		return exit.Failf("pod %s has finished", p.name).Because(exit.NotFound)
	case p.ended != nil:
		return PodFailed(p.name, p.ended.ExitCode, p.ended.Message)
	case p.gone:
		return exit.Failf("pod %s was released while the command waited", p.name).Because(exit.NotFound)
	}
	return nil
}

// PodFailed returns the error that ends the wait for a pod whose task has failed.
func PodFailed(name string, exitCode int32, message string) error {
	if message != "" {
		message = ": " + message
	}
	return exit.Failf("pod %s failed with exit code %d%s", name, exitCode, message).Because(exit.TaskFailed)
}

// String says how the pod stands.
func (p *podState) String() string {
	switch t := p.present(); {
	case p.gone:
		return fmt.Sprintf("pod %s has a task that is yet to stop", p.name)
	case object.IsPending(p.pod):
		return fmt.Sprintf("pod %s is pending", p.name)
	case t == nil && p.noAgent != "":
		return fmt.Sprintf("pod %s has not started: %s", p.name, p.noAgent)
	case t == nil:
		return fmt.Sprintf("pod %s is on %s, and has no task", p.name, p.pod.Status.Node)
	case render.Trouble(t) != "":
		return fmt.Sprintf("pod %s is %s on %s: %q", p.name, object.StateName(t.State), t.Node, render.Trouble(t))
	default:
		return fmt.Sprintf("pod %s is %s on %s", p.name, object.StateName(t.State), t.Node)
	}
}

func (p *podState) seeTask(t *v1.Task, removed bool) {
	if uid := p.pod.GetStatus().GetUid(); uid != "" && uid != t.Uid {
		return
	}
	p.reported = true
	if removed {
		delete(p.tasks, taskID{t.Uid, t.Generation})
		return
	}
	if p.pod.Status == nil && !t.Outgoing {
		return // it is that of a later pod with this name
	}
	p.tasks[taskID{t.Uid, t.Generation}] = t
	// The end of an earlier generation is not the end of a pod that lives on.
	if (t.State == v1.Task_STATE_SUCCEEDED || t.State == v1.Task_STATE_FAILED) && t.Generation >= p.pod.GetStatus().GetGeneration() {
		p.ended = t
	}
}

func (p *podState) seePod(pod *v1.Pod, removed bool) {
	was := p.pod.GetStatus()
	if pod.Status.Uid != was.GetUid() {
		return
	}
	// An event has no reason, so the status that has one stands while it is true.
	if p.gone = removed; !removed && (pod.Status.Node != was.Node || pod.Status.Generation != was.Generation) {
		p.pod.Status = pod.Status
	}
}

// A podWatch follows some pods and their tasks.
type podWatch struct {
	session *session.Session
	request *v1.WatchRequest // AfterRevision moves on with the watch
	all     []*podState
	byName  map[object.Key]*podState
	// tell, if set, gets a line whenever the task of a pod that is awaited says something new.
	tell func(line string)
}

func watchPods(ctx context.Context, s *session.Session, pods []*v1.Pod, revision uint64) (*podWatch, error) {
	w := &podWatch{session: s, byName: map[object.Key]*podState{}}
	if len(pods) == 0 {
		return w, nil
	}
	for _, pod := range pods {
		p := &podState{name: s.Out.Name(pod), pod: pod, gone: pod.Status == nil, tasks: map[taskID]*v1.Task{}}
		w.all, w.byName[object.KeyOf(pod)] = append(w.all, p), p
	}
	// These may be newer than revision. The watch then passes through their changes again.
	listed, err := lookup.TasksBy(context.WithoutCancel(ctx), s, pods, selector.Name, false)
	for _, t := range listed.Tasks {
		w.byName[object.KeyOf(t)].seeTask(t, false)
	}
	w.request = watchOf(pods, cmp.Or(revision, listed.Revision))
	return w, err
}

func (w *podWatch) untilOrGiveUp(ctx context.Context, check podCheck) error {
	awaited, err := w.untilWarningOfAgents(ctx, check)
	if awaited == nil {
		return err
	}
	w.askWhyNotStarted(ctx, awaited)
	standing := awaited.String()
	if t := awaited.present(); t.GetRestarts() > 0 && render.Trouble(t) == "" {
		standing += lastFailure(ctx, w.session, err, "Pod", awaited.pod)
	}
	return gaveUp(w.session, err, standing)
}

// askWhyNotStarted reads the reason that no event has. If that fails, the message does without it.
func (w *podWatch) askWhyNotStarted(ctx context.Context, p *podState) {
	if p.noAgent = ""; !p.gone && p.present() == nil && p.pod.GetSpec().GetRun() != nil {
		statuses, _ := lookup.Statuses(context.WithoutCancel(ctx), w.session, []*v1.Pod{p.pod})
		p.noAgent = object.WhyNotStarted(statuses[p.pod.Status.Uid])
	}
}

// untilWarningOfAgents is until, and warns once if a pod has waited long for an agent. It looks up
// from the watch now and then for as long as that may happen.
func (w *podWatch) untilWarningOfAgents(ctx context.Context, check podCheck) (*podState, error) {
	for slices.ContainsFunc(w.all, func(p *podState) bool { return p.expectsReports() && !p.reported }) {
		waiting := slices.DeleteFunc(slices.Clone(w.all), func(p *podState) bool { return !p.awaitsAgent() })
		awhile, cancel := context.WithTimeout(ctx, firstReport)
		awaited, err := w.until(awhile, check)
		cancel()
		if !errors.Is(err, errLimit) || ctx.Err() != nil {
			return awaited, err
		}
		if at := slices.IndexFunc(waiting, (*podState).awaitsAgent); at >= 0 {
			w.askWhyNotStarted(ctx, waiting[at])
			warnOfNoAgent(w.session, waiting[at].name, cmp.Or(waiting[at].noAgent, "its node needs a running 'schedd agent'"))
			break
		}
	}
	return w.until(ctx, check)
}

// until returns once every pod has passed the check. With errLimit it returns one that has not.
func (w *podWatch) until(ctx context.Context, check podCheck) (awaited *podState, _ error) {
	left := map[*podState]bool{}
	look := func(pods []*podState) error {
		for _, p := range pods {
			done, err := check(p)
			if err != nil {
				return err
			}
			if left[p] = true; done {
				delete(left, p)
			} else if trouble := render.Trouble(p.present()); trouble != "" && trouble != p.told {
				p.told = trouble
				w.tellOf(p)
			}
		}
		return nil
	}
	if err := look(w.all); err != nil || len(left) == 0 {
		return nil, err
	}
	first := func() *podState { return w.all[slices.IndexFunc(w.all, func(p *podState) bool { return left[p] })] }
	w.session.Out.Progress("waiting: " + first().String())
	defer w.session.Out.Progress("")
	for r, err := range follow(ctx, w.session, w.request) {
		if errors.Is(err, context.DeadlineExceeded) {
			break
		}
		if err != nil {
			return nil, w.session.Failure(err, locate.None)
		}
		if err := look(w.apply(r)); err != nil || len(left) == 0 {
			return nil, err
		}
	}
	return first(), errLimit
}

func (w *podWatch) tellOf(p *podState) {
	if w.tell != nil {
		w.tell(p.String())
	} else {
		w.session.Out.Progress("waiting: " + p.String())
	}
}

// apply returns the pods that may have changed.
func (w *podWatch) apply(r *v1.WatchResponse) (changed []*podState) {
	w.request.AfterRevision = r.Revision
	if r.Resync {
		changed = slices.Clone(w.all)
		for _, p := range w.all {
			p.gone = true
			clear(p.tasks)
		}
	}
	for _, e := range r.Events {
		if p := w.byName[object.KeyOf(e.GetPod())]; p != nil {
			p.seePod(e.GetPod(), e.Removed)
			changed = append(changed, p)
		} else if p := w.byName[object.KeyOf(e.GetTask())]; p != nil {
			p.seeTask(e.GetTask(), e.Removed)
			changed = append(changed, p)
		}
	}
	return changed
}
