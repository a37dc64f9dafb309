package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
)

// A preemptor that would pass its quota can get under it by evicting pods of its own namespace, wherever
// they are. It then evicts no others, not even for room: a full quota must cost other teams nothing.

// confine limits a warrant to the namespaces of its pods, if they would pass a quota.
func (s *Scheduler) confine(w *Warrant, pods []*Pod) {
	if len(pods) > 1 {
		w.overrun, _ = s.accounts.OverrunBy(pods)
	} else if s.templates.of(pods[0]).account.quota != nil {
		// Only a decision knows what the pod has already.
		s.withDecision(hardRules, pods[0], nil, func(d *decision) {
			for i := range d.checks {
				w.overrun = cmp.Or(w.overrun, d.checks[i].overrun)
			}
		})
	}
	if w.overrun == nil {
		return
	}
	namespaces := make([]string, len(pods))
	for i, p := range pods {
		namespaces[i] = p.Namespace
	}
	for _, namespace := range distinct(namespaces) {
		w.home = append(w.home, selector.Everything().InNamespace(namespace)...)
	}
	w.scope.narrow(w.home)
}

// OverQuota reports whether the preemptor would pass a quota.
func (w *Warrant) OverQuota() bool { return w.overrun != nil }

// ForQuota reports whether a pod, stored or not, is of a namespace in which the preemptor must free some quota.
func (w *Warrant) ForQuota(p *Pod) bool { return w.overrun != nil && w.scope.pods.Matches(w.home, p) }

func (o *Overrun) shortage() shortage {
	// What is left of a quota that was lowered is negative, and the difference may not fit.
	short := uint64(o.Request) - uint64(o.Quota.Amount-o.Used.Amount())
	return shortage{o.Quota.Name, int64(min(short, math.MaxInt64))}
}

// costOfQuota returns a lower bound on the cost of getting under a quota.
func (w *Warrant) costOfQuota(victims *census, o *Overrun) EvictionCost {
	lots := make([]lot, 0, len(victims.kinds))
	for _, kind := range victims.kinds {
		lots = append(lots, lot{kind, kind.priority, int32(kind.pods)})
	}
	slices.SortFunc(lots, func(a, b lot) int { return cmp.Compare(a.priority, b.priority) })
	w.scope.pods.work.addVisits(visitsPerLookup * len(lots))
	return w.costOfShortage(lots, o.shortage())
}

// quotaBlockage returns those of the pods in the preemptor's namespace that pass a test, and what they must free.
func (f *VictimFinder) quotaBlockage(o *Overrun, test func(*Pod) bool) blockage {
	s, b := f.scheduler, blockage{shortage: o.shortage()}
	for _, t := range s.templates.inNamespace(f.pod.Namespace) {
		if t.spec.Priority() >= f.warrant.Below || b.freedBy(t.spec) == 0 {
			continue
		}
		s.work.addVisits(len(t.placed))
		for _, p := range t.placed {
			if p.host != nil && test(p) {
				b.pods = append(b.pods, p)
			}
		}
	}
	s.work.addScan(visitsPerLookup * len(b.pods))
	return b
}

// exceedsQuota reports whether the pods of a gang ask for more than a whole quota.
func (gang *Gang) exceedsQuota() bool {
	totals := map[*Account]*model.Totals{}
	for _, k := range gang.Kinds {
		for _, p := range k.pods {
			if a := p.template.account; a.quota != nil {
				totals[a] = cmp.Or(totals[a], new(model.Totals))
				totals[a].Add(p.Spec.Requests, 1)
			}
		}
	}
	for a, total := range totals {
		if slices.ContainsFunc(a.quota, func(quota model.Resource) bool { return total.Of(quota.Name).Amount() > quota.Amount }) {
			return true
		}
	}
	return false
}
