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
	total    int32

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

// add changes the count of a domain, unless that is nil.
func (t *tally) add(d *domain, delta int32) {
	if d == nil || delta == 0 {
		return
	}
	if t.counts == nil {
		t.counts = map[*domain]int32{}
	}
	old := t.counts[d]
	if t.total += delta; old+delta == 0 {
		delete(t.counts, d)
	} else {
		t.counts[d] = old + delta
	}
	if t.levelsVersion != t.topology.version || len(t.counts) < manyDomains/2 {
		t.levels = nil
	}
	t.topology.work.addVisits(visitsPerCount)
	if t.levels != nil {
		t.putLevel(old+delta, d, true)
		t.putLevel(old, d, false)
		t.topology.work.addVisits(visitsPerCount * len(d.nodes))
	}
}

func (t *tally) putLevel(count int32, d *domain, member bool) {
	if count == 0 {
		return
	}
	at, found := slices.BinarySearchFunc(t.levels, count, func(l level, count int32) int { return int(l.count - count) })
	if !found {
		t.levels = slices.Insert(t.levels, at, level{count: count})
	}
	if t.levels[at].nodes.PutAll(d.nodes, member); len(t.levels[at].nodes) == 0 {
		t.levels = slices.Delete(t.levels, at, at+1)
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
		t.topology.work.addVisits(visitsPerCount * len(t.counts))
	}
}

// A netTally is a tally less a part of it, which an exception exempts. That part may be nil.
type netTally struct{ all, exempted *tally }

// net returns the tally with nothing exempted.
func (t *tally) net() netTally { return netTally{all: t} }

// in returns the count of a domain.
func (n netTally) in(d *domain) int32 {
	if n.exempted == nil {
		return n.all.counts[d]
	}
	return n.all.counts[d] - n.exempted.counts[d]
}

// empty reports whether every count is 0.
func (n netTally) empty() bool {
	return n.all.total == 0 || n.exempted != nil && n.exempted.total == n.all.total
}

// occupied yields the nodes of all the domains that hold pods, exempted or not, with their
// net counts, in disjoint pieces and in no particular order. The pieces are valid until it
// is next called on a tally of the same topology.
func (n netTally) occupied() iter.Seq2[int32, bitset.Sparse] {
	return func(yield func(int32, bitset.Sparse) bool) {
		levels := n.levels()
		if n.all.topology.work.addVisits(len(levels)); levels == nil {
			n.all.topology.work.addVisits(len(n.all.counts))
			for d, count := range n.all.counts {
				if n.exempted != nil {
					count -= n.exempted.counts[d]
				}
				if !yield(count, d.nodes) {
					return
				}
			}
		}
		for _, l := range levels {
			if !yield(l.count, l.nodes) {
				return
			}
		}
	}
}

// levels returns nil if the domains are few. Otherwise it cuts the exempted domains out of
// the tally's levels, and adds them back with their own counts.
func (n netTally) levels() []level {
	if n.all.refreshLevels(); n.all.levels == nil || n.exempted == nil || n.exempted.total == 0 {
		return n.all.levels
	}
	t := n.all.topology
	s := &t.scratch
	s.levels, s.words, s.exempted = s.levels[:0], s.words[:0], append(s.exempted[:0], make(bitset.Set, len(t.labeled))...)
	keep := func(count int32, words bitset.Sparse) {
		if len(words) > len(s.words) {
			s.levels, s.words = append(s.levels, level{count, words[len(s.words):]}), words
		}
	}
	if n.exempted.refreshLevels(); n.exempted.levels == nil {
		for d := range n.exempted.counts {
			s.exempted.Include(d.nodes)
			s.levels = append(s.levels, level{n.in(d), d.nodes})
		}
	}
	words := 0
	for _, part := range n.exempted.levels {
		s.exempted.Include(part.nodes)
		for _, whole := range n.all.levels {
			if whole.count >= part.count {
				keep(whole.count-part.count, s.words.AppendCommon(whole.nodes, part.nodes))
				words += len(whole.nodes) + len(part.nodes)
			}
		}
	}
	for _, whole := range n.all.levels {
		keep(whole.count, s.words.AppendOutside(whole.nodes, s.exempted))
		words += len(whole.nodes)
	}
	t.work.addVisits(words / wordsPerVisit)
	return s.levels
}

// removeAtLeast removes from the set the nodes of the domains that hold at least
// some pods. Every domain holds at least none.
func (n netTally) removeAtLeast(pods int64, set bitset.Set) {
	if pods <= 0 {
		set.AndNot(n.all.topology.labeled)
		return
	}
	for count, nodes := range n.occupied() {
		if int64(count) >= pods {
			set.Subtract(nodes)
		}
	}
}

// atLeast reports whether removeAtLeast would remove one node.
func (n netTally) atLeast(pods int64, slot int) bool {
	d := n.all.topology.domainOf[slot]
	return d != nil && int64(n.in(d)) >= pods
}
