package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A template is what replicas share, so that each costs little more than its
// name: a spec in a namespace and group, and the rules that follow from them.
type template struct {
	templateKey
	cached
	spec            *Spec
	id              int
	placed, pending []*Pod
	forDomain       int      // how many of the pending have a domain
	binding         *binding // nil until needed
}

type templateKey struct {
	shared           *Spec
	variant          string
	namespace, group string
	basis            int32
	name             string // set only if the spec compares names with its pod's
}

func (t *template) listFor(p *Pod) *[]*Pod {
	if p.Node == "" {
		return &t.pending
	}
	return &t.placed
}

func (t *template) indexedLabels() *selector.Labels {
	return &selector.Labels{Namespace: t.namespace, Group: t.group, Own: t.spec.Object.GetLabels()}
}

// templateOf finds or makes the template of a pod, stored or not.
func (s *State) templateOf(p *Pod) *template {
	if p.template != nil {
		return p.template
	}
	key := templateKey{shared: s.internSpec(p.Spec.Shared()), variant: p.Spec.variant.key, namespace: p.Namespace, group: p.Group, basis: p.Basis}
	if slices.Contains(p.Spec.relativeKeys, selector.Name) {
		key.name = p.Name
	}
	t := s.templates[key]
	if t == nil {
		t = &template{templateKey: key, spec: s.internSpec(p.Spec)}
		t.id = s.templateByID.add(t)
		s.templates[key] = t
		s.templateLabels.Add(uint32(t.id), t.indexedLabels())
	}
	t.touch()
	return t
}

// internSpec lets equal specs share memory. A variant already shares most of it.
func (s *State) internSpec(spec *Spec) *Spec {
	if spec.variant.shared != nil {
		return spec
	}
	if known := s.specs[spec.encoded]; known != nil {
		return known
	}
	s.specs[spec.encoded] = spec
	return spec
}

// A binding is a template's rules as they apply: its spec's and its profile's,
// with peers, same(), different() and the namespace filled in.
type binding struct {
	profile *Profile
	basis   int32
	// The node selectors are nil if they allow every node.
	nodes, ownNodes, profileNodes *nodeFilter
	preferences                   []boundPreference
	rules                         []boundRule
	// feasibilityKey is equal for bindings that allow the same nodes.
	feasibilityKey string
}

// selects reports whether the pod's and the profile's selectors allow a node.
func (b *binding) selects(n *Node) bool {
	return !slices.ContainsFunc(b.selectors(), func(f *nodeFilter) bool { return f != nil && !f.admits(n) })
}

func (b *binding) selectors() []*nodeFilter {
	return []*nodeFilter{b.nodes, b.ownNodes, b.profileNodes}
}

type boundPreference struct {
	nodes     *nodeFilter
	weight    int64
	ofProfile bool
}

type boundRule struct {
	*rule
	owner v1.Cause_Owner
	pods  selector.Selector
	// onlyFor narrows a profile's conflict or limit to the pods it selects.
	onlyFor  selector.Selector
	eligible *nodeFilter // nil except in a spread
	// counted is the counter's pods. It differs from pods only with an exception,
	// and then spared names the counter of those that are not meant.
	counted selector.Selector
	counter counterKey
	except  exception
	spared  *boundRule
}

func (r *boundRule) appliesTo(pod *selector.Labels) bool {
	return r.owner != v1.Cause_OWNER_PROFILE || !r.caps() || r.onlyFor.Matches(pod)
}

// self returns what the pod itself adds to the rule's count.
func (r *boundRule) self(pod *selector.Labels) int32 {
	if r.kind != v1.Cause_KIND_CONFLICT && r.pods.Matches(pod) {
		return 1
	}
	return 0
}

func (s *State) bindingOf(t *template) *binding {
	if t.binding == nil {
		own := t.indexedLabels()
		own.Name, own.OfNamespace = t.name, s.NamespaceLabels(t.namespace)
		t.binding = bind(t.spec, s.Profile(t.spec.Profile()), own, t.basis)
		s.leaners.add(t)
		s.dependents.add(t)
	}
	return t.binding
}

func (s *State) unbind(t *template) {
	t.binding = nil
	s.leaners.remove(t)
	s.dependents.remove(t)
}

