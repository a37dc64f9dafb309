package view

import (
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Node shows a node with its whole status.
func Node(s *placement.State, n *placement.Node) *v1.Node {
	shown := NodeSettings(n.Object)
	shown.Status = s.Nodes.Status(n)
	return shown
}

// NodeSettings returns a shallow copy of a node with no status, and with a cordon only if it is set.
func NodeSettings(n *v1.Node) *v1.Node {
	plain := shallow.Copy(n)
	plain.Status = nil
	SetCordon(plain, n.GetCordoned() || n.GetDeclaredCordon())
	plain.DeclaredCordon = n.GetDeclaredCordon()
	return plain
}

// EditableNode returns a shallow copy of a stored node's message, from which to make its next version.
func EditableNode(n *placement.Node) *v1.Node {
	object := NodeSettings(n.Object)
	object.Status = n.Object.GetStatus()
	return object
}

// SetNodeStatus gives a node all of its status that is stored, or none if that is empty.
func SetNodeStatus(n *v1.Node, lost bool, operatorLabels, operatorTaints []string) {
	if n.Status = nil; lost || len(operatorLabels)+len(operatorTaints) > 0 {
		n.Status = &v1.NodeStatus{Lost: lost, OperatorLabels: operatorLabels, OperatorTaints: operatorTaints}
	}
}

// SetCordon sets or lifts a cordon as an operator does.
func SetCordon(n *v1.Node, cordoned bool) {
	if n.Cordoned, n.DeclaredCordon = nil, false; cordoned {
		n.Cordoned = &cordoned
	}
}
