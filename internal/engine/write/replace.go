package write

import (
	"fmt"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func checkReplacement(c *request.Compiler, r *v1.PlaceRequest) {
	ref := r.GetReplaces()
	if ref == nil {
		if r.GetKeep() {
			c.Field("keep").Fail("needs replaces: say which pod to keep")
		}
		return
	}
	f := c.Field("replaces")
	if validate.Ref(f, ref); len(r.GetPods()) != 1 {
		f.Fail("needs exactly one pod to take its place, not %d", len(r.GetPods()))
		return
	}
	switch pod := r.GetPods()[0]; {
	case pod.GetAdopt() || pod.GetGroup() != "":
		f.Fail("cannot be combined with adopt or group")
	case r.GetKeep() && pod.GetName() == ref.GetName() && request.NamespaceOf(pod) == request.NamespaceOf(ref):
		c.Field("keep").Fail("needs another name for the copy, since both pods are to exist")
	}
}

// replace places the job's one pod with another out of its way.
func (w *Writer) replace(job placeJob, ref *v1.PodRef, keep bool, warnings *view.Warnings) ([]*v1.Pod, error) {
	given := *job.pods[0]
	job.pods = []*request.Pod{&given}
	existing := w.state.Pod(given.Namespace, given.Name)
	old := w.state.Pod(request.NamespaceOf(ref), ref.GetName())
	// A repeat finds its own result, and is answered with that.
	if existing != nil && (existing != old || job.difference(existing, &given).text == "") {
		answers, err := w.place(job, warnings)
		return answers, err
	}

	switch {
	case old == nil:
		warnings.Add("replaces", func() string { return fmt.Sprintf("there is no pod %q, so nothing is replaced", ref.GetName()) })
	case !request.HasUID(old, ref.GetUid()):
		return nil, request.Refuse(v1.ErrorReason_ERROR_REASON_UID_DIFFERS, "replaces", "%s", request.OtherUID(old))
	case old.Group != "":
		return nil, request.Refuse(v1.ErrorReason_ERROR_REASON_INVALID, "replaces", "%s", ownedByGroup(old))
	case w.state.Pods.Replacer(old) != nil:
		return nil, request.Refuse(v1.ErrorReason_ERROR_REASON_IN_USE, "replaces",
			"pod %q is already being replaced by %s; release one of them first", old.Name, view.Name(w.explainer, w.state.Pods.Replacer(old)))
	case old == existing:
		return w.replaceItself(job, old, warnings)
	default:
		given.Replaces = &storagev1.Replacement{Id: old.ID, Namespace: old.Namespace, Name: old.Name, Keep: keep}
	}
	answers, err := w.place(job, warnings)
	return answers, err
}

// replaceItself cannot queue the new pod, since the old one has its name.
func (w *Writer) replaceItself(job placeJob, old *placement.Pod, warnings *view.Warnings) ([]*v1.Pod, error) {
	given := job.pods[0]
	if _, err := request.Resolve(w.state, job.pods); err != nil {
		return nil, err
	}
	advisePods(warnings, w.explainer, job.pods)
	node := w.state.Scheduler.ChooseInsteadOf(&given.Pod, old)
	if node == "" {
		return []*v1.Pod{view.PodMessage(&given.Pod, &v1.PodStatus{Reason: w.explainer.Reason(&given.Pod)})}, nil
	}
	w.loop.Queue.NoteTaking(&given.Pod, node)
	w.gate.Remove(old, disrupt.Replaced)
	return w.answer(job, []bool{false}, []*placement.Pod{w.gate.Bind(given.Pod, node)}), nil
}
