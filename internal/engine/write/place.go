package write

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func place(c *request.Compiler, r *v1.PlaceRequest) Op {
	if len(r.GetPods()) == 0 {
		c.Field("pods").Fail("is required: give at least one pod")
	}
	job := placeJob{pods: c.DistinctPods(r.GetPods()), noQueue: r.GetNoQueue(), dryRun: r.GetDryRun()}
	checkReplacement(c, r)
	checkGang(c, r)
	op := newOp(func(w *Writer) (*v1.PlaceResponse, error) {
		if err := w.checkPriorities(nil, "pods", job.pods); err != nil {
			return nil, err
		}
		var warnings view.Warnings
		var pods []*v1.Pod
		var err error
		var outcome v1.PlaceResponse_Search
		if job.noQueue {
			w.loop.HoldNothing()
		}
		switch {
		case r.GetTogether():
			pods, outcome, err = w.placeTogether(job, &warnings)
		case r.GetReplaces() != nil:
			pods, err = w.replace(job, r.GetReplaces(), r.GetKeep(), &warnings)
		default:
			pods, err = w.place(job, &warnings)
		}
		return &v1.PlaceResponse{Pods: pods, Search: outcome, Warnings: warnings.List()}, err
	})
	op.Pods, op.AddsPods = job.pods, true
	return op
}

// A placeJob is the pods of a Place or an Apply.
type placeJob struct {
	pods            []*request.Pod
	noQueue, dryRun bool
	// updates lets a pod that exists be changed, with or without force.
	updates, force bool
	// arranges says to search among the new pods, rather than let one of them wait.
	arranges bool
	// Unconditional ignores the revisions that objects carry.
	Unconditional bool
	// applied has the groups of the same request.
	applied map[view.GroupName]bool
}

// storedPods is what has become of a job's pods, for answer.
type storedPods struct {
	existed []bool
	placed  []*placement.Pod
	// changes has one for each pod that was updated.
	changes []*v1.Change
}

// place stores the pods that are new and answers for all of them.
func (w *Writer) place(job placeJob, warnings *view.Warnings) ([]*v1.Pod, error) {
	stored, err := w.storePods(job, warnings)
	if err != nil {
		return nil, err
	}
	return w.answer(job, stored.existed, stored.placed), nil
}

func (w *Writer) storePods(job placeJob, warnings *view.Warnings) (*storedPods, error) {
	s := w.state
	classified, err := job.classify(s, warnings)
	if err != nil {
		return nil, err
	}
	if err := w.updatePods(classified.updates, warnings); err != nil {
		return nil, err
	}
	var changes []*v1.Change
	for _, u := range classified.updates {
		changes = append(changes, &v1.Change{
			Kind: view.KindPod, Namespace: u.old.Namespace, Name: u.old.Name, Action: v1.Change_ACTION_UPDATED, Detail: u.describeRemovals(),
		})
	}
	w.rememberNodes(job.pods)
	if err := w.adopt(classified.adopted); err != nil {
		return nil, err
	}
	if err := w.makeRoomFor(namedPodsOf(job, classified)); err != nil {
		return nil, err
	}
	// Pods that join a group come before it makes any, or it would take their names.
	for _, given := range classified.joining {
		w.loop.Queue.Admit(given.Pod, !job.noQueue)
	}
	placed := make([]*placement.Pod, len(job.pods))
	for i, given := range classified.newcomers {
		if i == 0 || given.Spec.Priority() != classified.newcomers[i-1].Spec.Priority() {
			w.loop.Run(given.Spec.Priority())
			w.loop.Queue.Expect(func(yield func(string) bool) {
				for _, next := range classified.newcomers[i:] {
					if next.Spec.Priority() != given.Spec.Priority() || !yield(next.Namespace) {
						return
					}
				}
			})
		}
		// A group that has just reacted may have given a pod this name.
		if w.loop.Groups.Acted() && s.Pod(given.Namespace, given.Name) != nil {
			return nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS,
				differs(given, "in group "+s.Pod(given.Namespace, given.Name).Group))
		}
		placed[given.Index] = w.loop.Queue.Admit(given.Pod, !job.noQueue)
		if err := w.loop.Queue.CheckTurn(); err != nil {
			return nil, err
		}
	}
	// Later pods of the request may have made room for earlier ones.
	if w.loop.Run(reconcile.AnyPriority); job.arranges {
		w.loop.ArrangeNewPods(pinsOf(classified.joining))
	}
	advisePods(warnings, w.explainer, slices.Concat(classified.adopted, classified.newcomers))
	return &storedPods{classified.existed, placed, changes}, nil
}

// pinsOf returns the nodes that some pods are pinned to. A group's pod forgets its own once it is placed.
func pinsOf(pods []*request.Pod) reconcile.Pins {
	pins := reconcile.Pins{}
	for _, given := range pods {
		pins[[2]string{given.Namespace, given.Name}] = given.Pin
	}
	return pins
}

