package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A nodeFilter is a test on a node alone, whatever is placed on it.
type nodeFilter struct {
	key       string // equal for equal filters
	selectors []selector.Selector
	labelKeys []string
	onlyLive  bool
	// With honorTaints, the node's hard taints must all be tolerated.
	honorTaints bool
	tolerations []*v1.Toleration
}

func selectorFilter(nodes selector.Selector) *nodeFilter {
	return &nodeFilter{key: nodes.String(), selectors: []selector.Selector{nodes}}
}

func eligibilityFilter(within []*nodeFilter, labelKeys []string, honorTaints bool, tolerations []*v1.Toleration) *nodeFilter {
	f := &nodeFilter{labelKeys: distinct(labelKeys), onlyLive: true, honorTaints: honorTaints}
	// No selector starts with a NUL, so these keys are apart from selectorFilter's.
	f.key = "\x00" + strings.Join(f.labelKeys, ",")
	for _, other := range within {
		f.selectors = append(f.selectors, other.selectors...)
		f.key += fmt.Sprintf(" %q", other.key)
	}
	if honorTaints {
		f.tolerations = tolerations
		f.key += " tolerating " + tolerationsKey(tolerations)
	}
	return f
}

func tolerationsKey(tolerations []*v1.Toleration) string {
	var key strings.Builder
	for _, t := range tolerations {
		fmt.Fprintf(&key, "%q%d%q%d", t.GetKey(), t.GetOperator(), t.GetValue(), t.GetEffect())
		if d := t.GetDuration(); d != nil {
			fmt.Fprintf(&key, "for%t", d.AsDuration() > 0)
		}
	}
	return key.String()
}

func (f *nodeFilter) String() string {
	if f == nil {
		return "*"
	}
	return f.key
}

func (f *nodeFilter) admits(n *Node) bool {
	if f.onlyLive && n.Lost() {
		return false
	}
	for _, nodes := range f.selectors {
		if !n.Matches(nodes) {
			return false
		}
	}
	for _, key := range f.labelKeys {
		if _, ok := n.labels.Get(key); !ok {
			return false
		}
	}
	return !f.honorTaints || !slices.ContainsFunc(n.taints, func(t taint) bool {
		return !t.soft() && !t.toleratedBy(f.tolerations, false)
	})
}

// A nodeSet is the nodes that pass a filter, kept current as nodes change.
type nodeSet struct {
	cached
	filter *nodeFilter
	nodes  bitset.Set
	// domains remembers domainCount until a node changes.
	domains map[topologyKey]int
}

func (s *State) nodeSet(f *nodeFilter) *nodeSet {
	set := s.nodeSets[f.key]
	if set == nil {
		set = &nodeSet{filter: f, domains: map[topologyKey]int{}}
		candidates := s.allNodes
		if len(f.selectors) > 0 {
			candidates = s.slotsMatching(f.selectors[0])
		}
		for slot := range candidates.All() {
			set.nodes.Put(slot, f.admits(s.hosts.items[slot].Node))
		}
		s.nodeSets[f.key], s.visits = set, s.visits+s.NodeCount()
	}
	set.touch()
	return set
}

func (set *nodeSet) update(h *host) {
	set.nodes.Put(h.slot, h.Node != nil && set.filter.admits(h.Node))
	clear(set.domains)
}

// domainCount returns how many of the topology's domains have a node in the set.
func (set *nodeSet) domainCount(t *topology) int {
	n, known := set.domains[t.key]
	if !known && t.key.per == selector.Name {
		n = set.nodes.Len()
		set.domains[t.key] = n
	} else if !known {
		for _, d := range t.domains {
			if set.nodes.Intersects(d.nodes) {
				n++
			}
		}
		set.domains[t.key] = n
	}
	return n
}
