package placement

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Group is a compiled group. It never changes: an edit is a copy, given to
// Tx.PutGroup. Keeping its pods in line with it is the caller's job.
type Group struct {
	Stamp
	Namespace, Name string
	Object          *v1.Group // without spec or status
	Spec            *Spec
	Deleting        bool
	// PodNodes has, by name, the own node selector for a pod that the group makes. A
	// sticky pod's data outlasts it, and so must the tie to where that is.
	PodNodes map[string]string

	overrides []selector.Selector
	// labels is what a selector of groups sees.
	labels map[string]string
}

// CompileGroup prepares a group for the state, which keeps the message.
func CompileGroup(object *v1.Group, spec *Spec) (*Group, error) {
	var c compiler
	g := &Group{Namespace: object.GetNamespace(), Name: object.GetName(), Object: object, Spec: spec}
	if g.labels = spec.Object.GetLabels(); len(object.GetLabels()) > 0 {
		g.labels = map[string]string{}
		maps.Copy(g.labels, spec.Object.GetLabels())
		maps.Copy(g.labels, object.GetLabels())
	}
	for _, override := range object.GetEach().GetOverrides() {
		g.overrides = append(g.overrides, c.parse(override.GetNodes()))
	}
	if c.err != nil {
		return nil, fmt.Errorf("group %q: %w", g.Name, c.err)
	}
	return g, nil
}

// groupKey sorts by namespace and then name, since no name holds a NUL.
func groupKey(namespace, name string) string { return namespace + "\x00" + name }

// Group returns the named group, or nil.
func (s *State) Group(namespace, name string) *Group {
	g, _ := s.groups.Get(groupKey(namespace, name))
	return g
}

// Groups yields the groups from the given one on, by namespace and name.
func (s *State) Groups(namespace, name string) iter.Seq[*Group] {
	return ascend(&s.groups, groupKey(namespace, name))
}

func (s *State) replaceGroup(before, after *Group) {
	if before != nil && before.Object.GetEnforce() {
		s.enforcing--
	}
	if after != nil && after.Object.GetEnforce() {
		s.enforcing++
	}
	if before != nil && after != nil && before.Object.GetSticky() != after.Object.GetSticky() {
		s.queue.wakeEach(s.queue.preempting)
	}
	// A preemptor's reason speaks of sticky groups, even of those that have no pod.
	s.version++
	key := groupKey(either(before, after).Namespace, either(before, after).Name)
	s.eachGroups.Delete(key)
	if after == nil {
		s.groups.Delete(key)
		return
	}
	if s.groups.Set(key, after); after.Object.GetEach() != nil {
		s.eachGroups.Set(key, after)
	}
}

// EachGroups yields the groups that have each, by namespace and name.
func (s *State) EachGroups() iter.Seq[*Group] { return ascend(&s.eachGroups, "") }

// NodeDomain names the domain that is just one node.
func NodeDomain(node string) string { return domainTerm(selector.Name, node) }

// Enforcing reports whether any group has enforce.
func (s *State) Enforcing() bool { return s.enforcing > 0 }

// Matches reports whether a pod selector selects the labels of the group and its
// spec. To it, the group's name is `.name` as well as `.group`.
func (g *Group) Matches(pods selector.Selector, namespaceLabels map[string]string) bool {
	return pods.Matches(&selector.Labels{
		Name: g.Name, Namespace: g.Namespace, Group: g.Name, Own: g.labels, OfNamespace: namespaceLabels,
	})
}

// NewPod returns a pending pod as the group would make it now.
func (s *State) NewPod(g *Group, name string) Pod {
	return Pod{Namespace: g.Namespace, Name: name, Group: g.Name, Spec: g.Spec.For(name, nil), Basis: s.BasisOf(g)}
}

// RemadePod is NewPod with what the group remembers of an earlier pod of that name.
func (s *State) RemadePod(g *Group, name string) Pod {
	p := s.NewPod(g, name)
	if nodes := g.PodNodes[name]; nodes != "" {
		own, _ := CompileOwn(&v1.Own{Nodes: nodes}) // it was valid when it was given
		p.Spec = g.Spec.For(name, own)
	}
	return p
}

// MayName reports whether the group could give a pod a name.
func (g *Group) MayName(name string) bool {
	prefix, _, numbered := splitNumber(name)
	return numbered && prefix == g.Name
}

// BasisOf returns the Basis that the group gives a pod now.
func (s *State) BasisOf(g *Group) int32 {
	// With no limit that needs it, replicas of any vintage can share a template.
	if s.sameShares(g, 0) {
		return 0
	}
	return g.Object.GetReplicas()
}

// sameShares reports whether a basis gives every maxPercent limit of the group's
// pods the bound that its replicas do.
func (s *State) sameShares(g *Group, basis int32) bool {
	differs := func(r *rule) bool { return r.percent > 0 && r.shareOf(basis) != r.shareOf(g.Object.GetReplicas()) }
	return !slices.ContainsFunc(g.Spec.rules, differs) && !slices.ContainsFunc(s.Profile(g.Spec.Profile()).rules, differs)
}

// Outdated reports whether a pod of the group has an earlier spec, or limits
// that follow from an earlier number of replicas.
func (s *State) Outdated(g *Group, p *Pod) bool {
	return !p.Spec.SameBytes(g.Spec) || !s.sameShares(g, p.Basis)
}

// Members is a group's pods, in lists that are valid until the state changes.
type Members struct {
	Placed, Pending Lists
	// Outdated has those of both lists that are.
	Outdated Lists
}

// Lists is pods in pieces, in no particular order.
type Lists [][]*Pod

// Len returns the number of pods.
func (l Lists) Len() (n int) {
	for _, list := range l {
		n += len(list)
	}
	return n
}

// Flat returns the pods in a new slice.
func (l Lists) Flat() []*Pod { return slices.Concat(l...) }

// Len returns the number of pods.
func (m Members) Len() int { return m.Placed.Len() + m.Pending.Len() }

// Flat returns the pods in a new slice.
func (m Members) Flat() []*Pod { return slices.Concat(m.Placed, m.Pending).Flat() }

// Members returns a group's pods, at the cost of its templates only.
func (s *State) Members(g *Group) (m Members) {
	for id := range s.templateLabels.Select(g.members()[0]) {
		t := s.templateByID.items[id]
		m.Placed, m.Pending = append(m.Placed, t.placed), append(m.Pending, t.pending)
		if s.Outdated(g, &Pod{Spec: t.spec, Basis: t.basis}) {
			m.Outdated = append(m.Outdated, t.placed, t.pending)
		}
	}
	return m
}

// AnyForDomain reports whether any pod of a group waits for a particular domain.
func (s *State) AnyForDomain(g *Group) bool {
	for id := range s.templateLabels.Select(g.members()[0]) {
		if s.templateByID.items[id].forDomain > 0 {
			return true
		}
	}
	return false
}

// MembersOn returns a group's pods on a node, in no particular order.
func (s *State) MembersOn(g *Group, node string) (pods []*Pod) {
	if h := s.host(node); h != nil {
		s.visits += len(h.pods)
		for _, p := range h.pods {
			if p.Group == g.Name && p.Namespace == g.Namespace {
				pods = append(pods, p)
			}
		}
	}
	return pods
}

func (g *Group) members() selector.Selector {
	return selector.Selector{{{Key: selector.Group, Op: selector.In, Values: []string{g.Name}}}}.InNamespace(g.Namespace)
}
