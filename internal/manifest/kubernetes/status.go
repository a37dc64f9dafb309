package kubernetes

import (
	"slices"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

// A podStatus has many fields with similar names, so all but the phase are looked up
// in its node, where the others cannot pass for misspellings of them.
type podStatus struct {
	source
	Phase string `k8s:"phase"`
}

func (podStatus) unread() []string { return nil }

// held returns what a running container counts for. While it is resized that is the
// larger of what it asks for and what it has, unless the kubelet has refused the resize.
func (s podStatus) held(statuses string, c container, asked amounts) amounts {
	list := s.node.ItemsOf(statuses)
	i := slices.IndexFunc(list, func(status *document.Node) bool { return c.Name != nil && status.TextOf("name") == c.Name.Text })
	if i < 0 || list[i].Get("resources") == nil {
		return asked
	}
	if s.resizeInfeasible() {
		clear(asked)
	}
	raise := func(n *document.Node, field string) {
		if n != nil {
			for name, amount := range parseAmounts(*decode[stringMap](s.scope, n, s.path.Field(statuses).Index(i).Field(field))) {
				asked.raise(name, amount)
			}
		}
	}
	raise(list[i].Get("resources").Get("requests"), "resources.requests")
	raise(list[i].Get("allocatedResources"), "allocatedResources")
	return asked
}

func (s podStatus) condition(kind string) *document.Node {
	for _, c := range s.node.ItemsOf("conditions") {
		if c.TextOf("type") == kind {
			return c
		}
	}
	return nil
}

// Before Kubernetes 1.33, the field resize said what these conditions do.
func (s podStatus) resizeInfeasible() bool {
	return s.condition("PodResizePending").TextOf("reason") == "Infeasible" || s.node.TextOf("resize") == "Infeasible"
}

func (s podStatus) resizing() bool {
	return s.condition("PodResizePending") != nil || s.condition("PodResizeInProgress") != nil || s.node.TextOf("resize") != ""
}
