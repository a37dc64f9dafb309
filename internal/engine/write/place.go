package write

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/placement/model"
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
		var warnings view.Warnings
		var pods []*v1.Pod
		var err error
		var outcome v1.PlaceResponse_Search
		switch {
		case r.GetTogether():
			pods, outcome, err = w.placeTogether(job, &warnings)
		case r.GetReplaces() != nil:
			pods, err = w.replace(job, r.GetReplaces(), r.GetKeep(), &warnings)
		default:
			pods, _, err = w.place(job, &warnings)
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
	// Unconditional ignores the revisions that objects carry.
	Unconditional bool
	// applied has the groups of the same request.
	applied map[view.GroupName]bool
}

// place stores the pods that are new and answers for all of them. It also
// returns a change for each pod that it updated.
func (w *Writer) place(job placeJob, warnings *view.Warnings) (answers []*v1.Pod, changes []*v1.Change, err error) {
	s := w.state
	if job.pods, err = request.Resolve(s, job.pods); err != nil {
		return nil, nil, err
	}
	classified, err := classify(s, job, warnings)
	if err != nil {
		return nil, nil, err
	}
	if err := w.updatePods(classified.updates, warnings); err != nil {
		return nil, nil, err
	}
	for _, u := range classified.updates {
		changes = append(changes, &v1.Change{
			Kind: kindPod, Namespace: u.old.Namespace, Name: u.old.Name, Action: v1.Change_ACTION_UPDATED, Detail: u.describeRemovals(),
		})
	}
	w.rememberNodes(job.pods)
	if err := w.adopt(classified.adopted); err != nil {
		return nil, nil, err
	}
	if err := w.makeRoomFor(namedPodsOf(job, classified)); err != nil {
		return nil, nil, err
	}
	// Pods that join a group come before it makes any, or it would take their names.
	for _, c := range classified.joining {
		if err := w.meter.Request.Check(); err != nil {
			return nil, nil, err
		}
		w.loop.Queue.Admit(c.Pod, !job.noQueue)
	}
	placed := make([]*placement.Pod, len(job.pods))
	for i, c := range classified.newcomers {
		if err := w.meter.Request.Check(); err != nil {
			return nil, nil, err
		}
		if i == 0 || c.Spec.Priority() != classified.newcomers[i-1].Spec.Priority() {
			w.loop.Run(c.Spec.Priority())
		}
		// A group that has just reacted may have given a pod this name.
		if w.loop.Groups.Acted() && s.Pod(c.Namespace, c.Name) != nil {
			return nil, nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS,
				differs(c, "in group "+s.Pod(c.Namespace, c.Name).Group))
		}
		placed[c.Index] = w.loop.Queue.Admit(c.Pod, !job.noQueue)
	}
	// Later pods of the request may have made room for earlier ones.
	w.loop.Run(reconcile.AnyPriority)
	advisePods(warnings, w.explainer, slices.Concat(classified.adopted, classified.newcomers))
	return w.answer(job, classified.existed, placed), changes, nil
}

// answer reports on a job's pods, and takes back those that were not to wait.
// placed spares looking up the pods that have not changed since they were stored.
func (w *Writer) answer(job placeJob, existed []bool, placed []*placement.Pod) []*v1.Pod {
	answers := make([]*v1.Pod, len(job.pods))
	var refused []*placement.Pod
	wording := meter.ForWording(w.state.Work)
	for i, c := range job.pods {
		p := placed[i]
		if p == nil || !p.Stored() {
			p = w.state.Pod(c.Namespace, c.Name)
		}
		if p == nil {
			answers[i] = view.PodMessage(&c.Pod, &v1.PodStatus{Group: c.Group, Reason: "it was replaced, or is more than its group asks for"})
			continue
		}
		answers[i] = view.PodWithin(w.explainer, p, wording)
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
	for _, c := range pods {
		if err := w.meter.Request.Check(); err != nil {
			return err
		}
		p := c.Pod
		if !w.state.Nodes.CanCount(c.Pin, c.Spec) {
			return uncountable(fmt.Sprintf("pods[%d].spec", c.Index), c.Pin)
		}
		if p.Node = c.Pin; c.Group != "" {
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
	return apierror.Fields(v1.ErrorReason_ERROR_REASON_INVALID, apierror.Violation{
		Field:       spec + ".requests",
		Description: fmt.Sprintf("would take the total on node %q past what can be counted; use larger units", node),
	})
}

// advisePods warns of what looks like a mistake in a request's new pods.
func advisePods(warnings *view.Warnings, e explain.Explainer, pods []*request.Pod) {
	s := e.State
	var last *model.Spec
	wording := meter.ForWording(s.Work)
	for _, c := range pods {
		if warnings.Overflowed() || wording.Spent() {
			return
		}
		field := func() string { return fmt.Sprintf("pods[%d]", c.Index) }
		if c.Spec.Shared() != last {
			if advice := explain.AdvisePod(s, &c.Pod); advice != nil {
				warnings.Advise(field()+".spec", advice)
			}
			last = c.Spec.Shared()
		}
		if c.Pin != "" && s.Node(c.Pin) == nil {
			warnings.Add(field()+".node", func() string {
				return fmt.Sprintf("node %q is not registered%s", c.Pin, request.SimilarNode(s, c.Pin, warnings.Len()))
			})
		}
		if !c.Adopted {
			continue
		}
		if p := s.Pod(c.Namespace, c.Name); p != nil && p.Node != "" && s.Scheduler.Violations(p, placement.Invariants) != nil {
			warnings.Add(field(), func() string { return "adopted on " + view.OnNodeWhich(e, p) })
		}
	}
}
