package kubernetes

import (
	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// cordonTaint is what Kubernetes' node controller adds to an unschedulable node.
const cordonTaint = "node.kubernetes.io/unschedulable"

type nodeSpec struct {
	source
	Unschedulable bool    `k8s:"unschedulable"`
	Taints        []taint `k8s:"taints"`
}

func (nodeSpec) unread() []string {
	return []string{"configSource", "externalID", "podCIDR", "podCIDRs", "providerID"}
}

type nodeStatus struct {
	source
	Allocatable stringMap `k8s:"allocatable"`
	Capacity    stringMap `k8s:"capacity"`
}

func (nodeStatus) unread() []string { return nil }

type taint struct {
	source
	Key       string `k8s:"key"`
	Value     string `k8s:"value"`
	Effect    string `k8s:"effect"`
	TimeAdded string `k8s:"timeAdded"`
}

func readNode(_ *Importer, o object) {
	packed := document.Pack(o.root)
	origin := document.LazyOrigin(o.Scope, o.root.Line, func(origin document.Origin) { translateNode(packed.Unpack(), origin) })
	o.emit(translateNode(o.root, origin), origin)
}

func translateNode(root *document.Node, origin document.Origin) *v1.Node {
	in := decode[manifest[nodeSpec, nodeStatus]](origin.Scope, root, "")
	node := &v1.Node{Name: in.Metadata.requireName(origin), Labels: in.Metadata.Labels.copyTo(origin, "labels")}

	room := in.Status.Allocatable
	if !room.present() {
		room = in.Status.Capacity // as the API server defaults it
	}
	node.Capacity = parseAmounts(room).format()
	if room.present() {
		origin.Mark("capacity", room.node.Line)
	}

	if in.Spec.Unschedulable {
		node.Cordoned, node.DeclaredCordon = new(true), true
	}
	for _, t := range in.Spec.Taints {
		effect := parseEffect(t.source, t.Effect)
		// The cordon stands for this taint, which would outlast an uncordon.
		if in.Spec.Unschedulable && t.Key == cordonTaint && effect == v1.Taint_NoSchedule {
			continue
		}
		appendMarked(&node.Taints, &v1.Taint{Key: t.Key, Value: t.Value, Effect: effect}, origin, "taints", t.source)
	}
	return node
}

func parseEffect(in source, effect string) v1.Taint_Effect {
	in.oneOf("effect", effect, "NoSchedule", "PreferNoSchedule", "NoExecute")
	return v1.Taint_Effect(v1.Taint_Effect_value[effect])
}

// admissionAnnotations on a namespace change the placement fields of its pods.
var admissionAnnotations = []string{
	"scheduler.alpha.kubernetes.io/node-selector",
	"scheduler.alpha.kubernetes.io/defaultTolerations",
	"openshift.io/node-selector",
}

func readNamespace(_ *Importer, o object) {
	meta, origin := decode[manifest[ignored, ignored]](o.Scope, o.root, "").Metadata, o.origin()
	for _, key := range admissionAnnotations {
		if value := meta.node.Get("annotations").Get(key); value != nil && value.Text != "" {
			o.Warnf(value.Line, "the annotation %s is not translated; put the rule in a profile or in the pods", key)
		}
	}
	o.emit(&v1.Namespace{Name: meta.requireName(origin), Labels: meta.Labels.copyTo(origin, "labels")}, origin)
}
