package kubernetes

import (
	"cmp"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const preemptLower = "PreemptLowerPriority"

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

func (im *Importer) priorityClass(o object) []document.Object {
	in := decode[priorityClass](o.Scope, o.root, "")
	checkPolicy(in.source, in.PreemptionPolicy)
	class := priority{in.Value, in.PreemptionPolicy}
	im.priorities[in.Metadata.requireName(o.origin())] = class
	if in.GlobalDefault {
		im.defaultPriority = class
	}
	return nil
}

func checkPolicy(in source, policy string) {
	if policy != "" {
		in.oneOf("preemptionPolicy", policy, preemptLower, "Never")
	}
}

// setPriority sets priority and preempt. Preemption is opt-in here, so only a
// policy that is written turns it on, and Kubernetes' default does not.
func (im *Importer) setPriority(p unfinishedPod) {
	class, known := im.defaultPriority, true
	if name := p.in.PriorityClassName; name != "" {
		class, known = im.priorities[name]
	}
	if p.in.Priority != nil {
		class.value = *p.in.Priority
	} else if !known {
		p.in.warnf("priorityClassName", "the PriorityClass %.253q is not in the input, so the priority is 0; add it with another -f", p.in.PriorityClassName)
	}
	checkPolicy(p.in.source, p.in.PreemptionPolicy)
	policy := cmp.Or(p.in.PreemptionPolicy, class.policy)
	p.out.Priority, p.out.Preempt = class.value, policy == preemptLower
	if policy == "" && class.value > 0 && !p.bound && p.in.present() {
		p.in.warnf("priorityClassName", "preemption is opt-in, so it evicts no pod; to opt in, set preemptionPolicy: %s in the pod's spec or its PriorityClass", preemptLower)
	}
}

// withholdPreemption keeps what waits in a dump from evicting what runs in it.
// Kubernetes has not done so, perhaps because of a volume or a disruption budget,
// which schedd does not see.
func (im *Importer) withholdPreemption(spec *v1.PodSpec, origin document.Origin) {
	if spec.GetPreempt() && spec.GetPriority() > im.lowestRunning {
		spec.Preempt = false
		origin.Warnf(origin.Line(""), "waits for room in the dump, so preempt is left off and it evicts none of the running pods")
	}
}
