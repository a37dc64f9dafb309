package naive

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Verdict is how a feasible node ranks.
type Verdict struct {
	Node   string
	Points int64
	Excess []int64

	share *big.Rat
	pods  int64
}

// Rank returns the nodes that admit a pod, best first. Any stored pod of its
// name is left out of account.
func (w *World) Rank(p *v1.Pod) []Verdict {
	t := w.trial(p)
	var verdicts []Verdict
	for _, n := range t.feasible() {
		verdicts = append(verdicts, t.verdict(n))
	}
	direction := 1
	if w.profile(p).GetStrategy() == v1.Profile_PACK {
		direction = -1
	}
	slices.SortFunc(verdicts, func(a, b Verdict) int {
		return cmp.Or(
			cmp.Compare(b.Points, a.Points),
			slices.Compare(a.Excess, b.Excess),
			direction*cmp.Or(a.share.Cmp(b.share), cmp.Compare(a.pods, b.pods)),
			cmp.Compare(a.Node, b.Node),
		)
	})
	return verdicts
}

// Choose returns the best node for a pod, or "".
func (w *World) Choose(p *v1.Pod) string {
	if verdicts := w.Rank(p); len(verdicts) > 0 {
		return verdicts[0].Node
	}
	return ""
}

// load returns a node's largest allocated share of a resource, and its pods.
func (t *trial) load(n *v1.Node) (largest *big.Rat, pods int64) {
	largest = new(big.Rat)
	for resource, capacity := range n.GetCapacity() {
		if amount(capacity) == 0 {
			continue
		}
		if share := big.NewRat(t.used(n, resource), amount(capacity)); share.Cmp(largest) > 0 {
			largest = share
		}
	}
	return largest, t.used(n, quantity.Pods)
}

// nodePoints are those that do not depend on other pods.
func (t *trial) nodePoints(n *v1.Node) (points int64) {
	for _, taint := range n.GetTaints() {
		if taint.GetEffect() == v1.Taint_PreferNoSchedule && !tolerates(t.pod, taint, false) {
			points -= 100
		}
	}
	for _, p := range slices.Concat(t.pod.GetSpec().GetPreferences(), t.profile(t.pod).GetPreferences()) {
		if selected, _ := t.selects(p.GetNodes(), t.pod, n); selected {
			points += int64(p.GetWeight())
		}
	}
	return points
}

func (t *trial) verdict(n *v1.Node) Verdict {
	v := Verdict{Node: n.GetName(), Points: t.nodePoints(n)}
	v.share, v.pods = t.load(n)
	for i, r := range t.rules {
		anyDomain := slices.ContainsFunc(t.Nodes, func(n *v1.Node) bool { _, ok := r.domain(n); return ok })
		if r.soft() && r.spread != nil && anyDomain {
			v.Excess = append(v.Excess, t.cost(i, n))
		} else if r.soft() && r.spread == nil {
			v.Points -= t.cost(i, n)
		}
	}
	return v
}

func (t *trial) cost(i int, n *v1.Node) int64 {
	if d, labeled := t.rules[i].domain(n); labeled {
		return t.domainCost(i, d)
	}
	if t.rules[i].allowsUnlabeled() || len(t.counts[i]) == 0 {
		return 0
	}
	var costs []int64
	for d := range t.counts[i] {
		costs = append(costs, t.domainCost(i, d))
	}
	return slices.Max(costs)
}

func (t *trial) domainCost(i int, d string) int64 {
	switch r := t.rules[i]; {
	case r.spread == nil:
		return t.costOf(r, t.counts[i][d])
	case len(r.spread.GetShares()) > 0:
		return t.placeByShare(i, d)
	default:
		return max(0, t.skewOver(i, d))
	}
}

// costOf is for a weighted rule in a domain with some other pods.
func (t *trial) costOf(r rule, count int64) int64 {
	switch {
	case r.conflict != nil:
		return r.weight() * count
	case r.limit != nil:
		return r.weight() * max(0, count+t.self(r)-r.max)
	case count >= int64(max(1, r.affinity.GetMin())):
		return -r.weight()
	default:
		return 0
	}
}

// placeByShare is 0 for a domain within its share, and otherwise counts the
// distinct degrees of fullness past that, up to the domain's own.
func (t *trial) placeByShare(i int, d string) int64 {
	r := t.rules[i]
	fullness := map[string]*big.Rat{}
	var due *big.Rat
	for value, share := range r.spread.GetShares() {
		count, exists := t.counts[i]["="+value]
		if !exists {
			continue
		}
		fullness["="+value] = big.NewRat(count+t.self(r)-int64(max(1, r.spread.GetMaxSkew()))+1, int64(share))
		if next := big.NewRat(count+1, int64(share)); due == nil || next.Cmp(due) < 0 {
			due = next
		}
	}
	own, listed := fullness[d]
	degrees := map[string]bool{}
	for _, f := range fullness {
		if f.Cmp(due) > 0 && (!listed || f.Cmp(own) <= 0) {
			degrees[f.String()] = true
		}
	}
	if !listed {
		return int64(len(degrees)) + 1
	}
	return int64(len(degrees))
}
