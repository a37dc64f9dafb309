package write

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A podUpdate changes a pod where it is.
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
		gone = append(gone, "its own labels "+view.ListSome(labels))
	}
	if gone == nil {
		return ""
	}
	return "removed " + strings.Join(gone, "; ")
}

func updatePods(c *request.Compiler, r *v1.UpdatePodsRequest) Op {
	list, seen := c.Field("updates"), validate.Unique{}
	if len(r.GetUpdates()) == 0 {
		list.Fail("is required: give at least one update")
	}
	var pods []*request.Pod
	for i, u := range r.GetUpdates() {
		f, ref := list.Index(i), u.GetPod()
		validate.Ref(f.Field("pod"), ref)
		seen.Check(list, i, request.NamespaceOf(ref)+"/"+ref.GetName())
		if u.GetSpec() == nil {
			f.Field("spec").Fail("is required: it replaces the whole spec")
		}
		pods = append(pods, &request.Pod{Index: i, Pod: placement.Pod{PodRecord: placement.PodRecord{
			Namespace: request.NamespaceOf(ref), Name: ref.GetName(), Spec: c.Spec(f.Field("spec"), u.GetSpec(), validate.BarePod),
		}}})
	}

	op := newOp(func(w *Writer) (*v1.UpdatePodsResponse, error) {
		updates, err := findUpdates(w.state, r, pods)
		if err := cmp.Or(err, w.checkPriorities(nil, "updates", pods)); err != nil {
			return nil, err
		}
		var warnings view.Warnings
		if err := w.updatePods(updates, &warnings); err != nil {
			return nil, err
		}
		w.loop.Run(reconcile.AnyPriority)
		existed := slices.Repeat([]bool{true}, len(pods))
		return &v1.UpdatePodsResponse{
			Pods: w.answer(placeJob{pods: pods}, existed, make([]*placement.Pod, len(pods))), Warnings: warnings.List(),
		}, nil
	})
	op.Pods = pods
	return op
}

// findUpdates returns the updates that change anything.
func findUpdates(s *placement.State, r *v1.UpdatePodsRequest, pods []*request.Pod) (updates []podUpdate, err error) {
	var report validate.Report
	conditions := conditions{waived: r.GetForce()}
	for i, given := range pods {
		f, ref := report.Field("updates").Index(i), r.GetUpdates()[i].GetPod()
		old := s.Pod(given.Namespace, given.Name)
		switch {
		case old == nil:
			return nil, request.PodNotFound(given.Namespace, given.Name)
		case !request.HasUID(old, ref.GetUid()):
			return nil, request.Refuse(v1.ErrorReason_ERROR_REASON_UID_DIFFERS, f.Field("pod").Field("uid").String(),
				"%s", request.OtherUID(old))
		case old.Group != "":
			f.Field("pod").Fail("%s", ownedByGroup(old))
		case overriddenLabel(old, given.Spec, old.Spec.Own()) != "":
			f.Field("spec").Fail("%s", overriddenLabel(old, given.Spec, old.Spec.Own()))
		case request.SpecDifference(old.Spec, given.Spec.For(given.Name, old.Spec.Own())) != "":
			request.CheckSpecReferences(s, f.Field("spec"), given.Namespace, given.Spec)
			conditions.check(f.Field("revision").String(), r.GetUpdates()[i].GetRevision(), old.Revision)
			u := podUpdate{field: f.Field("spec").String(), old: old, next: *old, force: r.GetForce()}
			u.next.Spec = given.Spec.For(given.Name, old.Spec.Own())
			updates = append(updates, u)
		}
	}
	return updates, cmp.Or(report.Err(), conditions.err())
}

func ownedByGroup(p *placement.Pod) string {
	return fmt.Sprintf("pod %q belongs to group %q; change the group instead", p.Name, p.Group)
}

// updatePods makes all the updates and then judges each, so that one can make
// room for another.
func (w *Writer) updatePods(updates []podUpdate, warnings *view.Warnings) error {
	s := w.state
	before := make([]placement.Violations, len(updates))
	for i, u := range updates {
		if u.old.Node != "" {
			before[i] = s.Scheduler.ViolationsWith(u.old, placement.Invariants, placement.WithOutgoing)
			w.loop.Queue.NoteTaking(&u.next, u.old.Node)
		}
	}
	sharing := newSharingCheck(s)
	pods := make([]*placement.Pod, len(updates))
	for i, u := range updates {
		if u.old.Node != "" && !s.Nodes.CanCount(u.old.Node, u.next.Spec) {
			return uncountable(u.field, u.old.Node)
		}
		next := u.next
		next.Overstayed = disrupt.StillOverstayed(u.old, next.Spec)
		cause := disrupt.Updated.IgnoreBudgets(u.force)
		if pace := disrupt.PaceOf(s, u.old, cause); !pace.StopFirst && disrupt.Restarts(u.old, &next) {
			change := "a new run restarts"
			if !maps.Equal(u.old.Spec.Object.GetAnnotations(), next.Spec.Object.GetAnnotations()) {
				change = "new annotations restart"
			}
			return request.Refuse(v1.ErrorReason_ERROR_REASON_WOULD_BREAK, u.field,
				"%s pod %q, and %v; wait until more are ready, or force the change", change, u.old.Name, pace.Hold)
		}
		sharing.note(u)
		pods[i] = w.gate.Change(u.old, next, cause)
	}

	var broken validate.Report
	sharing.judge(&broken, warnings)
	for i, p := range pods {
		u := updates[i]
		warnings.Consult(s, u.field, func() []*v1.Warning { return explain.AdvisePod(s, p) })
		switch {
		case p.Node == "" || broken.Faults() == view.MaxWarnings || !s.Scheduler.ViolationsWith(p, placement.Invariants, placement.WithOutgoing).WorseThan(before[i]):
		case u.force:
			warnings.Add(u.field, func() string { return "recorded on " + w.onNodeWhich(p) })
		default:
			advice := "move it with replaces, or force the change"
			if p.Group != "" {
				advice = "force the change, and then move it with a forced rebalance"
			}
			broken.Field(u.field).Fail("pod %q cannot change so on %s; %s", p.Name, w.onNodeWhich(p), advice)
		}
	}
	return broken.ErrAs(v1.ErrorReason_ERROR_REASON_WOULD_BREAK)
}

// onNodeWhich is view.OnNodeWhich with the outgoing tasks, which an update must make room for too.
func (w *Writer) onNodeWhich(p *placement.Pod) string {
	return p.Node + ", which " + w.explainer.ComplaintWith(p, placement.Invariants, placement.WithOutgoing)
}
