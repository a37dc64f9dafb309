package naive

import (
	"slices"

	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// GoesWith returns the placed pods that are evicted if one is, itself among them.
func (w *World) GoesWith(p *v1.Pod) []*v1.Pod {
	g, cohort := w.groupOfPod(p), w.Cohort[p.GetStatus().GetUid()]
	return slices.DeleteFunc(slices.Clone(w.Pods), func(o *v1.Pod) bool {
		together := g.GetTogether() && w.groupOfPod(o) == g ||
			g == nil && o.GetGroup() == "" && cohort != 0 && w.Cohort[o.GetStatus().GetUid()] == cohort
		return o != p && (!together || o.GetStatus().GetNode() == "")
	})
}

func (w *World) groupOfPod(p *v1.Pod) *v1.Group {
	at := slices.IndexFunc(w.Groups, func(g *v1.Group) bool { return g.GetName() == p.GetGroup() && g.GetNamespace() == p.GetNamespace() })
	if at < 0 {
		return nil
	}
	return w.Groups[at]
}

// Evictable returns what a waiting pod, or a set of them, may evict, in lists that go all or none. The only
// victims selector that it knows is `*`.
func (w *World) Evictable(set ...*v1.Pod) (units [][]*v1.Pod) {
	overQuota := w.OverQuota(set...)
	spared := func(o *v1.Pod) bool {
		foreign := !slices.ContainsFunc(set, func(p *v1.Pod) bool { return p.GetNamespace() == o.GetNamespace() })
		return overQuota && foreign || slices.ContainsFunc(set, func(p *v1.Pod) bool { return w.spares(p, o) })
	}
	for _, p := range w.Pods {
		if unit := w.GoesWith(p); p.GetStatus().GetNode() != "" && unit[0] == p && !slices.ContainsFunc(unit, spared) {
			units = append(units, unit)
		}
	}
	return units
}

func (w *World) spares(p, o *v1.Pod) bool {
	spec := p.GetSpec()
	return !spec.GetPreempt() || o.GetSpec().GetPriority() >= spec.GetPriority() || w.Counterpart(o) != nil ||
		w.groupOfPod(o).GetSticky() && spec.GetVictims() == "" ||
		(spec.GetVictims() == "*" || spec.GetPreemptWithinNamespace()) && o.GetNamespace() != p.GetNamespace() ||
		slices.Contains(w.GoesWith(p), o)
}

// OverQuota reports whether placing some waiting pods would pass a quota on something that they ask for.
func (w *World) OverQuota(set ...*v1.Pod) bool {
	sum := func(pods []*v1.Pod, namespace, resource string) (total int64) {
		for _, p := range pods {
			if p.GetNamespace() == namespace && resource == quantity.Pods {
				total += int64(quantity.One)
			} else if p.GetNamespace() == namespace {
				total += amount(p.GetSpec().GetRequests()[resource])
			}
		}
		return total
	}
	placed := slices.DeleteFunc(slices.Clone(w.Pods), func(p *v1.Pod) bool { return p.GetStatus().GetNode() == "" })
	for _, n := range w.Namespaces {
		for resource, quota := range n.GetQuota() {
			if asked := sum(set, n.GetName(), resource); asked > 0 && sum(placed, n.GetName(), resource)+asked > amount(quota) {
				return true
			}
		}
	}
	return false
}
