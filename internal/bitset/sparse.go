package bitset

import (
	"iter"
	"math/bits"
	"slices"
)

// A Sparse set stores only its non-zero words, in order. It costs one word for
// a single member and little more than a Set when it is large.
type Sparse []word

type word struct {
	index int
	bits  uint64
}

// Put adds i if member is true and removes it otherwise.
func (s *Sparse) Put(i int, member bool) {
	s.PutAll(Only(i), member)
}

// Single reports whether s has exactly one member.
func (s Sparse) Single() bool { return len(s) == 1 && s[0].bits&(s[0].bits-1) == 0 }

// PutAll adds or removes all the members of other.
func (s *Sparse) PutAll(other Sparse, member bool) {
	for _, w := range other {
		at, found := s.find(w.index)
		switch {
		case member && found:
			(*s)[at].bits |= w.bits
		case member:
			*s = slices.Insert(*s, at, w)
		case found:
			if (*s)[at].bits &^= w.bits; (*s)[at].bits == 0 {
				*s = slices.Delete(*s, at, at+1)
			}
		}
	}
}

// Only returns the set of just i.
func Only(i int) Sparse { return Sparse{{i / WordBits, bit(i)}} }

// First returns the least member, of which there must be one.
func (s Sparse) First() int { return s[0].index*WordBits + bits.TrailingZeros64(s[0].bits) }

// Has reports whether i is a member.
func (s Sparse) Has(i int) bool {
	at, found := s.find(i / WordBits)
	return found && s[at].bits&bit(i) != 0
}

func (s Sparse) find(index int) (at int, found bool) {
	return slices.BinarySearchFunc(s, index, func(have word, index int) int { return have.index - index })
}

// All yields the members in order.
func (s Sparse) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, w := range s {
			for ; w.bits != 0; w.bits &= w.bits - 1 {
				if !yield(w.index*WordBits + bits.TrailingZeros64(w.bits)) {
					return
				}
			}
		}
	}
}

// AppendCommon appends to s the words of the set that a and b have in common.
func (s Sparse) AppendCommon(a, b Sparse) Sparse {
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0].index < b[0].index:
			a = a[1:]
		case a[0].index > b[0].index:
			b = b[1:]
		default:
			s = s.appendWord(a[0].index, a[0].bits&b[0].bits)
			a, b = a[1:], b[1:]
		}
	}
	return s
}

// AppendOutside appends to s the words of a, without the members of b.
func (s Sparse) AppendOutside(a Sparse, b Set) Sparse {
	for _, w := range a {
		s = s.appendWord(w.index, w.bits&^b.Word(w.index))
	}
	return s
}

// And keeps the members that other has too.
func (s *Sparse) And(other Set) {
	kept := (*s)[:0]
	for _, w := range *s {
		kept = kept.appendWord(w.index, w.bits&other.Word(w.index))
	}
	*s = kept
}

// Sparse returns a copy of the set in the other form.
func (s Set) Sparse() Sparse { return s.Outside(nil) }

// Outside returns the members that other lacks.
func (s Set) Outside(other Set) (sparse Sparse) {
	for w, word := range s {
		sparse = sparse.appendWord(w, word&^other.Word(w))
	}
	return sparse
}

func (s Sparse) appendWord(index int, bits uint64) Sparse {
	if bits == 0 {
		return s
	}
	return append(s, word{index, bits})
}
