package podwire

import (
	"sync"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A cache starts afresh at either of these. A spec can be far larger than its bytes.
const (
	maxCachedSpecs = 1024
	maxCachedBytes = 1 << 20
)

// A Cache has the specs that it has decoded lately, which never change. Replicas that come one to
// a call then cost one decoding and one encoding between them. The zero value is ready, and it is
// safe for concurrent use. A nil Cache has no spec, and cannot decode.
type Cache struct {
	mu     sync.Mutex
	byWire map[string]*v1.PodSpec
	// encodings has every spec, with the result of Encode or, until that is needed, "".
	encodings map[*v1.PodSpec]string
	bytes     int
}

func (c *Cache) decode(o proto.UnmarshalOptions, wire []byte) (*v1.PodSpec, error) {
	c.mu.Lock()
	spec := c.byWire[string(wire)]
	c.mu.Unlock()
	if spec != nil {
		return spec, nil
	}
	spec = &v1.PodSpec{}
	if err := o.Unmarshal(wire, spec); err != nil || len(wire) > maxCachedBytes {
		return spec, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byWire == nil || len(c.encodings) >= maxCachedSpecs || c.bytes+len(wire) > maxCachedBytes {
		c.byWire, c.encodings, c.bytes = map[string]*v1.PodSpec{}, map[*v1.PodSpec]string{}, 0
	}
	c.byWire[string(wire)], c.encodings[spec], c.bytes = spec, "", c.bytes+len(wire)
	return spec, nil
}

func (c *Cache) lookup(spec *v1.PodSpec) (encoded string, found bool) {
	if c == nil {
		return "", false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	encoded, found = c.encodings[spec]
	return encoded, found
}

// Has reports whether this very message is one of the cache's, and so will never change.
func (c *Cache) Has(spec *v1.PodSpec) bool {
	_, found := c.lookup(spec)
	return found
}

// Encode is the function of that name, and encodes each of the cache's specs once.
func (c *Cache) Encode(spec *v1.PodSpec) (string, error) {
	encoded, found := c.lookup(spec)
	if encoded != "" {
		return encoded, nil
	}
	encoded, err := Encode(spec)
	if err != nil || !found {
		return encoded, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, still := c.encodings[spec]; still {
		c.encodings[spec] = encoded
	}
	return encoded, nil
}

// marshal returns any encoding of a spec. One that is not kept need not have its maps sorted.
func (c *Cache) marshal(spec *v1.PodSpec) ([]byte, error) {
	if !c.Has(spec) {
		return proto.Marshal(spec)
	}
	encoded, err := c.Encode(spec)
	return []byte(encoded), err
}
