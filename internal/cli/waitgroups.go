package cli

import (
	"context"
	"slices"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// roomPoll is how often groups are read, since only a read tells their counts.
const roomPoll = 500 * time.Millisecond

// awaitRoomForAll waits until none of the bare pods and none of the groups needs room,
// or the limit has passed, and updates them. Room mends no pod that is lost or
// violating, so it does not wait for those.
func (a *app) awaitRoomForAll(ctx context.Context, bare []*v1.Pod, groups []*v1.Group, revision uint64, limit time.Duration) error {
	start := time.Now()
	if err := a.awaitRoom(ctx, bare, revision, limit); err != nil || slices.ContainsFunc(bare, isPending) {
		return err
	}
	told := map[nameKey]bool{}
	for {
		// All are read each time, since one may lose its room while another waits.
		if err := a.reread(ctx, bare, groups); err != nil {
			return err
		}
		waits := slices.ContainsFunc(bare, isPending)
		for _, g := range groups {
			if key := keyOf(g.Namespace, g.Name); needsRoom(g.Status) && !told[key] {
				told[key] = true
				a.notef("Waiting for room for group %s: %s", a.podName(g.Namespace, g.Name), g.Status.Reason)
			}
			waits = waits || needsRoom(g.Status) || isWorking(g)
		}
		if !waits {
			return nil
		}
		if limit > 0 && time.Since(start) >= limit {
			a.notef("Gave up waiting after %v.", limit)
			return nil
		}
		time.Sleep(roomPoll)
	}
}

// reread brings pods and groups up to date, and fails if one is gone.
func (a *app) reread(ctx context.Context, pods []*v1.Pod, groups []*v1.Group) error {
	stored, err := a.storedGroups(ctx, groups, false)
	if err != nil {
		return err
	}
	for i, g := range groups {
		if groups[i] = stored[keyOf(g.Namespace, g.Name)]; groups[i] == nil {
			return failf(exitFailed, "group %s was deleted in the meantime", a.podName(g.Namespace, g.Name))
		}
	}

	statuses := map[string]*v1.PodStatus{} // by uid
	err = inBatches(pods, selector.Name, func(namespace, named string) error {
		r, err := send(ctx, a, paged((*client.Client).AllPods), &v1.ListPodsRequest{Namespace: namespace, Selector: named}, unlocated)
		for _, pod := range r.GetPods() {
			statuses[pod.Status.Uid] = pod.Status
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, pod := range pods {
		now := statuses[pod.Status.Uid]
		if now == nil {
			return failf(exitFailed, "pod %s was released while the command waited", a.podName(pod.Namespace, pod.Name))
		}
		now.Existed = pod.Status.Existed && now.Node == pod.Status.Node
		pod.Status = now
	}
	return nil
}
