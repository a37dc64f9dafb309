// Package model compiles what users write into what the scheduler works with: specs,
// resources, taints and rules.
//
// Everything here but a Usage is immutable once made and belongs to no state, so it can
// be compiled without a lock and shared by any number of pods. Compiling checks only
// syntax: validation is the caller's job.
//
// A rule passes through two forms. A Rule is as its spec or profile gives it. Bind turns
// it into a BoundRule for one kind of pod, whose CounterKey says what to count where.
package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/digest"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// DefaultProfile is the profile of the pods that name none. It always exists.
const DefaultProfile = "default"

// A Spec is a compiled pod spec. It never changes and belongs to no state, so
// it can be compiled outside the state's lock and shared by many pods.
type Spec struct {
	Object *v1.PodSpec

	encoded  string
	hash     digest.Hash
	priority int32
	// timeLimit is in whole seconds, rounded up, or 0.
	timeLimit uint32
	Requests  []Resource // without zeros, with one of PodsResource
	// RequestsKey is equal for equal requests.
	RequestsKey string
	peers       selector.Selector
	hasPeers    bool
	victims     selector.Selector // nil for any pod
	ruleSet
	// relativeKeys are the keys under same() or different() anywhere in the spec.
	relativeKeys []string
	// labelsByName says that each pod gets labels from its name.
	labelsByName bool
	variant      variant
	run          *compiledRun // nil if it has none
}

// CompileSpec prepares a spec and its encoding for the state, which keeps the
// message.
func CompileSpec(object *v1.PodSpec, encoded string) (*Spec, error) {
	requests, err := CompileResources(object.GetRequests())
	if err != nil {
		return nil, err
	}
	requests = slices.DeleteFunc(requests, func(r Resource) bool { return r.Amount == 0 })

	var c compiler
	spec := &Spec{
		Object:       object,
		encoded:      encoded,
		priority:     object.GetPriority(),
		timeLimit:    Seconds(object.GetTimeLimit().AsDuration()),
		Requests:     append(requests, Resource{PodsResource, quantity.One}),
		RequestsKey:  RequestsKey(requests),
		peers:        c.parse(object.GetPeers()),
		hasPeers:     !blank(object.GetPeers()),
		ruleSet:      c.ruleSet(object),
		labelsByName: object.GetNameLabel() != "" || object.GetNumberLabel() != "",
	}
	if object.GetRun() != nil {
		var ports []*Rule
		spec.run, ports = c.run(object)
		spec.Rules = append(spec.Rules, ports...)
	}
	if !blank(object.GetVictims()) {
		spec.victims = c.parse(object.GetVictims())
	}
	for i, a := range object.GetAffinities() {
		r := c.rule(v1.Cause_KIND_AFFINITY, "affinities", i, a)
		r.Bound, r.Weight, r.Soft = max(1, a.GetMin()), int64(a.GetWeight()), a.Weight != nil
		spec.Rules = append(spec.Rules, r)
	}
	spec.Rules = append(spec.Rules, c.spreads("spreads", object.GetSpreads())...)
	spec.relativeKeys, spec.Reads, spec.hash = c.relativeKeys, c.reads, spec.HashAfresh()
	return spec, c.err
}

// Profile returns the name of the spec's profile.
func (s *Spec) Profile() string { return cmp.Or(s.Object.GetProfile(), DefaultProfile) }

// Priority returns the spec's priority.
func (s *Spec) Priority() int32 { return s.priority }

// TimeLimit returns the spec's time limit in whole seconds, or 0 if it has none.
func (s *Spec) TimeLimit() uint32 { return s.timeLimit }

// Seconds rounds a duration of up to a year up to whole seconds.
func Seconds(d time.Duration) uint32 { return uint32((d + time.Second - 1) / time.Second) }

// Victims returns the pods that a pod of the namespace may evict, apart from their
// priority and data, or nil for all.
func (s *Spec) Victims(namespace string) selector.Selector {
	switch {
	case s.victims != nil:
		return s.victims.InNamespace(namespace)
	case s.Object.GetPreemptWithinNamespace():
		return selector.Everything().InNamespace(namespace)
	default:
		return nil
	}
}

// LimitsVictims reports whether the spec has a selector of the pods that it may evict.
func (s *Spec) LimitsVictims() bool { return s.victims != nil }

// Gated reports whether the spec has a scheduling gate, which keeps its pods off every
// node.
func (s *Spec) Gated() bool { return len(s.Object.GetGates()) > 0 }

// NodeKeys returns the node labels that the spec's selector names, and the pod's own.
func (s *Spec) NodeKeys() []string {
	if s.Own() == nil {
		return s.Nodes.Keys()
	}
	return append(s.Nodes.Keys(), s.Own().nodes.Keys()...)
}

// RelativeKeys returns the keys that the spec uses in same() or different().
func (s *Spec) RelativeKeys() []string { return s.relativeKeys }

// Size returns the length of the spec's encoding.
func (s *Spec) Size() int { return len(s.encoded) }

// SameBytes reports whether the shared parts of two specs are written exactly alike.
func (s *Spec) SameBytes(other *Spec) bool { return s.encoded == other.encoded }

// SameWork reports whether a task that was started for one spec will do for another. Labels,
// requests and rules change in place.
func (s *Spec) SameWork(other *Spec) bool {
	return s.Shared() == other.Shared() || s.run.equal(other.run) && maps.Equal(s.Object.GetAnnotations(), other.Object.GetAnnotations())
}

// Encoded returns the encoding of the spec's shared part.
func (s *Spec) Encoded() string { return s.encoded }

// Hash returns what HashAfresh did when the spec was compiled.
func (s *Spec) Hash() digest.Hash { return s.hash }

// HashAfresh hashes the spec's shared part as it is in memory now.
func (s *Spec) HashAfresh() digest.Hash {
	return digest.Hash(0).Text(s.encoded).Message(s.Shared().Object)
}
