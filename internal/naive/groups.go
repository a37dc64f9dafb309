package naive

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Expels reports whether a placed pod's node is lost, or has a NoExecute taint
// that the pod does not tolerate.
func (w *World) Expels(p *v1.Pod) bool {
	n := w.Node(p.GetStatus().GetNode())
	return n.GetStatus().GetLost() || slices.ContainsFunc(n.GetTaints(), func(t *v1.Taint) bool {
		return t.GetEffect() == v1.Taint_NoExecute && !tolerates(p, t)
	})
}

// Quotas returns how many pods an `each` group keeps in every domain that has a
// node which suits them. A domain is named by its labels, as a selector.
func (w *World) Quotas(g *v1.Group) map[string]int {
	each, quotas := g.GetEach(), map[string]int{}
	t := w.trial(&v1.Pod{Namespace: g.GetNamespace(), Name: g.GetName() + "-0", Spec: g.GetSpec(), Status: &v1.PodStatus{Group: g.GetName()}})
	per := each.GetPer()
	if len(per) == 0 {
		per = []string{selector.Name}
	}
	for _, n := range w.Nodes {
		if _, labeled := domain(n, per); each == nil || !labeled || !t.suits(n) {
			continue
		}
		count := max(1, each.GetCount())
		for _, override := range slices.Backward(each.GetOverrides()) {
			if parse(override.GetNodes()).Matches(nodeLabels(n)) {
				count = override.GetCount()
			}
		}
		var terms []string
		for _, key := range slices.Sorted(slices.Values(per)) {
			value, _ := nodeLabels(n).Get(key)
			terms = append(terms, key+"="+selector.Quote(value))
		}
		quotas[strings.Join(terms, ",")] = int(count)
	}
	return quotas
}
