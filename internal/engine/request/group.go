package request

import (
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Group is a group as a request gives it.
type Group struct {
	*placement.Group
	// KeepsReplicas says that a stored group keeps its number of replicas.
	KeepsReplicas bool
	// IfRevision is the revision that the stored group must have, or 0 for any.
	IfRevision uint64
}

// Groups compiles the request's list of groups.
func (c *Compiler) Groups(objects []*v1.Group) (groups []Group) {
	list, seen := c.Field("groups"), validate.Unique{}
	for i, object := range objects {
		f, owner := list.Index(i), validate.ReplicasGroup
		if object.GetEach() != nil {
			owner = validate.EachGroup
		}
		spec := c.Spec(f.Field("spec"), object.GetSpec(), owner)
		g := Compile(c, f, func() { validate.Group(f, object) }, func() (*placement.Group, error) {
			if spec == nil {
				return nil, nil
			}
			return placement.CompileGroup(view.GroupSettings(object), spec)
		})
		groups = append(groups, Group{g, object.GetKeepReplicas(), object.GetStatus().GetRevision()})
		seen.Check(list, i, NamespaceOf(object)+"/"+object.GetName())
	}
	return groups
}

// CheckGroupRef checks a reference to a group.
func CheckGroupRef(f validate.Field, ref *v1.GroupRef) {
	validate.OptionalName(f.Field("namespace"), ref.GetNamespace())
	validate.Name(f.Field("name"), ref.GetName())
}

// CheckGroupReferences is CheckSpecReferences for the request's groups.
func CheckGroupReferences(s *placement.State, groups []Group) error {
	var report validate.Report
	for i, g := range groups {
		CheckSpecReferences(s, report.Field("groups").Index(i).Field("spec"), g.Namespace, g.Spec)
	}
	return report.Err()
}
