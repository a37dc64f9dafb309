package naive

import (
	"slices"

	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// feasible returns the nodes that admit the pod.
func (t *trial) feasible() []*v1.Node {
	closed := t.closedByOthers()
	return slices.DeleteFunc(slices.Clone(t.Nodes), func(n *v1.Node) bool {
		return len(t.pod.GetSpec().GetGates()) > 0 || closed[n] || !t.suits(n) || !t.fits(n) || !t.obeys(n, func(rule) bool { return true })
	})
}

// Sound reports whether a placed pod keeps the invariants: capacity, and hard
// conflicts and limits, its own and those of others.
func (w *World) Sound(p *v1.Pod) bool {
	t, n := w.trial(p), w.Node(p.GetStatus().GetNode())
	return !t.closedByOthers()[n] && t.fits(n) && t.obeys(n, func(r rule) bool { return r.conflict != nil || r.limit != nil })
}

// Lasts reports whether a pod on a live node is sound, and the node's labels and
// NoExecute taints allow it.
func (w *World) Lasts(p *v1.Pod) bool {
	return !w.Evicts(p) && w.trial(p).selected(w.Node(p.GetStatus().GetNode())) && w.Sound(p)
}

// Supported is Lasts with the pod's hard affinities too.
func (w *World) Supported(p *v1.Pod) bool {
	return w.Lasts(p) && w.trial(p).obeys(w.Node(p.GetStatus().GetNode()), func(r rule) bool { return r.affinity != nil })
}

// Valid reports whether a placed pod's node would admit it with itself removed,
// leaving aside a cordon and NoSchedule taints.
func (w *World) Valid(p *v1.Pod) bool {
	t, n := w.trial(p), w.Node(p.GetStatus().GetNode())
	return !w.Evicts(p) && t.selected(n) && !t.closedByOthers()[n] && t.fits(n) &&
		t.obeys(n, func(r rule) bool { return t.looksAt(r, n) || !r.labels(n) })
}

func (r rule) labels(n *v1.Node) bool {
	_, labeled := r.domain(n)
	return labeled
}

func (t *trial) selected(n *v1.Node) bool {
	return t.allows(t.pod.GetSpec().GetNodes(), t.pod, n) && t.allows(t.pod.GetOwn().GetNodes(), t.pod, n) &&
		t.allows(t.profile(t.pod).GetNodes(), t.pod, n)
}

// Admits reports whether a node admits a pod, with any stored pod of its name removed.
func (w *World) Admits(n *v1.Node, p *v1.Pod) bool { return slices.Contains(w.trial(p).feasible(), n) }

func (t *trial) suits(n *v1.Node) bool {
	pinnedElsewhere := (t.pod.GetGroup() == "" || !t.pod.GetAdopt()) && t.pod.GetNode() != "" && t.pod.GetNode() != n.GetName()
	return !n.GetStatus().GetLost() && !pinnedElsewhere && toleratesNode(t.pod, n, t.overstayed(t.pod)) && t.selected(n)
}

func (t *trial) used(n *v1.Node, resource string) (used int64) {
	for _, o := range t.others {
		if o.node == n && resource == quantity.Pods {
			used += int64(quantity.One)
		} else if o.node == n {
			used += amount(o.GetSpec().GetRequests()[resource])
		}
	}
	return used
}

func (t *trial) fits(n *v1.Node) bool {
	for resource, request := range t.pod.GetSpec().GetRequests() {
		if amount(request) > 0 && t.used(n, resource)+amount(request) > amount(n.GetCapacity()[resource]) {
			return false
		}
	}
	limit, declared := n.GetCapacity()[quantity.Pods]
	return !declared || t.used(n, quantity.Pods) < amount(limit)
}

func (t *trial) obeys(n *v1.Node, checked func(rule) bool) bool {
	for i, r := range t.rules {
		if r.soft() || !checked(r) {
			continue
		}
		d, labeled := r.domain(n)
		count := t.counts[i][d]
		var ok bool
		switch {
		case !labeled:
			ok = r.allowsUnlabeled()
		case r.conflict != nil:
			ok = count == 0
		case r.limit != nil:
			ok = count+t.self(r) <= r.max
		case r.affinity != nil:
			ok = count >= int64(max(1, r.affinity.GetMin())) || t.isFirst(r)
		default:
			ok = t.skewOver(i, d) <= 0
		}
		if !ok {
			return false
		}
	}
	return true
}

func (t *trial) isFirst(affinity rule) bool {
	for i, r := range t.rules {
		if r.affinity == nil || r.soft() || r.pods.String() != affinity.pods.String() {
			continue
		}
		for _, count := range t.counts[i] {
			if count > 0 {
				return false
			}
		}
	}
	return t.self(affinity) == 1
}

// closedByOthers returns the nodes that placed pods' rules keep the pod from.
func (t *trial) closedByOthers() map[*v1.Node]bool {
	closed := map[*v1.Node]bool{}
	for _, o := range t.others {
		for _, r := range o.rules {
			if r.soft() || r.conflict == nil && r.limit == nil || t.self(r) == 0 {
				continue
			}
			home, labeled := r.domain(o.node)
			if !labeled || r.limit != nil && t.count(r)[home]+1 <= r.max {
				continue
			}
			for _, n := range t.Nodes {
				if d, ok := r.domain(n); ok && d == home {
					closed[n] = true
				}
			}
		}
	}
	return closed
}
