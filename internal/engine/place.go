package engine

import (
	"cmp"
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
	p.Field("together").Unsupported(r.GetTogether())
	p.Field("replaces").Unsupported(r.GetReplaces() != nil)
	p.Field("keep").Unsupported(r.GetKeep())
	job := placeJob{pods: p.distinctCandidates(r.GetPods()), noQueue: r.GetNoQueue(), dryRun: r.GetDryRun()}
	op := writing(func(b *Batch) (*v1.PlaceResponse, error) {
		var w warnings
		pods, err := b.place(job, &w)
		return &v1.PlaceResponse{Pods: pods, Warnings: w.list()}, err
	})
	op.pods = job.pods
	return op
}

// A placeJob is the pods of a Place or an Apply.
type placeJob struct {
	pods            []*candidate
	noQueue, dryRun bool
}

// place stores the pods that are new and answers for all of them.
func (b *Batch) place(job placeJob, w *warnings) ([]*v1.Pod, error) {
	s := b.tx.State
	if err := checkReferences(s, job.pods); err != nil {
		return nil, err
	}
	stored, newcomers, err := sortOutExisting(s, job.pods)
	if err != nil {
		return nil, err
	}
	firstNewID := s.LastID() + 1
	for _, c := range newcomers {
		if stored[c.index], err = b.admit(c); err != nil {
			return nil, err
		}
	}
	// Later pods of the request may have made room for earlier ones.
	b.settle(anyPriority)
	w.advisePods(s, newcomers)

	answers := make([]*v1.Pod, len(job.pods))
	var refused []*placement.Pod
	for i, c := range job.pods {
		p := stored[i]
		if p.Node == "" {
			p = s.Pod(c.Namespace, c.Name)
		}
		answers[i] = podView(s, p)
		status := answers[i].GetStatus()
		status.Existed = p.ID < firstNewID
		isRefused := job.noQueue && p.Node == "" && !status.GetExisted()
		if isRefused {
			refused = append(refused, p)
		}
		if isRefused || job.dryRun && !status.GetExisted() {
			status.Uid, status.Revision = "", 0
		}
	}
	for _, p := range refused {
		b.tx.DeletePod(p)
	}
	return answers, nil
}

// sortOutExisting returns the stored pod, if any, for each candidate, and the
// candidates that have to be admitted, in the order of their turns.
func sortOutExisting(s *placement.State, candidates []*candidate) (stored []*placement.Pod, newcomers []*candidate, err error) {
	stored = make([]*placement.Pod, len(candidates))
	var differing []apierror.Violation
	for i, c := range candidates {
		p := s.Pod(c.Namespace, c.Name)
		stored[i] = p
		if difference := podDifference(p, c); difference != "" {
			differing = append(differing, apierror.Violation{
				Field:       fmt.Sprintf("pods[%d]", c.index),
				Description: fmt.Sprintf("pod %q already exists %s; release it first, or use another name", c.Name, difference),
			})
		} else if p == nil || p.Node == "" && c.Adopted {
			newcomers = append(newcomers, c)
		}
	}
	if differing != nil {
		return nil, nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS, differing...)
	}
	slices.SortStableFunc(newcomers, compareTurns)
	return stored, newcomers, nil
}

// podDifference says how a stored pod is not what a candidate asks for, if so.
func podDifference(p *placement.Pod, c *candidate) string {
	if p == nil {
		return ""
	}
	if field := specDifference(p.Spec, c.Spec); field != "" {
		return "with different " + field
	}
	switch {
	case p.Node != "" && c.Pin != "" && c.Pin != p.Node:
		return "on node " + p.Node
	case p.Node != "" || c.Adopted || c.Pin == p.Pin:
		return ""
	case p.Pin != "":
		return "pinned to " + p.Pin
	default:
		return "without a pin"
	}
}

// compareTurns puts facts before wishes, and within a priority lets pinned pods
// take their one node before others, who have a choice, can.
func compareTurns(a, b *candidate) int {
	return cmp.Or(
		trueFirst(a.Adopted, b.Adopted),
		cmp.Compare(b.Spec.Priority(), a.Spec.Priority()),
		trueFirst(a.Pin != "", b.Pin != ""),
	)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

// admit stores a pod: on its node if one takes it, and otherwise in the queue.
func (b *Batch) admit(c *candidate) (*placement.Pod, error) {
	p := c.Pod
	switch {
	case c.Adopted && !b.tx.CanCount(c.Pin, c.Spec):
		return nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_INVALID, apierror.Violation{
			Field:       fmt.Sprintf("pods[%d].spec.requests", c.index),
			Description: fmt.Sprintf("would take the total on node %q past what can be counted; use larger units", c.Pin),
		})
	case c.Adopted:
		p.Node = c.Pin
	case b.settle(c.Spec.Priority()):
		p.Node = b.tx.Choose(&p)
	}
	return b.tx.PutPod(p), nil
}
