package engine

import (
	"fmt"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (p *preparation) replacement(r *v1.PlaceRequest) {
	ref := r.GetReplaces()
	if ref == nil {
		if r.GetKeep() {
			p.Field("keep").Fail("needs replaces: say which pod to keep")
		}
		return
	}
	f := p.Field("replaces")
	if validate.PodRef(f, ref); len(r.GetPods()) != 1 {
		f.Fail("needs exactly one pod to take its place, not %d", len(r.GetPods()))
		return
	}
	switch pod := r.GetPods()[0]; {
	case pod.GetAdopt() || pod.GetGroup() != "":
		f.Fail("cannot be combined with adopt or group")
	case r.GetKeep() && pod.GetName() == ref.GetName() && namespaceOf(pod) == namespaceOf(ref):
		p.Field("keep").Fail("needs another name for the copy, since both pods are to exist")
	}
}

// replace places the job's one pod with another out of its way.
func (b *Batch) replace(job placeJob, ref *v1.PodRef, keep bool, w *warnings) ([]*v1.Pod, error) {
	c := *job.pods[0]
	job.pods = []*candidate{&c}
	existing := b.state.Pod(c.Namespace, c.Name)
	old := b.state.Pod(namespaceOf(ref), ref.GetName())
	// A repeat finds its own result, and gets the standing answer.
	if existing != nil && (existing != old || job.difference(existing, &c).text == "") {
		answers, _, err := b.place(job, w)
		return answers, err
	}

	refuse := func(reason v1.ErrorReason, format string, args ...any) ([]*v1.Pod, error) {
		return nil, apierror.Fields(reason, apierror.Violation{Field: "replaces", Description: fmt.Sprintf(format, args...)})
	}
	switch {
	case old == nil:
		w.add("replaces", func() string { return fmt.Sprintf("there is no pod %q, so nothing is replaced", ref.GetName()) })
	case ref.GetUid() != "" && ref.GetUid() != uid(old):
		return refuse(v1.ErrorReason_ERROR_REASON_UID_DIFFERS, "%s", otherUID(old))
	case old.Group != "":
		return refuse(v1.ErrorReason_ERROR_REASON_INVALID, "%s", ownedByGroup(old))
	case b.state.Pods.Replacer(old) != nil:
		return refuse(v1.ErrorReason_ERROR_REASON_IN_USE,
			"pod %q is already being replaced by %s; release one of them first", old.Name, nameOfPod(b.explainer, b.state.Pods.Replacer(old)))
	case old == existing:
		return b.replaceItself(job, old, w)
	default:
		c.Replaces = &storagev1.Replacement{Id: old.ID, Namespace: old.Namespace, Name: old.Name, Keep: keep}
	}
	answers, _, err := b.place(job, w)
	return answers, err
}

// replaceItself cannot queue the new pod, since the old one has its name.
func (b *Batch) replaceItself(job placeJob, old *placement.Pod, w *warnings) ([]*v1.Pod, error) {
	c := job.pods[0]
	if _, err := resolve(b.state, job.pods); err != nil {
		return nil, err
	}
	w.advisePods(b.explainer, job.pods)
	node := b.state.Scheduler.ChooseInsteadOf(&c.Pod, old)
	if node == "" {
		return []*v1.Pod{podMessage(&c.Pod, &v1.PodStatus{Reason: b.explainer.Reason(&c.Pod)})}, nil
	}
	b.tx.DeletePod(old)
	return b.answer(job, []bool{false}, []*placement.Pod{b.putOn(c.Pod, node)}), nil
}
