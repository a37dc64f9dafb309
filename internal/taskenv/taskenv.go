// Package taskenv names the environment variables in which a command learns where it runs.
package taskenv

// The agent and `schedctl run` both set these.
const (
	Node      = "SCHEDD_NODE"
	Pod       = "SCHEDD_POD"
	Namespace = "SCHEDD_NAMESPACE"
	UID       = "SCHEDD_UID"
	Revision  = "SCHEDD_REVISION"
)

// Only the agent sets these.
const (
	Generation = "SCHEDD_GENERATION"
	Address    = "SCHEDD_ADDRESS"
	// Task has a value that is the task's alone, by which its processes can be found.
	Task = "SCHEDD_TASK"
)

// Only `schedctl run` sets these.
const (
	// Index is the command's number, from 0, among Count commands.
	Index = "SCHEDD_INDEX"
	Count = "SCHEDD_COUNT"
	// Nodes has the node of each of them in that order, with commas between.
	Nodes = "SCHEDD_NODES"
)

// OfAgent lists what the agent gives every command, beside one variable for each port.
var OfAgent = []string{Node, Pod, Namespace, UID, Revision, Generation, Address, Task}
