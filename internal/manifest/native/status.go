package native

import (
	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Options adjust Decode.
type Options struct {
	// KeepStatus adopts a pod on its status.node, and keeps a node's status.lost.
	KeepStatus bool
}

// keepStatus carries what status says of the object's whereabouts into the object.
func keepStatus(o document.Object, status *document.Node) {
	if status == nil || !o.Expect(status, "status", document.Map, "a map") {
		return
	}
	switch m := o.Message.(type) {
	case *v1.Pod:
		if node := status.Get("node"); node != nil {
			if name := o.Text(node, "status.node"); name != "" {
				m.Node, m.Adopt = name, true
				o.Mark("node", node.Line)
			}
		}
	case *v1.Node:
		if lost := status.Get("lost"); lost != nil && o.Bool(lost, "status.lost") {
			m.Status = &v1.NodeStatus{Lost: true}
		}
	}
}
