package request

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// WithPods is a request that brings pods, or a response that echoes them.
type WithPods interface{ GetPods() []*v1.Pod }

// A Pod is a pod as a request gives it.
type Pod struct {
	placement.Pod
	Index int // in the request's pods
	// Inherits says that the pod gave a group and no spec.
	Inherits bool
	Own      *model.Own
	// Given is the spec as the request has it. Deviates says that it is not its group's.
	Given    *model.Spec
	Deviates bool
	// IfRevision is the revision that the stored pod must have, or 0 for any.
	IfRevision uint64
}

func (p *Pod) field(r *validate.Report) validate.Field { return r.Field("pods").Index(p.Index) }

// Pods compiles the request's list of pods.
func (c *Compiler) Pods(pods []*v1.Pod) []*Pod {
	list := c.Field("pods")
	given, room := make([]*Pod, len(pods)), make([]Pod, len(pods))
	for i, pod := range pods {
		validate.Pod(list.Index(i), pod)
		owner := validate.BarePod
		if pod.GetGroup() != "" {
			owner = validate.ReplicasGroup
		}
		room[i] = Pod{Index: i, Inherits: pod.GetGroup() != "" && pod.GetSpec() == nil, Pod: placement.Pod{PodRecord: placement.PodRecord{
			Namespace: NamespaceOf(pod), Name: pod.GetName(),
			Spec: c.Spec(list.Index(i).Field("spec"), pod.GetSpec(), owner),
			Pin:  pod.GetNode(), Adopted: pod.GetAdopt(), Group: pod.GetGroup(),
		}}}
		p := &room[i]
		given[i] = p
		if p.Given, p.IfRevision = p.Spec, pod.GetStatus().GetRevision(); pod.GetOwn() != nil {
			f := list.Index(i).Field("own")
			p.Own = Compile(c, f, func() { validate.Own(f, pod.GetOwn()) }, func() (*model.Own, error) { return model.CompileOwn(pod.GetOwn()) })
			if p.Group == "" && p.Spec != nil {
				p.Spec = p.Spec.For(p.Name, p.Own)
			}
		}
	}
	return given
}

// DistinctPods is Pods, and also refuses a pod that is given twice.
func (c *Compiler) DistinctPods(pods []*v1.Pod) []*Pod {
	given := c.Pods(pods)
	if len(given) > 1 {
		seen := make(validate.Unique, len(given))
		for _, p := range given {
			seen.Check(c.Field("pods"), p.Index, p.Namespace+"/"+p.Name)
		}
	}
	return given
}

// Resolve finds the faults that only the state can show, and returns the pods with what they
// take from their groups.
func Resolve(s *placement.State, given []*Pod) ([]*Pod, error) {
	var report validate.Report
	var last *Pod
	given = slices.Clone(given)
	for i, p := range given {
		if g := s.Group(p.Namespace, p.Group); g != nil {
			given[i] = p.inGroup(s, g)
			if p.Pin != "" && !p.Adopted && !g.Object.GetSticky() {
				p.field(&report).Field("node").Fail("cannot pin a pod of a group that is not sticky; set adopt if it already runs there")
			}
		} else if p.Group != "" {
			p.field(&report).Field("group").Fail("there is no group %q in namespace %q; apply it too", p.Group, p.Namespace)
		}
		if p.Adopted && s.Node(p.Pin) == nil {
			p.field(&report).Field("node").Fail("cannot adopt on %q, which is not registered%s; apply the node first",
				p.Pin, SimilarNode(s, p.Pin, report.Faults()))
		}
		if last == nil || p.Spec.Shared() != last.Spec.Shared() || p.Namespace != last.Namespace {
			CheckSpecReferences(s, p.field(&report).Field("spec"), p.Namespace, p.Spec)
		}
		last = p
	}
	return given, report.Err()
}

// inGroup returns the pod as a member of its group.
func (p *Pod) inGroup(s *placement.State, g *placement.Group) *Pod {
	member := *p
	member.Basis, member.Spec = s.BasisOf(g), g.Spec.For(p.Name, p.Own)
	// A pod that was read back has its own labels in its spec. One written by hand need not.
	if !p.Inherits {
		own := p.Spec.For(p.Name, p.Own)
		if member.Deviates = SpecDifference(own, member.Spec) != "" && SpecDifference(p.Spec, member.Spec) != ""; member.Deviates {
			member.Spec = own
		}
	}
	return &member
}

// CheckSpecReferences checks that the profile and the namespace labels that a spec uses exist.
func CheckSpecReferences(s *placement.State, f validate.Field, namespace string, spec *model.Spec) {
	if s.Profile(spec.Profile()) == nil {
		f.Field("profile").Fail("there is no profile %q%s; apply it first", spec.Profile(), SimilarProfile(s, spec.Profile()))
	}
	for _, key := range spec.RelativeKeys() {
		if label, ok := strings.CutPrefix(key, selector.NamespacePrefix); ok {
			if _, has := s.NamespaceLabels(namespace)[label]; !has {
				f.Fail("a selector compares with %s, and namespace %q has no label %q; apply a Namespace that has it",
					key, namespace, label)
			}
		}
	}
}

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

// CheckGroupReferences is CheckSpecReferences for the request's groups.
func CheckGroupReferences(s *placement.State, groups []Group) error {
	var report validate.Report
	for i, g := range groups {
		CheckSpecReferences(s, report.Field("groups").Index(i).Field("spec"), g.Namespace, g.Spec)
	}
	return report.Err()
}
