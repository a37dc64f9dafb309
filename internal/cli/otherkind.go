package cli

import (
	"cmp"
	"fmt"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Elsewhere a StatefulSet and a Deployment may share a name. Here both are the group
// of that name, so a file about one must not replace or delete the other.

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
