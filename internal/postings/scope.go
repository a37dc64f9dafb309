package postings

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/selector"
)

// A scope holds the filings of one namespace, or those that apply anywhere.
type scope[T comparable] struct {
	namespace  string
	unanchored bucket[T]
	shelves    []*shelf[T]
	byKey      map[string]*shelf[T]
}

// A shelf holds the filings that are anchored to one key.
type shelf[T comparable] struct {
	key      string
	position int // in scope.shelves
	present  bucket[T]
	values   map[string]bucket[T]
	prefixes map[string]bucket[T]
	lengths  []prefixLength // ascending; the only cuts of a value worth looking up
}

type prefixLength struct{ bytes, filings int }

// A bucket holds the filings under one anchor.
type bucket[T comparable] []*filing[T]

func (s *scope[T]) isEmpty() bool { return len(s.unanchored) == 0 && len(s.shelves) == 0 }

func (s *scope[T]) match(q query[T], into []T) []T {
	into = q.collect(s.unanchored, into)
	l := q.labels
	// Walk the shelves or the labels, whichever is less work. Starting to
	// range over a map costs several lookups.
	if len(s.shelves) <= len(l.Own)+len(l.OfNamespace)+6 {
		for _, sh := range s.shelves {
			if value, ok := l.Get(sh.key); ok {
				into = sh.match(q, value, into)
			}
		}
		return into
	}
	for key, value := range pairs(l) {
		if sh := s.byKey[key]; sh != nil {
			into = sh.match(q, value, into)
		}
	}
	// Joining the key in a buffer that fits any legal one does not allocate.
	prefix := append(make([]byte, 0, 384), selector.NamespacePrefix...)
	for key, value := range l.OfNamespace {
		if sh := s.byKey[string(append(prefix, key...))]; sh != nil {
			into = sh.match(q, value, into)
		}
	}
	return into
}

func (sh *shelf[T]) match(q query[T], value string, into []T) []T {
	into = q.collect(sh.present, into)
	into = q.collect(sh.values[value], into)
	for _, length := range sh.lengths {
		if length.bytes > len(value) {
			break
		}
		into = q.collect(sh.prefixes[value[:length.bytes]], into)
	}
	return into
}

// file adds an alternative of e to the scope.
func (s *scope[T]) file(a selector.Alternative, e *entry[T]) {
	anchors, rest := chooseAnchors(a, func(at anchor) int { return len(s.bucket(at)) })
	for _, at := range anchors {
		b := s.bucket(at)
		f := &filing[T]{rest: rest, entry: e, scope: s, anchor: at, position: len(b)}
		e.filings = append(e.filings, f)
		s.setBucket(at, append(b, f))
	}
}

func (s *scope[T]) remove(f *filing[T]) {
	b := s.bucket(f.anchor)
	b[len(b)-1].position = f.position
	s.setBucket(f.anchor, swapOut(b, f.position))
}

func (s *scope[T]) bucket(at anchor) bucket[T] {
	if at.kind == unanchored {
		return s.unanchored
	}
	switch sh := s.byKey[at.key]; {
	case sh == nil:
		return nil
	case at.kind == hasValue:
		return sh.values[at.text]
	case at.kind == hasPrefix:
		return sh.prefixes[at.text]
	default:
		return sh.present
	}
}

// setBucket stores b, making its shelf if need be and dropping it once empty.
func (s *scope[T]) setBucket(at anchor, b bucket[T]) {
	if at.kind == unanchored {
		s.unanchored = b
		return
	}
	sh := s.byKey[at.key]
	if sh == nil {
		sh = &shelf[T]{key: at.key, position: len(s.shelves)}
		s.shelves = append(s.shelves, sh)
		if s.byKey == nil {
			s.byKey = map[string]*shelf[T]{}
		}
		s.byKey[at.key] = sh
	}
	switch at.kind {
	case hasValue:
		sh.values = store(sh.values, at.text, b)
	case hasPrefix:
		sh.countPrefixes(len(at.text), len(b)-len(sh.prefixes[at.text]))
		sh.prefixes = store(sh.prefixes, at.text, b)
	default:
		sh.present = b
	}
	if len(sh.present)+len(sh.values)+len(sh.prefixes) == 0 {
		delete(s.byKey, at.key)
		s.shelves[len(s.shelves)-1].position = sh.position
		s.shelves = swapOut(s.shelves, sh.position)
	}
}

// countPrefixes adds delta to the filings under prefixes of the given length.
func (sh *shelf[T]) countPrefixes(bytes, delta int) {
	i, found := slices.BinarySearchFunc(sh.lengths, bytes, func(l prefixLength, bytes int) int {
		return cmp.Compare(l.bytes, bytes)
	})
	if !found {
		sh.lengths = slices.Insert(sh.lengths, i, prefixLength{bytes: bytes})
	}
	if sh.lengths[i].filings += delta; sh.lengths[i].filings == 0 {
		sh.lengths = slices.Delete(sh.lengths, i, i+1)
	}
}

// store returns buckets with b under text, or with nothing there if b is empty.
func store[T comparable](buckets map[string]bucket[T], text string, b bucket[T]) map[string]bucket[T] {
	if len(b) == 0 {
		delete(buckets, text)
		return buckets
	}
	if buckets == nil {
		buckets = map[string]bucket[T]{}
	}
	buckets[text] = b
	return buckets
}

// swapOut removes items[i] by moving the last item into its place.
func swapOut[S ~[]*E, E any](items S, i int) S {
	last := len(items) - 1
	if last == 0 {
		return nil
	}
	items[i] = items[last]
	items[last] = nil
	return items[:last]
}
