package write

import (
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// deleteCondition compiles a request's if_matching.
func deleteCondition(c *request.Compiler, r *v1.DeleteRequest) selector.Selector {
	f := c.Field("ifMatching")
	if r.GetIfMatching() != "" && len(r.GetProfiles()) > 0 {
		f.Fail("cannot be combined with profiles, which have no labels")
	}
	if len(r.GetNodes())+len(r.GetNamespaces()) > 0 {
		return validate.NodeSelector(f, r.GetIfMatching())
	}
	return validate.PodSelector(f, r.GetIfMatching())
}

// checkMatching refuses to delete what a list would no longer select. What is gone is no obstacle.
func checkMatching(s *placement.State, r *v1.DeleteRequest, wanted selector.Selector) error {
	if r.GetIfMatching() == "" {
		return nil
	}
	var changed validate.Report
	refuse := func(list string, i int, kind, name string) {
		if changed.Faults() < view.MaxWarnings {
			changed.Field(list).Index(i).Fail("%s %s no longer matches the selector", kind, name)
		}
	}
	matches := func(labels *selector.Labels) bool {
		s.Work.Charge(wanted.CostOn(labels))
		return wanted.Matches(labels)
	}
	for i, ref := range r.GetPods() {
		if p := s.Pod(request.NamespaceOf(ref), ref.GetName()); p != nil && !s.Pods.Matches(wanted, p) {
			refuse("pods", i, "pod", view.Qualified(p.Namespace, p.Name))
		}
	}
	for i, ref := range r.GetGroups() {
		if g := s.Group(request.NamespaceOf(ref), ref.GetName()); g != nil && !matches(g.Labels(s.NamespaceLabels(g.Namespace))) {
			refuse("groups", i, "group", view.Qualified(g.Namespace, g.Name))
		}
	}
	for i, name := range r.GetNodes() {
		if n := s.Node(name); n != nil && !s.Nodes.Matches(wanted, n) {
			refuse("nodes", i, "node", name)
		}
	}
	for i, name := range r.GetNamespaces() {
		if n := s.Namespace(name); n != nil && !matches(&selector.Labels{Name: name, Own: n.Object.GetLabels()}) {
			refuse("namespaces", i, "namespace", name)
		}
	}
	return changed.ErrAs(v1.ErrorReason_ERROR_REASON_STALE_REVISION)
}
