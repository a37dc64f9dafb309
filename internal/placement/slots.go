package placement

import (
	"math/bits"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
)

// A slotTable gives each node its slot: its number in every bitset of nodes. No choice of a node
// depends on slots, but its cost does. Nearly every decision takes or leaves whole zones, so each word
// of slots is kept for the nodes of one zone. A zone is then a few full words, and not a few bits of all.
type slotTable struct {
	items []*host // by slot, and nil where it is vacant
	// These are by word.
	zones  []string
	vacant bitset.Set
}

// spareSlots may be vacant, beyond an eighth of all, before zones must share words.
const spareSlots = 32 * bitset.WordBits

func (t *slotTable) add(h *host, zone string) int {
	w := t.wordFor(zone)
	slot := w*bitset.WordBits + bits.TrailingZeros64(t.vacant[w])
	t.items[slot] = h
	t.vacant.Put(slot, false)
	return slot
}

func (t *slotTable) remove(slot int) {
	t.items[slot] = nil
	t.vacant.Put(slot, true)
}

// wordFor returns a word with a vacant slot.
func (t *slotTable) wordFor(zone string) int {
	other := -1
	for w, vacant := range slices.Backward(t.vacant) {
		if vacant != 0 && t.zones[w] == zone {
			return w
		} else if vacant != 0 {
			other = w
		}
	}
	if t.vacant.Len() > spareSlots+len(t.items)/8 {
		return other
	}
	t.items, t.zones, t.vacant = append(t.items, make([]*host, bitset.WordBits)...), append(t.zones, zone), append(t.vacant, ^uint64(0))
	return len(t.vacant) - 1
}
