package await

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	groupPoll = 200 * time.Millisecond
	// roomPoll is how often groups are read, since only a read tells their counts.
	roomPoll = 500 * time.Millisecond
)

// Group reads a group until the scheduler has finished with it, and returns
// it, or nil if it is gone. A large group may take any time while it progresses.
func Group(ctx context.Context, s *session.Session, ref object.Namespaced) (*v1.Group, error) {
	defer s.Out.Progress("")
	var last *v1.GroupStatus
	for changed := time.Now(); ; time.Sleep(groupPoll) {
		g, err := lookup.Group(ctx, s, ref)
		if err != nil {
			return nil, exit.From(err).Advise("The change to group %s was accepted, and goes on without this command.", s.Out.Name(ref))
		}
		if !g.GetStatus().GetWorking() {
			return g, nil
		}
		if !proto.Equal(g.Status, last) {
			last, changed = g.Status, time.Now()
		}
		if time.Since(changed) > s.Timeout {
			return nil, exit.Failf("group %s has made no progress for %v: %s", s.Out.Name(ref), s.Timeout, render.GroupCounts(g.Status)).Because(exit.TimedOut).
				Advise("The change was accepted, and goes on without this command. See 'schedctl get groups'.")
		}
		s.Out.Progress(fmt.Sprintf("group %s: %s", s.Out.Name(ref), render.GroupCounts(g.Status)))
	}
}

// Groups brings groups up to date once the scheduler has finished with them, and counts the
// pods that they give up or update meanwhile.
func Groups(ctx context.Context, s *session.Session, groups []*v1.Group) (later render.LaterSteps, err error) {
	for i, g := range groups {
		if groups[i], err = Group(ctx, s, g); err != nil {
			return later, err
		}
		if groups[i] == nil {
			return later, errDeleted(s, g)
		}
		if !object.IsWorking(g) {
			continue
		}
		was, is := g.GetStatus(), groups[i].GetStatus()
		gone := max(0, was.GetPlaced()+was.GetPending()-is.GetPlaced()-is.GetPending())
		removed := max(0, was.GetPlaced()-is.GetPlaced())
		// Those that are gone may all have been outdated.
		updated := max(0, was.GetOutdated()-is.GetOutdated()-gone)
		later.Removed, later.Updated = later.Removed+int(removed), later.Updated+int(updated)
		later.AtLeast = later.AtLeast || removed > 0 && g.Each != nil
	}
	return later, nil
}

func errDeleted(s *session.Session, g *v1.Group) error {
	return exit.Failf("group %s was deleted in the meantime", s.Out.Name(g)).Because(exit.NotFound)
}

// RoomForAll waits until none of the bare pods and none of the groups needs room,
// or the limit has passed, and updates them. Room mends no pod that is lost or
// violating, so it does not wait for those.
func RoomForAll(ctx context.Context, s *session.Session, bare []*v1.Pod, groups []*v1.Group, revision uint64) error {
	start, limit := time.Now(), s.WaitLimit()
	if err := Room(ctx, s, bare, revision); err != nil || slices.ContainsFunc(bare, object.IsPending) {
		return err
	}
	told := map[object.Key]bool{}
	for {
		// All are read each time, since one may lose its room while another waits.
		if err := reread(ctx, s, bare, groups); err != nil {
			return err
		}
		waits := slices.ContainsFunc(bare, object.IsPending)
		for _, g := range groups {
			if key := object.KeyOf(g); object.NeedsRoom(g.Status) && !told[key] {
				told[key] = true
				s.Out.Notef("Waiting for room for group %s: %s", s.Out.Name(g), g.Status.Reason)
			}
			waits = waits || object.NeedsRoom(g.Status) || object.IsWorking(g)
		}
		if !waits {
			return nil
		}
		if limit > 0 && time.Since(start) >= limit {
			s.Out.Notef("Gave up waiting after %v.", limit)
			return nil
		}
		time.Sleep(roomPoll)
	}
}

// reread brings pods and groups up to date, and fails if one is gone.
func reread(ctx context.Context, s *session.Session, pods []*v1.Pod, groups []*v1.Group) error {
	stored, err := lookup.Groups(ctx, s, groups, false)
	if err != nil {
		return err
	}
	for i, g := range groups {
		if groups[i] = stored[object.KeyOf(g)]; groups[i] == nil {
			return errDeleted(s, g)
		}
	}

	statuses, err := lookup.Statuses(ctx, s, pods)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		now := statuses[pod.Status.Uid]
		if now == nil {
			return exit.Failf("pod %s was released while the command waited", s.Out.Name(pod)).Because(exit.NotFound)
		}
		now.Existed = pod.Status.Existed && now.Node == pod.Status.Node
		pod.Status = now
	}
	return nil
}
