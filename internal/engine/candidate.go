package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/suggest"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A candidate is a pod as a request gives it.
type candidate struct {
	placement.Pod
	index int // in the request's pods
	// inherits says that the pod gave a group and no spec.
	inherits bool
	own      *model.Own
	// given is the spec as the request has it. strays says that it is not its group's.
	given  *model.Spec
	strays bool
	// revision is the condition, or 0.
	revision uint64
}

func (c *candidate) field(r *validate.Report) validate.Field { return r.Field("pods").Index(c.index) }

func (p *preparation) candidates(pods []*v1.Pod) []*candidate {
	list := p.Field("pods")
	candidates := make([]*candidate, len(pods))
	for i, pod := range pods {
		validate.Pod(list.Index(i), pod)
		owner := validate.BarePod
		if pod.GetGroup() != "" {
			owner = validate.ReplicasGroup
		}
		candidates[i] = &candidate{index: i, inherits: pod.GetGroup() != "" && pod.GetSpec() == nil, Pod: placement.Pod{PodRecord: placement.PodRecord{
			Namespace: cmp.Or(pod.GetNamespace(), defaultNamespace), Name: pod.GetName(),
			Spec: p.spec(list.Index(i).Field("spec"), pod.GetSpec(), owner),
			Pin:  pod.GetNode(), Adopted: pod.GetAdopt(), Group: pod.GetGroup(),
		}}}
		c := candidates[i]
		if c.given, c.revision = c.Spec, pod.GetStatus().GetRevision(); pod.GetOwn() != nil {
			f := list.Index(i).Field("own")
			c.own = compiled(p, f, func() { validate.Own(f, pod.GetOwn()) }, func() (*model.Own, error) { return model.CompileOwn(pod.GetOwn()) })
			if c.Group == "" && c.Spec != nil {
				c.Spec = c.Spec.For(c.Name, c.own)
			}
		}
	}
	return candidates
}

// distinctCandidates also refuses a pod that is given twice.
func (p *preparation) distinctCandidates(pods []*v1.Pod) []*candidate {
	candidates := p.candidates(pods)
	if len(candidates) > 1 {
		seen := make(validate.Unique, len(candidates))
		for _, c := range candidates {
			seen.Check(p.Field("pods"), c.index, c.Namespace+"/"+c.Name)
		}
	}
	return candidates
}

// resolve finds the faults that only the state can show, and returns the
// candidates with what they take from their groups.
func resolve(s *placement.State, candidates []*candidate) ([]*candidate, error) {
	var report validate.Report
	var last *candidate
	candidates = slices.Clone(candidates)
	for i, c := range candidates {
		if g := s.Group(c.Namespace, c.Group); g != nil {
			candidates[i] = c.inGroup(s, g)
			if c.Pin != "" && !c.Adopted && !g.Object.GetSticky() {
				c.field(&report).Field("node").Fail("cannot pin a pod of a group that is not sticky; set adopt if it already runs there")
			}
		} else if c.Group != "" {
			c.field(&report).Field("group").Fail("there is no group %q in namespace %q; apply it too", c.Group, c.Namespace)
		}
		if c.Adopted && s.Node(c.Pin) == nil {
			c.field(&report).Field("node").Fail("cannot adopt on %q, which is not registered%s; apply the node first",
				c.Pin, similarNode(s, c.Pin, report.Faults()))
		}
		if last == nil || c.Spec.Shared() != last.Spec.Shared() || c.Namespace != last.Namespace {
			checkSpecReferences(s, c.field(&report).Field("spec"), c.Namespace, c.Spec)
		}
		last = c
	}
	return candidates, report.Err()
}

// inGroup returns the candidate as a pod of its group.
func (c *candidate) inGroup(s *placement.State, g *placement.Group) *candidate {
	member := *c
	member.Basis, member.Spec = s.BasisOf(g), g.Spec.For(c.Name, c.own)
	// Output has the pod's own labels in its spec, and input need not.
	if !c.inherits {
		own := c.Spec.For(c.Name, c.own)
		if member.strays = specDifference(own, member.Spec) != "" && specDifference(c.Spec, member.Spec) != ""; member.strays {
			member.Spec = own
		}
	}
	return &member
}

func checkSpecReferences(s *placement.State, f validate.Field, namespace string, spec *model.Spec) {
	if s.Profile(spec.Profile()) == nil {
		f.Field("profile").Fail("there is no profile %q%s; apply it first", spec.Profile(), similarProfile(s, spec.Profile()))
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

// Suggestions compare with every name, so only the first few faults of a request
// get one, and only in a cluster where that is quick.
const (
	maxSuggestions     = 3
	maxNamesToConsider = 10_000
)

func similarNode(s *placement.State, name string, earlierFaults int) string {
	if earlierFaults >= maxSuggestions || s.Nodes.Len() > maxNamesToConsider {
		return ""
	}
	var names []string
	for n := range s.Nodes.From("") {
		if !suggest.Siblings(n.Name(), name) {
			names = append(names, n.Name())
		}
	}
	return suggest.DidYouMean(name, names)
}

func similarProfile(s *placement.State, name string) string {
	var names []string
	for p := range s.Profiles("") {
		if names = append(names, p.Object.GetName()); len(names) > 100 {
			return ""
		}
	}
	return suggest.DidYouMean(name, names)
}
