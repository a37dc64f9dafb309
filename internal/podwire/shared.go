package podwire

import (
	"sync"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Decoded specs can be far larger than their bytes, so both are bounded.
const (
	maxShared      = 1024
	maxSharedBytes = 1 << 20
)

// shared has the specs of recent requests, since replicas also come one to a call.
var shared sharedSpecs

type sharedSpecs struct {
	mu sync.Mutex
	// byWire has each spec under its encoding, and under other orders of its maps.
	byWire    map[string]*v1.PodSpec
	encodings map[*v1.PodSpec]string
	bytes     int
}

// Encode returns the bytes under which a spec is stored. Equal bytes mean equal
// specs; the reverse holds only within one build. It costs nothing for a spec that
// Unmarshal has lately returned.
func Encode(spec *v1.PodSpec) (string, error) {
	shared.mu.Lock()
	known, ok := shared.encodings[spec]
	shared.mu.Unlock()
	if ok {
		return known, nil
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(spec)
	return string(encoded), err
}

func (s *sharedSpecs) decode(o proto.UnmarshalOptions, wire []byte) (*v1.PodSpec, error) {
	s.mu.Lock()
	spec := s.byWire[string(wire)]
	s.mu.Unlock()
	if spec != nil {
		return spec, nil
	}
	spec = &v1.PodSpec{}
	if err := o.Unmarshal(wire, spec); err != nil {
		return nil, err
	}
	encoded, err := Encode(spec)
	if err != nil {
		return nil, err
	}
	return s.add(spec, wire, encoded), nil
}

// add returns the spec, or an equal one that was there first.
func (s *sharedSpecs) add(spec *v1.PodSpec, wire []byte, encoded string) *v1.PodSpec {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byWire == nil || len(s.byWire) >= maxShared || s.bytes >= maxSharedBytes {
		s.byWire, s.encodings, s.bytes = map[string]*v1.PodSpec{}, map[*v1.PodSpec]string{}, 0
	}
	if first := s.byWire[encoded]; first != nil {
		spec = first
	} else {
		s.byWire[encoded], s.encodings[spec] = spec, encoded
	}
	s.byWire[string(wire)] = spec
	s.bytes += len(wire)
	return spec
}
