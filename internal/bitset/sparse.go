package bitset

import "slices"

// A Sparse set stores only its non-zero words, in order. It costs one word for
// a single member and little more than a Set when it is large.
type Sparse []word

type word struct {
	index int
	bits  uint64
}

// Put adds i if member is true and removes it otherwise.
func (s *Sparse) Put(i int, member bool) {
	s.PutAll(Sparse{{i / WordBits, bit(i)}}, member)
}

// Single reports whether s has exactly one member.
func (s Sparse) Single() bool { return len(s) == 1 && s[0].bits&(s[0].bits-1) == 0 }

// PutAll adds or removes all the members of other.
func (s *Sparse) PutAll(other Sparse, member bool) {
	for _, w := range other {
		at, found := slices.BinarySearchFunc(*s, w.index, func(have word, index int) int { return have.index - index })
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
