package placement

import (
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
	names []string
	// first[order][word] is a slot, or noSlot when it must be worked out again.
	first [2][]int
}

func (x *loadIndex) update(h *host) {
	if h.slot == len(x.loads) {
		x.loads, x.names = append(x.loads, 0), append(x.names, "")
	}
	if h.Node != nil {
		x.loads[h.slot] = h.stock.largestShare()<<podCountBits | uint64(min(len(h.pods), 1<<podCountBits-1))
		x.names[h.slot] = h.Name()
	}
	word := h.slot / bitset.WordBits
	for o := range x.first {
		if word == len(x.first[o]) {
			x.first[o] = append(x.first[o], noSlot)
		}
		x.first[o][word] = noSlot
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
	return x.names[a] < x.names[b]
}

// firstThatFits returns the first of the candidates that has room for the
// requests, or noSlot.
func (s *State) firstThatFits(o order, candidates bitset.Set, requests []resourceAmount) int {
	x, best := &s.loads, noSlot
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
			slot := w*bitset.WordBits + bits.TrailingZeros64(word)
			if x.before(o, slot, best) && s.hosts.items[slot].stock.fits(requests) {
				best = slot
			}
		}
	}
	return best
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
