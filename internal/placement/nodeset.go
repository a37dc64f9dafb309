package placement

import (
	"iter"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
)

// A NodeSet is a set of nodes, valid until a node is added or removed.
type NodeSet struct{ slots bitset.Set }

// AllBut returns every node except some.
func (x *NodeIndex) AllBut(nodes []*Node) NodeSet {
	rest := slices.Clone(x.all)
	for _, n := range nodes {
		rest.Put(x.host(n.Name()).slot, false)
	}
	return NodeSet{rest}
}

// Only returns those of the named nodes that exist.
func (x *NodeIndex) Only(names iter.Seq[string]) (nodes NodeSet) {
	for name := range names {
		if h := x.host(name); h != nil {
			nodes.slots.Put(h.slot, true)
		}
	}
	return nodes
}

// AnyMatches reports whether a node selector selects any node of a set.
func (x *NodeIndex) AnyMatches(nodes NodeSet, wanted selector.Selector) bool {
	matching := x.slotsMatching(wanted)
	matching.And(nodes.slots)
	return !matching.Empty()
}

// filteredNodes is the nodes that pass a filter, kept current as nodes change.
type filteredNodes struct {
	cached
	filter *model.NodeFilter
	nodes  bitset.Set
	// domains remembers domainCount until a node changes.
	domains map[model.TopologyKey]int
}

// passing returns the nodes that pass a filter, and keeps them current from now on.
func (x *NodeIndex) passing(f *model.NodeFilter) *filteredNodes {
	set := x.filtered[f.Key]
	if set == nil {
		set = &filteredNodes{filter: f, domains: map[model.TopologyKey]int{}}
		candidates := x.all
		if len(f.Selectors) > 0 {
			candidates = x.slotsMatching(f.Selectors[0])
		}
		for slot := range candidates.All() {
			set.nodes.Put(slot, x.hosts.items[slot].passes(f))
		}
		x.filtered[f.Key] = set
		x.work.addVisits(x.Len())
	}
	set.touch()
	return set
}

func (set *filteredNodes) update(h *host) {
	set.nodes.Put(h.slot, h.Node != nil && h.passes(set.filter))
	clear(set.domains)
}

// domainCount returns how many of the topology's domains have a node in the set.
func (set *filteredNodes) domainCount(t *topology) int {
	if n, known := set.domains[t.key]; known {
		return n
	}
	set.domains[t.key] = t.domainsWith(set.nodes)
	return set.domains[t.key]
}

// selectedBy returns the nodes that the pod's and the profile's selectors allow.
func (x *NodeIndex) selectedBy(b *model.Binding) bitset.Set {
	selected := slices.Clone(x.all)
	for _, filter := range b.Selectors() {
		if filter != nil {
			selected.And(x.passing(filter).nodes)
		}
	}
	return selected
}

func without(set, other bitset.Set) bitset.Set {
	rest := slices.Clone(set)
	rest.AndNot(other)
	return rest
}
