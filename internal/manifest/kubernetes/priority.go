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

func (im *Importer) priorityClass(o object) []document.Object {
	in := decode[priorityClass](o.Scope, o.root, "")
	checkPolicy(in.source, in.PreemptionPolicy)
	class := priority{in.Value, in.PreemptionPolicy}
	im.priorities[in.Metadata.requireName(o.origin())] = class
	// Of several defaults, Kubernetes takes the lowest.
	if in.GlobalDefault && (im.defaultPriority == nil || class.value < im.defaultPriority.value) {
		im.defaultPriority = &class
	}
	return nil
}

func checkPolicy(in source, policy string) {
	if policy != "" {
		in.oneOf("preemptionPolicy", policy, "PreemptLowerPriority", preemptNever)
	}
}

// setPriority sets priority and preempt.
func (im *Importer) setPriority(p unfinishedPod) {
	class, known := *cmp.Or(im.defaultPriority, &priority{}), true
	if name := p.in.PriorityClassName; name != "" {
		class, known = im.priorities[name]
	}
	if p.in.Priority != nil {
		class.value, known = *p.in.Priority, true
	}
	// The template of a group that follows its pods is only compared with them.
	if !known && (p.message != nil || !p.followed) {
		p.in.warnf("priorityClassName", "the PriorityClass %.253q is not in the input, so the priority is 0 and it evicts no pod; add it with another -f", p.in.PriorityClassName)
	}
	checkPolicy(p.in.source, p.in.PreemptionPolicy)
	p.out.Priority, p.out.Preempt = class.value, known && cmp.Or(p.in.PreemptionPolicy, class.policy) != preemptNever
}

// withholdPreemption keeps what waits in a dump from evicting what runs in it.
// Kubernetes has not done so, perhaps for a reason that schedd does not see.
func (im *Importer) withholdPreemption(spec *v1.PodSpec, origin document.Origin) {
	if spec.GetPreempt() && spec.GetPriority() > im.lowestRunning && len(spec.GetGates()) == 0 {
		spec.Preempt = false
		origin.Warnf(origin.Line(""), "waits for room in the dump, so preempt is left off and it evicts none of the running pods")
	}
}
