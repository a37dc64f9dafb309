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

// A sharingCheck refuses the updates of placed pods that pass a quota, or take room that is held for a waiting pod.
// Otherwise a pod could be placed small and short, and then be made large and long.
type sharingCheck struct {
	state    *placement.State
	overruns map[string]func(twice model.Totals) *placement.Overrun // by namespace
	updates  []sharedUpdate
}

func newSharingCheck(s *placement.State) *sharingCheck {
	return &sharingCheck{state: s, overruns: map[string]func(model.Totals) *placement.Overrun{}}
}

type sharedUpdate struct {
	podUpdate
	task   *placement.Task
	delays bool
}

// note is called just before an update is made.
func (c *sharingCheck) note(u podUpdate) {
	if u.old.Node == "" {
		return
	}
	if c.overruns[u.old.Namespace] == nil {
		c.overruns[u.old.Namespace] = c.state.Accounts.WatchQuotas(u.old.Namespace)
	}
	c.updates = append(c.updates, sharedUpdate{u, c.state.Tasks.Of(u.old), c.state.Holds.WouldDelay(u.old, u.next.Spec)})
}

// judge is called once all are made, so that one can make room in a quota for another.
func (c *sharingCheck) judge(broken *validate.Report, warnings *view.Warnings) {
	twice := map[string]model.Totals{}
	for _, u := range c.updates {
		totals := twice[u.old.Namespace]
		totals.Add(handedOver(c.state, u.task, u.next.Spec), 1)
		twice[u.old.Namespace] = totals
	}
	for _, u := range c.updates {
		var why string
		switch o := c.overruns[u.old.Namespace](twice[u.old.Namespace]); {
		case o != nil && model.AmountOf(u.next.Spec.Requests, o.Quota.Name) > model.AmountOf(u.old.Spec.Requests, o.Quota.Name):
			why = "pass " + explain.OverrunText(o, u.old.Namespace)
		case u.delays:
			why = fmt.Sprintf("delay the pod for which %s is held", u.old.Node)
		default:
			continue
		}
		if u.force {
			warnings.Add(u.field, func() string { return "recorded, although it will " + why })
		} else if broken.Faults() < view.MaxWarnings {
			broken.Field(u.field).Fail("pod %q cannot change so, since that would %s; ask for less, or force the change", u.old.Name, why)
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
