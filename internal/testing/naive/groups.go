package naive

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Evicts reports whether a placed pod's node is lost, or has a NoExecute taint
// that the pod does not tolerate.
func (w *World) Evicts(p *v1.Pod) bool {
	n := w.Node(p.GetStatus().GetNode())
	return n.GetStatus().GetLost() || slices.ContainsFunc(n.GetTaints(), func(t *v1.Taint) bool {
		return t.GetEffect() == v1.Taint_NoExecute && !tolerates(p, t, w.overstayed(p))
	})
}

// BreaksStrictNodes reports whether a group with strict nodes sends a placed pod away: its node
// is not cordoned, and matches neither the pod's spec nor the group's.
func (w *World) BreaksStrictNodes(g *v1.Group, p *v1.Pod) bool {
	n, next := w.Node(p.GetStatus().GetNode()), w.newPod(g)
	maps.Copy(next.GetSpec().GetLabels(), p.GetOwn().GetLabels())
	return g.GetStrictNodes() && !n.GetCordoned() && !w.allows(p.GetSpec().GetNodes(), p, n) && !w.allows(g.GetSpec().GetNodes(), next, n)
}

// NewPodUID is the key in Basis for the pod that a group would make now.
const NewPodUID = "new"

func (w *World) newPod(g *v1.Group) *v1.Pod {
	spec, number := proto.CloneOf(g.GetSpec()), strconv.Itoa(int(g.GetFirstNumber()))
	name := g.GetName() + "-" + number
	for key, value := range map[string]string{spec.GetNameLabel(): name, spec.GetNumberLabel(): number} {
		if key != "" {
			spec.Labels[key] = value
		}
	}
	return &v1.Pod{Namespace: g.GetNamespace(), Name: name, Spec: spec, Status: &v1.PodStatus{Group: g.GetName(), Uid: NewPodUID}}
}

// Targets returns how many pods an `each` group keeps in every domain that has a
// node which suits them. A domain is named by its labels, as a selector.
func (w *World) Targets(g *v1.Group) map[string]int {
	each, targets := g.GetEach(), map[string]int{}
	t := w.trial(w.newPod(g))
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
		targets[strings.Join(terms, ",")] = int(count)
	}
	return targets
}
