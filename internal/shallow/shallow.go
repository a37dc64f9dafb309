// Package shallow copies protobuf messages without what they refer to.
package shallow

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Copy returns a message whose fields can be set without changing the original. It
// shares the original's maps, lists and messages.
func Copy[M proto.Message](message M) M {
	to := message.ProtoReflect().New()
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.Set(field, value)
		return true
	})
	return to.Interface().(M)
}
