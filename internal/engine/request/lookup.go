package request

import (
	"fmt"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/suggest"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A NodeChoice is the nodes that a request means, by name or by selector.
type NodeChoice struct {
	names    []string
	selector selector.Selector
}

// NodeChoice checks the request's fields nodes and selector.
func (c *Compiler) NodeChoice(names []string, selectorText string) NodeChoice {
	c.Names(c.Field("nodes"), names)
	switch {
	case len(names) == 0 && validate.Blank(selectorText):
		c.Field("nodes").Fail("is required, or else selector; the selector * means every node")
	case len(names) > 0 && selectorText != "":
		c.Field("selector").Fail("cannot be combined with names")
	}
	return NodeChoice{names, validate.NodeSelector(c.Field("selector"), selectorText)}
}

// Resolve returns the chosen nodes. It fails if there is none, or one is missing.
func (c NodeChoice) Resolve(s *placement.State) ([]*placement.Node, error) {
	if len(c.names) == 0 {
		nodes := s.Nodes.Select(c.selector)
		if len(nodes) == 0 {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "no node matches %s", c.selector)
		}
		if len(nodes) > meter.MaxObjects {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"%d nodes match %s and the most for one call is %d; narrow the selector", len(nodes), c.selector, meter.MaxObjects)
		}
		return nodes, nil
	}
	nodes := make([]*placement.Node, len(c.names))
	for i, name := range c.names {
		if nodes[i] = s.Node(name); nodes[i] == nil {
			return nil, NodeNotFound(s, name)
		}
	}
	return nodes, nil
}

// Refs checks a list of distinct references.
func Refs[R validate.Reference](list validate.Field, refs []R) {
	seen := validate.Unique{}
	for i, ref := range refs {
		validate.Ref(list.Index(i), ref)
		seen.Check(list, i, NamespaceOf(ref)+"/"+ref.GetName())
	}
}

// FindPods returns the pod for each reference, or nil where it is gone.
func FindPods(s *placement.State, field string, refs []*v1.PodRef) ([]*placement.Pod, error) {
	pods := make([]*placement.Pod, len(refs))
	var report validate.Report
	for i, ref := range refs {
		p := s.Pod(NamespaceOf(ref), ref.GetName())
		if pods[i] = p; p != nil && !HasUID(p, ref.GetUid()) {
			report.Field(field).Index(i).Field("uid").Fail("%s", OtherUID(p))
		}
	}
	return pods, report.ErrAs(v1.ErrorReason_ERROR_REASON_UID_DIFFERS)
}

// HasUID reports whether a pod, which may be nil, is the one that a request means. An
// empty uid means whichever has the name.
func HasUID(p *placement.Pod, uid string) bool { return p != nil && (uid == "" || uid == view.UID(p)) }

// OtherUID words that a reference has the name of a pod, but not its uid.
func OtherUID(p *placement.Pod) string {
	return fmt.Sprintf("pod %q now has uid %s: the one meant is gone, and another has its name", p.Name, view.UID(p))
}

// withSelector is a request with a pod selector and the namespace that it looks in.
type withSelector interface {
	GetSelector() string
	GetNamespace() string
}

// PodSelector compiles the pod selector of a request that looks in all namespaces by default.
func (c *Compiler) PodSelector(r withSelector) selector.Selector {
	validate.OptionalName(c.Field("namespace"), r.GetNamespace())
	pods := validate.PodSelector(c.Field("selector"), r.GetSelector())
	if r.GetNamespace() != "" {
		return pods.InNamespace(r.GetNamespace())
	}
	return pods
}

// ScopedSelector is PodSelector for a request that looks in the default namespace by default.
func (c *Compiler) ScopedSelector(r withSelector, allNamespaces bool) selector.Selector {
	pods := c.PodSelector(r)
	switch {
	case allNamespaces && r.GetNamespace() != "":
		c.Field("allNamespaces").Fail("cannot be combined with namespace")
	case !allNamespaces && r.GetNamespace() == "":
		return pods.InNamespace(view.DefaultNamespace)
	}
	return pods
}

// PodNotFound is the error for a pod that does not exist.
func PodNotFound(namespace, name string) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "there is no pod %q in namespace %q", name, namespace)
}

// GroupNotFound is the error for a group that does not exist.
func GroupNotFound(namespace, name string) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "there is no group %q in namespace %q", name, namespace)
}

// NodeNotFound is the error for a node that does not exist.
func NodeNotFound(s *placement.State, name string) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "there is no node %q%s", name, SimilarNode(s, name, 0))
}

// Suggestions compare with every name, so only the first few faults of a request
// get one, and only in a cluster where that is quick.
const (
	maxSuggestions     = 3
	maxNamesToConsider = 10_000
)

// SimilarNode returns a suggestion to add to a message about a missing node, or "".
func SimilarNode(s *placement.State, name string, earlierFaults int) string {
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

// SimilarProfile is SimilarNode for a profile.
func SimilarProfile(s *placement.State, name string) string {
	var names []string
	for p := range s.Profiles("") {
		if names = append(names, p.Object.GetName()); len(names) > 100 {
			return ""
		}
	}
	return suggest.DidYouMean(name, names)
}
