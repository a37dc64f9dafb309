package native

import (
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Options adjust Decode.
type Options struct {
	// KeepStatus keeps what a dump's status says: a pod's node and what it replaces,
	// and that a node is lost. Otherwise only the revision is kept, and what is an operator's.
	KeepStatus bool
}

// keepRevision carries over the revision that an object was read at, which makes
// applying it conditional.
func keepRevision(o document.Object, status *document.Node) {
	given := status.Get("revision")
	if given == nil {
		return
	}
	revision, err := strconv.ParseUint(given.Text, 10, 64)
	if err != nil {
		o.Mismatch(given, "status.revision", "a whole number, as schedctl get prints it")
	} else if revision != 0 {
		kept := statusOf(o.Message)
		kept.Set(kept.Descriptor().Fields().ByName("revision"), protoreflect.ValueOfUint64(revision))
		o.Mark("status.revision", given.Line)
	}
}

// keepOperators carries over which of a node's labels and taints an operator has set.
func keepOperators(o document.Object, status *document.Node) {
	if _, isNode := o.Message.(*v1.Node); !isNode || status == nil {
		return
	}
	for _, f := range status.Fields {
		field := fieldNamed((*v1.NodeStatus)(nil).ProtoReflect().Descriptor(), f.Key)
		if field != nil && field.IsList() && len(f.Value.Items) > 0 {
			decoder{o.Origin}.field(f.Value, document.Path("status").Field(field.JSONName()), statusOf(o.Message), field)
		}
	}
}

func statusOf(object proto.Message) protoreflect.Message {
	m := object.ProtoReflect()
	return m.Mutable(m.Descriptor().Fields().ByName("status")).Message()
}

// keepStatus carries over what a status says of the object's whereabouts.
func keepStatus(o document.Object, status *document.Node) {
	if status == nil || !o.Expect(status, "status", document.Map, "a map") {
		return
	}
	switch m := o.Message.(type) {
	case *v1.Pod:
		m.Status = &v1.PodStatus{}
		if node := status.Get("node"); node != nil {
			m.Status.Node = o.Text(node, "status.node")
			o.Mark("node", node.Line)
		}
		if old := status.Get("replaces"); old != nil {
			m.Status.Replaces = &v1.PodRef{}
			decoder{o.Origin}.message(old, "status.replaces", m.Status.Replaces.ProtoReflect())
			m.Status.Keep = status.Get("keep") != nil && o.Bool(status.Get("keep"), "status.keep")
		}
	case *v1.Node:
		if lost := status.Get("lost"); lost != nil && o.Bool(lost, "status.lost") {
			m.Status = &v1.NodeStatus{Lost: true}
		}
	}
}
