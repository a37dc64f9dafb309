// Package annotation has the keys of the annotations that one part of schedd writes and another reads.
package annotation

import "strings"

// The annotations of a spec, in which an imported definition travels to whoever starts the work.
const (
	// Source has the text of the definition.
	Source = "schedd/source"
	// Format says what it is: "compose" or "fleet".
	Format = "schedd/format"
)

// The annotations that an agent gives its node.
const (
	// Agent has the id of its data directory.
	Agent = "schedd/agent"
	// AgentNamespaces has those whose pods it runs, so that the cluster can say why a pod is not started.
	AgentNamespaces = "schedd/agent-namespaces"
	// AgentLabels and AgentCapacity list the keys that it declared, so that it can withdraw those and
	// no others, and so that applying the node keeps them.
	AgentLabels   = "schedd/agent-labels"
	AgentCapacity = "schedd/agent-capacity"
)

// List returns the value of an annotation that lists names, none of which has a comma.
func List(names []string) string { return strings.Join(names, ",") }

// Listed returns the names in such a value.
func Listed(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
}
