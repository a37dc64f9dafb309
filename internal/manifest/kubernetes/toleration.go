package kubernetes

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// maxTolerationSeconds is the most that a duration may be. More counts as for ever.
	maxTolerationSeconds = 365 * 24 * 60 * 60
	// defaultToleration is how long an API server lets a pod stay on a node that is down.
	defaultToleration = 5 * time.Minute

	conditionPrefix = "node.kubernetes.io/"
)

type toleration struct {
	source
	Key      string         `k8s:"key"`
	Operator string         `k8s:"operator"`
	Value    string         `k8s:"value"`
	Effect   string         `k8s:"effect"`
	Seconds  *document.Node `k8s:"tolerationSeconds"`
}

func (in toleration) translate() *v1.Toleration {
	out := &v1.Toleration{Key: in.Key, Value: in.Value}
	if in.Operator != "" && in.oneOf("operator", in.Operator, "Equal", "Exists") {
		out.Operator = v1.Toleration_Operator(v1.Toleration_Operator_value[in.Operator])
	}
	if in.Effect != "" {
		out.Effect = parseEffect(in.source, in.Effect)
	}
	if in.Seconds == nil {
		return out
	}
	switch seconds, err := strconv.ParseInt(in.Seconds.Text, 10, 64); {
	case errors.Is(err, strconv.ErrSyntax):
		in.scope.Mismatch(in.Seconds, in.path.Field("tolerationSeconds"), "a whole number of seconds such as 300")
	case in.Effect != "NoExecute":
		in.errorf("tolerationSeconds", "only allowed with effect: NoExecute")
	case seconds <= maxTolerationSeconds:
		out.Duration = &durationpb.Duration{Seconds: max(0, seconds)}
	}
	return out
}

func (t template) addTolerations() {
	for _, in := range t.in.Tolerations {
		appendMarked(&t.out.Tolerations, in.translate(), t.origin, "spec.tolerations", in.source)
	}
}

// tolerate adds a toleration. If the pod has it already, the longer duration holds.
func (t template) tolerate(added *v1.Toleration) {
	i := slices.IndexFunc(t.out.GetTolerations(), func(own *v1.Toleration) bool {
		return own.GetKey() == added.GetKey() && own.GetOperator() == added.GetOperator() &&
			own.GetValue() == added.GetValue() && own.GetEffect() == added.GetEffect()
	})
	if i < 0 {
		t.out.Tolerations = append(t.out.Tolerations, added)
	} else if own := t.out.Tolerations[i].GetDuration(); added.GetDuration() == nil || own != nil && own.GetSeconds() < added.GetDuration().GetSeconds() {
		t.out.Tolerations[i] = added
	}
}

// addDefaultTolerations gives a pod the time that admission does on a node that is down.
func (t template) addDefaultTolerations() {
	for _, key := range []string{conditionPrefix + "not-ready", conditionPrefix + "unreachable"} {
		if !slices.ContainsFunc(t.out.GetTolerations(), func(own *v1.Toleration) bool {
			return (own.GetKey() == key || own.GetKey() == "") && (own.GetEffect() == v1.Taint_NoExecute || own.GetEffect() == 0)
		}) {
			t.tolerate(&v1.Toleration{Key: key, Operator: v1.Toleration_Exists, Effect: v1.Taint_NoExecute, Duration: durationpb.New(defaultToleration)})
		}
	}
}

// addDaemonTolerations adds what the DaemonSet controller gives each of its pods.
func (t template) addDaemonTolerations() {
	add := func(effect v1.Taint_Effect, conditions ...string) {
		for _, condition := range conditions {
			t.tolerate(&v1.Toleration{Key: conditionPrefix + condition, Operator: v1.Toleration_Exists, Effect: effect})
		}
	}
	add(v1.Taint_NoExecute, "not-ready", "unreachable")
	add(v1.Taint_NoSchedule, "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
	if t.in.HostNetwork {
		add(v1.Taint_NoSchedule, "network-unavailable")
	}
}
