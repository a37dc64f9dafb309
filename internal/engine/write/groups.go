package write

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// putGroups stores groups. Their pods follow when the controllers run.
func (w *Writer) putGroups(groups []request.Group, c *conditions) (changes []*v1.Change, err error) {
	if err := request.CheckGroupReferences(w.state, groups); err != nil {
		return nil, err
	}
	for i, given := range groups {
		old := w.state.Group(given.Namespace, given.Name)
		g, err := groupOver(given, old)
		if err != nil {
			return nil, err
		}
		same := old != nil && !old.Deleting && g.Spec == old.Spec && proto.Equal(g.Object, old.Object)
		change := putChange(view.KindGroup, g.Name, old != nil, same)
		if kept := g.Object.GetReplicas(); kept != given.Object.GetReplicas() {
			change.Detail = "kept its " + view.Plural(int(kept), "replica")
		}
		if change.Namespace, changes = g.Namespace, append(changes, change); same {
			continue
		}
		if old != nil {
			c.check(revisionField("groups", i), given.IfRevision, old.EditRevision())
		}
		if _, err := w.loop.Groups.Put(old, g); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// groupOver returns the group as it is to replace a stored one, which may be nil.
func groupOver(given request.Group, old *placement.Group) (placement.Group, error) {
	g := *given.Group
	if old == nil {
		return g, nil
	}
	// Another spelling of the same spec must not outdate every pod.
	if request.SpecDifference(old.Spec, g.Spec) == "" {
		g.Spec = old.Spec
	}
	if g.Object.GetSticky() && !old.Deleting {
		g.PodNodes = old.PodNodes
	}
	if !given.KeepsReplicas || old.Deleting || old.Object.Replicas == nil {
		return g, nil
	}
	g.Object = view.GroupSettings(g.Object)
	g.Object.Replicas = old.Object.Replicas
	return g, checkGangSize(&g, g.Object.GetReplicas())
}

func scale(c *request.Compiler, r *v1.ScaleRequest) Op {
	validate.Ref(c.Field("group"), r.GetGroup())
	validate.Replicas(c.Field("replicas"), r.Replicas)
	namespace, name := request.NamespaceOf(r.GetGroup()), r.GetGroup().GetName()
	op := newOp(func(w *Writer) (*v1.ScaleResponse, error) {
		g := w.state.Group(namespace, name)
		switch {
		case g == nil || g.Deleting:
			return nil, request.GroupNotFound(namespace, name)
		case g.Object.GetEach() != nil:
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_INVALID,
				"group %q has each, so its size follows the nodes; apply it with another count or with replicas", name)
		case g.Object.GetReplicas() != r.GetReplicas():
			if err := cmp.Or(checkRevision("group.revision", r.GetGroup().GetRevision(), g.EditRevision()), checkGangSize(g, r.GetReplicas())); err != nil {
				return nil, err
			}
			scaled := *g
			scaled.Object = view.GroupSettings(g.Object)
			scaled.Object.Replicas = r.Replicas
			w.tx.PutGroup(scaled)
		}
		w.loop.Run(reconcile.AnyPriority)
		g = w.state.Group(namespace, name)
		var warnings view.Warnings
		warnings.Consult(w.state, "group", func() []*v1.Warning { return explain.AdviseGroup(w.state, g) })
		return &v1.ScaleResponse{Group: w.loop.Memory.GroupView(w.explainer, g), Warnings: warnings.List()}, nil
	})
	op.AddsPods = true
	return op
}

func checkGangSize(g *placement.Group, replicas int32) error {
	var report validate.Report
	if g.Object.GetTogether() {
		validate.SetSize(report.Field("replicas"), replicas, g.Spec.Size())
	}
	return report.Err()
}
