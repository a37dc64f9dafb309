package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Binding is a template's rules as they apply: its spec's and its profile's,
// with peers, same(), different() and the namespace filled in.
type Binding struct {
	Profile *ProfileRules
	basis   int32
	// The node selectors are nil if they allow every node.
	Nodes, OwnNodes, ProfileNodes *NodeFilter
	Preferences                   []BoundPreference
	Rules                         []BoundRule
	Budgets                       []BoundBudget
}

// Selectors returns the three node selectors, any of which may be nil.
func (b *Binding) Selectors() [3]*NodeFilter {
	return [...]*NodeFilter{b.Nodes, b.OwnNodes, b.ProfileNodes}
}

// A BoundPreference gives points to some nodes, or with a negative weight takes them.
type BoundPreference struct {
	Nodes     *NodeFilter
	Weight    int64
	OfProfile bool
}

// A BoundRule is a rule with nothing left that refers to its own pod, so that equal rules
// of different pods share one counter.
type BoundRule struct {
	*Rule
	Owner v1.Cause_Owner
	Pods  selector.Selector
	// PodsKey is equal for equal Pods.
	PodsKey string
	// NamesPods says that Pods or OnlyFor can tell the pods of one template apart.
	NamesPods bool
	// OnlyFor narrows a profile's conflict or limit to the pods it selects.
	OnlyFor  selector.Selector
	Eligible *NodeFilter // nil except in a spread
	// Counted is the counter's pods. It differs from Pods only with an Exception,
	// and then Exempted names the counter of the pods to subtract.
	Counted   selector.Selector
	Counter   CounterKey
	Exception Exception
	Exempted  *BoundRule
}

// AppliesTo reports whether a pod has to obey the rule. Only a profile's can leave one
// out.
func (r *BoundRule) AppliesTo(pod *selector.Labels) bool {
	return r.Owner != v1.Cause_OWNER_PROFILE || !r.IsCap() || r.OnlyFor.Matches(pod)
}

// Self returns what the pod itself adds to the rule's count.
func (r *BoundRule) Self(pod *selector.Labels) int32 {
	if r.Kind != v1.Cause_KIND_CONFLICT && r.Pods.Matches(pod) {
		return 1
	}
	return 0
}

// A CounterKey says what a rule counts: which pods, by which domains, and for a spread on
// which nodes. Pods is a selector, and Eligible the key of a NodeFilter.
type CounterKey struct {
	Pods     string
	Topology TopologyKey
	Eligible string
	// Outgoing says that outgoing tasks count too, as they do for hard conflicts and limits.
	Outgoing bool
}

// A TopologyKey says how nodes are divided into domains.
type TopologyKey struct {
	Per string // sorted, since the order of keys does not change the domains
	// CatchAll makes one more domain of the nodes that lack a key.
	CatchAll bool
	// AsEmpty gives them the empty value for it instead.
	AsEmpty bool
}

// PerNode reports whether each node is a domain.
func (k TopologyKey) PerNode() bool { return k.Per == selector.Name }

// NewTopologyKey names the domains of some label keys. With none, each node is a domain.
func NewTopologyKey(per []string, catchAll bool) TopologyKey {
	if len(per) == 0 {
		per = eachNode
	}
	return TopologyKey{Per: strings.Join(sortedSet(per), ","), CatchAll: catchAll}
}

// Bind fills in the rules of a spec and its profile for a pod with some labels. basis is
// the replicas that a maxPercent is a share of.
//
// It leaves out whatever needs a label, peers or replicas that the pod lacks. That is how
// a profile's rule is skipped; a pod's own was refused when it was given.
func Bind(spec *Spec, profile *ProfileRules, own *selector.Labels, basis int32) *Binding {
	b := &Binding{Profile: profile, basis: basis, Nodes: bindNodes(spec.Nodes, own), ProfileNodes: bindNodes(profile.Nodes, own)}
	if spec.Own() != nil {
		b.OwnNodes = bindNodes(spec.Own().nodes, own)
	}
	for i, p := range slices.Concat(spec.preferences, profile.preferences) {
		if nodes, err := p.nodes.Resolve(own); err == nil {
			b.Preferences = append(b.Preferences, BoundPreference{SelectorFilter(nodes), p.weight, i >= len(spec.preferences)})
		}
	}

	b.addRules(spec.Rules, v1.Cause_OWNER_POD, spec, own)
	b.addRules(profile.Rules, v1.Cause_OWNER_PROFILE, spec, own)
	if len(spec.Object.GetSpreads()) == 0 {
		b.addRules(profile.DefaultSpreads, v1.Cause_OWNER_PROFILE, spec, own)
	}
	b.bindSpreads(spec)
	b.addBudgets(spec.budgets, false, spec, own)
	b.addBudgets(profile.budgets, true, spec, own)
	return b
}

