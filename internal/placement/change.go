package placement

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A Stamp identifies a stored object and its last change. A Tx keeps it from one version to the next.
type Stamp struct {
	ID       uint64 // grows, and is never reused
	Revision uint64
	ApplySet ApplySet
}

func (s *Stamp) stamp() *Stamp { return s }

// StampOf returns an object's stamp.
func StampOf(o Object) Stamp { return *o.stamp() }

// An Object is a *Namespace, *Profile, *Node, *Group, *Pod, *Task, *Hold, *Request or *Control.
type Object interface {
	stamp() *Stamp
	kind() storagev1.Kind
}

func (*Namespace) kind() storagev1.Kind { return storagev1.Kind_KIND_NAMESPACE }
func (*Profile) kind() storagev1.Kind   { return storagev1.Kind_KIND_PROFILE }
func (*Node) kind() storagev1.Kind      { return storagev1.Kind_KIND_NODE }
func (*Group) kind() storagev1.Kind     { return storagev1.Kind_KIND_GROUP }
func (*Pod) kind() storagev1.Kind       { return storagev1.Kind_KIND_POD }
func (*Task) kind() storagev1.Kind      { return storagev1.Kind_KIND_TASK }
func (*Hold) kind() storagev1.Kind      { return storagev1.Kind_KIND_HOLD }
func (*Request) kind() storagev1.Kind   { return storagev1.Kind_KIND_REQUEST }
func (*Control) kind() storagev1.Kind   { return storagev1.Kind_KIND_CONTROL }

// A Change replaces one object. Either side may be nil; swapping them undoes it.
type Change struct {
	Before, After Object
	// Cause is why, if there is more to say than that somebody asked for it.
	Cause storagev1.Cause
}

// Size returns about how many bytes the change takes in the state file.
func (c Change) Size() int {
	switch o := c.After.(type) {
	case *Node:
		return o.Size()
	case *Group:
		return o.Spec.Size() + proto.Size(&storagev1.Group{Group: o.Object, PodNodes: o.PodNodes, Versions: o.Versions})
	case *Pod:
		return o.Spec.Size() + len(o.Spec.VariantKey())
	case *Task:
		return o.Spec.Size() + len(o.Spec.VariantKey()) + len(o.Message)
	default:
		return 0
	}
}

// Subject returns the object after the change, or before it if it was removed.
func (c Change) Subject() Object { return cmp.Or(c.After, c.Before) }

// stored is the pointer types that are objects.
type stored[T any] interface {
	*T
	Object
}

func sides[T any, P stored[T]](c Change) (before, after P) {
	before, _ = c.Before.(P)
	after, _ = c.After.(P)
	return before, after
}

// orNil keeps a nil pointer from becoming an object that is not nil.
func orNil[T any, P stored[T]](p P) Object {
	if p == nil {
		return nil
	}
	return p
}
