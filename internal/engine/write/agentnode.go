package write

import (
	"cmp"

	"github.com/schedd-project/schedd/internal/annotation"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
)

// besideAgent returns the node with what the agent of a stored one, which may be nil, has declared and it
// lacks. An agent keeps what others have declared in the same way. Otherwise a manifest that only adds a
// label would take away the node's capacity and ttl, until the agent noticed and put them back.
func (given givenNode) besideAgent(old *placement.Node) (*placement.Node, error) {
	if old == nil || old.Object.GetAnnotations()[annotation.Agent] == "" || given.Object.GetAnnotations()[annotation.Agent] != "" {
		return given.Node, nil
	}
	merge := func(declared, stored map[string]string, agents []string) map[string]string {
		merged := writableCopy(declared)
		for _, key := range agents {
			_, isDeclared := declared[key]
			if value, isStored := stored[key]; isStored && !isDeclared {
				merged[key] = value
			}
		}
		return merged
	}
	n, was := view.EditableNode(given.Node), old.Object
	n.Labels = merge(n.GetLabels(), was.GetLabels(), annotation.Listed(was.GetAnnotations()[annotation.AgentLabels]))
	n.Capacity = merge(n.GetCapacity(), was.GetCapacity(), annotation.Listed(was.GetAnnotations()[annotation.AgentCapacity]))
	n.Annotations = merge(n.GetAnnotations(), was.GetAnnotations(), []string{annotation.Agent, annotation.AgentNamespaces, annotation.AgentLabels, annotation.AgentCapacity})
	n.Ttl, n.Address = cmp.Or(n.GetTtl(), was.GetTtl()), cmp.Or(n.GetAddress(), was.GetAddress())
	return placement.CompileNode(n)
}
