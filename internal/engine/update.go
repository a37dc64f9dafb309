package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A podUpdate changes a pod where it stands.
type podUpdate struct {
	field string // of the change in the request
	old   *placement.Pod
	next  placement.Pod
	force bool
}

// describeRemovals names what ties a pod to a place or sets it apart, if the update takes it away.
func (u podUpdate) describeRemovals() string {
	var gone []string
	if u.old.Pin != "" && !u.old.Adopted && u.next.Pin == "" {
		gone = append(gone, "its pin to "+u.old.Pin)
	}
	was, is := u.old.Spec.Own().Message(), u.next.Spec.Own().Message()
	if was.GetNodes() != "" && is.GetNodes() == "" {
		gone = append(gone, "its own nodes "+was.GetNodes())
	}
	if labels := missingKeys(was.GetLabels(), is.GetLabels()); len(labels) > 0 {
		gone = append(gone, "its own labels "+prose.ListSome(labels, namesShown))
	}
	if gone == nil {
		return ""
	}
	return "removed " + strings.Join(gone, "; ")
}

func (p *preparation) updatePods(r *v1.UpdatePodsRequest) *Op {
	list, seen := p.Field("updates"), validate.Unique{}
	if len(r.GetUpdates()) == 0 {
		list.Fail("is required: give at least one update")
	}
	var pods []*candidate
	for i, u := range r.GetUpdates() {
		f, ref := list.Index(i), u.GetPod()
		validate.PodRef(f.Field("pod"), ref)
		seen.Check(list, i, namespaceOf(ref)+"/"+ref.GetName())
		if u.GetSpec() == nil {
			f.Field("spec").Fail("is required: it replaces the whole spec")
		}
		pods = append(pods, &candidate{index: i, Pod: placement.Pod{PodRecord: placement.PodRecord{
			Namespace: namespaceOf(ref), Name: ref.GetName(), Spec: p.spec(f.Field("spec"), u.GetSpec(), validate.BarePod),
		}}})
	}

	op := writing(func(b *Batch) (*v1.UpdatePodsResponse, error) {
		updates, err := findUpdates(b.state, r, pods)
		if err != nil {
			return nil, err
		}
		var w warnings
		if err := b.updatePods(updates, &w); err != nil {
			return nil, err
		}
		b.advance(anyPriority)
		existed := slices.Repeat([]bool{true}, len(pods))
		return &v1.UpdatePodsResponse{
			Pods: b.answer(placeJob{pods: pods}, existed, make([]*placement.Pod, len(pods))), Warnings: w.list(),
		}, nil
	})
	op.pods = pods
	return op
}

// findUpdates returns the updates that change anything.
func findUpdates(s *placement.State, r *v1.UpdatePodsRequest, pods []*candidate) (updates []podUpdate, err error) {
	var report validate.Report
	conditions := conditions{waived: r.GetForce()}
	for i, c := range pods {
		f, ref := report.Field("updates").Index(i), r.GetUpdates()[i].GetPod()
		old := s.Pod(c.Namespace, c.Name)
		switch {
		case old == nil:
			return nil, podNotFound(c.Namespace, c.Name)
		case ref.GetUid() != "" && ref.GetUid() != uid(old):
			return nil, apierror.Fields(v1.ErrorReason_ERROR_REASON_UID_DIFFERS,
				apierror.Violation{Field: f.Field("pod").Field("uid").String(), Description: otherUID(old)})
		case old.Group != "":
			f.Field("pod").Fail("%s", ownedByGroup(old))
		case overriddenLabel(old, c.Spec, old.Spec.Own()) != "":
			f.Field("spec").Fail("%s", overriddenLabel(old, c.Spec, old.Spec.Own()))
		case specDifference(old.Spec, c.Spec.For(c.Name, old.Spec.Own())) != "":
			checkSpecReferences(s, f.Field("spec"), c.Namespace, c.Spec)
			conditions.check(f.Field("revision").String(), r.GetUpdates()[i].GetRevision(), old.Revision)
			u := podUpdate{field: f.Field("spec").String(), old: old, next: *old, force: r.GetForce()}
			u.next.Spec = c.Spec.For(c.Name, old.Spec.Own())
			updates = append(updates, u)
		}
	}
	return updates, cmp.Or(report.Err(), conditions.err())
}

func otherUID(p *placement.Pod) string {
	return fmt.Sprintf("pod %q now has uid %s: the one meant is gone, and another has its name", p.Name, uid(p))
}

func ownedByGroup(p *placement.Pod) string {
	return fmt.Sprintf("pod %q belongs to group %q; change the group instead", p.Name, p.Group)
}

// updatePods makes all the updates and then judges each, so that one can make
// room for another.
func (b *Batch) updatePods(updates []podUpdate, w *warnings) error {
	s := b.state
	before := make([]placement.Violations, len(updates))
	for i, u := range updates {
		if err := b.allowance.check(); err != nil {
			return err
		}
		if u.old.Node != "" {
			before[i] = s.Scheduler.Violations(u.old, placement.Invariants)
		}
	}
	pods := make([]*placement.Pod, len(updates))
	for i, u := range updates {
		if err := b.allowance.check(); err != nil && i > 0 {
			return err
		}
		if u.old.Node != "" && !s.Nodes.CanCount(u.old.Node, u.next.Spec) {
			return uncountable(u.field, u.old.Node)
		}
		next := u.next
		next.Overstayed = stillOverstayed(u.old, next.Spec)
		pods[i] = b.tx.PutPod(next)
	}

	var broken []apierror.Violation
	for i, p := range pods {
		if err := b.allowance.check(); err != nil && i > 0 {
			return err
		}
		u := updates[i]
		w.advise(u.field, explain.AdvisePod(s, p))
		switch {
		case p.Node == "" || len(broken) == maxWarnings || !s.Scheduler.Violations(p, placement.Invariants).WorseThan(before[i]):
		case u.force:
			w.add(u.field, func() string { return "recorded on " + complaint(b.explainer, p) })
		default:
			advice := "move it with replaces, or force the change"
			if p.Group != "" {
				advice = "force the change, and then move it with a forced rebalance"
			}
			broken = append(broken, apierror.Violation{Field: u.field, Description: fmt.Sprintf(
				"pod %q cannot change so on %s; %s", p.Name, complaint(b.explainer, p), advice)})
		}
	}
	if broken != nil {
		return apierror.Fields(v1.ErrorReason_ERROR_REASON_WOULD_BREAK, broken...)
	}
	return nil
}
