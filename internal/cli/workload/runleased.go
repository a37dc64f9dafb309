package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/await"
	"github.com/schedd-project/schedd/internal/cli/child"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/taskenv"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// stopped is the last report on a command that did not end by itself.
var stopped = &v1.Report{State: v1.Task_STATE_STOPPED}

func endedWith(status int) *v1.Report {
	if status == 0 {
		return &v1.Report{State: v1.Task_STATE_SUCCEEDED}
	}
	return &v1.Report{State: v1.Task_STATE_FAILED, ExitCode: int32(status)}
}

// A displacement says that a pod has lost its place through no fault of its command.
type displacement string

func (d displacement) Error() string { return string(d) }

// A podError is what one pod's lease or task has come to.
type podError struct {
	pod *v1.Pod
	error
}

func (e podError) Unwrap() error { return e.error }

// A failure is a command that has ended by itself, and badly.
type failure struct{ index, status int }

func (f failure) Error() string {
	return fmt.Sprintf("command %d ended with status %d", f.index, f.status)
}

// An outcome is how one round of the commands has ended.
type outcome struct {
	err error
	// ends has a report for each command that ended by itself.
	ends map[int]*v1.Report
	// signalled says that they were passed a signal that asks them to end.
	signalled bool
}

// runLeased runs the commands for as long as the lease lasts. It returns once nothing of them is left.
func (c *runCommand) runLeased(ctx context.Context, granted lease, argv []string, signals <-chan os.Signal) (result outcome) {
	// A command must be dead when the lease ends, not just told to stop, so its grace comes out of the ttl.
	usable := c.pod.TTL - c.grace
	if time.Since(granted.since) >= usable {
		return outcome{err: c.lapsed(granted.pods[0], "")}
	}

	var keepers sync.WaitGroup
	defer keepers.Wait()
	keeping, finish := context.WithCancel(ctx)
	defer finish()
	running, stopAll := context.WithCancelCause(keeping)
	defer stopAll(nil)
	for _, pod := range granted.pods {
		short := proto.CloneOf(pod)
		short.Spec.Ttl = durationpb.New(usable)
		keepers.Go(func() {
			stopAll(podError{pod, c.conn.Client().KeepPod(keeping, short, granted.since)})
			if granted.holders != nil {
				c.renewOutgoing(keeping, short)
			}
		})
	}
	if c.timeLimit > 0 {
		left := c.timeLeft(granted)
		if left <= 0 {
			return outcome{err: c.noTimeToStart()}
		}
		defer time.AfterFunc(left, func() { stopAll(errTimeLimit) }).Stop()
	}
	// A lone command that cannot be run again loses nothing by going on.
	if granted.holders != nil && (c.together || c.requeue) {
		keepers.Go(func() { stopAll(c.awaitLostNode(running, granted)) })
	}

	result = c.runCommands(running, stopAll, granted, argv, signals, func(i int) {
		keepers.Go(func() { stopAll(podError{granted.pods[i], c.awaitLoss(running, granted, i)}) })
	})
	succeeded := 0
	for _, end := range result.ends {
		if end.State == v1.Task_STATE_SUCCEEDED {
			succeeded++
		}
	}
	if succeeded < len(granted.pods) {
		result.err = c.explainEnd(ctx, granted, context.Cause(running))
	}
	return result
}

// runCommands runs a command for each pod until all have ended, and stops them all if one fails.
func (c *runCommand) runCommands(
	ctx context.Context, stopAll func(error), granted lease, argv []string, signals <-chan os.Signal, started func(i int),
) outcome {
	ends, passed := make([]*v1.Report, len(granted.pods)), make([]chan os.Signal, len(granted.pods))
	done := make(chan struct{})
	for i := range granted.pods {
		passed[i] = make(chan os.Signal, cap(signals))
		go func() {
			defer func() { done <- struct{}{} }()
			_, err := child.Run(ctx, child.Command{
				Argv: argv, Env: environment(granted.pods, i), Signals: passed[i], Grace: c.grace,
				OneOfMany: len(granted.pods) > 1, NoInput: i > 0,
				Started: func() { started(i) },
				Ended: func(status int) {
					if ends[i] = endedWith(status); status != 0 {
						stopAll(failure{i, status})
					}
				},
				Warn: func(message string) {
					if i == 0 { // the others would say the same
						c.out.Notef("warning: %s", message)
					}
				},
			})
			if errors.Is(err, child.ErrCannotStart) {
				ends[i] = endedWith(cannotRun(err).Status)
			}
			if err != nil {
				stopAll(err)
			}
		}()
	}

	result := outcome{ends: map[int]*v1.Report{}}
	for left := len(granted.pods); left > 0; {
		select {
		case <-done:
			left--
		case s := <-signals:
			// A command that runs on after a HUP or a USR1 has only reloaded, or saved its work.
			_, fatal := child.StatusAfter(s)
			result.signalled = result.signalled || s == os.Interrupt || s == syscall.SIGTERM || fatal && ctx.Err() != nil
			for _, command := range passed {
				select {
				case command <- s:
				default: // it has ended, or is being stopped
				}
			}
		}
	}
	for i, end := range ends {
		if end != nil {
			result.ends[i] = end
		}
	}
	return result
}

func environment(pods []*v1.Pod, i int) []string {
	pod, nodes := pods[i], object.Map(pods, func(pod *v1.Pod) string { return pod.Status.Node })
	return append(os.Environ(),
		taskenv.Node+"="+pod.Status.Node, taskenv.Pod+"="+pod.Name, taskenv.Namespace+"="+pod.Namespace,
		taskenv.UID+"="+pod.Status.Uid, taskenv.Revision+"="+fmt.Sprint(pod.Status.Revision),
		taskenv.Index+"="+fmt.Sprint(i), taskenv.Count+"="+fmt.Sprint(len(pods)), taskenv.Nodes+"="+strings.Join(nodes, ","))
}