// answer reports on a job's pods, and takes back those that were not to wait.
// placed may have the pods as they were stored, which saves looking them up.
func (w *Writer) answer(job placeJob, existed []bool, placed []*placement.Pod) []*v1.Pod {
	answers := make([]*v1.Pod, len(job.pods))
	var refused []*placement.Pod
	for i, given := range job.pods {
		p := placed[i]
		if p == nil || !p.Stored() {
			p = w.state.Pod(given.Namespace, given.Name)
		}
		if p == nil {
			answers[i] = view.PodMessage(&given.Pod, &v1.PodStatus{Group: given.Group, Reason: "it was replaced, or is more than its group asks for"})
			continue
		}
		answers[i] = view.Pod(w.explainer, p)
		status := answers[i].GetStatus()
		status.Existed = existed[i]
		isRefused := job.noQueue && p.Node == "" && !existed[i]
		if isRefused {
			refused = append(refused, p)
		}
		if isRefused || job.dryRun && !existed[i] {
			status.Uid, status.Revision = "", 0
		}
	}
	for _, p := range refused {
		w.gate.Remove(p, disrupt.Released)
	}
	return answers
}

// adopt records pods where they already run.
func (w *Writer) adopt(pods []*request.Pod) error {
	for _, given := range pods {
		p := given.Pod
		if !w.state.Nodes.CanCount(given.Pin, given.Spec) {
			return uncountable(fmt.Sprintf("pods[%d].spec", given.Index), given.Pin)
		}
		if p.Node = given.Pin; given.Group != "" {
			// From here on the group decides where the pod goes.
			p.Pin = ""
		}
		if old := w.state.Pod(p.Namespace, p.Name); old != nil {
			w.gate.Change(old, p, disrupt.Adopted)
		} else {
			w.gate.Put(p)
		}
	}
	return nil
}

func uncountable(spec, node string) error {
	return request.Refuse(v1.ErrorReason_ERROR_REASON_INVALID, spec+".requests",
		"would take the total on node %q past what can be counted; use larger units", node)
}

// advisePods warns of what looks like a mistake in a request's new pods.
func advisePods(warnings *view.Warnings, e explain.Explainer, pods []*request.Pod) {
	var last *model.Spec
	for _, given := range pods {
		isNewSpec := given.Spec.Shared() != last
		if last = given.Spec.Shared(); !isNewSpec && given.Pin == "" {
			continue
		}
		if warnings.Overflowed() || !warnings.Look(e.State, func() { advisePod(warnings, e, given, isNewSpec) }) {
			return
		}
	}
}

func advisePod(warnings *view.Warnings, e explain.Explainer, given *request.Pod, withSpec bool) {
	s, field := e.State, func() string { return fmt.Sprintf("pods[%d]", given.Index) }
	if withSpec {
		if advice := explain.AdvisePod(s, &given.Pod); advice != nil {
			warnings.Advise(field()+".spec", advice)
		}
	}
	if given.Pin != "" && s.Node(given.Pin) == nil {
		warnings.Add(field()+".node", func() string {
			return fmt.Sprintf("node %q is not registered%s", given.Pin, request.SimilarNode(s, given.Pin, warnings.Len()))
		})
	}
	if !given.Adopted {
		return
	}
	if p := s.Pod(given.Namespace, given.Name); p != nil && p.Node != "" && s.Scheduler.Violations(p, placement.Invariants) != nil {
		warnings.Add(field(), func() string { return "adopted on " + view.OnNodeWhich(e, p) })
	}
}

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
		if validate.SetMember(f.Field("spec"), pod.GetSpec(), r.GetPods()[0].GetSpec()); c.Faults() > faults {
			return
		}
	}
}

// placeTogether is place for a job whose new pods form a gang. They wait in the queue
// as one, if only until their turn in the same request.
func (w *Writer) placeTogether(job placeJob, warnings *view.Warnings) (answers []*v1.Pod, outcome v1.PlaceResponse_Search, err error) {
	s := w.state
	classified, err := job.classify(s, warnings)
	if err != nil {
		return nil, 0, err
	}
	if given, waiting := firstPending(s, job.pods); waiting != nil && len(classified.newcomers) > 0 {
		return nil, 0, apierror.Fields(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS, differs(given, "and waits outside this set"))
	}
	gang := s.LastID() + 1
	for _, given := range classified.newcomers {
		member := given.Pod
		member.Gang = gang
		w.loop.Queue.AdmitToGang(member)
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
	for _, given := range pods {
		if p := s.Pod(given.Namespace, given.Name); p != nil && p.Node == "" {
			return given, p
		}
	}
	return nil, nil
}
