//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// instantNodes stand for nodes whose work starts and stops in no time. They follow one
// watch, and report on the pods of one group as batched load.
type instantNodes struct {
	cluster *cluster
	// asked has, by uid, the last generation of each pod that has asked to start.
	asked map[string]uint64

	mu    sync.Mutex
	tasks map[taskKey]*v1.Task
	// serving counts the endpoints, and fewest is its lowest value at the end of a revision.
	serving, fewest int
}

type taskKey struct {
	uid        string
	generation uint64
}

// withInstantNodes runs the pods that a selector matches for as long as do takes.
func (c *cluster) withInstantNodes(ctx context.Context, selector string, do func(context.Context, *instantNodes) error) error {
	n := &instantNodes{cluster: c, asked: map[string]uint64{}, tasks: map[taskKey]*v1.Task{}}
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	running.Go(func() { stop(fmt.Errorf("the nodes: %w", n.run(ctx, selector))) })
	err := do(ctx, n)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop(nil)
	running.Wait()
	return err
}

// run ends only with an error.
func (n *instantNodes) run(ctx context.Context, selector string) error {
	callers, ctx := errgroup.WithContext(ctx)
	callers.SetLimit(1 + batchCallers)
	callers.Go(func() error {
		for changes, err := range n.cluster.Follow(ctx, &v1.WatchRequest{Selector: selector}) {
			if err != nil {
				return err
			}
			for batch := range slices.Chunk(n.take(changes), batchSize) {
				callers.Go(func() error { return n.send(ctx, batch) })
			}
		}
		return errors.New("the watch has ended")
	})
	return callers.Wait()
}

// take notes changes, and returns the reports that they call for.
func (n *instantNodes) take(changes *v1.WatchResponse) (reports []*v1.Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if changes.Resync {
		clear(n.tasks)
		n.serving = 0
	}
	for i, e := range changes.Events {
		if r := n.takeEvent(e); r != nil {
			reports = append(reports, r)
		}
		if last := i == len(changes.Events)-1; last || !changes.Resync && changes.Events[i+1].Revision != e.Revision {
			n.fewest = min(n.fewest, n.serving)
		}
	}
	return reports
}

func (n *instantNodes) takeEvent(e *v1.Event) *v1.Report {
	if pod := e.GetPod(); !e.Removed && pod.GetStatus().GetNode() != "" && pod.Status.Generation > n.asked[pod.Status.Uid] {
		n.asked[pod.Status.Uid] = pod.Status.Generation
		return reportOn(pod, v1.Task_STATE_STARTING)
	}
	t := e.GetTask()
	if t == nil {
		return nil
	}
	key := taskKey{t.Uid, t.Generation}
	before := n.tasks[key]
	if serves(before) {
		n.serving--
	}
	if e.Removed {
		delete(n.tasks, key)
		return nil
	}
	if n.tasks[key] = t; serves(t) {
		n.serving++
	}
	report := &v1.Report{Name: t.Name, Uid: t.Uid, Generation: t.Generation}
	switch {
	case t.Stop && !before.GetStop():
		report.State = v1.Task_STATE_STOPPED
	case !t.Waiting && t.StartTime == nil:
		report.State = v1.Task_STATE_STARTING
	default:
		return nil
	}
	return report
}

func reportOn(pod *v1.Pod, state v1.Task_State) *v1.Report {
	return &v1.Report{Name: pod.Name, Uid: pod.Status.Uid, Generation: pod.Status.Generation, State: state}
}

func serves(t *v1.Task) bool { return t.GetState() == v1.Task_STATE_READY && !t.Stop && !t.NodeLost }

// send reports, and then reports as ready the tasks that were given permission.
func (n *instantNodes) send(ctx context.Context, reports []*v1.Report) error {
	for len(reports) > 0 {
		response, err := n.cluster.Report(ctx, &v1.ReportRequest{Reports: reports})
		if err != nil {
			return err
		}
		var started []*v1.Report
		for i, r := range reports {
			if r.State == v1.Task_STATE_STARTING && response.Answers[i].Action == v1.Answer_ACTION_GO {
				started = append(started, &v1.Report{Name: r.Name, Uid: r.Uid, Generation: r.Generation, State: v1.Task_STATE_READY})
			}
		}
		reports = started
	}
	return nil
}

// awaitReady returns once there are just that many tasks, each ready and as wanted. It
// asks the members nothing, so the waiting is no load of its own.
func (n *instantNodes) awaitReady(ctx context.Context, tasks int, wanted func(*v1.Task) bool) error {
	return await(ctx, "the tasks", n.cluster.members, func() error {
		n.mu.Lock()
		defer n.mu.Unlock()
		if len(n.tasks) != tasks || n.serving != tasks {
			return fmt.Errorf("%d of %d serve, and there should be %d", n.serving, len(n.tasks), tasks)
		}
		for _, t := range n.tasks {
			if t.Outgoing || !wanted(t) {
				return fmt.Errorf("task %s on %s has yet to be replaced", t.Name, t.Node)
			}
		}
		return nil
	})
}

// lowPoint returns the fewest tasks that have served since it was last called.
func (n *instantNodes) lowPoint() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	fewest := n.fewest
	n.fewest = n.serving
	return fewest
}
