package workload

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/await"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// This is what run does before its commands start: it gets in line, waits, and gets back in line.

// place asks for the pods.
func (c *runCommand) place(ctx context.Context, granted *lease) error {
	sent, where := time.Now(), c.pod.Locator()
	r, err := session.Send(ctx, c.conn, (*client.Client).Place, &v1.PlaceRequest{Pods: c.wanted, NoQueue: c.noQueue, Together: c.together}, where)
	if err != nil {
		return err
	}
	if granted.pods == nil {
		render.Warnings(c.out, r.Warnings, where)
	}
	granted.pods, granted.since, granted.revision = r.Pods, sent, r.Revision
	render.NoteSideEffects(c.out, r.Evictions, nil, r.Removed)
	return nil
}

// acquire waits for nodes and for permission to start. Pods that lose their place before the commands have
// started wait for another.
func (c *runCommand) acquire(ctx context.Context, granted *lease) error {
	waiting, cancel := await.WithLimit(ctx, c.conn)
	defer cancel()
	for {
		stop := await.RenewLeases(ctx, c.conn, granted.pods)
		err := c.awaitRoom(waiting, granted)
		if err == nil {
			stopExtending := c.coverWait(ctx, granted)
			err = c.awaitLeave(waiting, granted)
			if stopExtending(); err == nil {
				c.extend(ctx, granted)
			}
		}
		if stop(); err == nil {
			return c.freshen(ctx, granted)
		}
		if !errors.Is(err, client.ErrStop) {
			return err
		}
		was := granted.pods[0].Status
		if err := c.rejoin(ctx, granted); err != nil {
			return err
		}
		// Asking again for the very same work would get the same answer.
		if is := granted.pods[0].Status; is.Uid == was.Uid && is.Node != "" && is.Generation == was.Generation {
			return err
		}
	}
}

// freshen renews the lease if, after a wait or an election, too little of it is known to be left.
func (c *runCommand) freshen(ctx context.Context, granted *lease) error {
	for tries := 0; time.Since(granted.since) > (c.pod.TTL-c.grace)/3 && tries < 3; tries++ {
		granted.since = time.Now()
		renewed, err := session.Send(ctx, c.conn, (*client.Client).Renew, &v1.RenewRequest{Pods: object.Map(granted.pods, object.RefTo)}, locate.None)
		if err != nil {
			return err
		}
		if len(renewed.Gone) > 0 {
			return c.goneEarly(*granted, renewed.Gone[0].Name)
		}
	}
	return nil
}

func (c *runCommand) goneEarly(granted lease, pod string) error {
	if granted.outOfTime() {
		return c.noTimeToStart()
	}
	return exit.Failf("pod %s was released before the command could start", pod).Because(exit.TaskStopped)
}

func (c *runCommand) noTimeToStart() error {
	return exit.Errorf(exitTimeLimit, "the time limit of %v ran out before the command could start", c.timeLimit).Because(exit.TimedOut)
}

func (c *runCommand) awaitRoom(ctx context.Context, granted *lease) error {
	if first := slices.IndexFunc(granted.pods, object.IsPending); first >= 0 && !c.noQueue {
		stop := await.TellPlaceInLine(ctx, c.conn, granted.pods[first])
		err := await.Room(ctx, c.conn, granted.pods, granted.revision)
		if stop(); err != nil {
			return err
		}
	}
	for _, pod := range granted.pods {
		if object.IsPending(pod) {
			return exit.Errorf(exit.Unplaced, "no room, so the command was not run: %s", pod.Status.Reason).Because(exit.NoRoom)
		}
		if pod.Status.NodeLost {
			return exit.Errorf(exit.Unplaced, "node %s is lost, so the command was not run", pod.Status.Node).Because(exit.NoRoom)
		}
	}
	granted.placed, granted.podLimit = time.Now(), granted.pods[0].Spec.GetTimeLimit().AsDuration()
	return nil
}

// awaitLeave waits for the tasks that are in the way of any pod. It returns client.ErrStop if a pod
// has lost its place.
func (c *runCommand) awaitLeave(ctx context.Context, granted *lease) error {
	granted.holders = object.Map(granted.pods, c.conn.Client().Hold)
	asking, finish := context.WithCancelCause(ctx)
	var askers sync.WaitGroup
	var mu sync.Mutex
	obstacle, lacking := "the cluster did not answer", len(granted.pods)
	allHaveLeave := errors.New("all have leave")
	for i, holder := range granted.holders {
		askers.Go(func() {
			err := holder.AwaitStart(asking, func(a *v1.Answer) {
				mu.Lock()
				defer mu.Unlock()
				obstacle = a.Reason
				c.out.Notef("Waiting to start on %s: %s", granted.pods[i].Status.Node, obstacle)
			})
			if err != nil {
				finish(err)
				return
			}
			mu.Lock()
			lacking--
			last := lacking == 0
			if mu.Unlock(); last {
				finish(allHaveLeave)
			} else {
				// Whoever evicts this pod meanwhile waits for its task, and may be what the others wait for.
				finish(holder.AwaitStop(asking))
			}
		})
	}
	askers.Wait()
	finish(nil)

	err := context.Cause(asking)
	switch refusal, _ := errors.AsType[*client.Error](err); {
	case errors.Is(err, allHaveLeave):
		return nil
	case refusal != nil && refusal.Reason == v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED:
		granted.holders = nil
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return exit.Errorf(exit.Unplaced, "not allowed to start within %v, so the command was not run: %s", c.conn.WaitLimit(), obstacle).Because(exit.TimedOut)
	case errors.Is(err, client.ErrStop):
		return err
	}
	return c.conn.Failure(err, locate.None)
}

