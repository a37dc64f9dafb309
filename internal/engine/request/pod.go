package request

import (
	"cmp"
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

func (c *Pod) field(r *validate.Report) validate.Field { return r.Field("pods").Index(c.Index) }

// Pods compiles the request's list of pods.
func (c *Compiler) Pods(pods []*v1.Pod) []*Pod {
	list := c.Field("pods")
	given := make([]*Pod, len(pods))
	for i, pod := range pods {
		validate.Pod(list.Index(i), pod)
		owner := validate.BarePod
		if pod.GetGroup() != "" {
			owner = validate.ReplicasGroup
		}
		given[i] = &Pod{Index: i, Inherits: pod.GetGroup() != "" && pod.GetSpec() == nil, Pod: placement.Pod{PodRecord: placement.PodRecord{
			Namespace: cmp.Or(pod.GetNamespace(), view.DefaultNamespace), Name: pod.GetName(),
			Spec: c.Spec(list.Index(i).Field("spec"), pod.GetSpec(), owner),
			Pin:  pod.GetNode(), Adopted: pod.GetAdopt(), Group: pod.GetGroup(),
		}}}
		p := given[i]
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
	for i, c := range given {
		if g := s.Group(c.Namespace, c.Group); g != nil {
			given[i] = c.inGroup(s, g)
			if c.Pin != "" && !c.Adopted && !g.Object.GetSticky() {
				c.field(&report).Field("node").Fail("cannot pin a pod of a group that is not sticky; set adopt if it already runs there")
			}
		} else if c.Group != "" {
			c.field(&report).Field("group").Fail("there is no group %q in namespace %q; apply it too", c.Group, c.Namespace)
		}
		if c.Adopted && s.Node(c.Pin) == nil {
			c.field(&report).Field("node").Fail("cannot adopt on %q, which is not registered%s; apply the node first",
				c.Pin, SimilarNode(s, c.Pin, report.Faults()))
		}
		if last == nil || c.Spec.Shared() != last.Spec.Shared() || c.Namespace != last.Namespace {
			CheckSpecReferences(s, c.field(&report).Field("spec"), c.Namespace, c.Spec)
		}
		last = c
	}
	return given, report.Err()
}

// inGroup returns the pod as a member of its group.
func (c *Pod) inGroup(s *placement.State, g *placement.Group) *Pod {
	member := *c
	member.Basis, member.Spec = s.BasisOf(g), g.Spec.For(c.Name, c.Own)
	// Output has the pod's own labels in its spec, and input need not.
	if !c.Inherits {
		own := c.Spec.For(c.Name, c.Own)
		if member.Deviates = SpecDifference(own, member.Spec) != "" && SpecDifference(c.Spec, member.Spec) != ""; member.Deviates {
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
