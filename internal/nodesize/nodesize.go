// Package nodesize estimates the length of a node's encoding. The protobuf library is slow to
// size maps, and every member sizes each node that changes while others wait.
package nodesize

import (
	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Of returns about what proto.Size would.
func Of(n *v1.Node) int {
	const perItem = 6
	size := len(n.GetName())
	for _, pairs := range [...]map[string]string{n.GetLabels(), n.GetCapacity(), n.GetAnnotations()} {
		for key, value := range pairs {
			size += perItem + len(key) + len(value)
		}
	}
	for _, t := range n.GetTaints() {
		size += perItem + len(t.GetKey()) + len(t.GetValue())
	}
	return size + proto.Size(n.GetStatus())
}
