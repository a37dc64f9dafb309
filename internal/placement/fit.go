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

// A changeLog lists the nodes that have changed. It forgets them once catching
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

func (j *changeLog) end() int { return j.dropped + len(j.slots) }

// since returns the entries from some number on, unless they have been forgotten.
func (j *changeLog) since(seen int) (slots []int32, known bool) {
	if seen < j.dropped {
		return nil, false
	}
	return j.slots[seen-j.dropped:], true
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
	if slots, known := j.since(set.seen); known {
		for _, slot := range slots {
			refresh(int(slot))
		}
		x.work.addVisits(len(slots))
	} else {
		for slot := range x.hosts.items {
			refresh(slot)
		}
		x.work.addVisits(len(x.hosts.items))
	}
	set.seen = j.end()
	set.touch()
	return set.nodes
}
