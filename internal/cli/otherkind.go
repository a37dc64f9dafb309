package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Elsewhere a StatefulSet and a Deployment may share a name. Here both are the group
// of that name, so a file about one must not replace or delete the other.

// noRevision is the condition that a group does not exist, since none has it.
const noRevision = math.MaxUint64

// kindOf is "" for a native group. An older schedctl recorded no kind, but left the
// format of some definitions in the spec.
func kindOf(g *v1.Group) string {
	return cmp.Or(g.GetAnnotations()[document.KindAnnotation], kindOfFormat[g.GetSpec().GetAnnotations()["schedd/format"]])
}

var kindOfFormat = map[string]string{"compose": "Swarm service", "fleet": "fleet unit"}

// A shape is what a group's settings tell of its kind.
type shape string

const (
	eachShape     shape = "a group with each"
	stickyShape   shape = "a sticky group"
	jobShape      shape = "a group like a Job"
	replicasShape shape = "a group of movable replicas"
)

func shapeOf(g *v1.Group) shape {
	switch labels := g.GetSpec().GetLabels(); {
	case g.Each != nil:
		return eachShape
	case g.Sticky:
		return stickyShape
	case labels["job-name"] != "" || labels["batch.kubernetes.io/job-name"] != "":
		return jobShape
	}
	return replicasShape
}

func describeKind(g *v1.Group) string {
	if kind := kindOf(g); kind != "" {
		return "a " + kind
	}
	return string(shapeOf(g))
}

// ofOtherKind reports whether given is another workload than stored, and no edit of it.
func ofOtherKind(stored, given *v1.Group) bool {
	was, is := kindOf(stored), kindOf(given)
	switch {
	case stored == nil || stored.GetStatus().GetDeleting() || was == "" && is == "":
		return false
	case was != "" && is != "":
		return was != is
	}
	return shapeOf(stored) != shapeOf(given) || was != "" && stored.Sticky != given.Sticky
}

// otherKinds describes each of groups whose name a stored group of another kind has.
func (a *app) otherKinds(groups []*v1.Group, stored map[nameKey]*v1.Group, where locator) (problems []string) {
	for i, g := range groups {
		if old := stored[keyOf(g.Namespace, g.Name)]; ofOtherKind(old, g) {
			problems = append(problems, where.describe(fmt.Sprintf("%s[%d]", listGroups, i),
				fmt.Sprintf("the stored group %s is %s, and this is %s", a.podName(g.Namespace, g.Name), describeKind(old), describeKind(g))))
		}
	}
	return problems
}

// A kindGuard keeps an Apply from replacing groups of other kinds. It makes the
// revision that it checked a condition, so that none can slip in before the write.
type kindGuard struct {
	*app
	force bool
	// conditions are the statuses that it gave to groups that came with no revision.
	conditions map[*v1.Group]*v1.GroupStatus
}

// guardKinds must come before the input is split, since the conditions take room.
func (a *app) guardKinds(groups []*v1.Group, force bool) kindGuard {
	guard := kindGuard{a, force, map[*v1.Group]*v1.GroupStatus{}}
	for _, g := range groups {
		if force {
			g.Status = nil
		} else if g.GetStatus().GetRevision() == 0 {
			g.Status = &v1.GroupStatus{Revision: noRevision}
			guard.conditions[g] = g.Status
		}
	}
	return guard
}

// check fails if a group is of another kind, and otherwise brings the conditions up to
// date. It reports whether any of them changed.
func (k kindGuard) check(ctx context.Context, groups []*v1.Group, where locator) (changed bool, err error) {
	stored, err := k.storedGroups(ctx, groups, false)
	if err != nil {
		return false, err
	}
	if problems := k.otherKinds(groups, stored, where); problems != nil && !k.force {
		return false, (&failure{status: exitFailed, problems: problems}).
			advise("Workloads of different kinds need different names. --force replaces the stored one, which may move or remove its pods.")
	}
	for _, g := range groups {
		revision := uint64(noRevision)
		if old := stored[keyOf(g.Namespace, g.Name)]; old != nil {
			revision = old.GetStatus().GetRevision()
		}
		if condition := k.conditions[g]; condition != nil && condition.Revision != revision {
			condition.Revision, changed = revision, true
		}
	}
	return changed, nil
}
