package placement

import (
	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
)

// maxFullNodes is how many nodes a decision may find too full before it is worth
// keeping a fitSet for its requests.
const maxFullNodes = 64

// A fitSet is the nodes that have room for some requests. In a cluster that is
// packed or full, it spares trying the same full nodes for pod after pod.
type fitSet struct {
	cached
	nodes bitset.Set
	// seen is how many entries of the changeLog it reflects.
	seen int
}

// A changeLog lists the nodes whose room has changed. It forgets them once catching
// up would cost as much as starting afresh.
type changeLog struct {
	dropped int
	slots   []int32
}

func (j *changeLog) note(slot, nodes int) {
	if keep := max(nodes, maxFullNodes); len(j.slots) >= 2*keep {
		j.dropped += len(j.slots) - keep
		j.slots = append(j.slots[:0], j.slots[len(j.slots)-keep:]...)
	}
	j.slots = append(j.slots, int32(slot))
}

// withRoomFor returns the nodes with room for a spec, and keeps them current from now on.
func (x *NodeIndex) withRoomFor(spec *model.Spec) bitset.Set {
	set, j := x.fitSets[spec.RequestsKey], &x.resourceChanges
	if set == nil {
		set = &fitSet{seen: -1}
		x.fitSets[spec.RequestsKey] = set
	}
	refresh := func(slot int) {
		h := x.hosts.items[slot]
		set.nodes.Put(slot, h != nil && h.usage.Fits(spec.Requests))
	}
	if set.seen < j.dropped {
		for slot := range x.hosts.items {
			refresh(slot)
		}
		x.work.addVisits(len(x.hosts.items))
	} else {
		for _, slot := range j.slots[set.seen-j.dropped:] {
			refresh(int(slot))
		}
	}
	set.seen = j.dropped + len(j.slots)
	set.touch()
	return set.nodes
}
