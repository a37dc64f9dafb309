package placement

import (
	"iter"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A NodeSet is a set of nodes, valid until a node is added or removed.
type NodeSet struct{ slots bitset.Set }

// Without returns the nodes that are not in another set.
func (s NodeSet) Without(other NodeSet) NodeSet { return NodeSet{without(s.slots, other.slots)} }

// AllBut returns every node except some.
func (x *NodeIndex) AllBut(nodes []*Node) NodeSet {
	x.work.addVisits(len(nodes) + len(x.all)/wordsPerVisit)
	rest := slices.Clone(x.all)
	for _, n := range nodes {
		rest.Put(x.host(n.Name()).slot, false)
	}
	return NodeSet{rest}
}

// WithoutFailures returns every node except those of some failures.
func (x *NodeIndex) WithoutFailures(failures []*storagev1.Failure) NodeSet {
	x.work.addVisits(len(failures)*visitsPerLookup + len(x.all)/wordsPerVisit)
	rest := slices.Clone(x.all)
	for _, f := range failures {
		if h := x.host(f.GetNode()); h != nil {
			rest.Put(h.slot, false)
		}
	}
	return NodeSet{rest}
}

// Only returns those of the named nodes that exist.
func (x *NodeIndex) Only(names iter.Seq[string]) (nodes NodeSet) {
	for name := range names {
		x.work.addVisits(1)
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

// selectedBy returns the nodes that the pod's and the profile's selectors allow.
func (x *NodeIndex) selectedBy(b *model.Binding) bitset.Set {
	x.work.addVisits(1 + len(x.all)/wordsPerVisit)
	selected := slices.Clone(x.all)
	for _, filter := range b.Selectors() {
		if filter != nil {
			selected.And(x.passing(filter).nodes())
		}
	}
	return selected
}

func without(set, other bitset.Set) bitset.Set {
	rest := slices.Clone(set)
	rest.AndNot(other)
	return rest
}
