package placement

import "github.com/schedd-project/schedd/internal/bitset"

// maxMisfits is how many nodes a decision may find too full before it is worth
// keeping a fitSet for its requests.
const maxMisfits = 64

// A fitSet is the nodes that have room for some requests. In a cluster that is
// packed or full, it spares trying the same full nodes for pod after pod.
type fitSet struct {
	cached
	nodes bitset.Set
	// seen is how many entries of the journal it reflects.
	seen int
}

// A journal lists the nodes whose room has changed. It forgets them once catching
// up would cost as much as starting afresh.
type journal struct {
	forgotten int
	slots     []int32
}

func (j *journal) note(slot, nodes int) {
	if keep := max(nodes, maxMisfits); len(j.slots) >= 2*keep {
		j.forgotten += len(j.slots) - keep
		j.slots = append(j.slots[:0], j.slots[len(j.slots)-keep:]...)
	}
	j.slots = append(j.slots, int32(slot))
}

// restock follows a change to a node's resources or pods.
func (s *State) restock(h *host) {
	s.loads.update(h)
	s.overfullNodes.Put(h.slot, h.Node != nil && h.stock.overfull())
	if len(s.fitSets) > 0 {
		s.restocked.note(h.slot, len(s.hosts.items))
	}
}

// thatFit returns the nodes with room for a spec, and keeps them current from now on.
func (s *State) thatFit(spec *Spec) bitset.Set {
	set, j := s.fitSets[spec.requestsKey], &s.restocked
	if set == nil {
		set = &fitSet{seen: -1}
		s.fitSets[spec.requestsKey] = set
	}
	refresh := func(slot int) {
		h := s.hosts.items[slot]
		set.nodes.Put(slot, h != nil && h.stock.fits(spec.requests))
	}
	if set.seen < j.forgotten {
		for slot := range s.hosts.items {
			refresh(slot)
		}
		s.visits += len(s.hosts.items)
	} else {
		for _, slot := range j.slots[set.seen-j.forgotten:] {
			refresh(int(slot))
		}
	}
	set.seen = j.forgotten + len(j.slots)
	set.touch()
	return set.nodes
}
