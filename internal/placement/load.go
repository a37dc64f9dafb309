package placement

import (
	"math"
	"math/bits"

	"github.com/schedd-project/schedd/internal/bitset"
)

// An order ranks nodes by load and then by name.
type order int

const (
	leastLoaded order = iota
	mostLoaded
)

const (
	noSlot = -1
	// podCountBits is the low part of a load; the largest share is the rest.
	podCountBits = 24
)

// A loadIndex finds the first node of a set in either order without comparing
// them all. It knows the first node of every bitset word, and a word whose
// first node does not beat the best so far is skipped whole.
type loadIndex struct {
	loads []uint64
	// ranks follow the order of the nodes' names, and compare far quicker.
	ranks []uint64
	// first[order][word] is a slot, or noSlot when it must be worked out again.
	first [2][]int
}

func (x *loadIndex) update(h *host) {
	if h.slot == len(x.loads) {
		x.loads = append(x.loads, 0)
	}
	if h.Node != nil {
		x.loads[h.slot] = h.stock.largestShare()<<podCountBits | uint64(min(len(h.pods), 1<<podCountBits-1))
	}
	word := h.slot / bitset.WordBits
	for o := range x.first {
		if word == len(x.first[o]) {
			x.first[o] = append(x.first[o], noSlot)
		}
		x.first[o][word] = noSlot
	}
}

// Ranks leave gaps, so that a new name seldom makes all be ranked afresh.
const rankGap, rankShare = 1 << 40, 8

// rank fits a node that has just got its slot between its neighbours by name.
func (s *State) rank(name string, slot int) {
	x := &s.loads
	if slot == len(x.ranks) {
		x.ranks = append(x.ranks, 0)
	}
	neighbour := func(rank *uint64) func(string, int) bool {
		return func(other string, slot int) bool {
			if other != name {
				*rank = x.ranks[slot]
			}
			return other == name
		}
	}
	low, high := uint64(0), uint64(math.MaxUint64)
	s.slots.Descend(name, neighbour(&low))
	s.slots.Ascend(name, neighbour(&high))
	switch gap := high - low; {
	case high == math.MaxUint64 && gap > rankGap:
		x.ranks[slot] = low + rankGap
	case gap > 1:
		// Names that are added in order leave most of the gap for the next.
		x.ranks[slot] = low + max(1, gap/rankShare)
	default:
		rank := uint64(0)
		for other := range ascend(&s.slots, "") {
			rank += rankGap
			x.ranks[other] = rank
		}
	}
}

// before reports whether slot a comes before b. Any slot comes before noSlot.
func (x *loadIndex) before(o order, a, b int) bool {
	if b == noSlot {
		return true
	}
	if x.loads[a] != x.loads[b] {
		return (x.loads[a] < x.loads[b]) == (o == leastLoaded)
	}
	return x.ranks[a] < x.ranks[b]
}

// firstThatFits returns the first of the candidates that has room for the
// requests, or noSlot. It gives up, and is not sure, if too many have none.
func (s *State) firstThatFits(o order, candidates bitset.Set, requests []resourceAmount) (best int, sure bool) {
	x, best, misfits := &s.loads, noSlot, 0
	for w, word := range candidates {
		if word == 0 {
			continue
		}
		first := x.firstOfWord(o, w, s.allNodes[w])
		if !x.before(o, first, best) {
			continue
		}
		if candidates.Has(first) && s.hosts.items[first].stock.fits(requests) {
			best = first
			continue
		}
		for ; word != 0; word &= word - 1 {
			switch slot := w*bitset.WordBits + bits.TrailingZeros64(word); {
			case !x.before(o, slot, best):
			case s.hosts.items[slot].stock.fits(requests):
				best = slot
			default:
				misfits++
			}
		}
		if misfits > maxMisfits {
			return noSlot, false
		}
	}
	return best, true
}

func (x *loadIndex) firstOfWord(o order, w int, nodes uint64) int {
	first := x.first[o][w]
	if first == noSlot {
		for ; nodes != 0; nodes &= nodes - 1 {
			if slot := w*bitset.WordBits + bits.TrailingZeros64(nodes); x.before(o, slot, first) {
				first = slot
			}
		}
		x.first[o][w] = first
	}
	return first
}
