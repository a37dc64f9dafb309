package model

import (
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Taint keeps from a node the pods that do not tolerate it. Taints are comparable.
type Taint struct {
	Key, Value string
	Effect     v1.Taint_Effect
}

// Cordon is the taint that a cordoned node has, under its name in Kubernetes.
var Cordon = Taint{Key: "node.kubernetes.io/unschedulable", Effect: v1.Taint_NoSchedule}

// CompileTaints returns a node's taints, with Cordon if it is cordoned.
func CompileTaints(node *v1.Node) []Taint {
	var taints []Taint
	for _, t := range node.GetTaints() {
		taints = append(taints, Taint{t.GetKey(), t.GetValue(), t.GetEffect()})
	}
	if node.GetCordoned() {
		taints = append(taints, Cordon)
	}
	return taints
}

func (t Taint) String() string {
	if t.Value == "" {
		return t.Key + ":" + t.Effect.String()
	}
	return t.Key + "=" + t.Value + ":" + t.Effect.String()
}

// Soft reports whether the taint only costs points.
func (t Taint) Soft() bool { return t.Effect == v1.Taint_PreferNoSchedule }

// TolerationIn returns the first toleration that matches the taint, or nil.
func (t Taint) TolerationIn(tolerations []*v1.Toleration) *v1.Toleration {
	for _, o := range tolerations {
		if (o.GetKey() == "" || o.GetKey() == t.Key) &&
			(o.GetOperator() == v1.Toleration_Exists || o.GetValue() == t.Value) &&
			(o.GetEffect() == v1.Taint_EFFECT_UNSPECIFIED || o.GetEffect() == t.Effect) {
			return o
		}
	}
	return nil
}

// ToleratedBy reports whether some tolerations tolerate the taint. With runOut, one that
// has a duration no longer does.
func (t Taint) ToleratedBy(tolerations []*v1.Toleration, runOut bool) bool {
	o := t.TolerationIn(tolerations)
	return o != nil && (o.GetDuration() == nil || !runOut && o.GetDuration().AsDuration() > 0)
}
