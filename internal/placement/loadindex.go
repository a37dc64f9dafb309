package placement

import (
	"math"
	"math/bits"

	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
)

// A loadOrder ranks nodes by load and then by name.
type loadOrder int

// The low bit of an order turns the loads around, and the next bit the names.
const (
	leastLoaded loadOrder = iota
	mostLoaded
	loadOrders = 4
)

// reversed returns the order whose first node is this one's last.
func (o loadOrder) reversed() loadOrder { return o ^ 3 }

// flips returns the masks that make a load and a rank compare as the order says.
func (o loadOrder) flips() (load, rank uint64) { return -uint64(o & 1), -uint64(o >> 1) }

const (
	noSlot = -1
	// podCountBits is the low part of a load; the largest share is the rest.
	podCountBits = 24
)

// A loadIndex finds the first node of a set in any order without comparing them all. It knows
// the first node of every bitset word, and a word whose first node does not beat the best so
// far is skipped whole.
type loadIndex struct {
	loads []uint64
	// ranks follow the order of the nodes' names, and compare far quicker.
	ranks []uint64
	first [loadOrders][]wordFirst
}

// A sortKey is a node's place in an order, the lowest first.
type sortKey struct {
	load, rank uint64
	slot       int
}

// A wordFirst is the first among those nodes of a word that have been asked about since any of them
// changed. That leaves out the closed ones, which are mostly empty and would beat all others.
type wordFirst struct {
	among uint64
	sortKey
}

var lastKey = sortKey{math.MaxUint64, math.MaxUint64, noSlot}

func (t sortKey) before(other sortKey) bool {
	return t.load < other.load || t.load == other.load && t.rank < other.rank
}

func (x *loadIndex) keyOf(o loadOrder, slot int) sortKey {
	load, rank := o.flips()
	return sortKey{x.loads[slot] ^ load, x.ranks[slot] ^ rank, slot}
}

func (x *loadIndex) update(h *host) {
	for h.slot >= len(x.loads) {
		x.loads = append(x.loads, 0)
	}
	if h.Node != nil {
		x.loads[h.slot] = h.podUsage().LargestShare()<<podCountBits | uint64(min(len(h.pods), 1<<podCountBits-1))
	}
	word := h.slot / bitset.WordBits
	for o := range x.first {
		if word == len(x.first[o]) {
			x.first[o] = append(x.first[o], wordFirst{})
		}
		x.first[o][word].among = 0
	}
}

// Ranks leave gaps, so that a new name seldom makes all be ranked afresh.
const rankGap, rankShare = 1 << 40, 8

// rankName fits a node that has just got its slot between its neighbours by name.
func (x *loadIndex) rankName(name string, slot int, slots *btree.Map[string, int], work *Work) {
	for slot >= len(x.ranks) {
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
	slots.Descend(name, neighbour(&low))
	slots.Ascend(name, neighbour(&high))
	switch gap := high - low; {
	case high == math.MaxUint64 && gap > rankGap:
		x.ranks[slot] = low + rankGap
	case gap > 1:
		// Names that are added in order leave most of the gap for the next.
		x.ranks[slot] = low + max(1, gap/rankShare)
	default:
		rank := uint64(0)
		for other := range ascend(work, slots, "") {
			rank += rankGap
			x.ranks[other] = rank
		}
		for _, words := range x.first {
			clear(words)
		}
	}
}

// firstOf returns the first of some nodes, or noSlot.
func (x *NodeIndex) firstOf(o loadOrder, candidates bitset.Set) int {
	slot, _ := x.firstThatFits(o, candidates, nil)
	return slot
}

// firstThatFits returns the first of some nodes that has room for the
// requests, or noSlot. It gives up, and is not sure, if too many have none.
func (x *NodeIndex) firstThatFits(o loadOrder, candidates bitset.Set, requests []model.Resource) (slot int, sure bool) {
	loads, firsts, best, full, looked := &x.loads, x.loads.first[o], lastKey, 0, 0
	// Slots are mostly in the order of names. Going the same way, few words with equal loads get a look.
	w, step := 0, 1
	if _, byName := o.flips(); byName != 0 {
		w, step = len(candidates)-1, -1
	}
	for ; uint(w) < uint(len(candidates)); w += step {
		word := candidates[w]
		if word == 0 {
			continue
		}
		first := &firsts[w]
		if unknown := word &^ first.among; unknown != 0 {
			if first.among == 0 {
				first.sortKey = lastKey
			}
			*first, looked = wordFirst{first.among | word, loads.firstIn(o, w, unknown, first.sortKey)}, looked+bits.OnesCount64(unknown)
		}
		if !first.before(best) {
			continue
		}
		t := first.sortKey
		if !candidates.Has(t.slot) {
			t, looked = loads.firstIn(o, w, word, best), looked+bits.OnesCount64(word)
		}
		for ; t != best; t = loads.firstIn(o, w, word, best) {
			if len(requests) == 0 || x.hosts.items[t.slot].usage.Fits(requests) {
				best = t
				break
			}
			if full++; full > maxFullNodes {
				return noSlot, false
			}
			word &^= 1 << (t.slot % bitset.WordBits)
		}
	}
	x.work.addVisits(looked / loadsPerVisit)
	return best.slot, true
}

// loadsPerVisit is how many loads can be compared in the time of a visit.
const loadsPerVisit = 16

// firstIn returns the first of some nodes of a word, if it beats the best so far.
func (x *loadIndex) firstIn(o loadOrder, w int, nodes uint64, best sortKey) sortKey {
	flip, _ := o.flips()
	for ; nodes != 0; nodes &= nodes - 1 {
		slot := w*bitset.WordBits + bits.TrailingZeros64(nodes)
		if x.loads[slot]^flip <= best.load {
			if t := x.keyOf(o, slot); t.before(best) {
				best = t
			}
		}
	}
	return best
}
