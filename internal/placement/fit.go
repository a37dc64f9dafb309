package placement

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
)

// maxFullNodes is how many nodes a decision may find too full before it is worth
// keeping a fitSet for its requests.
const maxFullNodes = 64

// A roomIndex says which nodes have room, without a look at each. Its parts are built on
// first use, and catch up with the nodes that have changed when they are used again.
type roomIndex struct {
	work    *Work
	hosts   *slotTable
	all     *bitset.Set
	changes changeLog[int32] // of slots
	columns map[model.ResourceName]*freeColumn
	fitSets map[string]*fitSet // by the requests' key
}

func newRoomIndex(work *Work, hosts *slotTable, all *bitset.Set) roomIndex {
	return roomIndex{work: work, hosts: hosts, all: all, columns: map[model.ResourceName]*freeColumn{}, fitSets: map[string]*fitSet{}}
}

func (x *roomIndex) size() int { return len(x.columns) + len(x.fitSets) }

// note follows a change to a node's resources or pods.
func (x *roomIndex) note(slot int) {
	if x.size() > 0 {
		x.changes.note(int32(slot), len(x.hosts.items))
	}
}

func (x *roomIndex) trim() {
	maps.DeleteFunc(x.fitSets, func(_ string, set *fitSet) bool { return set.expired(false) })
	maps.DeleteFunc(x.columns, func(_ model.ResourceName, c *freeColumn) bool { return c.expired(false) })
}

// A fitSet is the nodes that have room for some requests. In a cluster that is
// packed or full, it spares trying the same full nodes for pod after pod.
type fitSet struct {
	cached
	nodes bitset.Set
	seen  int // how many of the changes it reflects
}

// fitting returns the nodes that have room for a spec, and keeps them current from now on.
func (x *roomIndex) fitting(spec *model.Spec) bitset.Set {
	set := x.fitSets[spec.RequestsKey]
	if set == nil {
		set = &fitSet{seen: neverSeen}
		x.fitSets[spec.RequestsKey] = set
	}
	if slots, known := x.changes.since(set.seen); known && len(slots) <= 2*len(*x.all) {
		for _, slot := range slots {
			h := x.hosts.items[slot]
			set.nodes.Put(int(slot), h != nil && h.usage.Fits(spec.Requests))
		}
		x.work.addVisits(len(slots))
	} else {
		set.nodes.CopyFrom(*x.all)
		for _, r := range spec.Requests {
			short, _ := x.shortOf(r, set.nodes)
			set.nodes.AndNot(short)
		}
	}
	set.seen = x.changes.end()
	set.touch()
	return set.nodes
}

// A freeColumn has what each node has free of one resource.
type freeColumn struct {
	cached
	words []*freeWord // nil where no node has any, so that a rare resource costs little
	seen  int         // how many of the changes it reflects
}

// A freeWord is for the nodes of one bitset word. Its bounds mostly answer for all of them.
type freeWord struct {
	free [bitset.WordBits]quantity.Amount
	// least and most are to be worked out again unless bounded is set.
	least, most quantity.Amount
	bounded     bool
}

// shortOf returns those of some nodes that lack a request, and the most that any of those has free, or 0.
func (x *roomIndex) shortOf(request model.Resource, nodes bitset.Set) (short bitset.Set, mostFree quantity.Amount) {
	short = make(bitset.Set, len(nodes))
	x.work.addVisits(1 + len(nodes)/wordsPerVisit)
	column := x.column(request.Name)
	for w, word := range nodes {
		if word == 0 {
			continue
		}
		f := column.words[w]
		if f == nil {
			short[w] = word
			continue
		}
		if !f.bounded {
			f.least, f.most, f.bounded = slices.Min(f.free[:]), slices.Max(f.free[:]), true
		}
		switch {
		case f.least >= request.Amount:
		case f.most < request.Amount && f.most <= mostFree:
			short[w] = word
		default:
			for x.work.addVisits(2); word != 0; word &= word - 1 {
				if at := bits.TrailingZeros64(word); f.free[at] < request.Amount {
					short[w], mostFree = short[w]|1<<at, max(mostFree, f.free[at])
				}
			}
		}
	}
	return short, mostFree
}

// column returns that of a resource as it is now.
func (x *roomIndex) column(name model.ResourceName) *freeColumn {
	c := x.columns[name]
	if c == nil {
		c = &freeColumn{seen: neverSeen}
		x.columns[name] = c
	}
	hosts := x.hosts.items
	c.words = append(c.words, make([]*freeWord, len(hosts)/bitset.WordBits-len(c.words))...)
	refresh := func(slot int) {
		var free quantity.Amount
		if h := hosts[slot]; h != nil {
			free = h.usage.Free(name)
		}
		w, at := slot/bitset.WordBits, slot%bitset.WordBits
		if c.words[w] == nil && free > 0 {
			c.words[w] = &freeWord{}
		}
		if f := c.words[w]; f != nil && f.free[at] != free {
			f.free[at], f.bounded = free, false
		}
	}
	if slots, known := x.changes.since(c.seen); known {
		for _, slot := range slots {
			refresh(int(slot))
		}
		x.work.addVisits(len(slots))
	} else {
		for slot := range hosts {
			refresh(slot)
		}
		x.work.addVisits(len(hosts))
	}
	c.seen = x.changes.end()
	c.touch()
	return c
}
