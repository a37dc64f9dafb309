package kubernetes

import (
	"cmp"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const preemptNever = "Never"

// A priority is what a PriorityClass gives its pods.
type priority struct {
	value  int32
	policy string // empty unless written
}

// systemPriorities are the classes that every cluster has.
var systemPriorities = map[string]priority{
	"system-cluster-critical": {value: 2_000_000_000},
	"system-node-critical":    {value: 2_000_001_000},
}

type priorityClass struct {
	source
	Metadata         metadata `k8s:"metadata"`
	Value            int32    `k8s:"value"`
	GlobalDefault    bool     `k8s:"globalDefault"`
	PreemptionPolicy string   `k8s:"preemptionPolicy"`
}

func (priorityClass) unread() []string { return []string{"apiVersion", "kind", "description"} }

func (im *Importer) priorityClass(o object) {
	in := decode[priorityClass](o.Scope, o.root, "")
	checkPolicy(in.source, in.PreemptionPolicy)
	class := priority{in.Value, in.PreemptionPolicy}
	im.priorities[in.Metadata.requireName(o.origin())] = class
	// Of several defaults, Kubernetes takes the lowest.
	if in.GlobalDefault && (im.defaultPriority == nil || class.value < im.defaultPriority.value) {
		im.defaultPriority = &class
	}
}

func checkPolicy(in source, policy string) {
	in.oneOfOrEmpty("preemptionPolicy", policy, "PreemptLowerPriority", preemptNever)
}

// learnPriority lets a pod of a dump stand for its class, from which admission has
// copied its priority and policy.
func (im *Importer) learnPriority(in *podManifest) {
	if _, known := im.priorities[in.Spec.PriorityClassName]; !known && in.Metadata.stored() && in.Spec.Priority != nil {
		im.priorities[in.Spec.PriorityClassName] = priority{*in.Spec.Priority, in.Spec.PreemptionPolicy}
	}
}

// setPriority sets priority and preempt.
func (im *Importer) setPriority(t template) {
	class, known := *cmp.Or(im.defaultPriority, &priority{}), true
	if name := t.in.PriorityClassName; name != "" {
		class, known = im.priorities[name]
	}
	if t.in.Priority != nil {
		class.value, known = *t.in.Priority, true
	}
	switch name := t.in.PriorityClassName; {
	case known || im.options.Deleting:
	case !t.isPod && t.followed: // the template is only compared with the pods
	case t.isPod && t.bound:
		t.in.warnf("priorityClassName", "the PriorityClass %.253q is not in the input, so the priority is 0 and any higher pod may evict it; add it with another -f", name)
	default:
		t.in.errorf("priorityClassName", "the PriorityClass %.253q is not in the input, and with no priority any higher pod could evict this one; "+
			"add the output of kubectl get priorityclasses -o yaml with another -f, or write priority: NUMBER beside this field", name)
	}
	checkPolicy(t.in.source, t.in.PreemptionPolicy)
	t.out.Priority, t.out.Preempt = class.value, known && cmp.Or(t.in.PreemptionPolicy, class.policy) != preemptNever
}

// withholdPreemption keeps what waits in a dump from evicting what runs in it.
// Kubernetes has not done so, perhaps for a reason that schedd does not see.
func (im *Importer) withholdPreemption(spec *v1.PodSpec, origin document.Origin) {
	if spec.GetPreempt() && spec.GetPriority() > im.lowestRunning && len(spec.GetGates()) == 0 {
		spec.Preempt = false
		origin.Warnf(origin.Line(""), "waits for room in the dump, so preempt is left off and it evicts none of the running pods")
	}
}
