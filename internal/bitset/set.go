// Package bitset holds sets of small dense integers, and does arithmetic on
// all their members at once, 64 to a machine word.
package bitset

import (
	"iter"
	"math/bits"
)

// WordBits is how many members share a word.
const WordBits = 64

// A Set has one bit for every integer up to its largest member. Words past its
// end count as zero, so sets of different lengths combine freely.
type Set []uint64

// Has reports whether i is a member.
func (s Set) Has(i int) bool { return s.Word(i/WordBits)&bit(i) != 0 }

// Put adds i if member is true and removes it otherwise.
func (s *Set) Put(i int, member bool) {
	w := i / WordBits
	switch {
	case member:
		for len(*s) <= w {
			*s = append(*s, 0)
		}
		(*s)[w] |= bit(i)
	case w < len(*s):
		(*s)[w] &^= bit(i)
	}
}

// CopyFrom makes s equal to other, reusing its memory.
func (s *Set) CopyFrom(other Set) { *s = append((*s)[:0], other...) }

// And keeps the members that other has too.
func (s Set) And(other Set) {
	n := min(len(s), len(other))
	for w, word := range other[:n] {
		s[w] &= word
	}
	clear(s[n:])
}

// AndNot removes the members of other.
func (s Set) AndNot(other Set) {
	for w, word := range other[:min(len(s), len(other))] {
		s[w] &^= word
	}
}

// Or adds the members of other, which must be no longer than s.
func (s Set) Or(other Set) {
	for w, word := range other {
		s[w] |= word
	}
}

// Subtract removes the members of other.
func (s Set) Subtract(other Sparse) {
	for _, w := range other {
		if w.index < len(s) {
			s[w.index] &^= w.bits
		}
	}
}

// Include adds the members of other that are within the length of s.
func (s Set) Include(other Sparse) {
	for _, w := range other {
		if w.index < len(s) {
			s[w.index] |= w.bits
		}
	}
}

// Intersects reports whether s and other share a member.
func (s Set) Intersects(other Sparse) bool {
	for _, w := range other {
		if s.Word(w.index)&w.bits != 0 {
			return true
		}
	}
	return false
}

// FirstAbsent returns the least integer that is no member.
func (s Set) FirstAbsent() int {
	for w, word := range s {
		if ^word != 0 {
			return w*WordBits + bits.TrailingZeros64(^word)
		}
	}
	return len(s) * WordBits
}

// Empty reports whether s has no member.
func (s Set) Empty() bool {
	for _, word := range s {
		if word != 0 {
			return false
		}
	}
	return true
}

// Len returns the number of members.
func (s Set) Len() int {
	n := 0
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// All yields the members in order. The caller may remove the one it was given.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for w, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(w*WordBits + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// Word returns the members from w*WordBits on, as bits.
func (s Set) Word(w int) uint64 {
	if w < len(s) {
		return s[w]
	}
	return 0
}

func bit(i int) uint64 { return 1 << (uint(i) % WordBits) }
