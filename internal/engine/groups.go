package engine

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (p *preparation) groups(objects []*v1.Group) (groups []*placement.Group) {
	list, seen := p.Field("groups"), validate.Unique{}
	for i, object := range objects {
		f, owner := list.Index(i), validate.ReplicasGroup
		if object.GetEach() != nil {
			owner = validate.EachGroup
		}
		spec := p.spec(f.Field("spec"), object.GetSpec(), owner)
		groups = append(groups, compiled(p, f, func() { validate.Group(f, object) },
			func() (*placement.Group, error) { return placement.CompileGroup(settingsOf(object), spec) }))
		seen.Check(list, i, namespaceOf(object)+"/"+object.GetName())
	}
	return groups
}

// settingsOf returns a shallow copy of a group without spec or status.
func settingsOf(g *v1.Group) *v1.Group {
	return &v1.Group{
		Namespace: namespaceOf(g), Name: g.GetName(), Replicas: g.Replicas, Each: g.GetEach(),
		Sticky: g.GetSticky(), Enforce: g.GetEnforce(), Together: g.GetTogether(),
	}
}

func groupRef(f validate.Field, ref *v1.GroupRef) {
	validate.OptionalName(f.Field("namespace"), ref.GetNamespace())
	validate.Name(f.Field("name"), ref.GetName())
}

// putGroups stores groups. Their pods follow when the batch advances.
func (b *Batch) putGroups(groups []*placement.Group) (changes []*v1.Change, err error) {
	if err := checkGroupReferences(b.tx.State, groups); err != nil {
		return nil, err
	}
	for _, given := range groups {
		g, old := *given, b.tx.Group(given.Namespace, given.Name)
		// Another spelling of the same spec must not outdate every pod.
		if old != nil && specDifference(old.Spec, g.Spec) == "" {
			g.Spec = old.Spec
		}
		same := old != nil && !old.Deleting && g.Spec == old.Spec && proto.Equal(g.Object, old.Object)
		change := putChange(kindGroup, g.Name, old != nil, same)
		change.Namespace, changes = g.Namespace, append(changes, change)
		if !same {
			b.tx.PutGroup(g)
		}
	}
	return changes, nil
}

func checkGroupReferences(s *placement.State, groups []*placement.Group) error {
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
		g := b.tx.Group(namespace, name)
		switch {
		case g == nil || g.Deleting:
			return nil, groupNotFound(namespace, name)
		case g.Object.GetEach() != nil:
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_INVALID,
				"group %q has each, so its size follows the nodes; apply it with another count or with replicas", name)
		case g.Object.GetReplicas() != r.GetReplicas():
			if err := checkSetSize(g, r.GetReplicas()); err != nil {
				return nil, err
			}
			scaled := *g
			scaled.Object = settingsOf(g.Object)
			scaled.Object.Replicas = r.Replicas
			g = b.tx.PutGroup(scaled)
		}
		b.advance(anyPriority)
		var w warnings
		w.advise("group", b.tx.AdviseGroup(g))
		return &v1.ScaleResponse{Group: groupView(b.tx.State, b.term, g), Warnings: w.list()}, nil
	})
	op.asks = true
	return op
}

// storedGroupView needs no state, and so has no counts.
func storedGroupView(g *placement.Group) *v1.Group {
	view := settingsOf(g.Object)
	view.Spec, view.Status = g.Spec.Object, &v1.GroupStatus{Revision: g.Revision, Deleting: g.Deleting}
	return view
}

// groupView reports on a group. The term is nil on a member that does not lead.
func groupView(s *placement.State, t *Term, g *placement.Group) *v1.Group {
	view, members, plan := storedGroupView(g), s.Members(g), planFor(s, g, nil, 0)
	status := view.GetStatus()
	status.Desired, status.Outdated = int32(plan.desired), int32(members.Outdated.Len())
	status.Placed, status.Pending = int32(members.Placed.Len()), int32(members.Pending.Len())

	judged := status.GetOutdated() == 0
	if t != nil && t.groups[nameOf(g)] != nil {
		judged = judged || t.groups[nameOf(g)].judged()
	}
	status.Working = g.Deleting || plan.surplus+plan.missing > 0 || !judged

	var reasons []string
	if status.GetPending() > 0 {
		first := slices.MinFunc(members.Pending.Flat(), compareNumbers)
		reasons = append(reasons, fmt.Sprintf("%s waits: %s", first.Name, s.Reason(first)))
	}
	if stuck := slices.DeleteFunc(members.Outdated.Flat(), placement.Pending.Has); judged && len(stuck) > 0 {
		reasons = append(reasons, whyOutdated(s, g, slices.MinFunc(stuck, compareNumbers)))
	}
	if stranded := strandedPods(s, g, members); len(stranded) > 0 {
		first := slices.MinFunc(stranded, compareNumbers)
		reasons = append(reasons, fmt.Sprintf("%d on lost nodes, such as %s on %s", len(stranded), first.Name, first.Node))
	}
	if status.GetDesired() == 0 && g.Object.GetEach() != nil && !g.Deleting {
		reasons = append(reasons, "there is no node where it asks for a pod and may put one")
	}
	status.Reason = strings.Join(reasons, "; ")
	return view
}

// strandedPods returns the pods that count as placed, and stay on a lost node.
func strandedPods(s *placement.State, g *placement.Group, members placement.Members) []*placement.Pod {
	if s.LostCount() == 0 || !g.Object.GetSticky() && !s.MovesHeld() {
		return nil
	}
	return slices.DeleteFunc(members.Placed.Flat(), func(p *placement.Pod) bool { return !s.Node(p.Node).Lost() })
}

func whyOutdated(s *placement.State, g *placement.Group, p *placement.Pod) string {
	inPlace, elsewhere := updated(s, g, p), uprooted(s, g, p)
	complaint := s.Complaint(&inPlace, placement.Admission)
	if complaint == "" {
		return p.Name + " is about to be updated"
	}
	if why := whyUnmovable(s, g, p); why != "" {
		return fmt.Sprintf("%s keeps its old spec: %s, and %s %s", p.Name, why, p.Node, complaint)
	}
	return fmt.Sprintf("%s keeps its old spec on %s: %s", p.Name, p.Node, s.Reason(&elsewhere))
}