// bind leaves out whatever needs a label, peers or replicas that the pod lacks. That is
// how a profile's rule is skipped; a pod's own was refused when it was given.
func bind(spec *Spec, profile *Profile, own *selector.Labels, basis int32) *binding {
	b := &binding{profile: profile, basis: basis, nodes: bindNodes(spec.nodes, own), profileNodes: bindNodes(profile.nodes, own)}
	if spec.Own() != nil {
		b.ownNodes = bindNodes(spec.Own().nodes, own)
	}
	for i, p := range slices.Concat(spec.preferences, profile.preferences) {
		if nodes, err := p.nodes.Resolve(own); err == nil {
			b.preferences = append(b.preferences, boundPreference{selectorFilter(nodes), p.weight, i >= len(spec.preferences)})
		}
	}

	b.addRules(spec.rules, v1.Cause_OWNER_POD, spec, own)
	b.addRules(profile.rules, v1.Cause_OWNER_PROFILE, spec, own)
	if len(spec.Object.GetSpreads()) == 0 {
		b.addRules(profile.defaultSpreads, v1.Cause_OWNER_PROFILE, spec, own)
	}
	b.bindSpreads(spec)

	var key strings.Builder
	fmt.Fprintf(&key, "%q %q %q %q %q %s %s %q", own.Namespace, spec.Profile(), b.nodes.String(), b.ownNodes.String(), b.profileNodes.String(),
		spec.requestsKey, tolerationsKey(spec.Object.GetTolerations()), spec.Object.GetGates())
	for _, r := range b.rules {
		if !r.soft {
			fmt.Fprintf(&key, " %d %s %d %d %t %q %v %q %q %q", r.owner, r.field, r.bound, r.spread.GetMinDomains(),
				r.allowUnlabeled, r.counter.pods, r.counter.topology, r.counter.eligible, r.except.key, r.except.value)
		}
	}
	b.feasibilityKey = key.String()
	return b
}

func bindNodes(nodes selector.Selector, own *selector.Labels) *nodeFilter {
	resolved, err := nodes.Resolve(own)
	if err != nil || len(resolved) == 1 && len(resolved[0]) == 0 {
		return nil
	}
	return selectorFilter(resolved)
}

var sameGroup = selector.Selector{{{Key: selector.Group, Op: selector.Same}}}

func (b *binding) addRules(rules []*rule, owner v1.Cause_Owner, spec *Spec, own *selector.Labels) {
	for _, r := range rules {
		if r.percent > 0 {
			scaled := *r
			if scaled.bound = r.shareOf(b.basis); scaled.bound == 0 {
				continue
			}
			r = &scaled
		}
		written := r.pods
		switch {
		case r.usesPeers && spec.hasPeers:
			written = spec.peers
		case r.usesPeers && own.Group == "":
			continue
		case r.usesPeers:
			written = sameGroup
		}
		pods, err := written.Resolve(own)
		if err != nil {
			continue
		}
		bound := boundRule{rule: r, owner: owner, pods: pods.InNamespace(own.Namespace)}
		if owner == v1.Cause_OWNER_PROFILE && r.caps() {
			bound.onlyFor = withoutRelativeTerms(written).InNamespace(own.Namespace)
		}
		bound.counter = counterKey{
			pods:     bound.pods.String(),
			topology: newTopologyKey(r.per, r.kind == v1.Cause_KIND_SPREAD && r.allowUnlabeled),
		}
		bound.counter.topology.asEmpty = r.spread.GetUnlabeledAsEmpty()
		bound.counted = bound.pods
		bound.splitException()
		b.rules = append(b.rules, bound)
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
func (b *binding) bindSpreads(spec *Spec) {
	var keys []string
	for _, r := range b.rules {
		if r.spread != nil && !r.soft && !r.allowUnlabeled {
			keys = append(keys, r.per...)
		}
	}
	for i := range b.rules {
		r := &b.rules[i]
		if r.spread == nil {
			continue
		}
		var within []*nodeFilter
		if b.nodes != nil && !r.spread.GetIgnoreNodes() {
			within = append(within, b.nodes)
		}
		if b.profileNodes != nil && !r.spread.GetIgnoreProfile() {
			within = append(within, b.profileNodes)
		}
		r.eligible = eligibilityFilter(within, keys, !r.spread.GetIgnoreTaints(), spec.Object.GetTolerations())
		r.counter.eligible = r.eligible.key
	}
}

func (s *State) templatesIn(namespace string) (templates []*template) {
	for id := range s.templateLabels.Select(selector.Everything().InNamespace(namespace)[0]) {
		templates = append(templates, s.templateByID.items[id])
	}
	return templates
}

func (s *State) templatesOfProfile(name string) []*template {
	return slices.DeleteFunc(slices.Clone(s.templateByID.items), func(t *template) bool { return t == nil || t.spec.Profile() != name })
}

// rebind runs a change that alters the bindings of some templates. Their
// pending pods are queued afresh, and so are their placed pods counted, if the
// change can alter what those match or carry.
func (s *State) rebind(templates []*template, recount bool, change func()) {
	var pods []*Pod
	for _, t := range templates {
		if pods = append(pods, t.pending...); recount {
			pods = append(pods, t.placed...)
		}
	}
	for _, p := range pods {
		s.lift(p)
	}
	change()
	for _, t := range templates {
		s.unbind(t)
	}
	for _, p := range pods {
		s.lower(p)
	}
	s.version++
}
