package write

import (
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/validate"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A namespace's maxPriority is the one right of a writer that depends on the state, so it is
// judged here and not in package access. A spec above it may be repeated and scaled, since an
// admin or an earlier limit allowed it. It may not be edited, or a writer could put any work in it.

// exceededLimit returns the namespace's maxPriority, if it binds the caller and the spec is above it.
func (w *Writer) exceededLimit(namespace string, spec *model.Spec) (limit int32, exceeded bool) {
	if w.explainer.Audience == nil { // only a writer has one
		return 0, false
	}
	n := w.state.Namespace(namespace)
	if n == nil || n.Object.MaxPriority == nil {
		return 0, false
	}
	return n.Object.GetMaxPriority(), spec.Priority() > n.Object.GetMaxPriority()
}

// checkPriorities judges the request's groups and pods. podList is the field that has the pods.
func (w *Writer) checkPriorities(groups []request.Group, podList string, pods []*request.Pod) error {
	var report validate.Report
	judge := func(list string, i int, namespace string, spec *model.Spec, isStored func() bool) {
		if limit, exceeded := w.exceededLimit(namespace, spec); exceeded && report.Faults() < view.MaxWarnings && !isStored() {
			report.Field(list).Index(i).Field("spec").Field("priority").Fail(
				"is %d, and the maxPriority of namespace %q is %d; lower it, or ask an admin to raise the limit", spec.Priority(), namespace, limit)
		}
	}
	for i, g := range groups {
		judge("groups", i, g.Namespace, g.Spec, func() bool {
			old := w.state.Group(g.Namespace, g.Name)
			return old != nil && !old.Deleting && request.SpecDifference(old.Spec, g.Spec) == ""
		})
	}
	for _, p := range pods {
		if !p.Inherits {
			judge(podList, p.Index, p.Namespace, p.Spec, func() bool { return hasStoredSpec(w.state, p) })
		}
	}
	return report.ErrAs(v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED)
}

// hasStoredSpec reports whether a given pod has the spec of the stored one, or of its group.
func hasStoredSpec(s *placement.State, given *request.Pod) bool {
	same := func(stored *model.Spec, own *model.Own) bool {
		return request.SpecDifference(stored, given.Spec.For(given.Name, own)) == ""
	}
	if p := s.Pod(given.Namespace, given.Name); p != nil && p.Group == given.Group && same(p.Spec, p.Spec.Own()) {
		return true
	}
	g := s.Group(given.Namespace, given.Group)
	return g != nil && same(g.Spec.For(given.Name, given.Own), given.Own)
}

// checkPriorityOfVersion judges a return to one of a group's earlier specs.
func (w *Writer) checkPriorityOfVersion(g *placement.Group, v *storagev1.Version) error {
	spec, err := w.state.Pods.SpecOf(v.GetSpec())
	if err != nil {
		return err
	}
	if limit, exceeded := w.exceededLimit(g.Namespace, spec); exceeded {
		return request.Refuse(v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED, "version",
			"version %d has the priority %d, and the maxPriority of namespace %q is %d; apply its spec with a lower one, or ask an admin to undo",
			v.GetVersion(), spec.Priority(), g.Namespace, limit)
	}
	return nil
}
