package placement

import (
	"cmp"
	"container/heap"
	"slices"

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
	if x.sharesAsOf != x.capacityVersion {
		x.sharesAsOf = x.capacityVersion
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

// InFairOrder returns an order of some placed pods in which each line gets its part of any first few, by its
// weight. It is for pods that return to the queue over several batches. Ties are left to the caller.
func (x *AccountIndex) InFairOrder(pods []*Pod) func(a, b *Pod) int {
	if x.weighted == 0 {
		return ByPriority
	}
	x.work.addVisits(visitsPerChange * len(pods) / 2)
	seen, turn := map[stretchKey]float64{}, make(map[*Pod]float64, len(pods))
	for _, p := range slices.SortedFunc(slices.Values(pods), func(a, b *Pod) int { return cmp.Compare(a.ID, b.ID) }) {
		s := stretchOf(p.template.account.line, p.QueueKey())
		seen[s]++
		turn[p] = seen[s] / s.line.weight
	}
	return func(a, b *Pod) int { return cmp.Or(ByPriority(a, b), cmp.Compare(turn[a], turn[b])) }
}
