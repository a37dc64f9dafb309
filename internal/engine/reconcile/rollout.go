package reconcile

import (
	"cmp"
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/shallow"
	"github.com/schedd-project/schedd/internal/validate"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A rollout is the time from a group with tasks getting a new spec until every pod has it and has
// been ready. update.go changes the pods. This file keeps the group's versions and the deadline.

const (
	// maxVersions counts the present one.
	maxVersions = 10
	// maxVersionBytes bounds the earlier specs of a group, which every change to it stores again.
	maxVersionBytes = 2 << 20

	defaultDeadline = 10 * time.Minute
)

// Put stores a group in place of old, which may be nil, with a new version if its spec differs.
func (c *Groups) Put(old *placement.Group, g placement.Group) (*placement.Group, error) {
	return c.put(old, g, func(*storagev1.Progress) {})
}

func (c *Groups) put(old *placement.Group, g placement.Group, adjust func(*storagev1.Progress)) (*placement.Group, error) {
	if !c.state.AtFirstLevel() {
		g.Progress, g.Versions = c.progressAfter(old, &g)
		adjust(g.Progress)
	}
	stored := c.tx.PutGroup(g)
	if old == nil {
		return stored, nil
	}
	if startsOver(old, stored) {
		c.forgetCompleted(stored)
	}
	return stored, c.edited(old, stored)
}

func (c *Groups) progressAfter(old, g *placement.Group) (*storagev1.Progress, []*storagev1.Version) {
	if old == nil {
		return &storagev1.Progress{Time: c.gate.Now(), Created: uint32(c.gate.Now() / 1000)}, nil
	}
	progress := shallow.Copy(cmp.Or(old.Progress, &storagev1.Progress{}))
	if startsOver(old, g) {
		progress.Succeeded, progress.SucceededNumbers = 0, nil
	}
	if old.Spec.SameBytes(g.Spec) {
		return progress, old.Versions
	}
	versions := append(slices.Clone(old.Versions), &storagev1.Version{
		Version: old.Version(), Spec: []byte(old.Spec.Encoded()), Time: old.Progress.GetTime(), Complete: RolledOutInFull(c.state, old),
	})
	progress.Version, progress.Time, progress.Stalled, progress.RolledBackFrom = old.Version()+1, c.gate.Now(), false, 0
	progress.Rolling = c.state.Tasks.StandingOfGroup(old).Reported > 0
	return progress, trimVersions(versions)
}

// RolledOutInFull reports whether every pod of a group has had its present spec, and been ready with it.
func RolledOutInFull(s *placement.State, g *placement.Group) bool {
	if g.Progress.GetRolling() || s.Members.Of(g).Outdated.Len() > 0 {
		return false
	}
	// The first spec had no rollout to show that it works.
	standing := s.Tasks.StandingOfGroup(g)
	return g.Version() > 1 || standing.Reported == 0 || standing.Ready > 0
}

// trimVersions drops the oldest, but never the last that worked: a row of broken ones must not push it out.
func trimVersions(versions []*storagev1.Version) []*storagev1.Version {
	bytes := 0
	var good *storagev1.Version
	for _, v := range versions {
		if bytes += len(v.GetSpec()); v.GetComplete() {
			good = v
		}
	}
	for len(versions) >= maxVersions || len(versions) > 2 && bytes > maxVersionBytes {
		at := slices.IndexFunc(versions, func(v *storagev1.Version) bool { return v != good })
		bytes, versions = bytes-len(versions[at].GetSpec()), slices.Delete(versions, at, at+1)
	}
	return versions
}

// startsOver reports whether an edit makes a group another job, or none.
func startsOver(old, g *placement.Group) bool {
	return old.Deleting || g.Object.Completions == nil || !old.Spec.SameWork(g.Spec) ||
		(old.Object.GetEach() == nil) != (g.Object.GetEach() == nil) || !slices.Equal(old.Object.GetEach().GetPer(), g.Object.GetEach().GetPer())
}

func (c *Groups) forgetCompleted(g *placement.Group) {
	for _, t := range c.state.Tasks.Completed(g) {
		c.gate.EndTask(t, storagev1.Cause_CAUSE_UNSPECIFIED)
	}
}

// LastGoodVersion returns the latest of a group's earlier specs that was rolled out in full and
// is not its present one, or nil.
func LastGoodVersion(g *placement.Group) *storagev1.Version {
	for _, v := range slices.Backward(g.Versions) {
		if v.GetComplete() && string(v.GetSpec()) != g.Spec.Encoded() {
			return v
		}
	}
	return nil
}

// Restore gives a group one of its earlier specs as a new version, and lifts any pause. failed is
// the version that this mends, if nobody asked for it.
func (c *Groups) Restore(g *placement.Group, v *storagev1.Version, failed int32) (*placement.Group, error) {
	spec, err := c.state.Pods.SpecOf(v.GetSpec())
	if err != nil {
		return nil, err
	}
	// The group's other settings, and what the spec refers to, may have changed since.
	var report validate.Report
	f, whole, owner := report.Field("version"), view.GroupSettings(g.Object), validate.ReplicasGroup
	if whole.Spec = spec.Object; whole.GetEach() != nil {
		owner = validate.EachGroup
	}
	validate.Group(f, whole)
	validate.PodSpec(f.Field("spec"), spec.Object, owner)
	if request.CheckSpecReferences(c.state, f.Field("spec"), g.Namespace, spec); report.Faults() > 0 {
		return nil, report.Err()
	}
	next, err := placement.CompileGroup(g.Object, spec)
	if err != nil {
		return nil, err
	}
	next.PodNodes = g.PodNodes
	return c.put(g, *next, func(p *storagev1.Progress) { p.Paused, p.Stalled, p.RolledBackFrom = false, false, failed })
}

// A countdown is the time that the rollout of one version has left. It outlasts other edits of the
// group, or an autoscaler could keep a broken version from ever failing.
type countdown struct {
	version int32
	// fewestLeft is the fewest pods that have been outdated or restarting, first reached at since.
	fewestLeft int
	// deadline is zero while no time runs.
	since, deadline time.Time
}

// followRollout ends a group's rollout if it is done or has run out of time, and otherwise moves
// its deadline on with each pod that settles. It returns the group as it is then.
func (c *Groups) followRollout(g *placement.Group, p *groupProgress, members placement.Members) *placement.Group {
	was := p.countdown
	if p.countdown = (countdown{}); !g.Progress.GetRolling() {
		return g
	}
	left := members.Outdated.Len() + c.state.Tasks.StandingOfGroup(g).Moving
	p.changesAtCheck = c.memory.changes
	switch {
	case left == 0 && !p.unfinished:
		return c.tx.PutProgress(g, func(progress *storagev1.Progress) { progress.Rolling, progress.Stalled = false, false })
	case g.Progress.GetPaused() || g.Progress.GetStalled() || c.state.MovesPaused():
		return g
	case was.version != g.Version() || left < was.fewestLeft:
		was = countdown{version: g.Version(), fewestLeft: left, since: c.now}
	}
	if was.deadline = was.since.Add(deadlineOf(g)); !c.now.Before(was.deadline) {
		return c.fail(g, p)
	}
	p.countdown = was
	return g
}

func deadlineOf(g *placement.Group) time.Duration {
	r := g.Object.GetRollout()
	return cmp.Or(r.GetDeadline().AsDuration(), defaultDeadline+r.GetMinReadyTime().AsDuration())
}

// fail does what a group's onFailure says.
func (c *Groups) fail(g *placement.Group, p *groupProgress) *placement.Group {
	good := LastGoodVersion(g)
	if g.Object.GetRollout().GetOnFailure() == v1.Rollout_Rollback && good != nil && g.Progress.GetRolledBackFrom() == 0 {
		before := len(c.tx.Changes())
		if restored, err := c.Restore(g, good, g.Version()); err == nil {
			c.tx.Changes()[before].Cause = storagev1.Cause_CAUSE_DEADLINE
			*p = groupProgress{revision: restored.EditRevision(), unfinished: true}
			return restored
		}
	}
	g = c.tx.PutProgress(g, func(progress *storagev1.Progress) { progress.Stalled = true })
	c.tx.Because(storagev1.Cause_CAUSE_DEADLINE)
	return g
}
