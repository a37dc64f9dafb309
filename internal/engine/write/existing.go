package write

import (
	"fmt"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// classifiedPods is a job's pods by what is to be done with them.
type classifiedPods struct {
	existed                     []bool
	updates                     []podUpdate
	adopted, joining, newcomers []*request.Pod // the last in the order of their turns
}

// classify resolves a job's pods, and compares them with the stored ones. Each difference
// is either to be stored or fails the job.
func (job *placeJob) classify(s *placement.State, warnings *view.Warnings) (classified classifiedPods, err error) {
	if job.pods, err = request.Resolve(s, job.pods); err != nil {
		return classified, err
	}
	classified.existed = make([]bool, len(job.pods))
	var differing []apierror.Violation
	conditions := conditions{waived: job.Unconditional}
	for i, given := range job.pods {
		p := s.Pod(given.Namespace, given.Name)
		classified.existed[i] = p != nil
		difference, lostEdit := job.difference(p, given), ""
		adopted := given.Adopted && (p == nil || p.Node != given.Pin || p.Group != given.Group)
		if p != nil && !adopted && p.Group == given.Group {
			lostEdit = job.lostEdit(p, given, warnings)
		}
		if job.updates && p != nil && (adopted || difference.text != "" || lostEdit != "") {
			conditions.check(revisionField("pods", given.Index), given.IfRevision, p.Revision)
		}
		switch {
		case difference.text != "" && (difference.updated == nil || !job.updates):
			differing = append(differing, differs(given, difference.text))
		case lostEdit != "":
			differing = append(differing, apierror.Violation{Field: fmt.Sprintf("pods[%d].spec", given.Index), Description: lostEdit})
		case difference.updated != nil && !adopted:
			classified.updates = append(classified.updates, podUpdate{
				field: fmt.Sprintf("pods[%d].%s", given.Index, difference.field), old: p, next: *difference.updated, force: job.force || given.Adopted,
			})
		}
		switch {
		case adopted:
			classified.adopted = append(classified.adopted, given)
		case p == nil && given.Group != "":
			classified.joining = append(classified.joining, given)
		case p == nil:
			classified.newcomers = append(classified.newcomers, given)
		}
	}
	if err := conditions.err(); err != nil {
		return classified, err
	}
	if differing != nil {
		return classified, apierror.Fields(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS, differing...)
	}
	// Within a priority, pinned pods go first, or pods that have a choice could take their
	// one node.
	slices.SortStableFunc(classified.newcomers, func(a, b *request.Pod) int {
		x, y := a.QueueKey(), b.QueueKey()
		x.Constrained, y.Constrained = a.Pin != "", b.Pin != ""
		return placement.CompareWaiting(x, y)
	})
	return classified, nil
}

func differs(given *request.Pod, difference string) apierror.Violation {
	return apierror.Violation{
		Field:       fmt.Sprintf("pods[%d]", given.Index),
		Description: fmt.Sprintf("a pod named %q already exists %s; release it first, or use another name", given.Name, difference),
	}
}

// A difference is how a stored pod is not what a request asks for.
type difference struct {
	// text completes "it already exists ...", and is empty if they do not differ.
	text string
	// updated is the pod as asked for, if an update of field can make it so.
	updated *placement.Pod
	field   string
}

const otherOwn = "with other labels or nodes of its own"

// difference compares a stored pod, which may be nil, with the one that the job gives.
func (job *placeJob) difference(p *placement.Pod, given *request.Pod) difference {
	switch {
	case p == nil:
		return difference{}
	case p.Group != given.Group:
		return job.groupDifference(p, given)
	case p.Group != "":
		return memberDifference(p, given)
	case p.Node != "" && given.Pin != "" && given.Pin != p.Node && (!given.Adopted || !job.force):
		return difference{text: "on node " + p.Node}
	}
	// A repeated Place only asks where the pod is, so a placed pod's pin is not compared.
	return bareDifference(p, given, job.updates || given.IfRevision != 0 || p.Node == "")
}

// groupDifference lets a pod change its group only as a later dump of a cluster would: the
// request has the group too, and takes a placed pod from it only by adoption.
func (job *placeJob) groupDifference(p *placement.Pod, given *request.Pod) difference {
	d := difference{text: "in group " + p.Group, field: "group"}
	if p.Group == "" {
		d.text = "outside that group"
	}
	hasOldGroup := job.applied[view.GroupOf(p)]
	if given.Adopted && (p.Group == "" || job.force || hasOldGroup) {
		return difference{}
	}
	joins := p.Group == "" && job.applied[view.GroupOf(&given.Pod)]
	leaves := hasOldGroup && !reconcile.HasNode(p)
	if (joins || leaves) && (p.Node == "" || given.Pin == "") {
		d.updated = given.Detached()
		d.updated.Node = p.Node
	}
	return d
}

func bareDifference(p *placement.Pod, given *request.Pod, withPin bool) (d difference) {
	next := p.Detached()
	// The node of an adopted pod only says where it ran.
	pin := p.Pin
	if p.Adopted {
		pin = ""
	}
	if withPin && !given.Adopted && given.Pin != pin {
		next.Pin, next.Adopted = given.Pin, false
		if d = (difference{"without a pin", next, "node"}); pin != "" {
			d.text = "pinned to " + pin
		}
	}
	if field := request.SpecDifference(p.Spec, given.Spec); field != "" {
		next.Spec, d = given.Spec, difference{"with different " + field, next, "spec"}
	} else if !p.Spec.Own().Equal(given.Own) {
		next.Spec, d = given.Spec, difference{otherOwn, next, "own"}
	}
	return d
}

// memberDifference leaves the spec out: the group decides that, and an
// adoption decides the node.
func memberDifference(p *placement.Pod, given *request.Pod) difference {
	switch {
	case !given.Adopted && given.Pin != "" && p.Node != "" && given.Pin != p.Node:
		return difference{text: "on node " + p.Node}
	case !given.Adopted && given.Pin != "" && p.Node == "" && p.Pin == "":
		return difference{text: "without a pin"}
	case !given.Adopted && p.Pin != "" && given.Pin != p.Pin && (given.Pin != "" || given.IfRevision != 0):
		return difference{text: "and waits for " + p.Pin}
	case p.Adopted && p.Spec.For(p.Name, given.Own).OwnUnder(given.Spec) != given.Own && !given.Deviates:
		// Left to its group's rollout, it would lose a label that it is given here.
		next := p.Detached()
		next.Spec, next.Basis = given.Spec, given.Basis
		return difference{otherOwn, next, "own"}
	case !p.Spec.Own().Equal(given.Own):
		next := p.Detached()
		next.Spec = p.Spec.For(p.Name, given.Own)
		return difference{otherOwn, next, "own"}
	default:
		return difference{}
	}
}

// editsMember reports whether a request gives a group's pod a spec that is neither the
// one it has nor the group's.
func editsMember(p *placement.Pod, given *request.Pod) bool {
	return p != nil && p.Group != "" && given.Deviates && request.SpecDifference(p.Spec, given.Given) != "" && request.SpecDifference(p.Spec.For(p.Name, given.Own), given.Spec) != ""
}

// lostEdit says what of a given spec could not be stored in its pod, if that is to
// fail the job, and otherwise warns of it.
func (job *placeJob) lostEdit(p *placement.Pod, given *request.Pod, warnings *view.Warnings) string {
	if lost := overriddenLabel(p, given.Given, given.Own); lost != "" {
		return lost
	}
	switch {
	case !job.updates && p.Group == "" && !given.Adopted && !p.Adopted && p.Pin != given.Pin:
		warnings.Advise(fmt.Sprintf("pods[%d]", given.Index), []*v1.Warning{{Field: "node", Message: "placing a pod again does not change its pin; applying it does"}})
		return ""
	case !editsMember(p, given):
		return ""
	case given.IfRevision != 0 || job.updates && !given.Adopted && !job.applied[view.GroupOf(&given.Pod)]:
		return fmt.Sprintf("pod %q has the spec of group %q, so a change to its %s would be lost; change the group, or give the pod labels or nodes under own",
			p.Name, p.Group, request.SpecDifference(p.Spec, given.Given))
	default:
		// This is no edit. A dump has the spec that the pod once had, and so has a repeat of
		// the call that brought it.
		warnings.Advise(fmt.Sprintf("pods[%d]", given.Index), []*v1.Warning{{Field: "spec", Message: "a pod of a group has the group's spec, not this one"}})
		return ""
	}
}

// overriddenLabel describes a label that a spec gives a new value, and that the pod's own
// labels or its name would hide. It returns "" if there is none.
func overriddenLabel(p *placement.Pod, given *model.Spec, own *model.Own) string {
	next := given.For(p.Name, own)
	if next == given {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(given.Object.GetLabels())) {
		has := func(s *model.Spec) bool { return s.Object.GetLabels()[key] == given.Object.GetLabels()[key] }
		if !has(next) && !has(p.Spec) && !has(p.Spec.Shared()) {
			return fmt.Sprintf("the label %q of pod %q is its own, so this change would be lost; change it under own", key, p.Name)
		}
	}
	return ""
}
