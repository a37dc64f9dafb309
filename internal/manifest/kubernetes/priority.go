package kubernetes

import "github.com/schedd-project/schedd/internal/manifest/document"

// systemPriorities are the classes that every cluster has.
var systemPriorities = map[string]int32{
	"system-cluster-critical": 2_000_000_000,
	"system-node-critical":    2_000_001_000,
}

type priorityClass struct {
	source
	Metadata      metadata `k8s:"metadata"`
	Value         int32    `k8s:"value"`
	GlobalDefault bool     `k8s:"globalDefault"`
}

func (priorityClass) unread() []string {
	return []string{"apiVersion", "kind", "description", "preemptionPolicy"}
}

func (im *Importer) priorityClass(o object) []document.Object {
	in := decode[priorityClass](o.Scope, o.root, "")
	im.priorities[in.Metadata.requireName(o.origin())] = in.Value
	if in.GlobalDefault {
		im.defaultPriority = in.Value
	}
	return nil
}

func (im *Importer) setPriority(p unfinishedPod) {
	switch class := p.in.PriorityClassName; {
	case p.in.Priority != nil:
		p.out.Priority = *p.in.Priority
	case class == "":
		p.out.Priority = im.defaultPriority
	default:
		priority, ok := im.priorities[class]
		if !ok {
			p.in.warnf("priorityClassName", "the PriorityClass %.253q is not in the input, so the priority is 0; add it with another -f", class)
		}
		p.out.Priority = priority
	}
	if p.out.GetPriority() > im.defaultPriority && !p.bound && p.in.PreemptionPolicy != "Never" {
		p.in.warnf("priorityClassName", "preemption is not translated: priority orders the waiting pods and evicts none")
	}
}
