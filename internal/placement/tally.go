package placement

import (
	"iter"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
)

// A tally is a number of pods for each domain. It stores only the domains that
// have any, so many small apps on many nodes do not cost their product.
type tally struct {
	topology *topology
	counts   map[*domain]int32

	// Past manyDomains, visiting each domain would make decisions slow down as
	// pods are added, so the nodes are also kept merged by count. Only a
	// decision builds this, so followers do not pay for it.
	levels        []level // by count
	levelsVersion uint64  // the topology's, when they were built
}

const manyDomains = 64

// A level is nodes whose domains each hold the same number of pods.
type level struct {
	count int32
	nodes bitset.Sparse
}

// add changes the count of the node's domain, if it has one.
func (t *tally) add(slot int, delta int32) {
	d := t.topology.domainOf[slot]
	if d == nil {
		return
	}
	if t.counts == nil {
		t.counts = map[*domain]int32{}
	}
	old := t.counts[d]
	if old+delta == 0 {
		delete(t.counts, d)
	} else {
		t.counts[d] = old + delta
	}
	if t.levelsVersion != t.topology.version || len(t.counts) < manyDomains/2 {
		t.levels = nil
	}
	if t.levels != nil {
		t.putLevel(old+delta, d, true)
		t.putLevel(old, d, false)
	}
}

func (t *tally) putLevel(count int32, d *domain, member bool) {
	if count == 0 {
		return
	}
	at, found := t.findLevel(count)
	if !found {
		t.levels = slices.Insert(t.levels, at, level{count: count})
	}
	if t.levels[at].nodes.PutAll(d.nodes, member); len(t.levels[at].nodes) == 0 {
		t.levels = slices.Delete(t.levels, at, at+1)
	}
}

func (t *tally) findLevel(count int32) (at int, found bool) {
	return slices.BinarySearchFunc(t.levels, count, func(l level, count int32) int { return int(l.count - count) })
}

// occupied yields the nodes of all the domains that hold pods, with their
// counts, in disjoint pieces and in no particular order.
func (t *tally) occupied() iter.Seq2[int32, bitset.Sparse] {
	return func(yield func(int32, bitset.Sparse) bool) {
		if t.refreshLevels(); t.levels == nil {
			for d, count := range t.counts {
				if !yield(count, d.nodes) {
					return
				}
			}
		}
		for _, l := range t.levels {
			if !yield(l.count, l.nodes) {
				return
			}
		}
	}
}

func (t *tally) refreshLevels() {
	if t.levelsVersion != t.topology.version {
		t.levels, t.levelsVersion = nil, t.topology.version
	}
	if t.levels == nil && len(t.counts) > manyDomains {
		for d, count := range t.counts {
			t.putLevel(count, d, true)
		}
	}
}

// removeAtLeast removes from the set the nodes of the domains that hold at least
// n pods. Every domain holds at least none.
func (t *tally) removeAtLeast(n int64, set bitset.Set) {
	if n <= 0 {
		set.AndNot(t.topology.labeled)
		return
	}
	for count, nodes := range t.occupied() {
		if int64(count) >= n {
			set.Subtract(nodes)
		}
	}
}
