package placement

import (
	"math"
	"math/bits"

	"github.com/schedd-project/schedd/internal/bitset"
)

// An order ranks nodes by load and then by name.
type order int

// The second is 1, so its negative flips all the bits of a load.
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
// them all. It knows the first live node of every bitset word, and a word whose
// first node does not beat the best so far is skipped whole.
type loadIndex struct {
	loads []uint64
	// ranks follow the order of the nodes' names, and compare far quicker.
	ranks []uint64
	// first[order][word] has the slot stale when it must be worked out again.
	first [2][]turn
}

// A turn is a node's place in an order, the lowest first.
type turn struct {
	load, rank uint64
	slot       int
}

const stale = -2

var lastTurn = turn{math.MaxUint64, math.MaxUint64, noSlot}

func (t turn) before(other turn) bool {
	return t.load < other.load || t.load == other.load && t.rank < other.rank
}

func (x *loadIndex) turnOf(o order, slot int) turn {
	return turn{x.loads[slot] ^ -uint64(o), x.ranks[slot], slot}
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
			x.first[o] = append(x.first[o], turn{})
		}
		x.first[o][word].slot = stale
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
		for _, words := range x.first {
			for w := range words {
				words[w].slot = stale
			}
		}
	}
}

// firstThatFits returns the first of some live nodes that has room for the
// requests, or noSlot. It gives up, and is not sure, if too many have none.
func (s *State) firstThatFits(o order, candidates bitset.Set, requests []resourceAmount) (slot int, sure bool) {
	x, best, misfits := &s.loads, lastTurn, 0
	for w, word := range candidates {
		if word == 0 {
			continue
		}
		first := &x.first[o][w]
		if first.slot == stale {
			*first = x.firstOf(o, w, s.allNodes[w]&^s.lostNodes.Word(w), lastTurn)
		}
		if !first.before(best) {
			continue
		}
		t := *first
		if !candidates.Has(t.slot) {
			t = x.firstOf(o, w, word, best)
		}
		for ; t != best; t = x.firstOf(o, w, word, best) {
			if s.hosts.items[t.slot].stock.fits(requests) {
				best = t
				break
			}
			if misfits++; misfits > maxMisfits {
				return noSlot, false
			}
			word &^= 1 << (t.slot % bitset.WordBits)
		}
	}
	return best.slot, true
}

// firstOf returns the first of some nodes of a word, if it beats the best so far.
func (x *loadIndex) firstOf(o order, w int, nodes uint64, best turn) turn {
	for ; nodes != 0; nodes &= nodes - 1 {
		slot := w*bitset.WordBits + bits.TrailingZeros64(nodes)
		if x.loads[slot]^-uint64(o) <= best.load {
			if t := x.turnOf(o, slot); t.before(best) {
				best = t
			}
		}
	}
	return best
}

// lastOf returns the last of some nodes in an order.
func (x *loadIndex) lastOf(o order, nodes bitset.Set) int {
	last := turn{slot: noSlot}
	for slot := range nodes.All() {
		if t := x.turnOf(o, slot); last.slot == noSlot || last.before(t) {
			last = t
		}
	}
	return last.slot
}
