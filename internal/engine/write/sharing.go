package write

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/validate"
)

// watchSharing is called before some pods are updated where they stand. What it returns is called after, and refuses
// those that have passed a quota, or taken room that was promised to a waiting pod. Otherwise a pod could
// be placed small and short, and then be made large and long.
func (w *Writer) watchSharing(updates []podUpdate) (check func(broken *validate.Report, warnings *view.Warnings)) {
	s := w.state
	overruns, shortfalls := map[string]func(model.Totals) *placement.Overrun{}, map[string][]model.Resource{}
	tasks, twice := make([]*placement.Task, len(updates)), map[string]model.Totals{}
	for i, u := range updates {
		tasks[i] = s.Tasks.Of(u.old)
		if overruns[u.old.Namespace] == nil {
			overruns[u.old.Namespace] = s.Accounts.WatchQuotas(u.old.Namespace)
		}
		shortfalls[u.old.Node] = s.Holds.Shortfall(u.old.Node, u.old.Spec.Priority())
	}
	complaint := func(u podUpdate) string {
		if o := overruns[u.old.Namespace](twice[u.old.Namespace]); o != nil && model.AmountOf(u.next.Spec.Requests, o.Quota.Name) > model.AmountOf(u.old.Spec.Requests, o.Quota.Name) {
			return "pass " + explain.OverrunText(o, u.old.Namespace)
		}
		if slices.ContainsFunc(s.Holds.Shortfall(u.old.Node, u.next.Spec.Priority()), func(r model.Resource) bool {
			return r.Amount > model.AmountOf(shortfalls[u.old.Node], r.Name)
		}) {
			return fmt.Sprintf("delay the pod for which %s is held", u.old.Node)
		}
		return ""
	}
	return func(broken *validate.Report, warnings *view.Warnings) {
		for i, u := range updates {
			totals := twice[u.old.Namespace]
			totals.Add(handedOver(s, tasks[i], u.next.Spec), 1)
			twice[u.old.Namespace] = totals
		}
		for _, u := range updates {
			if u.old.Node == "" || broken.Faults() == view.MaxWarnings {
				continue
			}
			if why := complaint(u); why != "" && u.force {
				warnings.Add(u.field, func() string { return "recorded, although it will " + why })
			} else if why != "" {
				broken.Field(u.field).Fail("pod %q cannot change so, since that would %s; ask for less, or force the change", u.old.Name, why)
			}
		}
	}
}

// handedOver returns the quota that a pod's next spec takes over from the task that it had, which may be nil.
// If that has been told to stop, the two never run at once.
func handedOver(s *placement.State, had *placement.Task, next *model.Spec) []model.Resource {
	if had == nil {
		return nil
	}
	if t := s.Tasks.WithID(had.Namespace, had.Name, had.ID); t != nil && t.HoldsRoom() && t.Stop && !s.Tasks.OnLostNode(t) {
		return model.MinRequests(slices.Clone(t.Spec.Requests), next.Requests)
	}
	return nil
}
