package naive

import (
	"cmp"
	"math/big"
	"slices"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Members returns a group's pods, by number.
func (w *World) Members(g *v1.Group) []*v1.Pod {
	pods := slices.DeleteFunc(slices.Clone(w.Pods), func(p *v1.Pod) bool {
		return p.GetNamespace() != g.GetNamespace() || p.GetGroup() != g.GetName()
	})
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(len(a.GetName()), len(b.GetName())), cmp.Compare(a.GetName(), b.GetName()))
	})
	return pods
}

// NextToRemove returns the pod that a group with replicas loses first. It must have one.
func (w *World) NextToRemove(g *v1.Group) *v1.Pod {
	pods := w.Members(g)
	for _, p := range slices.Backward(pods) {
		if g.GetSticky() || p.GetStatus().GetNode() == "" {
			return p
		}
	}
	// The group's present rules judge the nodes, with all of its pods counted.
	t := w.trialAmongAll(w.newPod(g))
	var worst *v1.Pod
	var worstKey []*big.Rat
	for _, p := range pods {
		key := t.removalKey(p)
		byKey := slices.CompareFunc(key, worstKey, (*big.Rat).Cmp)
		if worst == nil || cmp.Or(byKey, cmp.Compare(p.GetStatus().GetNode(), worst.GetStatus().GetNode())) >= 0 {
			worst, worstKey = p, key
		}
	}
	return worst
}

// removalKey is highest for the pod that is to go.
func (t *trial) removalKey(p *v1.Pod) []*big.Rat {
	n := t.Node(p.GetStatus().GetNode())
	closed := !toleratesNode(t.pod, n, false) || !t.selected(n) ||
		slices.ContainsFunc(t.rules, func(r rule) bool { return !r.soft() && !r.labels(n) && !r.allowsUnlabeled() })
	var urgency int64
	switch {
	case n.GetStatus().GetLost():
		urgency = 3
	case !t.Supported(p):
		urgency = 2
	case closed:
		urgency = 1
	}
	key := []*big.Rat{big.NewRat(urgency, 1)}

	for i, r := range t.rules {
		if !r.soft() && (r.spread != nil || r.limit.GetMaxPercent() > 0) {
			key = append(key, t.worstIfUnlabeled(i, n, t.fullness))
		}
	}
	cost := big.NewRat(-t.nodePoints(n), 1)
	for i, r := range t.rules {
		if r.soft() && r.spread == nil {
			cost.Add(cost, t.worstIfUnlabeled(i, n, func(i int, d string) *big.Rat {
				return big.NewRat(t.costOf(t.rules[i], max(0, t.counts[i][d]-t.self(t.rules[i]))), 1)
			}))
		}
	}
	key = append(key, cost)
	for i, r := range t.rules {
		if r.soft() && r.spread != nil {
			key = append(key, t.worstIfUnlabeled(i, n, t.fullness))
		}
	}

	share, pods := t.load(n)
	if t.profile(t.pod).GetStrategy() == v1.Profile_PACK {
		share, pods = share.Neg(share), -pods
	}
	return append(key, share, big.NewRat(pods, 1))
}

// fullness is the pods that a rule counts in a domain, for its share if there are shares.
func (t *trial) fullness(i int, d string) *big.Rat {
	shares := t.rules[i].spread.GetShares()
	if len(shares) == 0 {
		return big.NewRat(t.counts[i][d], 1)
	}
	if _, looksAt := t.counts[i][d]; looksAt && shares[d[1:]] > 0 {
		return big.NewRat(t.counts[i][d], int64(shares[d[1:]]))
	}
	return big.NewRat(1<<40, 1) // a domain with no share is fuller than any
}

func (t *trial) worstIfUnlabeled(i int, n *v1.Node, value func(i int, d string) *big.Rat) *big.Rat {
	if d, labeled := t.rules[i].domain(n); labeled {
		return value(i, d)
	}
	var values []*big.Rat
	for _, other := range t.Nodes {
		if d, labeled := t.rules[i].domain(other); labeled {
			values = append(values, value(i, d))
		}
	}
	if t.rules[i].allowsUnlabeled() || values == nil {
		return new(big.Rat)
	}
	return slices.MaxFunc(values, (*big.Rat).Cmp)
}
