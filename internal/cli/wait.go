package cli

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// namesPerWatch keeps a selector that names pods within the server's limit.
const namesPerWatch = 100

// waitLimit returns how long a command may wait for room: --timeout if the user
// gave it, and otherwise 0, for no limit.
func (a *app) waitLimit(cmd *cobra.Command) time.Duration {
	if cmd.Flags().Changed("timeout") {
		return a.timeout
	}
	return 0
}

func withLimit(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, limit)
}

func isPending(pod *v1.Pod) bool { return pod.GetStatus().GetNode() == "" }

// awaitRoom waits until every pod has a node or the limit has passed, and updates
// each pod's status. All were as given at revision.
func (a *app) awaitRoom(ctx context.Context, pods []*v1.Pod, revision uint64, limit time.Duration) error {
	if !slices.ContainsFunc(pods, isPending) {
		return nil
	}
	if err := a.followUntilPlaced(ctx, pods, revision, limit); err != nil {
		return err
	}
	// A watch of pods does not tell that their node was lost meanwhile, or came back.
	nodes, err := a.nodesNamed(ctx, nodesOf(pods))
	lost := map[string]bool{}
	for _, n := range nodes {
		lost[n.Name] = n.GetStatus().GetLost()
	}
	for _, pod := range pods {
		pod.Status.NodeLost = lost[pod.Status.Node]
	}
	return err
}

func nodesOf(pods []*v1.Pod) (names []string) {
	for _, pod := range pods {
		if !isPending(pod) {
			names = append(names, pod.Status.Node)
		}
	}
	return distinct(names)
}

func (a *app) followUntilPlaced(ctx context.Context, pods []*v1.Pod, revision uint64, limit time.Duration) error {
	// The placed ones are followed too, since they can be evicted or moved meanwhile.
	byUID, waiting := map[string]*v1.Pod{}, map[string]bool{}
	for _, pod := range pods {
		if byUID[pod.Status.Uid] = pod; isPending(pod) {
			waiting[pod.Status.Uid] = true
		}
	}
	first := pods[slices.IndexFunc(pods, isPending)]
	a.notef("Waiting for room for %s. Pod %s: %s", counted(len(waiting), "pod"), a.podName(first.Namespace, first.Name), first.Status.Reason)
	c, err := a.connect()
	if err != nil {
		return err
	}

	ctx, cancel := withLimit(ctx, limit)
	defer cancel()
	for e, err := range followPods(ctx, c, pods, revision) {
		if err != nil && (ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded)) {
			break
		}
		if err != nil {
			return a.callFailure(err, unlocated)
		}
		now := e.GetPod().GetStatus()
		switch pod := byUID[now.Uid]; {
		case e.Removed && waiting[now.Uid]:
			return failf(exitFailed, "pod %s was released while it waited", a.podName(pod.Namespace, pod.Name))
		case e.Removed, now.Node == pod.Status.Node, now.Revision < pod.Status.Revision:
		case now.Node == "":
			now.Reason = "it lost its place on " + pod.Status.Node
			pod.Status, waiting[now.Uid] = now, true
		default:
			pod.Status = now
			delete(waiting, now.Uid)
		}
		if len(waiting) == 0 {
			return nil
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	a.notef("Gave up waiting after %v.", limit)
	return nil
}

// renewLeases keeps pods, which the cluster has just answered for, until stop is called.
func (a *app) renewLeases(ctx context.Context, pods []*v1.Pod) (stop func()) {
	var renewals sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	for _, pod := range pods {
		if pod.GetSpec().GetTtl() != nil {
			lease := &v1.Pod{Namespace: pod.Namespace, Name: pod.Name, Spec: pod.Spec, Status: proto.CloneOf(pod.Status)}
			renewals.Go(func() { keepRenewing(ctx, a.client, lease) })
		}
	}
	return func() {
		cancel()
		renewals.Wait()
	}
}

// keepRenewing goes on after a lapse, which is harmless while no work depends on
// the lease: a new leader grants a full ttl, and a watch tells if the pod is gone.
func keepRenewing(ctx context.Context, c *client.Client, pod *v1.Pod) {
	// A pod that already existed may be near the end of its lease.
	ttl := pod.Spec.Ttl.AsDuration()
	for errors.Is(c.KeepPod(ctx, pod, time.Now().Add(-ttl/2)), client.ErrLapsed) {
		continue
	}
}

// followPods yields the changes to pods after a revision. A pod that is missing
// from a resync is yielded as removed.
func followPods(ctx context.Context, c *client.Client, pods []*v1.Pod, revision uint64) iter.Seq2[*v1.Event, error] {
	request := &v1.WatchRequest{AfterRevision: revision}
	// The caller's certificate may be good for one namespace only.
	if !slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Namespace != pods[0].Namespace }) {
		request.Namespace = pods[0].Namespace
	}
	if term, err := selector.NewTerm(selector.Name, selector.In, namesOf(pods)...); err == nil && len(pods) <= namesPerWatch {
		request.Selector = term.String()
	}
	byUID := make(map[string]*v1.Pod, len(pods))
	for _, pod := range pods {
		byUID[pod.Status.Uid] = pod
	}

	changes := func(r *v1.WatchResponse) (events []*v1.Event) {
		var missing map[string]*v1.Pod
		if r.Resync {
			missing = maps.Clone(byUID)
		}
		for _, e := range r.Events {
			if uid := e.GetPod().GetStatus().GetUid(); byUID[uid] != nil {
				events = append(events, e)
				delete(missing, uid)
			}
		}
		for _, uid := range slices.SortedFunc(maps.Keys(missing), compareNames) {
			events = append(events, &v1.Event{Revision: r.Revision, Removed: true, Object: &v1.Event_Pod{Pod: missing[uid]}})
		}
		return events
	}

	return func(yield func(*v1.Event, error) bool) {
		for ctx.Err() == nil {
			for r, err := range c.Follow(ctx, request) {
				if errors.Is(err, client.ErrUnreachable) {
					break // the cluster answered before, so this is an outage to wait out
				}
				if err != nil {
					yield(nil, err)
					return
				}
				for _, e := range changes(r) {
					if !yield(e, nil) {
						return
					}
				}
			}
		}
	}
}
