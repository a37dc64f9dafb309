package placement

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
)

// A line is the waiting pods that go by age among themselves: those of one namespace with a weight,
// or of all that have none. A change to its share moves the line as a whole, and none of its classes.
type line struct {
	// account is nil for the line of those that have no weight.
	account *Account
	weight  float64
	used    model.Totals
	// share is as the queue last worked it out, and changed says that it must again.
	share   float64
	changed bool

	awake indexedHeap[*class]
	index int // among the lines that have awake classes
}

func newLine(a *Account, weight float64) *line {
	return &line{account: a, weight: weight, index: notInHeap}
}

func (l *line) before(other *line) bool { return l.awake.first().before(other.awake.first()) }

func (l *line) heapIndex() *int { return &l.index }

// awakeClasses has the classes that are worth a try, by line.
type awakeClasses struct{ lines indexedHeap[*line] }

// first returns the class whose turn it is, or nil.
func (a *awakeClasses) first() *class {
	if l := a.lines.first(); l != nil {
		return l.awake.first()
	}
	return nil
}

func (a *awakeClasses) has(c *class) bool { return c.index != notInHeap }

func (a *awakeClasses) add(c *class) {
	if !a.has(c) {
		c.line.awake.put(c)
		a.fix(c.line)
	}
}

func (a *awakeClasses) remove(c *class) {
	if a.has(c) {
		c.line.awake.remove(c)
		a.fix(c.line)
	}
}

// fix follows a change to a line's share or to its first class.
func (a *awakeClasses) fix(l *line) {
	if len(l.awake) == 0 {
		a.lines.remove(l)
	} else {
		a.lines.put(l)
	}
}

// each visits the classes in no particular order.
func (a *awakeClasses) each(visit func(*class)) {
	for _, l := range a.lines {
		for _, c := range l.awake {
			visit(c)
		}
	}
}

// refreshShares puts the lines in order again, and reports whether any share has changed.
func (x *AccountIndex) refreshShares(awake *awakeClasses) (changed bool) {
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
			x.newShares.note(l, x.weighted)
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
