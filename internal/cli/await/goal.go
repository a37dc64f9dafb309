package await

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Goal is a state of a pod or a group that can be waited for.
type Goal string

// The goals, as --for spells them.
const (
	Placed   Goal = "placed"
	Ready    Goal = "ready"
	Finished Goal = "finished"
	Gone     Goal = "gone"
)

// firstReport is how long the holder of a placed pod has to show that there is one. Nothing
// but time tells a pod that nobody reports on from one whose holder has yet to ask for permission.
// A pod with a run needs an agent, so it is awaited however long that takes.
const firstReport = 3 * time.Second

// errLimit ends a wait whose context has reached its deadline.
var errLimit = errors.New("the time is up")

// gaveUp puts errLimit in the user's terms, with what was still awaited.
func gaveUp(s *session.Session, err error, awaited string) error {
	if errors.Is(err, errLimit) {
		return exit.Errorf(exit.Unplaced, "gave up waiting after %v: %s", s.WaitLimit(), awaited).Because(exit.TimedOut)
	}
	return err
}

// Applied waits until bare pods and groups are placed and rolled out, and those that somebody
// reports on are ready. The pods were as given at revision, and applied has the groups as the
// change left them. It keeps the pods and groups up to date.
func Applied(ctx context.Context, s *session.Session, bare []*v1.Pod, applied, groups []*v1.Group, revision uint64) error {
	ctx, cancel := WithLimit(ctx, s)
	defer cancel()
	eachGroup := func(done func(*v1.Group) bool) (err error) {
		for i := 0; i < len(groups) && err == nil; i++ {
			groups[i], err = untilRolledOut(ctx, s, groups[i], max(1, applied[i].GetStatus().GetVersion()), done, func(line string) { s.Out.Notef("%s", line) })
		}
		return err
	}
	pods, err := watchPods(ctx, s, bare, revision)
	if err == nil {
		err = pods.untilOrGiveUp(ctx, (*podState).isPlaced)
	}
	if err == nil {
		err = eachGroup(func(g *v1.Group) bool { return allPlaced(g.Status) })
	}
	if err != nil {
		return err
	}

	unreported, err := findUnreported(ctx, s, pods, groups)
	if err == nil {
		pods.tell = func(line string) { s.Out.Notef("%s", line) }
		err = pods.untilOrGiveUp(ctx, func(p *podState) (bool, error) {
			if !p.expectsReports() || p.succeeded() {
				return true, nil
			}
			return p.isReady()
		})
	}
	if err != nil {
		return err
	}
	if err = eachGroup(func(g *v1.Group) bool { return unreported[object.KeyOf(g)] || allReady(g.Status) }); err == nil {
		noteUnfinished(s, pods.all, groups)
	}
	return err
}

// findUnreported waits for the first reports, names what gets none, and returns those groups.
func findUnreported(ctx context.Context, s *session.Session, pods *podWatch, groups []*v1.Group) (map[object.Key]bool, error) {
	// A limit that cut this short would turn a wait that fell short into a success.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), firstReport)
	defer cancel()
	_, err := pods.until(ctx, func(p *podState) (bool, error) { return p.expectsReports(), nil })
	if err != nil && !errors.Is(err, errLimit) {
		return nil, err
	}
	var names []string
	for _, p := range pods.all {
		if !p.expectsReports() {
			names = append(names, "pod "+p.name)
		}
	}
	unreported := map[object.Key]bool{}
	for _, g := range groups {
		if g.GetSpec().GetRun() != nil {
			continue
		}
		err := followGroup(ctx, s, g, func(now *v1.Group) (bool, error) {
			if status := cmp.Or(now, g).Status; allReady(status) || status.Succeeded > 0 {
				return true, nil
			}
			return lookup.HasTasks(context.WithoutCancel(ctx), s, g)
		})
		if errors.Is(err, errLimit) {
			unreported[object.KeyOf(g)], names = true, append(names, "group "+s.Out.Name(g))
		} else if err != nil {
			return nil, err
		}
	}
	if len(names) > 0 {
		s.Out.Notef("warning: nothing was reported within %v, so readiness is not awaited for %s", firstReport, prose.ListSome(names, 5))
	}
	return unreported, nil
}

// warnOfNoAgent is for a pod with a run, which has had no task since it was placed.
func warnOfNoAgent(s *session.Session, name, reason string) {
	s.Out.Notef("warning: no agent has picked up pod %s within %v: %s", name, firstReport, reason)
}

// noteUnfinished names the work that is meant to end and has not, since ready is easily taken for done.
func noteUnfinished(s *session.Session, pods []*podState, groups []*v1.Group) {
	const note = "The work of %[1]s %[2]s has not ended. To wait for that: schedctl wait %[1]s %[3]s --for finished"
	for _, p := range pods {
		if restart := p.pod.GetSpec().GetRun().GetRestart(); (restart == v1.Run_Never || restart == v1.Run_OnFailure) && p.ended == nil {
			s.Out.Notef(note, "pod", p.name, object.Argument(p.pod))
		}
	}
	for _, g := range groups {
		if g.Completions != nil && !g.Status.Finished {
			s.Out.Notef(note, "group", s.Out.Name(g), object.Argument(g))
		}
	}
}
