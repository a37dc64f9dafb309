package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
)

// A Quota is how many pods an `each` group keeps in one domain.
type Quota struct {
	Count int
	// Open says that some node of the domain is live and has only taints that the
	// pods tolerate. If none is, the pods that are there stay, and no more come.
	Open bool
}

// Quotas returns the domains that an `each` group's node selectors allow, by name.
// It looks only at some nodes, which must have whole domains.
func (s *State) Quotas(g *Group, among Nodes) map[string]Quota {
	selected := s.selectedBy(s.bindingFor(g))
	selected.And(among.slots)
	s.visits += 16 * selected.Len()
	open := slices.Clone(selected)
	open.And(s.nodeSet(eligibilityFilter(nil, nil, true, g.Spec.Object.GetTolerations())).nodes)

	each, topology := g.Object.GetEach(), s.eachTopology(g)
	quotas := make(map[string]Quota, min(selected.Len(), len(topology.domains)))
	for slot := range selected.All() {
		domain := topology.domainOf[slot]
		if domain == nil {
			continue
		}
		quota := Quota{Count: 1, Open: open.Has(slot) || quotas[domain.name].Open}
		if at := slices.IndexFunc(g.overrides, s.hosts.items[slot].Matches); at >= 0 {
			quota.Count = int(each.GetOverrides()[at].GetCount())
		} else if each.Count != nil {
			quota.Count = int(each.GetCount())
		}
		quotas[domain.name] = quota
	}
	return quotas
}

func (s *State) bindingFor(g *Group) *binding {
	p := s.NewPod(g, g.FirstName())
	return s.bindingOf(s.templateOf(&p))
}

// AllowsOnly reports whether an `each` group's node selectors, domains and overrides leave it no
// node outside a set, which may be empty.
func (s *State) AllowsOnly(g *Group, nodes Nodes) bool {
	allowed := s.selectedBy(s.bindingFor(g))
	allowed.And(s.eachTopology(g).labeled)
	if wanted, only := s.overridden(g); only {
		allowed.And(wanted)
	}
	allowed.AndNot(nodes.slots)
	return allowed.Empty()
}

// overridden returns the nodes on which an override asks for pods, if the group asks for
// some there and for none elsewhere. Its overrides are then its selector.
func (s *State) overridden(g *Group) (wanted bitset.Set, only bool) {
	each := g.Object.GetEach()
	if each.Count == nil || each.GetCount() > 0 {
		return nil, false
	}
	wanted = make(bitset.Set, len(s.allNodes))
	for i, override := range each.GetOverrides() {
		if override.GetCount() > 0 {
			wanted.Or(s.nodeSet(selectorFilter(g.overrides[i])).nodes)
			only = true
		}
	}
	return wanted, only
}

// Unselected reports whether a placed pod of a group is on a node that the `nodes` of its
// spec do not match.
func (s *State) Unselected(p *Pod) bool {
	_, unselected := s.unselected[p]
	return unselected
}

// selectedBy returns the nodes that the pod's and the profile's selectors allow.
func (s *State) selectedBy(b *binding) bitset.Set {
	selected := slices.Clone(s.allNodes)
	for _, filter := range b.selectors() {
		if filter != nil {
			selected.And(s.nodeSet(filter).nodes)
		}
	}
	return selected
}

func (s *State) eachTopology(g *Group) *topology {
	per := g.Object.GetEach().GetPer()
	if len(per) == 0 {
		per = eachNode
	}
	return s.topology(newTopologyKey(per, false))
}

// DomainsOf returns a function that names the domain that a pod of the group is
// in or is meant for. That is "" if there is none, or the group has no `each`.
func (s *State) DomainsOf(g *Group) func(*Pod) string {
	if g.Object.GetEach() == nil {
		return func(*Pod) string { return "" }
	}
	topology := s.eachTopology(g)
	return func(p *Pod) string {
		h := s.host(cmp.Or(p.Node, p.Pin))
		if h == nil {
			return p.Domain
		}
		if domain := topology.domainOf[h.slot]; domain != nil {
			return domain.name
		}
		return ""
	}
}
