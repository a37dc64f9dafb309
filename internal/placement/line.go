package placement

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"sort"

	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/placement/model"
)

// A line is the waiting pods that go by age among themselves: those of one namespace with a weight,
// or of all that have none. A change to its share moves the line as a whole, and none of its classes.
type line struct {
	weight float64
	used   model.Totals
	// share is as the queue last worked it out, and changed says that it must again.
	share   float64
	changed bool

	awake classHeap
	index int // in the lineHeap
}

func newLine(weight float64) *line { return &line{weight: weight, index: notInHeap} }

// A lineHeap has the awake classes by line, and first the line whose turn it is. It implements heap.Interface.
type lineHeap struct{ lines []*line }

func (h *lineHeap) Len() int { return len(h.lines) }

func (h *lineHeap) Less(i, j int) bool {
	return h.lines[i].awake.first().before(h.lines[j].awake.first())
}

func (h *lineHeap) Swap(i, j int) {
	h.lines[i], h.lines[j] = h.lines[j], h.lines[i]
	h.lines[i].index, h.lines[j].index = i, j
}

func (h *lineHeap) Push(item any) {
	l := item.(*line)
	l.index, h.lines = len(h.lines), append(h.lines, l)
}

func (h *lineHeap) Pop() any {
	l := pop(&h.lines)
	l.index = notInHeap
	return l
}

// first returns nil if no class is awake.
func (h *lineHeap) first() *class {
	if len(h.lines) == 0 {
		return nil
	}
	return h.lines[0].awake.first()
}

func (h *lineHeap) has(c *class) bool { return c.index != notInHeap }

func (h *lineHeap) add(c *class) {
	if !h.has(c) {
		heap.Push(&c.line.awake, c)
		h.fix(c.line)
	}
}

func (h *lineHeap) remove(c *class) {
	if h.has(c) {
		heap.Remove(&c.line.awake, c.index)
		h.fix(c.line)
	}
}

// fix follows a change to a line's share or to its first class.
func (h *lineHeap) fix(l *line) {
	switch empty := l.awake.Len() == 0; {
	case l.index == notInHeap && !empty:
		heap.Push(h, l)
	case l.index == notInHeap:
	case empty:
		heap.Remove(h, l.index)
	default:
		heap.Fix(h, l.index)
	}
}

// each visits the classes in no particular order.
func (h *lineHeap) each(visit func(*class)) {
	for _, l := range h.lines {
		for _, c := range l.awake.classes {
			visit(c)
		}
	}
}

// refreshShares puts the lines in order again, and reports whether any share has changed.
func (x *AccountIndex) refreshShares(awake *lineHeap) (changed bool) {
	if x.weighted == 0 {
		return false
	}
	if x.capacityChanged {
		x.capacityChanged = false
		for a := range ascend(x.work, &x.byName, "") {
			x.noteLine(a.line)
		}
	}
	for _, l := range x.changedLines {
		if share := x.shareOfLine(l); share != l.share {
			l.share, changed = share, true
			awake.fix(l)
		}
		l.changed = false
	}
	clear(x.changedLines)
	x.changedLines = x.changedLines[:0]
	return changed
}

// A rollCall has the ids of all waiting pods, to tell each its place in line.
type rollCall struct {
	ids map[stretch]*btree.Set[uint64]
	// priorities counts the stretches of each.
	priorities btree.Map[int32, int]
	// ahead is how many pods are before each stretch. It is nil until needed.
	ahead map[stretch]int
}

// A stretch is the pods of a line whose keys differ only in age.
type stretch struct {
	line      *line
	priority  int32
	rejoining bool
}

func stretchOf(l *line, key QueueKey) stretch { return stretch{l, key.Priority, key.Rejoining} }

func (r *rollCall) add(s stretch, id uint64) {
	if r.ids[s] == nil {
		r.ids[s] = new(btree.Set[uint64])
		r.count(s.priority, 1)
	}
	r.ids[s].Insert(id)
	r.ahead = nil
}

func (r *rollCall) remove(s stretch, id uint64) {
	if r.ids[s].Delete(id); r.ids[s].Len() == 0 {
		delete(r.ids, s)
		r.count(s.priority, -1)
	}
	r.ahead = nil
}

func (r *rollCall) count(priority int32, delta int) {
	if stretches, _ := r.priorities.Get(priority); stretches+delta == 0 {
		r.priorities.Delete(priority)
	} else {
		r.priorities.Set(priority, stretches+delta)
	}
}

// AnyFrom reports whether any pod of at least a priority waits, asleep or not.
func (q *Queue) AnyFrom(priority int32) bool {
	highest, _, found := q.rollCall.priorities.Max()
	return found && highest >= priority
}

func (r *rollCall) highestUpTo(limit int32) (highest int32, found bool) {
	r.priorities.Descend(limit, func(priority int32, _ int) bool {
		highest, found = priority, true
		return false
	})
	return highest, found
}

// Position returns a pending pod's place in line, from 1, as if the shares stayed as they are. Of two
// lines with the same share, that with the oldest pod is taken to go first.
func (q *Queue) Position(p *Pod) int {
	r := &q.rollCall
	if q.refreshShares(); r.ahead == nil {
		first := func(s stretch) QueueKey {
			id, _ := r.ids[s].Min()
			return QueueKey{Priority: s.priority, Rejoining: s.rejoining, Share: s.line.share, ID: id}
		}
		q.work.addVisits(visitsPerChange * len(r.ids))
		r.ahead = make(map[stretch]int, len(r.ids))
		pods := 0
		for _, s := range slices.SortedFunc(maps.Keys(r.ids), func(a, b stretch) int { return CompareWaiting(first(a), first(b)) }) {
			r.ahead[s], pods = pods, pods+r.ids[s].Len()
		}
	}
	s := stretchOf(p.template.account.line, q.keyOf(p))
	q.work.addVisits(visitsPerChange)
	return r.ahead[s] + 1 + sort.Search(r.ids[s].Len(), func(i int) bool {
		id, _ := r.ids[s].GetAt(i)
		return id >= p.ID
	})
}

// InFairOrder returns an order of some placed pods in which each line gets its part of any first few, by its
// weight. It is for pods that return to the queue over several batches. Ties are left to the caller.
func (x *AccountIndex) InFairOrder(pods []*Pod) func(a, b *Pod) int {
	if x.weighted == 0 {
		return ByPriority
	}
	x.work.addVisits(visitsPerChange * len(pods) / 2)
	seen, turn := map[stretch]float64{}, make(map[*Pod]float64, len(pods))
	for _, p := range slices.SortedFunc(slices.Values(pods), func(a, b *Pod) int { return cmp.Compare(a.ID, b.ID) }) {
		s := stretchOf(p.template.account.line, p.QueueKey())
		seen[s]++
		turn[p] = seen[s] / s.line.weight
	}
	return func(a, b *Pod) int { return cmp.Or(ByPriority(a, b), cmp.Compare(turn[a], turn[b])) }
}
