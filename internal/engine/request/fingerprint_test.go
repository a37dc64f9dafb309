package request

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A field that is added to Pod is covered unasked.
func TestAPodHashesAsItsFieldsDo(t *testing.T) {
	plain := &v1.Pod{Name: "p", Spec: &v1.PodSpec{Nodes: "a=b"}}
	fields := plain.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field, with, without := fields.Get(i), proto.CloneOf(plain), proto.CloneOf(plain)
		without.ProtoReflect().Clear(field)
		switch m := with.ProtoReflect(); field.Kind() {
		case protoreflect.StringKind:
			m.Set(field, protoreflect.ValueOfString("x"))
		case protoreflect.BoolKind:
			m.Set(field, protoreflect.ValueOfBool(true))
		default:
			m.Mutable(field)
		}
		for _, p := range []*v1.Pod{with, without} {
			var h hasher
			if got, want := h.pod(p), h.fields(p.ProtoReflect()); got != want {
				t.Errorf("%v hashes to %x, and its fields to %x", p, got, want)
			}
		}
	}
}