// explainEnd turns the first thing that went wrong into run's message and status.
func (c *runCommand) explainEnd(ctx context.Context, granted lease, err error) error {
	so := ", so the command was stopped"
	if len(granted.pods) > 1 {
		so = ", so the commands were stopped"
	}
	about, _ := errors.AsType[podError](err)
	if errors.Is(err, client.ErrStop) {
		err = c.whyStopped(ctx, about.pod, err)
	}
	switch failed, isFailure := errors.AsType[failure](err); {
	case isFailure && len(granted.pods) == 1:
		return &exit.Error{Status: failed.status}
	case isFailure:
		return exit.Errorf(failed.status, "command %d on %s ended with status %d, so the others were stopped",
			failed.index, granted.pods[failed.index].Status.Node, failed.status).Because(exit.TaskFailed)
	case errors.Is(err, child.ErrCannotStart):
		return cannotRun(err)
	case errors.Is(err, client.ErrLapsed):
		return c.lapsed(about.pod, so)
	case errors.Is(err, errTimeLimit), errors.Is(err, client.ErrGone) && granted.outOfTime():
		return exit.Errorf(exitTimeLimit, "the time limit of %v ran out%s", c.timeLimit, so).Because(exit.TimedOut)
	case errors.Is(err, client.ErrGone):
		return exit.Failf("pod %s was released%s", about.pod.Name, so).Because(exit.TaskStopped)
	case errors.Is(err, client.ErrStop):
		return exit.Failf("%v%s", err, so).Because(exit.TaskStopped)
	}
	return fmt.Errorf("%w%s", err, so)
}

func (c *runCommand) lapsed(pod *v1.Pod, so string) error {
	return exit.Failf("the lease of pod %s could not be renewed within its ttl of %v%s", pod.Name, c.pod.TTL, so).Because(exit.TaskStopped).
		Advise("See 'schedctl cluster status'. A longer --ttl rides out a longer outage.")
}

// awaitLostNode returns once the node of a pod is lost. A bare pod stays on such a node, so its task
// is not told to stop.
func (c *runCommand) awaitLostNode(ctx context.Context, granted lease) error {
	i, err := await.LostNode(ctx, c.conn, granted.pods, granted.revision)
	if err != nil {
		return err
	}
	return displacement(fmt.Sprintf("node %s of pod %s was lost", granted.pods[i].Status.Node, granted.pods[i].Name))
}

// renewOutgoing keeps the room of a task whose pod is gone, for as long as its command takes to die.
func (c *runCommand) renewOutgoing(ctx context.Context, pod *v1.Pod) {
	request := &v1.RenewRequest{Pods: []*v1.PodRef{object.RefTo(pod)}}
	for wait.Sleep(ctx, pod.Spec.Ttl.AsDuration()/3) {
		_, _ = c.conn.Client().Renew(ctx, request) // the command is being stopped whatever the answer
	}
}

// awaitLoss reports the command ready, and returns why it must stop. The next renewal is too late
// to learn of a release, and renewals go on succeeding for a pod that was evicted or moved.
func (c *runCommand) awaitLoss(ctx context.Context, granted lease, i int) error {
	if granted.holders != nil {
		// A refusal is no reason to stop work that has permission, and AwaitStop returns any order to.
		_, _ = granted.holders[i].Report(ctx, &v1.Report{State: v1.Task_STATE_READY})
		return granted.holders[i].AwaitStop(ctx)
	}
	pod := granted.pods[i]
	for e, err := range await.FollowPods(ctx, c.conn, []*v1.Pod{pod}, max(granted.revision, pod.Status.Revision)) {
		if err == nil {
			err = lossOfPlace(c.out, pod, e)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// whyStopped says what has become of a pod whose task was told to stop, if that is quick to find out.
func (c *runCommand) whyStopped(ctx context.Context, pod *v1.Pod, told error) error {
	ctx, cancel := context.WithTimeout(ctx, (c.pod.TTL-c.grace)/3)
	defer cancel()
	now, err := c.reread(ctx, pod)
	if err == nil {
		err = lossOfPlace(c.out, pod, &v1.Event{Object: &v1.Event_Pod{Pod: now.Pod}})
	} else if !errors.Is(err, client.ErrGone) {
		err = nil
	}
	return cmp.Or(err, told)
}

// lossOfPlace returns an error if the event has taken the pod off its node.
func lossOfPlace(out *output.Printer, pod *v1.Pod, e *v1.Event) error {
	before, now := pod.Status, e.GetPod().GetStatus()
	evictedFor := e.EvictedFor
	if !proto.Equal(now.EvictedFor, before.EvictedFor) {
		evictedFor = now.EvictedFor // after a resync, only the status tells of an eviction
	}
	switch {
	case e.Removed:
		return client.ErrGone
	case evictedFor != nil:
		return displacement(fmt.Sprintf("pod %s was evicted from %s for %s", pod.Name, before.Node, out.Scope.RefName(evictedFor)))
	case now.Node == "":
		return displacement(fmt.Sprintf("pod %s lost its place on %s", pod.Name, before.Node))
	case now.Node != before.Node:
		return displacement(fmt.Sprintf("pod %s was moved from %s to %s", pod.Name, before.Node, now.Node))
	}
	return nil
}

func cannotRun(err error) *exit.Error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exit.Errorf(exitNoCommand, "%v", err).Because(exit.TaskFailed)
	}
	return exit.Errorf(exitCannotRun, "%v", err).Because(exit.TaskFailed)
}
