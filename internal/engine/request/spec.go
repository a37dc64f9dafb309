package request

import (
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/podwire"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A checkedSpec is a valid spec, with its part of a request's fingerprint.
type checkedSpec struct {
	*model.Spec
	owner     validate.Owner
	hash      uint64
	unknownIn protoreflect.Name
}

type specKey struct {
	encoded string
	owner   validate.Owner
}

// A SpecCache saves checking and compiling the same spec in request after request, which is
// most of the cost of placing replicas one by one. The zero value is ready, and it is safe
// for concurrent use.
type SpecCache struct {
	// Wire is for those who decode requests and encode responses.
	Wire podwire.Cache

	mu    sync.Mutex
	specs map[specKey]*checkedSpec
	bytes int
}

// Compiled selectors can be far larger than their text, so both are bounded.
const (
	maxRecentSpecs     = 1024
	maxRecentSpecBytes = 1 << 20
)

func (c *SpecCache) get(key specKey) *checkedSpec {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.specs[key]
}

func (c *SpecCache) put(key specKey, spec *checkedSpec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.specs == nil || len(c.specs) >= maxRecentSpecs || c.bytes >= maxRecentSpecBytes {
		c.specs, c.bytes = map[specKey]*checkedSpec{}, 0
	}
	c.specs[key], c.bytes = spec, c.bytes+len(key.encoded)
}

// Spec validates and compiles a spec, or returns nil. Replicas share the work,
// and a fault in their spec is reported for the first of them.
func (c *Compiler) Spec(f validate.Field, object *v1.PodSpec, owner validate.Owner) *model.Spec {
	if checked := c.specOf[object]; checked != nil && checked.owner == owner {
		return checked.Spec
	}
	encoded, err := c.Cache.Wire.Encode(object)
	if err != nil {
		f.Fail("has text that is not UTF-8")
		return nil
	}
	if c.specs == nil {
		c.specs, c.specOf = map[specKey]*checkedSpec{}, map[*v1.PodSpec]*checkedSpec{}
	}
	key := specKey{encoded, owner}
	checked, known := c.specs[key]
	if !known {
		if checked = c.Cache.get(key); checked == nil {
			checked = c.checkSpec(f, object, key)
		}
		c.specs[key] = checked
	}
	if c.specOf[object] = checked; checked == nil {
		return nil
	}
	return checked.Spec
}

func (c *Compiler) checkSpec(f validate.Field, object *v1.PodSpec, key specKey) *checkedSpec {
	// The cache outlives the request, whose caller may go on to change it.
	own := object
	if !c.Cache.Wire.Has(object) {
		own = &v1.PodSpec{}
		proto.Merge(own, object)
	}
	spec := Compile(c, f, func() { validate.PodSpec(f, own, key.owner) },
		func() (*model.Spec, error) { return model.CompileSpec(own, key.encoded) })
	if spec == nil {
		return nil
	}
	var h hasher
	checked := &checkedSpec{Spec: spec, owner: key.owner, hash: h.message(own.ProtoReflect())}
	checked.unknownIn = h.unknownIn
	c.Cache.put(key, checked)
	return checked
}

// SpecDifference returns the first field in which two specs differ by more than
// spelling, or "".
func SpecDifference(a, b *model.Spec) string {
	if a.Identical(b) {
		return ""
	}
	x, y := normalized(a).ProtoReflect(), normalized(b).ProtoReflect()
	for i, fields := 0, x.Descriptor().Fields(); i < fields.Len(); i++ {
		if field := fields.Get(i); !x.Get(field).Equal(y.Get(field)) {
			return field.JSONName()
		}
	}
	return ""
}

// normalized spells quantities, selectors and defaults in one way.
func normalized(spec *model.Spec) *v1.PodSpec {
	n := proto.CloneOf(spec.Object)
	n.Profile = spec.Profile()
	for name, text := range n.GetRequests() {
		if amount, err := quantity.Parse(text); err == nil {
			n.Requests[name] = amount.String()
		}
	}
	selectors := []*string{&n.Nodes, &n.Peers, &n.Victims}
	for _, r := range n.GetPreferences() {
		selectors = append(selectors, &r.Nodes)
	}
	for _, r := range n.GetConflicts() {
		selectors = append(selectors, &r.Pods)
	}
	for _, r := range n.GetLimits() {
		selectors = append(selectors, &r.Pods)
	}
	for _, r := range n.GetBudgets() {
		selectors = append(selectors, &r.Pods)
	}
	for _, r := range n.GetAffinities() {
		selectors, r.Min = append(selectors, &r.Pods), proto.Int32(max(1, r.GetMin()))
	}
	for _, r := range n.GetSpreads() {
		selectors, r.MaxSkew = append(selectors, &r.Pods), proto.Int32(max(1, r.GetMaxSkew()))
	}
	for _, text := range selectors {
		if parsed, err := selector.Parse(*text); err == nil && !validate.Blank(*text) {
			*text = parsed.String()
		}
	}
	return n
}
