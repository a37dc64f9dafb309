package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/digest"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Spec is a compiled pod spec. It never changes and belongs to no state, so
// it can be compiled outside the state's lock and shared by many pods.
type Spec struct {
	Object *v1.PodSpec

	encoded  string
	hash     digest.Hash
	priority int32
	requests []resourceAmount // without zeros, with one of podsResource
	// requestsKey is equal for equal requests.
	requestsKey string
	peers       selector.Selector
	hasPeers    bool
	victims     selector.Selector // nil for any pod
	ruleSet
	// relativeKeys are the keys under same() or different() anywhere in the spec.
	relativeKeys []string
	// labelsByName says that each pod gets labels from its name.
	labelsByName bool
	variant      variant
}

// A ruleSet is the part that a spec and a profile have in common.
type ruleSet struct {
	nodes       selector.Selector
	preferences []preference
	rules       []*rule
}

type preference struct {
	nodes  selector.Selector
	weight int64
}

// A rule is a conflict, limit, affinity or spread.
type rule struct {
	kind  v1.Cause_Kind
	field string // where it stands in its spec or profile
	pods  selector.Selector
	// usesPeers says that pods was omitted.
	usesPeers bool
	per       []string // never empty: each node is per .name
	// bound is a limit's max, an affinity's min or a spread's maxSkew. A
	// conflict is a limit of 0 that does not count the pod itself.
	bound int32
	// percent is a limit's maxPercent, which becomes its bound when it is bound.
	percent        int32
	soft           bool
	weight         int64
	allowUnlabeled bool
	spread         *v1.Spread
}

// guards reports whether the rule is an invariant, which binds later pods too.
func (r *rule) guards() bool { return !r.soft && r.caps() }

// shareOf returns a maxPercent limit's bound for some replicas, or 0 for none.
func (r *rule) shareOf(replicas int32) int32 {
	return min(replicas, max(1, replicas*r.percent/100))
}

// leans reports whether the rule is hard, yet can be met or broken by what later
// happens to other pods.
func (r *rule) leans() bool { return !r.soft && !r.caps() }

// attracts reports whether the rule is a hard affinity.
func (r *rule) attracts() bool { return !r.soft && r.kind == v1.Cause_KIND_AFFINITY }

func (r *rule) caps() bool {
	return r.kind == v1.Cause_KIND_CONFLICT || r.kind == v1.Cause_KIND_LIMIT
}

// CompileSpec prepares a spec and its encoding for the state, which keeps the
// message.
func CompileSpec(object *v1.PodSpec, encoded string) (*Spec, error) {
	requests, err := compileResources(object.GetRequests())
	if err != nil {
		return nil, err
	}
	requests = slices.DeleteFunc(requests, func(r resourceAmount) bool { return r.amount == 0 })

	var c compiler
	spec := &Spec{
		Object:       object,
		encoded:      encoded,
		priority:     object.GetPriority(),
		requests:     append(requests, resourceAmount{podsResource, quantity.One}),
		requestsKey:  requestsKey(requests),
		peers:        c.parse(object.GetPeers()),
		hasPeers:     !blank(object.GetPeers()),
		ruleSet:      c.ruleSet(object),
		labelsByName: object.GetNameLabel() != "" || object.GetNumberLabel() != "",
	}
	if !blank(object.GetVictims()) {
		spec.victims = c.parse(object.GetVictims())
	}
	for i, a := range object.GetAffinities() {
		r := c.rule(v1.Cause_KIND_AFFINITY, "affinities", i, a)
		r.bound, r.weight, r.soft = max(1, a.GetMin()), int64(a.GetWeight()), a.Weight != nil
		spec.rules = append(spec.rules, r)
	}
	spec.rules = append(spec.rules, c.spreads("spreads", object.GetSpreads())...)
	spec.relativeKeys, spec.hash = c.relativeKeys, spec.hashAfresh()
	return spec, c.err
}

// Profile returns the name of the spec's profile.
func (s *Spec) Profile() string { return cmp.Or(s.Object.GetProfile(), DefaultProfile) }

// Priority returns the spec's priority.
func (s *Spec) Priority() int32 { return s.priority }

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

func (s *Spec) gated() bool { return len(s.Object.GetGates()) > 0 }

// RelativeKeys returns the keys that the spec uses in same() or different().
func (s *Spec) RelativeKeys() []string { return s.relativeKeys }

// Size returns the length of the spec's encoding.
func (s *Spec) Size() int { return len(s.encoded) }

// SameBytes reports whether the shared parts of two specs are written exactly alike.
func (s *Spec) SameBytes(other *Spec) bool { return s.encoded == other.encoded }

// A compiler remembers its first error, so that its users need not check each.
type compiler struct {
	err          error
	relativeKeys []string
}

func (c *compiler) parse(text string) selector.Selector {
	parsed, err := selector.Parse(text)
	if err != nil && c.err == nil {
		c.err = fmt.Errorf("selector %q: %w", text, err)
	}
	c.relativeKeys = append(c.relativeKeys, parsed.RelativeKeys()...)
	return parsed
}

// ruleSource is a PodSpec or a Profile.
type ruleSource interface {
	GetNodes() string
	GetPreferences() []*v1.Preference
	GetConflicts() []*v1.Conflict
	GetLimits() []*v1.Limit
}

func (c *compiler) ruleSet(source ruleSource) ruleSet {
	set := ruleSet{nodes: c.parse(source.GetNodes())}
	for _, p := range source.GetPreferences() {
		set.preferences = append(set.preferences, preference{c.parse(p.GetNodes()), int64(p.GetWeight())})
	}
	for i, conflict := range source.GetConflicts() {
		r := c.rule(v1.Cause_KIND_CONFLICT, "conflicts", i, conflict)
		r.weight, r.soft, r.allowUnlabeled = int64(conflict.GetWeight()), conflict.Weight != nil, conflict.GetAllowUnlabeled()
		set.rules = append(set.rules, r)
	}
	for i, limit := range source.GetLimits() {
		r := c.rule(v1.Cause_KIND_LIMIT, "limits", i, limit)
		r.weight, r.soft, r.allowUnlabeled = int64(limit.GetWeight()), limit.Weight != nil, limit.GetAllowUnlabeled()
		r.bound, r.percent = limit.GetMax(), limit.GetMaxPercent()
		set.rules = append(set.rules, r)
	}
	return set
}

func (c *compiler) spreads(list string, spreads []*v1.Spread) []*rule {
	var rules []*rule
	for i, spread := range spreads {
		r := c.rule(v1.Cause_KIND_SPREAD, list, i, spread)
		r.bound, r.soft, r.allowUnlabeled = max(1, spread.GetMaxSkew()), spread.GetSoft(), spread.GetAllowUnlabeled()
		r.spread = spread
		rules = append(rules, r)
	}
	return rules
}

// ruleMessage is a Conflict, Limit, Affinity or Spread.
type ruleMessage interface {
	GetPods() string
	GetPer() []string
}

var eachNode = []string{selector.Name}

func (c *compiler) rule(kind v1.Cause_Kind, list string, i int, m ruleMessage) *rule {
	r := &rule{
		kind: kind, field: fmt.Sprintf("%s[%d]", list, i),
		pods: c.parse(m.GetPods()), usesPeers: blank(m.GetPods()), per: m.GetPer(),
	}
	if len(r.per) == 0 {
		r.per = eachNode
	}
	return r
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
