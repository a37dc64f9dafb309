package systemd

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/schedd-project/schedd/internal/agent/work"
)

// tendAll starts the units that should be started, and reports how each is doing.
func (l *loop) tendAll(ctx context.Context) error {
	units := l.loaded()
	// A view has the states as they were before any of these starts.
	v := view{}
	for _, u := range units {
		if err := v.read(ctx, l.manager, u.Name); err != nil {
			return err
		}
	}
	var due []*unit
	for _, u := range units {
		s := v[u.Name]
		l.observe(u, s)
		if u.isLeaving() {
			l.wake.Raise()
			continue
		}
		isDue, obstacle, err := l.consider(ctx, u, v)
		switch {
		case err != nil:
			return err
		case isDue && obstacle == "" && !l.isBefore(u.nextTry):
			due = append(due, u)
		case isDue && obstacle == "":
			l.judge(u, s, u.refusal)
		default:
			l.judge(u, s, obstacle)
		}
	}
	for _, u := range v.inOrder(due) {
		if err := l.start(ctx, u, v[u.Name]); err != nil {
			return err
		}
	}
	return nil
}

// observe keeps what systemd may not say again.
func (l *loop) observe(u *unit, s *state) {
	l.noteRun(u, s)
	if s.run.ID != "" && s.run.ID == u.CulpritRun {
		s.exit = u.Culprit
	} else if s.exit.Command != "" {
		u.Culprit, u.CulpritRun = s.exit, s.run.ID
		u.remember()
	}
	if s.isUp() {
		u.tries, u.nextTry = 0, 0
	}
	if i := slices.IndexFunc(s.triggeredBy, func(name string) bool { return l.installed[name] != nil }); i >= 0 && u.Trigger == "" {
		u.Trigger = s.triggeredBy[i]
		u.remember()
	}
	// The cluster is asked again for a unit whose leave to start is of unknown age, or that someone has removed.
	hasOldLeave := u.adopted && u.isNew(s) && !u.isStartedByOthers(s)
	isRemoved := s.file != l.host.fileOf(u.Name) && (s.isIdle() || s.file != "") && !l.hasFile(u)
	if hasOldLeave || isRemoved {
		u.Outcome = &work.Status{Phase: work.Stopped}
		u.remember()
	}
	u.adopted = false
}

func (u *unit) wasTried(s *state) bool { return max(s.tried, s.began) >= u.Installed }

// isNew reports whether no start has yet got as far as the unit itself.
func (u *unit) isNew(s *state) bool {
	return s.isIdle() && s.began < u.Installed && (!u.wasTried(s) || s.active == "inactive" && s.conditionsOK && s.assertsOK)
}

func (u *unit) isStartedByOthers(s *state) bool { return u.Trigger != "" || s.onlyPulled }

// hasFinished reports whether the unit is a oneshot that has done its work.
func (u *unit) hasFinished(s *state) bool {
	return s.kind == "oneshot" && !s.remains && s.isIdle() && s.active == "inactive" && s.began >= u.Installed
}

// consider says whether a unit is due to be started, and what stands in its way. A unit is started
// once. Only one that went down with another, which systemd never brings back, is started again.
func (l *loop) consider(ctx context.Context, u *unit, v view) (isDue bool, obstacle string, err error) {
	s := v[u.Name]
	if !s.isIdle() || s.load != "loaded" || s.file != l.host.fileOf(u.Name) || u.isStartedByOthers(s) || u.hasFinished(s) {
		return false, "", nil
	}
	// The scheduler has promised a MachineOf target, so an order after it is worth waiting for.
	promised := slices.DeleteFunc(slices.Clone(u.MachineOf), func(name string) bool { return !slices.Contains(s.after, name) })
	awaited := slices.Concat(s.needs, s.triggers, promised)
	if err := v.read(ctx, l.manager, slices.Concat(awaited, s.partOf)...); err != nil {
		return false, "", err
	}
	isDue = u.isNew(s) || !u.Job && l.hasLostAndRegained(u, v)
	if !isDue && (s.isFailed() || u.Job) {
		return false, "", nil
	}
	for _, name := range awaited {
		switch need, ours := v[name], l.installed[name]; {
		case need.isMissing():
			return isDue, "waits for " + name + ", which is not on this node", nil
		case ours == nil:
		case ours.isLeaving():
			return isDue, "waits for " + name + ", which is being stopped", nil
		case !slices.Contains(s.needs, name):
		// Each try would start the other again, whatever its Restart says.
		case need.isBetweenRuns(), need.isFailed() && (u.tries > 0 || !isDue):
			return isDue, "waits for " + name + ", which has failed", nil
		}
	}
	return isDue, "", nil
}

// hasLostAndRegained reports whether a unit that u depends on has been away since u last started, and is back.
func (l *loop) hasLostAndRegained(u *unit, v view) bool {
	s := v[u.Name]
	since := max(s.tried, s.began)
	isReplaced := func(name string) bool { return l.installed[name] != nil && l.installed[name].Installed > since }
	isBack := func(name string) bool {
		if ours := l.installed[name]; ours != nil && isReplaced(name) && ours.hasFinished(v[name]) {
			return true
		}
		return v[name].isUp() && (v[name].down > since || isReplaced(name))
	}
	return slices.ContainsFunc(slices.Concat(s.needs, s.partOf), isBack) || slices.ContainsFunc(s.triggers, isReplaced)
}

func (l *loop) start(ctx context.Context, u *unit, before *state) error {
	// A start just before this one may have pulled it in. A second would run a quick oneshot twice.
	l.manager.forget(u.Name)
	s, err := l.manager.state(ctx, u.Name)
	if err != nil {
		return err
	}
	if !s.isIdle() || s.tried != before.tried {
		l.wake.Raise()
		return nil
	}
	isClear, err := l.clearForSocket(ctx, u, s)
	if isClear {
		err = l.manager.ResetFailedUnitContext(ctx, u.Name)
	}
	if isClear && err == nil {
		// With "replace", this would call off the stop of a unit that it pulls in.
		_, err = l.manager.StartUnitContext(ctx, u.Name, "fail", nil)
	}
	if err != nil && !isRefusal(err) {
		return err
	}
	if !isClear && err == nil {
		return nil
	}
	if s.began >= u.Installed && err == nil {
		u.Restarts += s.restarts + 1
		u.remember()
	}
	u.tries++
	u.nextTry = now().add(work.Backoff(u.tries))
	if u.refusal = "systemd gave up starting it, as it does if a unit that it requires fails; see the journal"; err != nil {
		u.refusal = fmt.Sprintf("systemd does not start it: %v", err)
	}
	l.manager.forget(u.Name)
	l.wake.Raise()
	return nil
}

// clearForSocket stops a socket's service, since systemd does not open the socket while that
// runs. The first connection starts it again. It reports whether the way is clear already.
func (l *loop) clearForSocket(ctx context.Context, u *unit, s *state) (bool, error) {
	if path.Ext(u.Name) != ".socket" || len(s.triggers) == 0 || l.installed[s.triggers[0]] == nil {
		return true, nil
	}
	service, err := l.manager.state(ctx, s.triggers[0])
	if err != nil || service.isIdle() {
		return err == nil, err
	}
	if service.active != "deactivating" {
		_, err = l.manager.StopUnitContext(ctx, service.id, "replace", nil)
	}
	return false, err
}
