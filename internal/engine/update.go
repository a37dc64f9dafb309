package engine

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A podUpdate gives a bare pod another spec.
type podUpdate struct {
	field string // of the spec in the request
	old   *placement.Pod
	spec  *placement.Spec
	force bool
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
		pods = append(pods, &candidate{index: i, Pod: placement.Pod{
			Namespace: namespaceOf(ref), Name: ref.GetName(), Spec: p.spec(f.Field("spec"), u.GetSpec(), validate.BarePod),
		}})
	}

	op := writing(func(b *Batch) (*v1.UpdatePodsResponse, error) {
		updates, err := findUpdates(b.tx.State, r, pods)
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
		case specDifference(old.Spec, c.Spec) != "":
			checkSpecReferences(s, f.Field("spec"), c.Namespace, c.Spec)
			updates = append(updates, podUpdate{field: f.Field("spec").String(), old: old, spec: c.Spec, force: r.GetForce()})
		}
	}
	return updates, report.Err()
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
	s := b.tx.State
	before := make([]placement.Objections, len(updates))
	for i, u := range updates {
		if err := b.allowance.check(); err != nil {
			return err
		}
		if u.old.Node != "" {
			before[i] = s.Objections(u.old, placement.Lasting)
		}
	}
	pods := make([]*placement.Pod, len(updates))
	for i, u := range updates {
		if err := b.allowance.check(); err != nil && i > 0 {
			return err
		}
		if u.old.Node != "" && !s.CanCount(u.old.Node, u.spec) {
			return uncountable(u.field, u.old.Node)
		}
		next := *u.old
		next.Spec = u.spec
		pods[i] = b.tx.PutPod(next)
	}

	var broken []apierror.Violation
	for i, p := range pods {
		if err := b.allowance.check(); err != nil && i > 0 {
			return err
		}
		u := updates[i]
		w.advise(u.field, s.AdvisePod(p))
		switch {
		case p.Node == "" || len(broken) == maxWarnings || !s.Objections(p, placement.Lasting).Beyond(before[i]):
		case u.force:
			w.add(u.field, func() string { return "recorded on " + complaint(s, p) })
		default:
			broken = append(broken, apierror.Violation{Field: u.field, Description: fmt.Sprintf(
				"pod %q cannot change so on %s; move it with replaces, or force the change", p.Name, complaint(s, p))})
		}
	}
	if broken != nil {
		return apierror.Fields(v1.ErrorReason_ERROR_REASON_WOULD_BREAK, broken...)
	}
	return nil
}
