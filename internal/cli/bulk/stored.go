package bulk

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/annotation"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/located"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/manifest/fleet"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Stored is what a command has read of the groups that its input would replace or delete.
type Stored struct {
	conn   *session.Session
	stale  bool
	groups map[object.Key]*v1.Group // nil for one that was found not to exist
}

// NewStored has read nothing yet. With stale, any member may answer.
func NewStored(conn *session.Session, stale bool) *Stored {
	return &Stored{conn, stale, map[object.Key]*v1.Group{}}
}

// Read reads those of groups that it has not read before.
func (s *Stored) Read(ctx context.Context, groups []*v1.Group) error {
	unread := slices.DeleteFunc(slices.Clone(groups), func(g *v1.Group) bool {
		_, read := s.groups[object.KeyOf(g)]
		return read
	})
	found, err := lookup.Groups(ctx, s.conn, unread, s.stale)
	for _, g := range unread {
		s.groups[object.KeyOf(g)] = found[object.KeyOf(g)]
	}
	return err
}

// Of returns the stored group of that name, or nil.
func (s *Stored) Of(g object.Namespaced) *v1.Group { return s.groups[object.KeyOf(g)] }

// Fit edits those of groups, which are in b, whose meaning depends on what is stored.
func (s *Stored) Fit(ctx context.Context, b *manifest.Bundle, groups []*v1.Group) error {
	var namespaces []string
	for _, g := range groups {
		old := s.Of(g)
		if intent, imported := b.Intents[g]; imported && !ofOtherKind(old, g) {
			if !intent.Fits(old) {
				return exit.Failf("group %s was scaled in the meantime", s.conn.Out.Name(g)).Because(exit.StaleRevision).
					Advise("Run the command again, to tie the pods that it now has to their claims.")
			}
			intent.Over(g, old)
		}
		if fleet.Replaces(g) {
			namespaces = append(namespaces, object.KeyOf(g).Namespace)
		}
	}
	var neighbours []*v1.Group
	for _, namespace := range object.Distinct(namespaces) {
		r, err := session.Send(ctx, s.conn, session.Paged((*client.Client).AllGroups), &v1.ListGroupsRequest{Namespace: namespace, Stale: s.stale}, locate.None)
		if err != nil {
			return err
		}
		neighbours = append(neighbours, r.Groups...)
	}
	fleet.Outrank(groups, neighbours)
	return nil
}

// OtherKinds describes each of groups whose name a stored group of another kind has.
//
// In Kubernetes a StatefulSet and a Deployment may share a name. Here both are the group of
// that name, so a file about one must not replace or delete the other.
func (s *Stored) OtherKinds(groups []*v1.Group, where locate.Locator) (problems located.Errors) {
	for i, g := range groups {
		if old := s.Of(g); ofOtherKind(old, g) {
			problems = append(problems, where.Describe(fmt.Sprintf("%s[%d]", object.Groups, i),
				fmt.Sprintf("the stored group %s is %s, and this is %s", s.conn.Out.Name(g), describeKind(old), describeKind(g))))
		}
	}
	return problems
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

// kindOf is "" for a native group. An older schedctl recorded no kind, but left the
// format of some definitions in the spec.
func kindOf(g *v1.Group) string {
	return cmp.Or(g.GetAnnotations()[document.KindAnnotation], kindOfFormat[g.GetSpec().GetAnnotations()[annotation.Format]])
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
