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

// classify compares a job's pods with the stored ones. Each difference is either to be
// stored or fails the job.
func classify(s *placement.State, job placeJob, warnings *view.Warnings) (classified classifiedPods, err error) {
	classified.existed = make([]bool, len(job.pods))
	var differing []apierror.Violation
	conditions := conditions{waived: job.Unconditional}
	for i, c := range job.pods {
		p := s.Pod(c.Namespace, c.Name)
		classified.existed[i] = p != nil
		difference, lostEdit := job.difference(p, c), ""
		adopted := c.Adopted && (p == nil || p.Node != c.Pin || p.Group != c.Group)
		if p != nil && !adopted && p.Group == c.Group {
			lostEdit = job.lostEdit(p, c, warnings)
		}
		if job.updates && p != nil && (adopted || difference.text != "" || lostEdit != "") {
			conditions.check(revisionField("pods", c.Index), c.IfRevision, p.Revision)
		}
		switch {
		case difference.text != "" && (difference.updated == nil || !job.updates):
			differing = append(differing, differs(c, difference.text))
		case lostEdit != "":
			differing = append(differing, apierror.Violation{Field: fmt.Sprintf("pods[%d].spec", c.Index), Description: lostEdit})
		case difference.updated != nil && !adopted:
			classified.updates = append(classified.updates, podUpdate{
				field: fmt.Sprintf("pods[%d].%s", c.Index, difference.field), old: p, next: *difference.updated, force: job.force || c.Adopted,
			})
		}
		switch {
		case adopted:
			classified.adopted = append(classified.adopted, c)
		case p == nil && c.Group != "":
			classified.joining = append(classified.joining, c)
		case p == nil:
			classified.newcomers = append(classified.newcomers, c)
		}
	}
	if err := conditions.err(); err != nil {
		return classified, err
	}
	if differing != nil {
		return classified, apierror.Fields(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS, differing...)
	}
	// Within a priority, pinned pods take their one node before others, who have
	// a choice, can.
	slices.SortStableFunc(classified.newcomers, func(a, b *request.Pod) int {
		x, y := a.QueueKey(), b.QueueKey()
		x.Constrained, y.Constrained = a.Pin != "", b.Pin != ""
		return placement.CompareWaiting(x, y)
	})
	return classified, nil
}

func differs(c *request.Pod, difference string) apierror.Violation {
	return apierror.Violation{
		Field:       fmt.Sprintf("pods[%d]", c.Index),
		Description: fmt.Sprintf("a pod named %q already exists %s; release it first, or use another name", c.Name, difference),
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

// difference takes a stored pod that may be nil.
func (job placeJob) difference(p *placement.Pod, c *request.Pod) difference {
	switch {
	case p == nil:
		return difference{}
	case p.Group != c.Group:
		return job.groupDifference(p, c)
	case p.Group != "":
		return memberDifference(p, c)
	case p.Node != "" && c.Pin != "" && c.Pin != p.Node && (!c.Adopted || !job.force):
		return difference{text: "on node " + p.Node}
	}
	// Place asks where a pod is, and one that is placed as it asks needs no pin stored.
	return bareDifference(p, c, job.updates || c.IfRevision != 0 || p.Node == "")
}

// groupDifference lets a pod change its group only as a later dump of a cluster would: the
// request has the group too, and takes a placed pod from it only by adoption.
func (job placeJob) groupDifference(p *placement.Pod, c *request.Pod) difference {
	d := difference{text: "in group " + p.Group, field: "group"}
	if p.Group == "" {
		d.text = "outside that group"
	}
	hasOldGroup := job.applied[view.GroupOf(p)]
	if c.Adopted && (p.Group == "" || job.force || hasOldGroup) {
		return difference{}
	}
	joins := p.Group == "" && job.applied[view.GroupOf(&c.Pod)]
	leaves := hasOldGroup && !reconcile.HasNode(p)
	if (joins || leaves) && (p.Node == "" || c.Pin == "") {
		d.updated = c.Detached()
		d.updated.Node = p.Node
	}
	return d
}

func bareDifference(p *placement.Pod, c *request.Pod, withPin bool) (d difference) {
	next := p.Detached()
	// The node of an adopted pod only says where it ran.
	pin := p.Pin
	if p.Adopted {
		pin = ""
	}
	if withPin && !c.Adopted && c.Pin != pin {
		next.Pin, next.Adopted = c.Pin, false
		if d = (difference{"without a pin", next, "node"}); pin != "" {
			d.text = "pinned to " + pin
		}
	}
	if field := request.SpecDifference(p.Spec, c.Spec); field != "" {
		next.Spec, d = c.Spec, difference{"with different " + field, next, "spec"}
	} else if !p.Spec.Own().Equal(c.Own) {
		next.Spec, d = c.Spec, difference{otherOwn, next, "own"}
	}
	return d
}

// memberDifference leaves the spec out: the group decides that, and an
// adoption decides the node.
func memberDifference(p *placement.Pod, c *request.Pod) difference {
	switch {
	case !c.Adopted && c.Pin != "" && p.Node != "" && c.Pin != p.Node:
		return difference{text: "on node " + p.Node}
	case !c.Adopted && c.Pin != "" && p.Node == "" && p.Pin == "":
		return difference{text: "without a pin"}
	case !c.Adopted && p.Pin != "" && c.Pin != p.Pin && (c.Pin != "" || c.IfRevision != 0):
		return difference{text: "and waits for " + p.Pin}
	case p.Adopted && p.Spec.For(p.Name, c.Own).OwnUnder(c.Spec) != c.Own && !c.Deviates:
		// Left to its group's rollout, it would lose a label that it is given here.
		next := p.Detached()
		next.Spec, next.Basis = c.Spec, c.Basis
		return difference{otherOwn, next, "own"}
	case !p.Spec.Own().Equal(c.Own):
		next := p.Detached()
		next.Spec = p.Spec.For(p.Name, c.Own)
		return difference{otherOwn, next, "own"}
	default:
		return difference{}
	}
}

// editsMember reports whether a request gives a group's pod a spec that is neither the
// one it has nor the group's.
func editsMember(p *placement.Pod, c *request.Pod) bool {
	return p != nil && p.Group != "" && c.Deviates && request.SpecDifference(p.Spec, c.Given) != "" && request.SpecDifference(p.Spec.For(p.Name, c.Own), c.Spec) != ""
}

// lostEdit says what of a given spec could not be stored in its pod, if that is to
// fail the job, and otherwise warns of it.
func (job placeJob) lostEdit(p *placement.Pod, c *request.Pod, warnings *view.Warnings) string {
	if lost := overriddenLabel(p, c.Given, c.Own); lost != "" {
		return lost
	}
	switch {
	case !job.updates && p.Group == "" && !c.Adopted && !p.Adopted && p.Pin != c.Pin:
		warnings.Advise(fmt.Sprintf("pods[%d]", c.Index), []*v1.Warning{{Field: "node", Message: "placing a pod again does not change its pin; applying it does"}})
		return ""
	case !editsMember(p, c):
		return ""
	case c.IfRevision != 0 || job.updates && !c.Adopted && !job.applied[view.GroupOf(&c.Pod)]:
		return fmt.Sprintf("pod %q has the spec of group %q, so a change to its %s would be lost; change the group, or give the pod labels or nodes under own",
			p.Name, p.Group, request.SpecDifference(p.Spec, c.Given))
	default:
		// A dump says what the pod once had, and so does a repeat of the call that brought it.
		warnings.Advise(fmt.Sprintf("pods[%d]", c.Index), []*v1.Warning{{Field: "spec", Message: "a pod of a group has the group's spec, not this one"}})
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
