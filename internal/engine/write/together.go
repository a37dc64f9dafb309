package write

import (
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func checkGang(c *request.Compiler, r *v1.PlaceRequest) {
	if !r.GetTogether() {
		return
	}
	if r.GetReplaces() != nil {
		c.Field("together").Fail("cannot be combined with replaces")
	}
	for i, pod := range r.GetPods() {
		f, faults := c.Field("pods").Index(i), c.Faults()
		if pod.GetAdopt() {
			f.Field("adopt").Fail("cannot be combined with together; adopt the pod first")
		}
		if pod.GetGroup() != "" {
			f.Field("group").Fail("cannot be combined with together; set together on the group")
		}
		if validate.SetMember(f.Field("spec"), pod.GetSpec()); c.Faults() > faults {
			return
		}
	}
}

// placeTogether is place for a job whose new pods form a gang. They wait in the queue
// as one, if only until their turn in the same request.
func (w *Writer) placeTogether(job placeJob, warnings *view.Warnings) (answers []*v1.Pod, outcome v1.PlaceResponse_Search, err error) {
	s := w.state
	if job.pods, err = request.Resolve(s, job.pods); err != nil {
		return nil, 0, err
	}
	classified, err := classify(s, job, warnings)
	if err != nil {
		return nil, 0, err
	}
	if c, waiting := firstPending(s, job.pods); waiting != nil && len(classified.newcomers) > 0 {
		return nil, 0, apierror.Fields(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS, differs(c, "and waits outside this set"))
	}
	gang := s.LastID() + 1
	for _, c := range classified.newcomers {
		member := c.Pod
		member.Gang = gang
		w.gate.Put(member)
	}
	w.loop.Run(reconcile.AnyPriority)

	outcome = v1.PlaceResponse_SEARCH_FOUND
	if _, waiting := firstPending(s, job.pods); waiting != nil {
		outcome = s.Queue.GangResult(waiting.Gang).Search
	}
	advisePods(warnings, w.explainer, classified.newcomers)
	return w.answer(job, classified.existed, make([]*placement.Pod, len(job.pods))), outcome, nil
}

func firstPending(s *placement.State, pods []*request.Pod) (*request.Pod, *placement.Pod) {
	for _, c := range pods {
		if p := s.Pod(c.Namespace, c.Name); p != nil && p.Node == "" {
			return c, p
		}
	}
	return nil, nil
}
