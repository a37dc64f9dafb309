package engine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// sortedPods is a job's pods by what is to be done with them.
type sortedPods struct {
	existed                     []bool
	updates                     []podUpdate
	adopted, joining, newcomers []*candidate // the last in the order of their turns
}

// sortOut compares a job's pods with the stored ones. Each difference is either to be
// stored or fails the job.
func sortOut(s *placement.State, job placeJob, w *warnings) (sorted sortedPods, err error) {
	sorted.existed = make([]bool, len(job.pods))
	var differing []apierror.Violation
	conditions := conditions{waived: job.unconditional}
	for i, c := range job.pods {
		p := s.Pod(c.Namespace, c.Name)
		sorted.existed[i] = p != nil
		difference, lostEdit := job.difference(p, c), ""
		adopted := c.Adopted && (p == nil || p.Node != c.Pin || p.Group != c.Group)
		if p != nil && !adopted && p.Group == c.Group {
			lostEdit = job.lostEdit(p, c, w)
		}
		if job.updates && p != nil && (adopted || difference.text != "" || lostEdit != "") {
			conditions.check(revisionField("pods", c.index), c.revision, p.Revision)
		}
		switch {
		case difference.text != "" && (difference.updated == nil || !job.updates):
			differing = append(differing, differs(c, difference.text))
		case lostEdit != "":
			differing = append(differing, apierror.Violation{Field: fmt.Sprintf("pods[%d].spec", c.index), Description: lostEdit})
		case difference.updated != nil && !adopted:
			sorted.updates = append(sorted.updates, podUpdate{
				field: fmt.Sprintf("pods[%d].%s", c.index, difference.field), old: p, next: *difference.updated, force: job.force || c.Adopted,
			})
		}
		switch {
		case adopted:
			sorted.adopted = append(sorted.adopted, c)
		case p == nil && c.Group != "":
			sorted.joining = append(sorted.joining, c)
		case p == nil:
			sorted.newcomers = append(sorted.newcomers, c)
		}
	}
	if err := conditions.err(); err != nil {
		return sorted, err
	}
	if differing != nil {
		return sorted, apierror.Fields(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS, differing...)
	}
	// Within a priority, pinned pods take their one node before others, who have
	// a choice, can.
	slices.SortStableFunc(sorted.newcomers, func(a, b *candidate) int {
		x, y := a.QueueKey(), b.QueueKey()
		x.Constrained, y.Constrained = a.Pin != "", b.Pin != ""
		return placement.CompareWaiting(x, y)
	})
	return sorted, nil
}

func differs(c *candidate, difference string) apierror.Violation {
	return apierror.Violation{
		Field:       fmt.Sprintf("pods[%d]", c.index),
		Description: fmt.Sprintf("a pod named %q already exists %s; release it first, or use another name", c.Name, difference),
	}
}

// A difference is how a stored pod is not what a candidate asks for.
type difference struct {
	// text completes "it already exists ...", and is empty if they do not differ.
	text string
	// updated is the pod as asked for, if an update of field can make it so.
	updated *placement.Pod
	field   string
}

const otherOwn = "with other labels or nodes of its own"

// difference takes a stored pod that may be nil.
func (job placeJob) difference(p *placement.Pod, c *candidate) difference {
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
	return bareDifference(p, c, job.updates || c.revision != 0 || p.Node == "")
}

// groupDifference lets a pod change its group where a later dump may say that it has: the
// request has that group too, and takes no placed pod from it but by adoption.
func (job placeJob) groupDifference(p *placement.Pod, c *candidate) difference {
	d := difference{text: "in group " + p.Group, field: "group"}
	if p.Group == "" {
		d.text = "outside that group"
	}
	hasOldGroup := job.applied[groupName{p.Namespace, p.Group}]
	if c.Adopted && (p.Group == "" || job.force || hasOldGroup) {
		return difference{}
	}
	joins := p.Group == "" && job.applied[c.groupName()]
	leaves := hasOldGroup && !anchored(p)
	if (joins || leaves) && (p.Node == "" || c.Pin == "") {
		d.updated = c.Detached()
		d.updated.Node = p.Node
	}
	return d
}

func bareDifference(p *placement.Pod, c *candidate, withPin bool) (d difference) {
	next := p.Detached()
	// The node of an adopted pod only says where it ran.
	if pin := fieldIf(!p.Adopted, p.Pin); withPin && !c.Adopted && c.Pin != pin {
		next.Pin, next.Adopted = c.Pin, false
		if d = (difference{"without a pin", next, "node"}); pin != "" {
			d.text = "pinned to " + pin
		}
	}
	if field := specDifference(p.Spec, c.Spec); field != "" {
		next.Spec, d = c.Spec, difference{"with different " + field, next, "spec"}
	} else if !p.Spec.Own().Equal(c.own) {
		next.Spec, d = c.Spec, difference{otherOwn, next, "own"}
	}
	return d
}

// memberDifference leaves the spec out: the group has the say over that, and an
// adoption over the node.
func memberDifference(p *placement.Pod, c *candidate) difference {
	switch {
	case !c.Adopted && c.Pin != "" && p.Node != "" && c.Pin != p.Node:
		return difference{text: "on node " + p.Node}
	case !c.Adopted && c.Pin != "" && p.Node == "" && p.Pin == "":
		return difference{text: "without a pin"}
	case !c.Adopted && p.Pin != "" && c.Pin != p.Pin && (c.Pin != "" || c.revision != 0):
		return difference{text: "and waits for " + p.Pin}
	case p.Adopted && p.Spec.For(p.Name, c.own).OwnUnder(c.Spec) != c.own && !c.strays:
		// Left to its group's rollout, it would lose a label that it is given here.
		next := p.Detached()
		next.Spec, next.Basis = c.Spec, c.Basis
		return difference{otherOwn, next, "own"}
	case !p.Spec.Own().Equal(c.own):
		next := p.Detached()
		next.Spec = p.Spec.For(p.Name, c.own)
		return difference{otherOwn, next, "own"}
	default:
		return difference{}
	}
}

// editsMember reports whether a candidate gives a group's pod a spec that is neither the
// one it has nor the group's.
func editsMember(p *placement.Pod, c *candidate) bool {
	return p != nil && p.Group != "" && c.strays && specDifference(p.Spec, c.given) != "" && specDifference(p.Spec.For(p.Name, c.own), c.Spec) != ""
}

// lostEdit says what of a candidate's spec could not be stored in its pod, if that is to
// fail the job, and otherwise warns of it.
func (job placeJob) lostEdit(p *placement.Pod, c *candidate, w *warnings) string {
	if lost := overriddenLabel(p, c.given, c.own); lost != "" {
		return lost
	}
	switch {
	case !job.updates && p.Group == "" && !c.Adopted && !p.Adopted && p.Pin != c.Pin:
		w.advise(fmt.Sprintf("pods[%d]", c.index), []*v1.Warning{{Field: "node", Message: "placing a pod again does not change its pin; applying it does"}})
		return ""
	case !editsMember(p, c):
		return ""
	case c.revision != 0 || job.updates && !c.Adopted && !job.applied[c.groupName()]:
		return fmt.Sprintf("pod %q has the spec of group %q, so a change to its %s would be lost; change the group, or give the pod labels or nodes under own",
			p.Name, p.Group, specDifference(p.Spec, c.given))
	default:
		// A dump says what the pod once had, and so does a repeat of the call that brought it.
		w.advise(fmt.Sprintf("pods[%d]", c.index), []*v1.Warning{{Field: "spec", Message: "a pod of a group has the group's spec, not this one"}})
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
