package engine

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (p *preparation) place(r *v1.PlaceRequest) *Op {
	if len(r.GetPods()) == 0 {
		p.Field("pods").Fail("is required: give at least one pod")
	}
	job := placeJob{pods: p.distinctCandidates(r.GetPods()), noQueue: r.GetNoQueue(), dryRun: r.GetDryRun()}
	p.replacement(r)
	p.set(r)
	op := writing(func(b *Batch) (*v1.PlaceResponse, error) {
		var w warnings
		var pods []*v1.Pod
		var err error
		var search v1.PlaceResponse_Search
		switch {
		case r.GetTogether():
			pods, search, err = b.placeTogether(job, &w)
		case r.GetReplaces() != nil:
			pods, err = b.replace(job, r.GetReplaces(), r.GetKeep(), &w)
		default:
			pods, _, err = b.place(job, &w)
		}
		return &v1.PlaceResponse{Pods: pods, Search: search, Warnings: w.list()}, err
	})
	op.pods, op.asks = job.pods, true
	return op
}

// A placeJob is the pods of a Place or an Apply.
type placeJob struct {
	pods            []*candidate
	noQueue, dryRun bool
	// updates lets a pod that exists be changed, with or without force.
	updates, force bool
	// unconditional ignores the revisions that objects carry.
	unconditional bool
	// applied has the groups of the same request.
	applied map[groupName]bool
}

// place stores the pods that are new and answers for all of them. It also
// returns a change for each pod that it updated.
func (b *Batch) place(job placeJob, w *warnings) (answers []*v1.Pod, changes []*v1.Change, err error) {
	s := b.state
	if job.pods, err = resolve(s, job.pods); err != nil {
		return nil, nil, err
	}
	sorted, err := sortOut(s, job, w)
	if err != nil {
		return nil, nil, err
	}
	if err := b.updatePods(sorted.updates, w); err != nil {
		return nil, nil, err
	}
	for _, u := range sorted.updates {
		changes = append(changes, &v1.Change{
			Kind: kindPod, Namespace: u.old.Namespace, Name: u.old.Name, Action: v1.Change_ACTION_UPDATED, Detail: u.describeRemovals(),
		})
	}
	b.rememberNodes(job.pods)
	if err := b.adopt(sorted.adopted); err != nil {
		return nil, nil, err
	}
	if err := b.makeRoomFor(rollsOf(job, sorted)); err != nil {
		return nil, nil, err
	}
	// Pods that join a group come before it makes any, or it would take their names.
	for _, c := range sorted.joining {
		if err := b.allowance.check(); err != nil {
			return nil, nil, err
		}
		b.admit(c.Pod, !job.noQueue)
	}
	placed := make([]*placement.Pod, len(job.pods))
	for i, c := range sorted.newcomers {
		if err := b.allowance.check(); err != nil {
			return nil, nil, err
		}
		if i == 0 || c.Spec.Priority() != sorted.newcomers[i-1].Spec.Priority() {
			b.advance(c.Spec.Priority())
		}
		// A group that has just reacted may have given a pod this name.
		if b.replaced != nil && s.Pod(c.Namespace, c.Name) != nil {
			return nil, nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS,
				differs(c, "in group "+s.Pod(c.Namespace, c.Name).Group))
		}
		placed[c.index] = b.admit(c.Pod, !job.noQueue)
	}
	// Later pods of the request may have made room for earlier ones.
	b.advance(anyPriority)
	w.advisePods(b.explainer, slices.Concat(sorted.adopted, sorted.newcomers))
	return b.answer(job, sorted.existed, placed), changes, nil
}

// answer reports on a job's pods, and takes back those that were not to wait.
// placed spares looking up the pods that have not changed since they were stored.
func (b *Batch) answer(job placeJob, existed []bool, placed []*placement.Pod) []*v1.Pod {
	answers := make([]*v1.Pod, len(job.pods))
	var refused []*placement.Pod
	wording := allowanceOf(b.state)
	for i, c := range job.pods {
		p := placed[i]
		if p == nil || !p.Stored() {
			p = b.state.Pod(c.Namespace, c.Name)
		}
		if p == nil {
			answers[i] = podMessage(&c.Pod, &v1.PodStatus{Group: c.Group, Reason: "it was replaced, or is more than its group asks for"})
			continue
		}
		answers[i] = wording.podView(b.explainer, p)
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
		b.tx.DeletePod(p)
	}
	return answers
}

// adopt records pods where they already run.
func (b *Batch) adopt(candidates []*candidate) error {
	for _, c := range candidates {
		if err := b.allowance.check(); err != nil {
			return err
		}
		p := c.Pod
		if !b.state.Nodes.CanCount(c.Pin, c.Spec) {
			return uncountable(fmt.Sprintf("pods[%d].spec", c.index), c.Pin)
		}
		if p.Node = c.Pin; c.Group != "" {
			// From here on the group decides where the pod goes.
			p.Pin = ""
		}
		b.tx.PutPod(p)
	}
	return nil
}

func uncountable(spec, node string) error {
	return apierror.Fields(v1.ErrorReason_ERROR_REASON_INVALID, apierror.Violation{
		Field:       spec + ".requests",
		Description: fmt.Sprintf("would take the total on node %q past what can be counted; use larger units", node),
	})
}
