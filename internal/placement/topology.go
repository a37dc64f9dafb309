package placement

import (
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
)

// A topology divides nodes into domains by their values of some labels.
type topology struct {
	cached
	work         *Work
	key          model.TopologyKey
	per          []string
	domains      map[string]*domain // by name
	domainOf     []*domain          // by slot; nil for a node in none
	labeled      bitset.Set         // the nodes that are in a domain
	labeledCount int
	// version changes whenever a node enters or leaves a domain that has others.
	// moves changes whenever one enters or leaves any.
	version, moves uint64

	// scratch is for netTally.levels.
	scratch struct {
		levels   []level
		words    bitset.Sparse
		exempted bitset.Set
	}
}

type domain struct {
	name  string // its labels as a selector, or catchAllDomain
	nodes bitset.Sparse
}

const catchAllDomain = "unlabeled nodes"

func (x *NodeIndex) topology(key model.TopologyKey) *topology {
	t := x.topologies[key]
	if t == nil {
		t = &topology{work: x.work, key: key, per: strings.Split(key.Per, ","), domains: map[string]*domain{}}
		// A guard needs one in the middle of a change, so this is never stopped.
		x.work.countAsBuilt(func() {
			for slot := range x.all.All() {
				t.update(x.hosts.items[slot])
			}
		})
		x.topologies[key] = t
		x.noteKeys(t.per)
	}
	t.touch()
	return t
}

func (t *topology) perNode() bool { return t.key.PerNode() }

func (t *topology) concerns(e nodeEdit) bool {
	return e.members || slices.ContainsFunc(t.per, func(key string) bool { return slices.Contains(e.labels, key) })
}

// update moves a node to the domain where it now belongs, and returns the one that it left, if any.
func (t *topology) update(h *host) (left *domain) {
	for len(t.domainOf) <= h.slot {
		t.domainOf = append(t.domainOf, nil)
	}
	t.work.addVisits(2 * visitsPerLookup * len(t.per))
	name := t.domainName(h.Node)
	old := t.domainOf[h.slot]
	if old == nil && name == "" || old != nil && old.name == name {
		return nil
	}
	t.moves++
	// No tally counts anything in a domain that is new or gone.
	if old != nil && !old.nodes.Single() || t.domains[name] != nil {
		t.version++
	}
	if old != nil {
		t.labeledCount--
		if old.nodes.Put(h.slot, false); len(old.nodes) == 0 {
			delete(t.domains, old.name)
		}
	}
	d := t.domains[name]
	if d == nil && name != "" {
		d = &domain{name: name}
		t.domains[name] = d
	}
	if d != nil {
		t.labeledCount++
		d.nodes.Put(h.slot, true)
	}
	t.domainOf[h.slot] = d
	t.labeled.Put(h.slot, d != nil)
	return old
}

// domainsWith returns how many domains have any of some nodes.
func (t *topology) domainsWith(nodes bitset.Set) (n int) {
	if t.work.addVisits(len(nodes) / wordsPerVisit); t.perNode() {
		return nodes.Len()
	}
	t.work.addVisits(len(t.domains))
	for _, d := range t.domains {
		if nodes.Intersects(d.nodes) {
			n++
		}
	}
	return n
}

// domainName returns "" for a node that is gone or in no domain.
func (t *topology) domainName(n *Node) string {
	if n == nil {
		return ""
	}
	terms := make([]string, len(t.per))
	for i, key := range t.per {
		value, ok := n.labels.Get(key)
		switch {
		case ok || t.key.AsEmpty:
		case t.key.CatchAll:
			return catchAllDomain
		default:
			return ""
		}
		terms[i] = domainTerm(key, value)
	}
	return strings.Join(terms, ",")
}

func domainTerm(key, value string) string { return key + "=" + selector.Quote(value) }

// NodeDomain names the domain that is just one node.
func NodeDomain(node string) string { return domainTerm(selector.Name, node) }
