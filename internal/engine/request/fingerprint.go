package request

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Fingerprint hashes a request's content, to tell a retry from a reused id. Fingerprints
// are stored, so unlike protobuf's encoding this must give the same result in every version.
//
// Having to visit every message, it also refuses fields that this version does
// not know: a newer client's rule must not be dropped in silence.
func (c *Compiler) Fingerprint(message proto.Message) uint64 {
	h := hasher{specs: c.specOf}
	m := message.ProtoReflect()
	sum := mix(hashString(string(m.Descriptor().Name())), h.message(m))
	if h.unknownIn != "" {
		c.Field(fmt.Sprintf("(a field of %s from a newer version)", h.unknownIn)).Unsupported()
	}
	return sum
}

type hasher struct {
	specs     map[*v1.PodSpec]*checkedSpec // those that are hashed already
	unknownIn protoreflect.Name
}

func (h *hasher) message(m protoreflect.Message) uint64 {
	if len(m.GetUnknown()) > 0 {
		h.unknownIn = m.Descriptor().Name()
	}
	switch object := m.Interface().(type) {
	case *v1.Pod:
		return h.pod(object)
	case *v1.PodSpec:
		if known := h.specs[object]; known != nil {
			h.unknownIn = cmp.Or(h.unknownIn, known.unknownIn)
			return known.hash
		}
	}
	return h.fields(m)
}

// pod is fields without reflection, which would cost a third as much as choosing the pod's node.
func (h *hasher) pod(p *v1.Pod) uint64 {
	const namespace, name, spec = 1, 2, 3
	if p.GetName() == "" || p.GetSpec() == nil || p.GetNode() != "" || p.GetAdopt() || p.GetGroup() != "" || p.GetOwn() != nil {
		return h.fields(p.ProtoReflect())
	}
	sum := mix(name, hashString(p.GetName())) + mix(spec, h.message(p.GetSpec().ProtoReflect()))
	if p.GetNamespace() != "" {
		sum += mix(namespace, hashString(p.GetNamespace()))
	}
	return sum
}

func (h *hasher) fields(m protoreflect.Message) (sum uint64) {
	// Sums do not depend on the order of fields or map entries, which varies.
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		// The revision that a request expects is no part of what it asks, and a retry may
		// have read a later one.
		if name := field.Name(); name != "status" && name != "revision" {
			sum += mix(uint64(field.Number()), h.field(field, value))
		}
		return true
	})
	return sum
}

func (h *hasher) field(field protoreflect.FieldDescriptor, value protoreflect.Value) (sum uint64) {
	switch {
	case field.IsMap():
		value.Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
			sum += mix(hashString(key.String()), h.value(field.MapValue(), value))
			return true
		})
	case field.IsList():
		for i, list := 0, value.List(); i < list.Len(); i++ {
			sum = mix(sum, h.value(field, list.Get(i)))
		}
	default:
		sum = h.value(field, value)
	}
	return sum
}

func (h *hasher) value(field protoreflect.FieldDescriptor, value protoreflect.Value) uint64 {
	if field.Kind() == protoreflect.MessageKind {
		return h.message(value.Message())
	}
	return hashString(value.String())
}

// hashString is FNV-1a.
func hashString(text string) uint64 {
	sum := uint64(0xcbf29ce484222325)
	for i := range len(text) {
		sum = (sum ^ uint64(text[i])) * 0x100000001b3
	}
	return sum
}

// mix combines two hashes, in order, so that every bit affects all others.
func mix(a, b uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	x := (a+1)*odd ^ b
	x = (x ^ x>>32) * odd
	x = (x ^ x>>29) * odd
	return x ^ x>>32
}
