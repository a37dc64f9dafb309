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
	keys       []*keyBuckets[T]
	byKey      map[string]*keyBuckets[T]
}

// keyBuckets holds the filings that are anchored to one key.
type keyBuckets[T comparable] struct {
	key      string
	position int // in scope.keys
	present  bucket[T]
	values   map[string]bucket[T]
	prefixes map[string]bucket[T]
	lengths  []prefixLength // ascending; the only cuts of a value worth looking up
}

type prefixLength struct{ bytes, filings int }

// A bucket holds the filings under one anchor.
type bucket[T comparable] []*filing[T]

func (s *scope[T]) isEmpty() bool { return len(s.unanchored) == 0 && len(s.keys) == 0 }

func (s *scope[T]) match(q *query[T], into []T) []T {
	into = q.collect(s.unanchored, into)
	l := q.labels
	// Walk the scope's keys or the labels, whichever is less work. Starting to
	// range over a map costs several lookups.
	if len(s.keys) <= len(l.Own)+len(l.OfNamespace)+6 {
		for _, kb := range s.keys {
			if value, ok := l.Get(kb.key); ok {
				into = kb.match(q, value, into)
			}
		}
		return into
	}
	for key, value := range pairs(l) {
		if kb := s.byKey[key]; kb != nil {
			into = kb.match(q, value, into)
		}
	}
	// Joining the key in a buffer that fits any legal one does not allocate.
	prefix := append(make([]byte, 0, 384), selector.NamespacePrefix...)
	for key, value := range l.OfNamespace {
		if kb := s.byKey[string(append(prefix, key...))]; kb != nil {
			into = kb.match(q, value, into)
		}
	}
	return into
}

func (kb *keyBuckets[T]) match(q *query[T], value string, into []T) []T {
	into = q.collect(kb.present, into)
	into = q.collect(kb.values[value], into)
	for _, length := range kb.lengths {
		if length.bytes > len(value) {
			break
		}
		into = q.collect(kb.prefixes[value[:length.bytes]], into)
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
	switch kb := s.byKey[at.key]; {
	case kb == nil:
		return nil
	case at.kind == hasValue:
		return kb.values[at.text]
	case at.kind == hasPrefix:
		return kb.prefixes[at.text]
	default:
		return kb.present
	}
}

// setBucket stores b, making its keyBuckets if need be and dropping it once empty.
func (s *scope[T]) setBucket(at anchor, b bucket[T]) {
	if at.kind == unanchored {
		s.unanchored = b
		return
	}
	kb := s.byKey[at.key]
	if kb == nil {
		kb = &keyBuckets[T]{key: at.key, position: len(s.keys)}
		s.keys = append(s.keys, kb)
		if s.byKey == nil {
			s.byKey = map[string]*keyBuckets[T]{}
		}
		s.byKey[at.key] = kb
	}
	switch at.kind {
	case hasValue:
		kb.values = store(kb.values, at.text, b)
	case hasPrefix:
		kb.countPrefixes(len(at.text), len(b)-len(kb.prefixes[at.text]))
		kb.prefixes = store(kb.prefixes, at.text, b)
	default:
		kb.present = b
	}
	if len(kb.present)+len(kb.values)+len(kb.prefixes) == 0 {
		delete(s.byKey, at.key)
		s.keys[len(s.keys)-1].position = kb.position
		s.keys = swapOut(s.keys, kb.position)
	}
}

// countPrefixes adds delta to the filings under prefixes of the given length.
func (kb *keyBuckets[T]) countPrefixes(bytes, delta int) {
	i, found := slices.BinarySearchFunc(kb.lengths, bytes, func(l prefixLength, bytes int) int {
		return cmp.Compare(l.bytes, bytes)
	})
	if !found {
		kb.lengths = slices.Insert(kb.lengths, i, prefixLength{bytes: bytes})
	}
	if kb.lengths[i].filings += delta; kb.lengths[i].filings == 0 {
		kb.lengths = slices.Delete(kb.lengths, i, i+1)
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
