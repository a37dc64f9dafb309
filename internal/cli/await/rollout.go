package await

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// leastRest is between two reads of a group, however many of its pods change.
	leastRest = 50 * time.Millisecond
	// readAgain catches what no event of the group tells, such as that a lost node is back.
	readAgain = 5 * time.Second
)

// Rollout follows a group until its rollout is over or ctx has reached its deadline, and tells of
// each step. It returns the group as last read, and an error if the rollout has failed.
func Rollout(ctx context.Context, s *session.Session, g *v1.Group, tell func(line string)) (*v1.Group, error) {
	return untilRolledOut(ctx, s, g, 1, func(*v1.Group) bool { return true }, tell)
}

// GroupsFor waits until the groups have reached a goal, or ctx its deadline.
func GroupsFor(ctx context.Context, s *session.Session, groups []*v1.Group, goal Goal) error {
	defer s.Out.Progress("")
	for _, g := range groups {
		var err error
		if goal == Ready {
			_, err = untilRolledOut(ctx, s, g, math.MaxInt32, func(g *v1.Group) bool { return allReady(g.Status) }, s.Out.Progress)
		} else {
			err = groupFor(ctx, s, g, goal)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func groupFor(ctx context.Context, s *session.Session, g *v1.Group, goal Goal) error {
	var standing, reason string
	var agents agentCheck
	err := followGroup(ctx, s, g, func(now *v1.Group) (bool, error) {
		switch {
		case now == nil && goal == Gone:
			standing = "group " + s.Out.Name(g) + " has tasks that are yet to stop"
			some, err := lookup.HasTasks(context.WithoutCancel(ctx), s, g)
			return !some, err
		case now == nil:
			return false, errDeleted(s, g)
		}
		if standing, reason = "group "+s.Out.Name(g)+" has "+render.GroupCounts(now.Status), now.Status.Reason; reason != "" {
			standing += ": " + reason
		}
		if goal == Finished {
			if err := agents.look(ctx, s, now); err != nil {
				return false, err
			}
		}
		s.Out.Progress(standing)
		return goal == Placed && allPlaced(now.Status) || goal == Finished && now.Status.Finished, nil
	})
	if goal == Finished && reason == "" {
		standing += lastFailure(ctx, s, err, "Group", g)
	}
	return gaveUp(s, err, standing)
}

// An agentCheck warns once if a group with a run has stood still for a while, with a pod that has no task.
type agentCheck struct {
	standing       string
	since          time.Time
	looked, warned bool
}

func (c *agentCheck) look(ctx context.Context, s *session.Session, g *v1.Group) error {
	if c.warned || g.GetSpec().GetRun() == nil {
		return nil
	}
	if standing := render.RolloutProgress(s.Out, g); standing != c.standing {
		*c = agentCheck{standing: standing, since: time.Now()}
	}
	if c.looked || g.Status.Reason == "" || time.Since(c.since) < firstReport {
		return nil
	}
	c.looked = true
	pods, err := lookup.PodsBy(context.WithoutCancel(ctx), s, []*v1.Group{g}, selector.Group)
	for _, pod := range object.ByNamespaceAndName(pods) {
		if why := object.WhyNotStarted(pod.Status); why != "" {
			warnOfNoAgent(s, s.Out.Name(pod), why)
			c.warned = true
			break
		}
	}
	return err
}

func allPlaced(s *v1.GroupStatus) bool { return !s.Working && s.Pending == 0 && s.Lost == 0 }

func allReady(s *v1.GroupStatus) bool {
	return s.Finished || allPlaced(s) && s.Ready >= s.Placed && s.Restarting == 0
}

// untilRolledOut waits until a group's rollout is over and done holds. It fails if the rollout
// cannot go on by itself, or if a version from since on was rolled back, once that is over too.
func untilRolledOut(ctx context.Context, s *session.Session, g *v1.Group, since int32, done func(*v1.Group) bool, tell func(line string)) (*v1.Group, error) {
	name, typed, told := s.Out.Name(g), object.Argument(g), ""
	var agents agentCheck
	lastReason := map[int32]string{} // by version, since a rollback leaves nothing of why it was needed
	err := followGroup(ctx, s, g, func(now *v1.Group) (bool, error) {
		if now == nil {
			return false, errDeleted(s, g)
		}
		g = now
		if err := agents.look(ctx, s, g); err != nil {
			return false, err
		}
		status := g.Status
		if status.Reason != "" {
			lastReason[status.Version] = ": " + status.Reason
		}
		over := !status.Rolling && !status.Working && status.Outdated == 0
		if line := render.RolloutProgress(s.Out, g); line != told && (told != "" || !over || !done(g)) {
			told = line
			tell(line)
		}
		switch {
		case status.Stalled:
			return false, exit.Errorf(exit.Unplaced, "the rollout of group %s has stalled: it made no progress within its deadline", name).Because(exit.RolloutStopped).
				Advise("See 'schedctl get tasks'. Apply a fix, go back with 'schedctl rollout undo %s', or wait on with 'schedctl rollout resume %[1]s'.", typed)
		case status.Paused && status.Outdated > 0:
			return false, exit.Errorf(exit.Unplaced, "the rollout of group %s is paused", name).Because(exit.RolloutStopped).Advise("Go on with 'schedctl rollout resume %s'.", typed)
		case over && status.RolledBackFrom >= since:
			return false, exit.Errorf(exit.Unplaced, "version %d of group %s failed, and was rolled back%s", status.RolledBackFrom, name, lastReason[status.RolledBackFrom]).Because(exit.RolloutStopped).
				Advise("'schedctl history group %s' has what its tasks said.", typed)
		}
		return over && done(g), nil
	})
	return g, gaveUp(s, err, told)
}

// followGroup calls check with the group, or with nil if it is gone, at once and then after each
// change, until that is done or fails. At ctx's deadline it returns errLimit.
func followGroup(ctx context.Context, s *session.Session, ref object.Namespaced, check func(*v1.Group) (done bool, _ error)) error {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := wait.NewSignal()
	for first := true; ; first = false {
		// Only a read has the counts. It has a limit of its own, and its error says more than the deadline would.
		began := time.Now()
		r, err := session.Send(context.WithoutCancel(ctx), s, (*client.Client).GetGroup, &v1.GetGroupRequest{Namespace: ref.GetNamespace(), Name: ref.GetName()}, locate.None)
		if err != nil && !exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
			return err
		}
		took := time.Since(began)
		if done, err := check(r.GetGroup()); done || err != nil {
			return err
		}
		if first {
			request := &v1.WatchRequest{AfterRevision: r.GetRevision(), Namespace: ref.GetNamespace(), Selector: object.OneOf(selector.Group, ref.GetName())}
			watcher.Go(func() {
				for range follow(ctx, s, request) { //nolint:errcheck // a failure prompts a read too, and the reads go on without the watch
					changed.Raise()
				}
			})
		}

		patience := readAgain
		if object.IsWorking(r.GetGroup()) {
			patience = groupPoll // the scheduler may finish without changing anything
		} else if r.GetGroup().GetSpec().GetRun() != nil {
			patience = firstReport // no event tells that an agent is missing
		}
		select {
		case <-changed:
		case <-time.After(patience):
		case <-ctx.Done():
		}
		if !wait.Sleep(ctx, min(max(leastRest, 4*took), time.Second)) {
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return errLimit
			}
			return ctx.Err()
		}
	}
}