// FeasibilityKey is equal for the bindings of specs that allow the same nodes.
func (b *Binding) FeasibilityKey(spec *Spec, namespace string) string {
	var key strings.Builder
	fmt.Fprintf(&key, "%q %q %q %q %q %s %s %q", namespace, spec.Profile(), b.Nodes.String(), b.OwnNodes.String(), b.ProfileNodes.String(),
		spec.RequestsKey, tolerationsKey(spec.Object.GetTolerations()), spec.Object.GetGates())
	fmt.Fprintf(&key, " %d %d", spec.Priority(), spec.Stay()) // by which held room is open to it
	for _, r := range b.Rules {
		if !r.Soft {
			fmt.Fprintf(&key, " %d %s %d %d %t %q %v %q %q %q", r.Owner, r.Field, r.Bound, r.Spread.GetMinDomains(),
				r.AllowUnlabeled, r.Counter.Pods, r.Counter.Topology, r.Counter.Eligible, r.Exception.Key, r.Exception.Value)
		}
	}
	return key.String()
}

func bindNodes(nodes selector.Selector, own *selector.Labels) *NodeFilter {
	resolved, err := nodes.Resolve(own)
	if err != nil || len(resolved) == 1 && len(resolved[0]) == 0 {
		return nil
	}
	return SelectorFilter(resolved)
}

var sameGroup = selector.Selector{{{Key: selector.Group, Op: selector.Same}}}

// orPeers returns the selector of a rule or budget, or if that was omitted the pod's peers, if it has any.
func (s *Spec) orPeers(pods selector.Selector, omitted bool, own *selector.Labels) (_ selector.Selector, known bool) {
	switch {
	case !omitted:
		return pods, true
	case s.hasPeers:
		return s.peers, true
	default:
		return sameGroup, own.Group != ""
	}
}

func (b *Binding) addRules(rules []*Rule, owner v1.Cause_Owner, spec *Spec, own *selector.Labels) {
	for _, r := range rules {
		if r.Percent > 0 {
			scaled := *r
			if scaled.Bound = r.ShareOf(b.basis); scaled.Bound == 0 {
				continue
			}
			r = &scaled
		}
		written, known := spec.orPeers(r.pods, r.usesPeers, own)
		pods, err := written.Resolve(own)
		if !known || err != nil {
			continue
		}
		bound := BoundRule{Rule: r, Owner: owner, Pods: pods.InNamespace(own.Namespace)}
		if owner == v1.Cause_OWNER_PROFILE && r.IsCap() {
			bound.OnlyFor = withoutRelativeTerms(written).InNamespace(own.Namespace)
		}
		bound.Counter = CounterKey{
			Pods:     bound.Pods.String(),
			Topology: NewTopologyKey(r.Per, r.Kind == v1.Cause_KIND_SPREAD && r.AllowUnlabeled),
			Outgoing: r.IsInvariant(),
		}
		bound.Counter.Topology.AsEmpty = r.Spread.GetUnlabeledAsEmpty()
		bound.Counted, bound.PodsKey = bound.Pods, bound.Counter.Pods
		bound.NamesPods = ReadsOf(written).Names
		bound.splitException(written.RelativeKeys())
		b.Rules = append(b.Rules, bound)
	}
}

// withoutRelativeTerms turns same(k) and different(k) into k. No pod differs
// from itself, yet a profile's different(tenant) is meant for every tenant's.
func withoutRelativeTerms(pods selector.Selector) selector.Selector {
	plain := make(selector.Selector, len(pods))
	for i, alternative := range pods {
		for _, term := range alternative {
			if term.Op == selector.Same || term.Op == selector.Different {
				term = selector.Term{Key: term.Key, Op: selector.Exists}
			}
			plain[i] = append(plain[i], term)
		}
	}
	return plain
}

// bindSpreads gives each spread its eligible nodes.
func (b *Binding) bindSpreads(spec *Spec) {
	var keys []string
	for _, r := range b.Rules {
		if r.Spread != nil && !r.Soft && !r.AllowUnlabeled {
			keys = append(keys, r.Per...)
		}
	}
	for i := range b.Rules {
		r := &b.Rules[i]
		if r.Spread == nil {
			continue
		}
		var within []*NodeFilter
		if b.Nodes != nil && !r.Spread.GetIgnoreNodes() {
			within = append(within, b.Nodes)
		}
		if b.ProfileNodes != nil && !r.Spread.GetIgnoreProfile() {
			within = append(within, b.ProfileNodes)
		}
		r.Eligible = EligibilityFilter(within, keys, !r.Spread.GetIgnoreTaints(), spec.Object.GetTolerations())
		if r.Counter.Eligible = r.Eligible.Key; r.Exempted != nil {
			r.Exempted.Eligible, r.Exempted.Counter.Eligible = r.Eligible, r.Eligible.Key
		}
	}
}
