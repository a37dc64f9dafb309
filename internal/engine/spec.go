package engine

import (
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// spec validates and compiles a spec, or returns nil. Replicas share the work,
// and a fault in their spec is reported for the first of them.
func (p *preparation) spec(f validate.Field, object *v1.PodSpec) *placement.Spec {
	if object == nil {
		object = &v1.PodSpec{}
	}
	encoded, err := placement.EncodeSpec(object)
	if err != nil {
		f.Fail("has text that is not UTF-8")
		return nil
	}
	if p.specs == nil {
		p.specs, p.specOf = map[string]*placement.Spec{}, map[*v1.PodSpec]*placement.Spec{}
	}
	spec, known := p.specs[string(encoded)]
	if !known {
		spec = compiled(p, f, func() { validate.PodSpec(f, object) },
			func() (*placement.Spec, error) { return placement.CompileSpec(object, encoded) })
		p.specs[string(encoded)] = spec
	}
	p.specOf[object] = spec
	return spec
}

// compiled checks an object and, if it is valid, compiles it.
func compiled[T any](p *preparation, f validate.Field, check func(), compile func() (*T, error)) *T {
	faults := p.Faults()
	if check(); p.Faults() > faults {
		return nil
	}
	result, err := compile()
	if err != nil {
		f.Fail("%v", err)
		return nil
	}
	return result
}

// specDifference returns the first field in which two specs differ by more than
// spelling, or "".
func specDifference(a, b *placement.Spec) string {
	if a.SameBytes(b) {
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
func normalized(spec *placement.Spec) *v1.PodSpec {
	n := proto.CloneOf(spec.Object)
	n.Profile = spec.Profile()
	for name, text := range n.GetRequests() {
		if amount, err := quantity.Parse(text); err == nil {
			n.Requests[name] = amount.String()
		}
	}
	selectors := []*string{&n.Nodes, &n.Peers}
	for _, r := range n.GetPreferences() {
		selectors = append(selectors, &r.Nodes)
	}
	for _, r := range n.GetConflicts() {
		selectors = append(selectors, &r.Pods)
	}
	for _, r := range n.GetLimits() {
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