// rejoin gets back in line after a pod has lost its place, when no command is running.
//
// An eviction has put the pods back in the queue already, as a set and with their age. After anything
// else they are released and asked for again, since a set must hold nothing while it waits.
func (c *runCommand) rejoin(ctx context.Context, granted *lease) error {
	before := granted.pods
	if err := c.refresh(ctx, granted); err != nil {
		return err
	}
	anew := false
	for i, pod := range granted.pods {
		stayed := !object.IsPending(pod) && pod.Status.Generation == before[i].Status.Generation
		apart := stayed || object.IsPending(pod) != object.IsPending(granted.pods[0])
		anew = anew || pod.Status.NodeLost || len(before) > 1 && apart
	}
	if anew {
		if err := c.release(ctx, granted.pods); err != nil {
			return err
		}
		if err := c.place(ctx, granted); err != nil {
			return err
		}
	}
	// Leave may have been given in an answer that was lost, so all the tasks are ended.
	reporting, cancel := context.WithTimeout(ctx, c.conn.Timeout)
	defer cancel()
	if err := reportAll(reporting, granted.holders, func(int) *v1.Report { return stopped }); err != nil {
		return c.conn.Failure(err, locate.None)
	}
	granted.holders, granted.placed = nil, time.Time{}
	if granted.pods[0].Status.Uid == "" {
		return nil // --no-queue has had them refused
	}
	return c.refresh(ctx, granted)
}

// refresh reads the pods again.
func (c *runCommand) refresh(ctx context.Context, granted *lease) error {
	pods := make([]*v1.Pod, len(granted.pods))
	// The earliest revision is kept, so that a watch from it misses nothing.
	var revision uint64
	for i, pod := range granted.pods {
		now, err := c.reread(ctx, pod)
		if errors.Is(err, client.ErrGone) {
			return c.goneEarly(*granted, pod.Name)
		} else if err != nil {
			return err
		}
		if pods[i] = now.Pod; i == 0 {
			revision = now.Revision
		}
	}
	granted.pods, granted.revision = pods, revision
	return nil
}

// reread returns client.ErrGone if the pod is.
func (c *runCommand) reread(ctx context.Context, pod *v1.Pod) (*v1.GetPodResponse, error) {
	r, err := session.Send(ctx, c.conn, (*client.Client).GetPod, &v1.GetPodRequest{Namespace: pod.Namespace, Name: pod.Name}, locate.None)
	if exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) || err == nil && r.Pod.Status.Uid != pod.Status.Uid {
		return nil, client.ErrGone
	}
	return r, err
}

// release releases pods by name. Their tasks go on holding the room.
func (c *runCommand) release(ctx context.Context, pods []*v1.Pod) error {
	refs := object.Map(pods, func(pod *v1.Pod) *v1.PodRef { return &v1.PodRef{Namespace: pod.Namespace, Name: pod.Name} })
	_, err := session.Send(ctx, c.conn, (*client.Client).Release, &v1.ReleaseRequest{Pods: refs}, locate.None)
	return err
}

// reportAll sends the report that there is for each holder, if any.
func reportAll(ctx context.Context, holders []*client.Holder, report func(i int) *v1.Report) error {
	errs := make([]error, len(holders))
	var reports sync.WaitGroup
	for i, holder := range holders {
		if r := report(i); r != nil {
			reports.Go(func() { _, errs[i] = holder.Report(ctx, r) })
		}
	}
	reports.Wait()
	return cmp.Or(errs...)
}

// giveBack releases the pods and ends their tasks. ends has the report of each command that ended by
// itself. It only warns of a failure, and tries for no longer than the ttl, since the lease then ends by itself.
func (c *runCommand) giveBack(ctx context.Context, holders []*client.Holder, ends map[int]*v1.Report) {
	ctx, cancel := context.WithTimeout(ctx, min(c.pod.TTL, c.conn.Timeout))
	defer cancel()
	// Such a report releases its pod, unless that has a later generation by now.
	err := cmp.Or(reportAll(ctx, holders, func(i int) *v1.Report { return ends[i] }), c.release(ctx, c.wanted))
	if err == nil {
		// These come last, so that an evicted pod is not placed again in the room that its task gives up.
		err = reportAll(ctx, holders, func(i int) *v1.Report {
			if ends[i] != nil {
				return nil
			}
			return stopped
		})
	}
	if err != nil {
		c.out.Notef("warning: pod %s could not be released, and is left to expire after its ttl of %v", c.wanted[0].Name, c.pod.TTL)
	}
}
