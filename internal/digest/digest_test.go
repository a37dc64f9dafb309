package digest

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// If one of these changes, members of two versions take each other for diverged.
func TestValuesNeverChange(t *testing.T) {
	var h Hash
	node := &v1.Node{
		Name: "n1", Labels: map[string]string{"zone": "a", "rack": "1", "disk": ""}, Cordoned: new(false),
		Taints: []*v1.Taint{{Key: "old", Effect: v1.Taint_NoSchedule}, {Key: "gpu"}},
	}
	for name, c := range map[string]struct{ got, want Hash }{
		"number":     {h.Number(1), 0x494e1873cf7380bd},
		"sequence":   {h.Number(1).Number(2), 0x815a098257971cb9},
		"flags":      {h.Flag(true).Flag(false), 0x44eb161179eae8fb},
		"text":       {h.Text("naïve"), 0x8d3713496e2dd126},
		"empty text": {h.Text(""), 0xab169ebd5d0c32dc},
		"bytes":      {h.Bytes([]byte{0, 255}), 0xf684b6a13eec1613},
		"message":    {h.Message(node), 0xa62a3cf7c26ba127},
		"signed":     {h.Message(wrapperspb.Int32(-1)), 0x1caba3847fa1c76a},
		"unsigned":   {h.Message(wrapperspb.UInt64(1 << 63)), 0x73316def272800f1},
		"float":      {h.Message(wrapperspb.Double(0.5)), 0x89b152516a83e6af},
		"raw":        {h.Message(wrapperspb.Bytes([]byte{1})), 0xcc1ba3f821d77578},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %#x, want %#x", name, c.got, c.want)
		}
	}
}

func TestMessagesThatDifferHashApart(t *testing.T) {
	seen := map[Hash]proto.Message{}
	for _, m := range []proto.Message{
		&v1.Node{},
		&v1.Node{Name: "a"},
		&v1.Node{Cordoned: new(false)},
		&v1.Node{Cordoned: new(true)},
		&v1.Node{Labels: map[string]string{"a": "b"}},
		&v1.Node{Labels: map[string]string{"b": "a"}},
		&v1.Node{Labels: map[string]string{"ab": ""}},
		&v1.Node{Annotations: map[string]string{"a": "b"}},
		&v1.Node{Labels: map[string]string{"a": "1", "b": "2"}},
		&v1.Node{Labels: map[string]string{"a": "2", "b": "1"}},
		&v1.Node{Taints: []*v1.Taint{{}}},
		&v1.Node{Taints: []*v1.Taint{{Key: "a"}, {Key: "b"}}},
		&v1.Node{Taints: []*v1.Taint{{Key: "b"}, {Key: "a"}}},
	} {
		h := Hash(0).Message(m)
		if other, taken := seen[h]; taken {
			t.Errorf("{%v} and {%v} have one hash", m, other)
		}
		seen[h] = m
	}
}

// A later version's type has more fields, which are unset in the same record.
func TestUnsetFieldsDoNotCount(t *testing.T) {
	if Hash(0).Message(wrapperspb.String("a")) != Hash(0).Message(&v1.Node{Name: "a"}) {
		t.Error("two types differ in the hash of a first field alone")
	}
}

func TestTheShortcutForMapsAgreesWithReflection(t *testing.T) {
	pairs := map[string]string{"cpu": "4", "": "", "memory": "1Gi"}
	m := (&v1.Node{Labels: pairs, Capacity: pairs}).ProtoReflect()
	for _, name := range []protoreflect.Name{"labels", "capacity"} {
		field := m.Descriptor().Fields().ByName(name)
		if got, want := Hash(7).texts(textMap(m, field)), Hash(7).field(field, m.Get(field)); got != want {
			t.Errorf("%s: got %#x, want %#x", name, got, want)
		}
	}
}
