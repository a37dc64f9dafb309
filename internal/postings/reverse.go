package postings

import (
	"slices"

	"github.com/schedd-project/schedd/internal/selector"
)

// A Reverse holds selectors, each with a value, and finds those that match
// given labels without testing them all.
//
// Each alternative is filed under an anchor: something that labels must have
// to match it. Match visits only the anchors that the labels have, and tests
// what is filed there.
type Reverse[T comparable] struct {
	entries     map[T]*entry[T]
	anywhere    *scope[T]
	byNamespace map[string]*scope[T] // alternatives that fix their namespace
	matches     uint64               // calls of Match so far
}

// An entry is one selector.
type entry[T comparable] struct {
	value    T
	filings  []*filing[T]
	reported uint64 // the last Match that reported it
}

// A filing is one alternative under one anchor.
type filing[T comparable] struct {
	rest  selector.Alternative // the terms that scope and anchor do not imply
	entry *entry[T]

	scope    *scope[T]
	anchor   anchor
	position int // in its bucket, so that removal need not search
}

// maxCopies bounds the filings spent on scoping one alternative to each of
// several namespaces.
const maxCopies = 256

// NewReverse returns an empty reverse index.
func NewReverse[T comparable]() *Reverse[T] {
	return &Reverse[T]{entries: map[T]*entry[T]{}, anywhere: &scope[T]{}, byNamespace: map[string]*scope[T]{}}
}

// Add files s under v, in place of any selector that v has.
func (r *Reverse[T]) Add(s selector.Selector, v T) {
	r.Remove(v)
	e := &entry[T]{value: v}
	r.entries[v] = e
	for _, a := range s {
		i := scopingTerm(a)
		if i < 0 {
			r.anywhere.file(a, e)
			continue
		}
		rest := without(a, i)
		for _, namespace := range a[i].Values {
			in := r.byNamespace[namespace]
			if in == nil {
				in = &scope[T]{namespace: namespace}
				r.byNamespace[namespace] = in
			}
			in.file(rest, e)
		}
	}
}

// Remove forgets v and its selector. It ignores an unknown v.
func (r *Reverse[T]) Remove(v T) {
	e := r.entries[v]
	if e == nil {
		return
	}
	delete(r.entries, v)
	for _, f := range e.filings {
		if f.scope.remove(f); f.scope != r.anywhere && f.scope.isEmpty() {
			delete(r.byNamespace, f.scope.namespace)
		}
	}
}

// Match appends to into each value whose selector matches l, once, in no
// particular order. It allocates only to grow into. cost is that of the tests it made.
func (r *Reverse[T]) Match(l *selector.Labels, into []T) (_ []T, cost int) {
	r.matches++
	q := &query[T]{labels: l, serial: r.matches}
	into = r.anywhere.match(q, into)
	if in := r.byNamespace[l.Namespace]; in != nil && l.Namespace != "" {
		into = in.match(q, into)
	}
	return into, q.cost
}

// A query is one call of Match.
type query[T comparable] struct {
	labels *selector.Labels
	serial uint64
	cost   int
}

// collect appends the values in b that match and are not yet reported.
func (q *query[T]) collect(b bucket[T], into []T) []T {
	for _, f := range b {
		if q.cost += f.rest.CostOn(q.labels); f.rest.Matches(q.labels) && f.entry.reported != q.serial {
			f.entry.reported = q.serial
			into = append(into, f.entry.value)
		}
	}
	return into
}

// scopingTerm returns the index of the term that lists a's namespaces, or -1
// if there is none or filing a in each would take too many copies.
func scopingTerm(a selector.Alternative) int {
	i := slices.IndexFunc(a, func(t selector.Term) bool { return t.Key == selector.Namespace && t.Op == selector.In })
	if i < 0 || len(a[i].Values) == 1 {
		return i
	}
	for j, t := range a {
		if j != i && t.Op == selector.In && len(t.Values)*len(a[i].Values) > maxCopies {
			return -1
		}
	}
	return i
}

func without(a selector.Alternative, i int) selector.Alternative {
	return slices.Concat(a[:i], a[i+1:])
}
