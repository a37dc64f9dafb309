// Package podwire encodes and decodes the specs of a message's pods once each.
//
// Most pods of a large message are replicas, and the protobuf library handles
// each one's maps by reflection, which costs more than placing the pod. The wire
// format is unchanged.
package podwire

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// bareBytes holds most pods without their specs, and a request with one.
const bareBytes = 256

type withPods interface {
	proto.Message
	GetPods() []*v1.Pod
}

var specField = new(v1.Pod).ProtoReflect().Descriptor().Fields().ByName("spec").Number()

func podsField(m proto.Message) protoreflect.FieldDescriptor {
	return m.ProtoReflect().Descriptor().Fields().ByName("pods")
}

// Pack returns a message that encodes as m does, and is good for nothing else. It
// does not change m.
func Pack(m proto.Message) proto.Message {
	original, ok := m.(withPods)
	if !ok || len(original.GetPods()) < 2 {
		return m
	}
	from, field := m.ProtoReflect(), podsField(m)
	to := from.New()
	for f, v := range from.Range {
		if f != field {
			to.Set(f, v)
		}
	}
	to.SetUnknown(from.GetUnknown())

	pods, packed := to.Mutable(field).List(), map[*v1.PodSpec]*v1.PodSpec{nil: nil}
	for _, p := range original.GetPods() {
		if p == nil || len(p.ProtoReflect().GetUnknown()) > 0 {
			return m
		}
		spec, ok := packed[p.Spec]
		if !ok {
			encoded, err := proto.Marshal(p.Spec)
			if err != nil {
				return m // whose encoding will fail in the usual way
			}
			// Unknown fields are written out as they are.
			spec = &v1.PodSpec{}
			spec.ProtoReflect().SetUnknown(encoded)
			packed[p.Spec] = spec
		}
		pod := &v1.Pod{Namespace: p.Namespace, Name: p.Name, Spec: spec, Node: p.Node, Adopt: p.Adopt, Status: p.Status, Group: p.Group, Own: p.Own}
		pods.Append(protoreflect.ValueOfMessage(pod.ProtoReflect()))
	}
	return to.Interface()
}

// Unmarshal is o.Unmarshal, except that pods whose specs have the same bytes share
// one message, which must then not be changed. o must not merge.
func Unmarshal(o proto.UnmarshalOptions, wire []byte, m proto.Message) error {
	decoded, ok := m.(withPods)
	if !ok {
		return o.Unmarshal(wire, m)
	}
	rest, specs, ok := cutSpecs(wire, podsField(m).Number())
	if !ok {
		return o.Unmarshal(wire, m)
	}
	if err := o.Unmarshal(rest, m); err != nil {
		return err
	}
	byWire := map[string]*v1.PodSpec{}
	for i, pod := range decoded.GetPods() {
		if specs[i] == nil {
			continue
		}
		if pod.Spec = byWire[string(specs[i])]; pod.Spec == nil {
			pod.Spec = &v1.PodSpec{}
			if err := o.Unmarshal(specs[i], pod.Spec); err != nil {
				return err
			}
			byWire[string(specs[i])] = pod.Spec
		}
	}
	return nil
}

// Encode returns the bytes under which a spec is stored. Equal bytes mean equal
// specs; the reverse holds only within one build.
func Encode(spec *v1.PodSpec) (string, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(spec)
	return string(encoded), err
}

// cutSpecs returns a message without its pods' specs, and each pod's spec or nil.
// It leaves a malformed message to the library.
func cutSpecs(wire []byte, pods protowire.Number) (rest []byte, specs [][]byte, ok bool) {
	rest = make([]byte, 0, min(len(wire), bareBytes))
	bare := make([]byte, 0, bareBytes)
	for len(wire) > 0 {
		field, pod, ok := next(wire, pods)
		if !ok {
			return nil, nil, false
		}
		if wire = wire[len(field):]; pod == nil {
			rest = append(rest, field...)
			continue
		}
		var spec []byte
		for bare = bare[:0]; len(pod) > 0; pod = pod[len(field):] {
			var contents []byte
			// A spec that comes twice must be merged.
			if field, contents, ok = next(pod, specField); !ok || contents != nil && spec != nil {
				return nil, nil, false
			}
			if contents != nil {
				spec = contents
			} else {
				bare = append(bare, field...)
			}
		}
		rest = protowire.AppendBytes(protowire.AppendTag(rest, pods, protowire.BytesType), bare)
		specs = append(specs, spec)
	}
	return rest, specs, true
}

// next returns the first field whole, and its contents if it is the wanted message.
func next(wire []byte, want protowire.Number) (field, contents []byte, ok bool) {
	number, kind, tag := protowire.ConsumeTag(wire)
	if tag < 0 {
		return nil, nil, false
	}
	length := protowire.ConsumeFieldValue(number, kind, wire[tag:])
	if length < 0 {
		return nil, nil, false
	}
	if number == want && kind == protowire.BytesType {
		contents, _ = protowire.ConsumeBytes(wire[tag:])
	}
	return wire[:tag+length], contents, true
}
