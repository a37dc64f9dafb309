package engine

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/shallow"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A givenGroup is a group as a request gives it.
type givenGroup struct {
	*placement.Group
	keepsReplicas bool
	revision      uint64 // the condition, or 0
}

func (p *preparation) groups(objects []*v1.Group) (groups []givenGroup) {
	list, seen := p.Field("groups"), validate.Unique{}
	for i, object := range objects {
		f, owner := list.Index(i), validate.ReplicasGroup
		if object.GetEach() != nil {
			owner = validate.EachGroup
		}
		spec := p.spec(f.Field("spec"), object.GetSpec(), owner)
		g := compiled(p, f, func() { validate.Group(f, object) }, func() (*placement.Group, error) {
			if spec == nil {
				return nil, nil
			}
			return placement.CompileGroup(settingsOf(object), spec)
		})
		groups = append(groups, givenGroup{g, object.GetKeepReplicas(), object.GetStatus().GetRevision()})
		seen.Check(list, i, namespaceOf(object)+"/"+object.GetName())
	}
	return groups
}

// settingsOf returns a shallow copy of what is stored of a group beside its spec.
func settingsOf(g *v1.Group) *v1.Group {
	settings := shallow.Copy(g)
	settings.Namespace, settings.Spec, settings.Status, settings.KeepReplicas = namespaceOf(g), nil, nil, false
	return settings
}

func groupRef(f validate.Field, ref *v1.GroupRef) {
	validate.OptionalName(f.Field("namespace"), ref.GetNamespace())
	validate.Name(f.Field("name"), ref.GetName())
}

// putGroups stores groups. Their pods follow when the batch advances.
func (b *Batch) putGroups(groups []givenGroup, c *conditions) (changes []*v1.Change, err error) {
	if err := checkGroupReferences(b.state, groups); err != nil {
		return nil, err
	}
	for i, given := range groups {
		old := b.state.Group(given.Namespace, given.Name)
		g, err := given.over(old)
		if err != nil {
			return nil, err
		}
		same := old != nil && !old.Deleting && g.Spec == old.Spec && proto.Equal(g.Object, old.Object)
		change := putChange(kindGroup, g.Name, old != nil, same)
		if kept := g.Object.GetReplicas(); kept != given.Object.GetReplicas() {
			change.Detail = "kept its " + plural(int(kept), "replica")
		}
		if change.Namespace, changes = g.Namespace, append(changes, change); same {
			continue
		}
		if stored := b.tx.PutGroup(g); old != nil {
			c.check(revisionField("groups", i), given.revision, old.Revision)
			if err := b.followEdit(old, stored); err != nil {
				return nil, err
			}
		}
	}
	return changes, nil
}

// over returns the group as it is to replace a stored one, which may be nil.
func (given givenGroup) over(old *placement.Group) (placement.Group, error) {
	g := *given.Group
	if old == nil {
		return g, nil
	}
	// Another spelling of the same spec must not outdate every pod.
	if specDifference(old.Spec, g.Spec) == "" {
		g.Spec = old.Spec
	}
	if g.Object.GetSticky() && !old.Deleting {
		g.PodNodes = old.PodNodes
	}
	if !given.keepsReplicas || old.Deleting || old.Object.Replicas == nil {
		return g, nil
	}
	g.Object = settingsOf(g.Object)
	g.Object.Replicas = old.Object.Replicas
	return g, checkSetSize(&g, g.Object.GetReplicas())
}

// followEdit does what follows from how a group has changed, not from what it is now.
func (b *Batch) followEdit(old, g *placement.Group) error {
	if old.Object.GetSticky() && !g.Object.GetSticky() {
		for _, p := range b.state.Members.Of(g).Pending.Flat() {
			if p.Pin != "" {
				b.unplace(p)
			}
		}
	}
	return b.trimSticky(old, g)
}

func checkGroupReferences(s *placement.State, groups []givenGroup) error {
	var report validate.Report
	for i, g := range groups {
		checkSpecReferences(s, report.Field("groups").Index(i).Field("spec"), g.Namespace, g.Spec)
	}
	return report.Err()
}

// deleteGroup removes as many pods at once as it may, so that the same request
// can go on to delete their nodes and profile.
func (b *Batch) deleteGroup(g *placement.Group) {
	if !g.Deleting {
		doomed := *g
		doomed.Deleting = true
		g = b.tx.PutGroup(doomed)
	}
	b.attendTo(g, nil)
}

func (p *preparation) scale(r *v1.ScaleRequest) *Op {
	groupRef(p.Field("group"), r.GetGroup())
	validate.Replicas(p.Field("replicas"), r.Replicas)
	namespace, name := namespaceOf(r.GetGroup()), r.GetGroup().GetName()
	op := writing(func(b *Batch) (*v1.ScaleResponse, error) {
		g := b.state.Group(namespace, name)
		switch {
		case g == nil || g.Deleting:
			return nil, groupNotFound(namespace, name)
		case g.Object.GetEach() != nil:
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_INVALID,
				"group %q has each, so its size follows the nodes; apply it with another count or with replicas", name)
		case g.Object.GetReplicas() != r.GetReplicas():
			if err := cmp.Or(checkRevision("group.revision", r.GetGroup().GetRevision(), g.Revision), checkSetSize(g, r.GetReplicas())); err != nil {
				return nil, err
			}
			scaled := *g
			scaled.Object = settingsOf(g.Object)
			scaled.Object.Replicas = r.Replicas
			g = b.tx.PutGroup(scaled)
		}
		b.advance(anyPriority)
		var w warnings
		w.advise("group", explain.AdviseGroup(b.state, g))
		return &v1.ScaleResponse{Group: groupView(b.explainer, b.term, g), Warnings: w.list()}, nil
	})
	op.asks = true
	return op
}
