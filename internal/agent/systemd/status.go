package systemd

import (
	"cmp"
	"time"

	"github.com/schedd-project/schedd/internal/agent/work"
)

// steadyAfter is how long a service must have run if it has no way to say that it is ready. systemd
// calls it active at once, and a rollout would carry a version that crashes to every node.
const steadyAfter = time.Second

// unreadyEvery spaces the statuses of a unit that stays unready. Each is a write to the cluster, and
// by default systemd restarts a unit ten times a second.
const unreadyEvery = time.Second

// judge reports how a unit is doing. obstacle is what keeps it from being started, if anything.
func (l *loop) judge(u *unit, s *state, obstacle string) {
	status := work.Status{Restarts: u.Restarts, Failures: u.Failures}
	if s.began >= u.Installed {
		status.Restarts += s.restarts
	}
	status.Phase, status.Message = l.phaseOf(u, s, obstacle)
	if status.Phase == work.Ready {
		status.Failures = 0
	}
	if status.Phase == work.Starting && (status.Restarts > 0 || u.last.Phase == work.Ready || u.last.Phase == work.Unready) {
		// The cause of a crash would otherwise show only between two runs.
		status.Phase, status.Message = work.Unready, cmp.Or(u.crash, "it is starting")
	}
	if s.isFailed() || s.isBetweenRuns() {
		status.ExitCode, u.crash = s.exit.shellCode(), status.Message
	} else if status.Phase == work.Ready {
		u.crash = ""
	}
	if !u.Job || !u.hasEnded(s) {
		if status.Phase != work.Unready || u.last.Phase != work.Unready || !l.isBefore(u.lastAt.add(unreadyEvery)) {
			u.report(status)
		}
		return
	}
	if status.Phase == work.Ready || s.load == "loaded" && s.active == "inactive" && s.exit.Code == exited && s.began >= u.Installed {
		status.Phase, status.Message = work.Succeeded, ""
	} else {
		status.Phase, status.Failures = work.Failed, u.Failures+1
	}
	u.Outcome = &status
	u.remember()
	l.wake.Raise()
}

// hasEnded reports whether a job is over.
func (u *unit) hasEnded(s *state) bool {
	return !u.isStartedByOthers(s) && (s.sub == "exited" || s.isIdle() && (!u.isNew(s) || s.load != "loaded"))
}

// phaseOf calls a unit ready if it is as its author meant it to be, even if nothing runs. As
// Succeeded a oneshot would be replaced and run again, and as Unready it would stall a rollout.
func (l *loop) phaseOf(u *unit, s *state, obstacle string) (work.Phase, string) {
	switch {
	case s.isUp():
		isMute := s.sub == "running" && (s.kind == "simple" || s.kind == "exec" || s.kind == "idle")
		if isMute && !u.isStartedByOthers(s) && l.isBefore(s.up.add(steadyAfter)) {
			return work.Starting, ""
		}
		return work.Ready, ""
	case s.isIdle() && s.load != "loaded":
		return work.Unready, "systemd cannot load it: " + cmp.Or(s.loadError, s.load) + " See systemd-analyze verify."
	case s.isIdle() && s.file != l.host.fileOf(u.Name):
		return work.Unready, "systemd does not use its file, but " + cmp.Or(s.file, "none")
	case obstacle != "":
		return work.Unready, obstacle
	case s.isFailed():
		return work.Unready, describeEnd(s)
	case s.isBetweenRuns():
		return work.Unready, describeEnd(s) + "; systemd restarts it"
	case u.isStartedByOthers(s):
		return work.Ready, "started by " + cmp.Or(u.Trigger, "other units")
	case s.active == "deactivating" && s.kind != "oneshot":
		return work.Unready, "it is stopping"
	case !s.isIdle(), u.isNew(s):
		return work.Starting, ""
	case !s.conditionsOK:
		return work.Ready, "skipped: one of its conditions is not met"
	case !s.assertsOK:
		return work.Unready, "one of its assertions failed"
	case u.hasFinished(s):
		return work.Ready, "finished"
	}
	return work.Unready, describeEnd(s) + "; nothing restarts it"
}

func describeEnd(s *state) string {
	switch {
	case s.result == "resources":
		return "failed with result resources: systemd could not prepare it, as when an EnvironmentFile is missing"
	case s.result != "success" && s.result != "" && s.exit.isBad():
		return "failed with result " + s.result + ": " + s.exit.String()
	case s.result != "success" && s.result != "":
		return "failed with result " + s.result
	case s.exit.Code == exited:
		return "ended with " + s.exit.String()
	}
	return "it was stopped"
}
