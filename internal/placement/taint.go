package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// softTaintCost is the points that an untolerated PreferNoSchedule taint costs.
const softTaintCost = 100

type taint struct {
	key, value string
	effect     v1.Taint_Effect
}

var cordon = taint{key: "node.kubernetes.io/unschedulable", effect: v1.Taint_NoSchedule}

func compileTaints(node *v1.Node) []taint {
	var taints []taint
	for _, t := range node.GetTaints() {
		taints = append(taints, taint{t.GetKey(), t.GetValue(), t.GetEffect()})
	}
	if node.GetCordoned() {
		taints = append(taints, cordon)
	}
	return taints
}

func (t taint) String() string {
	if t.value == "" {
		return t.key + ":" + t.effect.String()
	}
	return t.key + "=" + t.value + ":" + t.effect.String()
}

func (t taint) soft() bool { return t.effect == v1.Taint_PreferNoSchedule }

// tolerationIn returns the first toleration that matches the taint, or nil.
func (t taint) tolerationIn(tolerations []*v1.Toleration) *v1.Toleration {
	for _, o := range tolerations {
		if (o.GetKey() == "" || o.GetKey() == t.key) &&
			(o.GetOperator() == v1.Toleration_Exists || o.GetValue() == t.value) &&
			(o.GetEffect() == v1.Taint_EFFECT_UNSPECIFIED || o.GetEffect() == t.effect) {
			return o
		}
	}
	return nil
}

// toleratedBy leaves out the tolerations that have a duration if those have run out.
func (t taint) toleratedBy(tolerations []*v1.Toleration, runOut bool) bool {
	o := t.tolerationIn(tolerations)
	return o != nil && (o.GetDuration() == nil || !runOut && o.GetDuration().AsDuration() > 0)
}

func (p *Pod) tolerates(t taint) bool {
	return t.toleratedBy(p.Spec.Object.GetTolerations(), p.Overstayed)
}

// taintedNodes are the nodes that have one taint.
type taintedNodes struct {
	taint
	nodes bitset.Sparse
}

func (s *State) indexTaints(h *host, present bool) {
	for _, t := range h.taints {
		at, found := slices.BinarySearchFunc(s.taints, t, func(have *taintedNodes, t taint) int {
			return cmp.Or(cmp.Compare(have.key, t.key), cmp.Compare(have.effect, t.effect), cmp.Compare(have.value, t.value))
		})
		if !found {
			s.taints = slices.Insert(s.taints, at, &taintedNodes{taint: t})
		}
		if s.taints[at].nodes.Put(h.slot, present); len(s.taints[at].nodes) == 0 {
			s.taints = slices.Delete(s.taints, at, at+1)
		}
	}
}
