// Package await waits for the scheduler: for pods to get nodes, and for groups to be done.
// It also waits for their tasks.
//
// Each wait updates the objects that it is given. A wait for room lasts until --timeout if
// the user gave that, and giving up is a note and no error: the caller sees what is pending.
// A wait for tasks has the same limit, and falls short with an error of status 3.
package await

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// WithLimit returns a context that ends at the session's wait limit, if it has one.
func WithLimit(ctx context.Context, s *session.Session) (context.Context, context.CancelFunc) {
	if s.WaitLimit() == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, s.WaitLimit())
}

// Room waits until every pod has a node or the limit has passed, and updates
// each pod's status. All were as given at revision.
func Room(ctx context.Context, s *session.Session, pods []*v1.Pod, revision uint64) error {
	if !slices.ContainsFunc(pods, object.IsPending) {
		return nil
	}
	if err := followUntilPlaced(ctx, s, pods, revision); err != nil {
		return err
	}
	// A watch of pods does not tell that their node was lost meanwhile, or came back.
	nodes, err := lookup.Nodes(ctx, s, nodesOf(pods))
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
		if !object.IsPending(pod) {
			names = append(names, pod.Status.Node)
		}
	}
	return object.Distinct(names)
}

func followUntilPlaced(ctx context.Context, s *session.Session, pods []*v1.Pod, revision uint64) error {
	// The placed ones are followed too, since they can be evicted or moved meanwhile.
	byUID, waiting := map[string]*v1.Pod{}, map[string]bool{}
	for _, pod := range pods {
		if byUID[pod.Status.Uid] = pod; object.IsPending(pod) {
			waiting[pod.Status.Uid] = true
		}
	}
	first := pods[slices.IndexFunc(pods, object.IsPending)]
	s.Out.Notef("Waiting for room for %s. Pod %s: %s", output.Count(len(waiting), "pod"), s.Out.Name(first), first.Status.Reason)

	ctx, cancel := WithLimit(ctx, s)
	defer cancel()
	for e, err := range FollowPods(ctx, s, pods, revision) {
		if err != nil && (ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded)) {
			break
		}
		if err != nil {
			return s.Failure(err, locate.None)
		}
		now := e.GetPod().GetStatus()
		switch pod := byUID[now.Uid]; {
		case e.Removed && waiting[now.Uid]:
			return exit.Failf("pod %s was released while it waited", s.Out.Name(pod)).Because(exit.NotFound)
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
	s.Out.Notef("Gave up waiting after %v.", s.WaitLimit())
	return nil
}

// RenewLeases keeps pods, which the cluster has just answered for, until stop is called.
func RenewLeases(ctx context.Context, s *session.Session, pods []*v1.Pod) (stop func()) {
	var renewals sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	for _, pod := range pods {
		if pod.GetSpec().GetTtl() != nil {
			lease := &v1.Pod{Namespace: pod.Namespace, Name: pod.Name, Spec: pod.Spec, Status: proto.CloneOf(pod.Status)}
			renewals.Go(func() { keepRenewing(ctx, s.Client(), lease) })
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

// FollowPods yields the changes to pods after a revision. A pod that is missing
// from a resync is yielded as removed.
func FollowPods(ctx context.Context, s *session.Session, pods []*v1.Pod, revision uint64) iter.Seq2[*v1.Event, error] {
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
		for _, uid := range slices.SortedFunc(maps.Keys(missing), object.CompareNames) {
			events = append(events, &v1.Event{Revision: r.Revision, Removed: true, Object: &v1.Event_Pod{Pod: missing[uid]}})
		}
		return events
	}

	return func(yield func(*v1.Event, error) bool) {
		for r, err := range follow(ctx, s, watchOf(pods, revision)) {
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

// watchOf returns a watch that covers pods and their tasks, and perhaps others.
func watchOf(pods []*v1.Pod, revision uint64) *v1.WatchRequest {
	request := &v1.WatchRequest{AfterRevision: revision}
	// The caller's certificate may be good for one namespace only.
	if !slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Namespace != pods[0].Namespace }) {
		request.Namespace = pods[0].Namespace
	}
	if len(pods) <= lookup.NamesPerSelector {
		request.Selector = object.OneOf(selector.Name, object.Names(pods)...)
	}
	return request
}

// follow is the client's Follow for a cluster that has answered before, so that not
// reaching it is an outage to wait out.
func follow(ctx context.Context, s *session.Session, request *v1.WatchRequest) iter.Seq2[*v1.WatchResponse, error] {
	return func(yield func(*v1.WatchResponse, error) bool) {
		for {
			for r, err := range s.Client().Follow(ctx, request) {
				if errors.Is(err, client.ErrUnreachable) && ctx.Err() == nil {
					break
				}
				if !yield(r, err) || err != nil {
					return
				}
			}
		}
	}
}
