// Package digest hashes values in a way that is the same in every build and on every
// machine, which protobuf's encoding is not. Members of different versions compare
// these hashes, so the result for a given value must never change.
package digest

import (
	"math"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A Hash stands for a sequence of values, and the zero Hash for none. Hashes of
// whole records are added up, so that one can be taken out again.
type Hash uint64

// Number returns the hash of the sequence with n after it.
func (h Hash) Number(n uint64) Hash {
	const odd = 0x9e3779b97f4a7c15
	x := (uint64(h)+1)*odd ^ n
	x = (x ^ x>>32) * odd
	return Hash(x ^ x>>29)
}

// Flag is Number for a bool.
func (h Hash) Flag(set bool) Hash {
	if set {
		return h.Number(1)
	}
	return h.Number(0)
}

// Text is Number for a string.
func (h Hash) Text(s string) Hash {
	if s == "" {
		return h.Number(0)
	}
	return h.Number(xxhash.Sum64String(s))
}

// Bytes is Number for bytes.
func (h Hash) Bytes(b []byte) Hash { return h.Number(xxhash.Sum64(b)) }

// Message is Number for a message, which may be nil. Only fields that are set count,
// so adding one to a type changes no hash.
func (h Hash) Message(m proto.Message) Hash { return h.message(m.ProtoReflect()) }

func (h Hash) message(m protoreflect.Message) Hash {
	// A sum does not depend on the order of fields or of map entries, which varies.
	var sum Hash
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if pairs := textMap(m, field); pairs != nil {
			sum += Hash(field.Number()).texts(pairs)
		} else {
			sum += Hash(field.Number()).field(field, value)
		}
		return true
	})
	return h.Number(uint64(sum))
}

// textMap returns a field that is labels or a capacity as a Go map, or else nil. Going through
// maps by reflection takes most of the time that hashing a node does.
func textMap(m protoreflect.Message, field protoreflect.FieldDescriptor) map[string]string {
	if !field.IsMap() {
		return nil
	}
	if labeled, ok := m.Interface().(interface{ GetLabels() map[string]string }); ok && field.Name() == "labels" {
		return labeled.GetLabels()
	}
	if node, ok := m.Interface().(interface{ GetCapacity() map[string]string }); ok && field.Name() == "capacity" {
		return node.GetCapacity()
	}
	return nil
}

// texts is field for such a map.
func (h Hash) texts(pairs map[string]string) (sum Hash) {
	for key, value := range pairs {
		sum += h.Text(key).Text(value)
	}
	return sum
}

func (h Hash) field(field protoreflect.FieldDescriptor, value protoreflect.Value) Hash {
	switch {
	case field.IsMap():
		var sum Hash
		value.Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
			sum += h.value(field.MapKey(), key.Value()).value(field.MapValue(), value)
			return true
		})
		return sum
	case field.IsList():
		for i, list := 0, value.List(); i < list.Len(); i++ {
			h = h.value(field, list.Get(i))
		}
		return h
	}
	return h.value(field, value)
}

func (h Hash) value(field protoreflect.FieldDescriptor, value protoreflect.Value) Hash {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return h.message(value.Message())
	case protoreflect.StringKind:
		return h.Text(value.String())
	case protoreflect.BytesKind:
		return h.Bytes(value.Bytes())
	case protoreflect.BoolKind:
		return h.Flag(value.Bool())
	case protoreflect.EnumKind:
		return h.Number(uint64(value.Enum()))
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return h.Number(math.Float64bits(value.Float()))
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		return h.Number(value.Uint())
	default:
		return h.Number(uint64(value.Int()))
	}
}
