package bitset

import "math/bits"

// Scores holds an unsigned number for each member of a set, stored sideways:
// plane p has bit p of every number. Adding to many members and finding the
// lowest therefore cost a few operations per word, not per member.
type Scores struct {
	members       Set
	planes        []Set
	addend, carry Set // scratch for Add
}

// Reset gives every member of the set the score 0. Scores keeps the set, and
// does no work for integers that are not in it.
func (s *Scores) Reset(members Set) {
	s.members, s.planes = members, s.planes[:0]
}

// Add adds n to the score of each member of to.
func (s *Scores) Add(n uint64, to Set) {
	if n == 0 {
		return
	}
	// This is addWord with the loops exchanged, which keeps each plane in the cache.
	s.addend.CopyFrom(s.members)
	s.addend.And(to)
	s.carry = append(s.carry[:0], make(Set, len(s.members))...)
	addend, carry, anyCarry := s.addend, s.carry[:len(s.addend)], uint64(0)
	for p := bits.TrailingZeros64(n); n>>p != 0 || anyCarry != 0; p++ {
		mask := -(n >> p & 1)
		if mask|anyCarry == 0 {
			continue
		}
		for len(s.planes) <= p {
			s.addPlane()
		}
		plane := s.planes[p][:len(addend)]
		anyCarry = 0
		for w, old := range plane {
			added, carried := addend[w]&mask, carry[w]
			plane[w], carry[w] = old^added^carried, old&added|carried&(old^added)
			anyCarry |= carry[w]
		}
	}
}

// AddSparse adds n to the score of each member of to.
func (s *Scores) AddSparse(n uint64, to Sparse) {
	if n == 0 {
		return
	}
	for _, w := range to {
		s.addWord(n, w.index, w.bits)
	}
}

// addWord is a ripple-carry adder that works on 64 numbers side by side.
func (s *Scores) addWord(n uint64, w int, word uint64) {
	if word &= s.members.Word(w); word == 0 {
		return
	}
	var carry uint64
	for p := bits.TrailingZeros64(n); n>>p != 0 || carry != 0; p++ {
		for len(s.planes) <= p {
			s.addPlane()
		}
		addend, old := word&-(n>>p&1), s.planes[p][w]
		s.planes[p][w] = old ^ addend ^ carry
		carry = old&addend | carry&(old^addend)
	}
}

func (s *Scores) addPlane() {
	var plane Set
	if n := len(s.planes); n < cap(s.planes) {
		plane = s.planes[:n+1][n][:0]
	}
	s.planes = append(s.planes, append(plane, make(Set, len(s.members))...))
}

// Of returns the score of i.
func (s *Scores) Of(i int) uint64 {
	var n uint64
	for p, plane := range s.planes {
		if plane.Has(i) {
			n |= 1 << p
		}
	}
	return n
}

// KeepLowest removes from the set given to Reset all but the members with the
// lowest score.
func (s *Scores) KeepLowest() {
	for p := len(s.planes) - 1; p >= 0; p-- {
		for w, word := range s.members {
			if word&^s.planes[p][w] != 0 {
				s.members.AndNot(s.planes[p])
				break
			}
		}
	}
}

// KeepHighest removes from the set given to Reset all but the members with the
// highest score.
func (s *Scores) KeepHighest() {
	for p := len(s.planes) - 1; p >= 0; p-- {
		for w, word := range s.members {
			if word&s.planes[p][w] != 0 {
				s.members.And(s.planes[p])
				break
			}
		}
	}
}
