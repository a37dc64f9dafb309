package postings

import (
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/schedd-project/schedd/internal/selector"
)

// Select yields, in ascending order, the ids that a matches. To the index,
// every .namespace/KEY is absent. The index must not change during iteration.
//
// It tells charge of the work that it does besides yielding, in the units of
// Alternative.Cost. charge may panic to end it.
func (x *Index) Select(a selector.Alternative, charge func(cost int)) iter.Seq[uint32] {
	return x.SelectIn(nil, a, charge)
}

// A Subset is some of an index's ids, by a property that is no label. The zero value is empty.
type Subset struct{ ids roaring.Bitmap }

// Put adds an id if member is true, and removes it otherwise.
func (s *Subset) Put(id uint32, member bool) {
	if member {
		s.ids.Add(id)
	} else {
		s.ids.Remove(id)
	}
}

// All yields the ids in ascending order.
func (s *Subset) All() iter.Seq[uint32] { return s.ids.Iterate }

// SelectIn is Select on a subset, or with nil on all ids.
func (x *Index) SelectIn(only *Subset, a selector.Alternative, charge func(cost int)) iter.Seq[uint32] {
	return func(yield func(uint32) bool) { x.each(only, a, charge, yield) }
}

func (x *Index) each(only *Subset, a selector.Alternative, charge func(int), yield func(uint32) bool) {
	from := x.narrowest(a, charge)
	if from.size == 0 {
		return
	}
	if from.size > maxFew {
		candidates, rest := x.combine(from, a)
		if only != nil {
			candidates = roaring.And(candidates, &only.ids)
		}
		charge(len(from.postings) + len(a)*from.size/idsPerCost)
		candidates.Iterate(func(id uint32) bool {
			if len(rest) == 0 {
				return yield(id)
			}
			return !x.matches(rest, id, charge) || yield(id)
		})
		return
	}
	var buffer [maxFew]uint32
	for _, id := range x.list(from, buffer[:0]) {
		if (only == nil || only.ids.Contains(id)) && x.matches(a, id, charge) && !yield(id) {
			return
		}
	}
}

func (x *Index) matches(a selector.Alternative, id uint32, charge func(int)) bool {
	l := x.labels(id)
	charge(a.CostOn(l))
	return a.Matches(l)
}

// A source is a set of ids that includes every match: those that pass one term.
type source struct {
	term     int       // its index in the alternative, or everyID
	postings []posting // disjoint
	size     int
}

const everyID = -1

// idsPerCost is how many ids two bitmaps combine in the time of one match.
const idsPerCost = 64

// narrowest finds the positive term that the fewest ids pass.
func (x *Index) narrowest(a selector.Alternative, charge func(int)) source {
	best := source{term: everyID, size: x.size}
	// Equalities go first. They are quick to size, and their size bounds the
	// work worth spending on the others.
	for i, t := range a {
		if t.Op != selector.In {
			continue
		}
		charge(len(t.Values))
		if s := x.lookUp(t); s.size < best.size {
			best, best.term = s, i
		}
	}
	// The others are sized by visiting values. Raising their budget in turns
	// keeps a broad term from being walked to its end ahead of a narrow one.
	for budget := maxFew; budget < best.size; {
		budget *= 8
		for i, t := range a {
			if i == best.term || best.size <= maxFew {
				continue
			}
			switch t.Op {
			case selector.Exists, selector.Greater, selector.Less, selector.Like:
				if s, ok := x.search(t, min(budget, best.size), best.size, charge); ok {
					best, best.term = s, i
				}
			}
		}
	}
	return best
}

// lookUp gathers the postings of the values that t lists.
func (x *Index) lookUp(t selector.Term) source {
	var s source
	if c := x.columns[t.Key]; c != nil {
		for _, value := range t.Values {
			if p, ok := c.postings[value]; ok {
				s.postings = append(s.postings, p)
				s.size += p.len()
			}
		}
	}
	return s
}

// search gathers the postings of the values that pass t. It gives up rather
// than visit more than budget values, or gather as many as limit ids.
func (x *Index) search(t selector.Term, budget, limit int, charge func(int)) (s source, ok bool) {
	c := x.columns[t.Key]
	if c == nil {
		return source{}, true
	}
	if t.Op == selector.Exists && c.size >= limit || t.Prefix() == "" && len(c.postings) > budget {
		return source{}, false
	}
	visited := 0
	for value, p := range c.withPrefix(t.Prefix()) {
		if charge(t.CostOn(value)); t.MatchesValue(value) {
			s.postings = append(s.postings, p)
			s.size += p.len()
		}
		if visited++; visited > budget || s.size >= limit {
			return source{}, false
		}
	}
	return s, true
}

// list returns the ids of a small source, ascending, in the empty slice ids.
func (x *Index) list(s source, ids []uint32) []uint32 {
	if s.term == everyID {
		return append(ids, x.all.ToArray()...)
	}
	for _, p := range s.postings {
		if b := p.bitmap(); b != nil {
			ids = append(ids, b.ToArray()...)
		} else {
			ids = p.appendFew(ids)
		}
	}
	slices.Sort(ids)
	return ids
}

// combine narrows a large source by the equalities of a, as whole sets, which is
// far quicker than testing each id. It returns the terms still to be tested.
// The bitmap may be the index's own.
func (x *Index) combine(from source, a selector.Alternative) (*roaring.Bitmap, selector.Alternative) {
	candidates := x.all
	if from.term != everyID {
		candidates = union(from.postings)
	}
	var rest selector.Alternative
	for i, t := range a {
		switch {
		case i == from.term:
		case t.Op == selector.In && len(t.Values) == 1:
			candidates = roaring.And(candidates, union(x.lookUp(t).postings))
		case t.Op == selector.NotIn && len(t.Values) == 1:
			candidates = roaring.AndNot(candidates, union(x.lookUp(t).postings))
		default:
			rest = append(rest, t)
		}
	}
	return candidates, rest
}

// union returns the ids of all the postings, in a bitmap that must not be
// modified.
func union(postings []posting) *roaring.Bitmap {
	var bitmaps []*roaring.Bitmap
	var loose []uint32
	for _, p := range postings {
		if b := p.bitmap(); b != nil {
			bitmaps = append(bitmaps, b)
		} else {
			loose = p.appendFew(loose)
		}
	}
	if len(loose) > 0 {
		slices.Sort(loose)
		bitmaps = append(bitmaps, roaring.BitmapOf(loose...))
	}
	if len(bitmaps) == 1 {
		return bitmaps[0]
	}
	return roaring.FastOr(bitmaps...)
}
