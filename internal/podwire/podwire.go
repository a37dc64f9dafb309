// Package podwire encodes and decodes the specs of a message's pods once each.
//
// Most pods of a large message are replicas, and the protobuf library handles
// each one's maps by reflection, which costs more than placing the pod. The wire
// format is unchanged.
package podwire

import (
	"maps"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/shallow"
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
func Pack(m proto.Message) proto.Message { return (*Cache)(nil).Pack(m) }

// Pack is the function of that name, and does not encode a spec that the cache has.
func (c *Cache) Pack(m proto.Message) proto.Message {
	original, ok := m.(withPods)
	if !ok {
		return m
	}
	pods := original.GetPods()
	if len(pods) == 0 || len(pods) == 1 && !c.Has(pods[0].GetSpec()) {
		return m
	}
	copies, list := make([]v1.Pod, len(pods)), make([]*v1.Pod, len(pods))
	fields := map[*v1.PodSpec][]byte{nil: nil}
	for i, p := range pods {
		if p == nil || len(p.ProtoReflect().GetUnknown()) > 0 {
			return m
		}
		field, ok := fields[p.Spec]
		if !ok {
			encoded, err := c.marshal(p.Spec)
			if err != nil {
				return m // whose encoding will fail in the usual way
			}
			field = protowire.AppendBytes(protowire.AppendTag(nil, specField, protowire.BytesType), encoded)
			fields[p.Spec] = field
		}
		copies[i] = v1.Pod{Namespace: p.Namespace, Name: p.Name, Node: p.Node, Adopt: p.Adopt, Status: p.Status, Group: p.Group, Own: p.Own}
		// Unknown fields are written out as they are.
		copies[i].ProtoReflect().SetUnknown(field)
		list[i] = &copies[i]
	}
	to := shallow.Copy(m)
	to.ProtoReflect().SetUnknown(m.ProtoReflect().GetUnknown())
	reflect.ValueOf(to).Elem().FieldByName("Pods").Set(reflect.ValueOf(list))
	return to
}

// Unmarshal is proto.Unmarshal. It copies a spec that it has decoded already, which is
// several times quicker than decoding it again.
func Unmarshal(wire []byte, m proto.Message) error {
	copiers := map[string]copier{}
	return unmarshal(proto.UnmarshalOptions{}, wire, m, func(wire []byte) (*v1.PodSpec, error) {
		if known, ok := copiers[string(wire)]; ok {
			if known.rest == nil {
				known.prepare()
				copiers[string(wire)] = known
			}
			return known.copy(), nil
		}
		spec := &v1.PodSpec{}
		copiers[string(wire)] = copier{spec: spec}
		return spec, proto.Unmarshal(wire, spec)
	})
}

// A copier makes deep copies of one spec. The library would copy its maps by reflection.
type copier struct {
	spec *v1.PodSpec
	rest *v1.PodSpec // is spec without its maps
}

func (c *copier) prepare() {
	c.rest = shallow.Copy(c.spec)
	c.rest.ProtoReflect().SetUnknown(c.spec.ProtoReflect().GetUnknown())
	c.rest.Labels, c.rest.Annotations, c.rest.Requests = nil, nil, nil
}

func (c *copier) copy() *v1.PodSpec {
	spec := proto.CloneOf(c.rest)
	spec.Labels, spec.Annotations, spec.Requests = maps.Clone(c.spec.Labels), maps.Clone(c.spec.Annotations), maps.Clone(c.spec.Requests)
	return spec
}

// Unmarshal is o.Unmarshal, except that pods whose specs have the same bytes share one
// message, also with earlier calls. So no spec may be changed. o must not merge.
func (c *Cache) Unmarshal(o proto.UnmarshalOptions, wire []byte, m proto.Message) error {
	// The cache may be too small for all the specs of one message.
	byWire := map[string]*v1.PodSpec{}
	return unmarshal(o, wire, m, func(wire []byte) (spec *v1.PodSpec, err error) {
		if spec = byWire[string(wire)]; spec == nil {
			spec, err = c.decode(o, wire)
			byWire[string(wire)] = spec
		}
		return spec, err
	})
}

// unmarshal is o.Unmarshal with another way to decode the specs of pods.
func unmarshal(o proto.UnmarshalOptions, wire []byte, m proto.Message, decode func([]byte) (*v1.PodSpec, error)) error {
	decoded, ok := m.(withPods)
	if !ok {
		return o.Unmarshal(wire, m)
	}
	rest, specs, ok := cutSpecs(wire, podsField(m).Number())
	if !ok {
		return o.Unmarshal(wire, m)
	}
	err := o.Unmarshal(rest, m)
	for i, pod := range decoded.GetPods() {
		if err == nil && specs[i] != nil {
			pod.Spec, err = decode(specs[i])
		}
	}
	return err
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
