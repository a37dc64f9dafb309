// Package selector parses, prints and matches label selectors.
//
// The language is a superset of Kubernetes' label selectors, and
// docs/selectors.md is its reference. A selector is kept in disjunctive normal
// form: any of several alternatives, each of which is all of several terms.
//
// Selectors are immutable once built. They share memory with those derived
// from them and are safe for concurrent use.
package selector

import (
	"fmt"
	"slices"
)

// A Selector matches what any of its alternatives matches, so nil matches
// nothing.
type Selector []Alternative

// An Alternative matches what all of its terms match, so an empty one matches
// everything.
type Alternative []Term

// Everything returns the selector written "*".
func Everything() Selector { return Selector{{}} }

// AnyNamespace returns the term that lets an alternative of a rule look beyond its
// pod's own namespace.
func AnyNamespace() Term { return Term{Key: Namespace, Op: Exists} }

// And returns the selector that matches what both a and b match. It has up to
// len(a) × len(b) alternatives, so where both may be long, match each in turn.
func And(a, b Selector) Selector {
	var both Selector
	for _, x := range a {
		for _, y := range b {
			both = append(both, slices.Concat(x, y))
		}
	}
	return both.canonical()
}

// Matches reports whether any alternative matches l.
func (s Selector) Matches(l *Labels) bool {
	for _, a := range s {
		if a.Matches(l) {
			return true
		}
	}
	return false
}

// Matches reports whether every term matches l.
func (a Alternative) Matches(l *Labels) bool {
	for i := range a {
		if !a[i].accepts(l.Get(a[i].Key)) {
			return false
		}
	}
	return true
}

// RelativeKeys returns the keys under same() or different(), sorted.
func (s Selector) RelativeKeys() []string {
	var keys []string
	for _, a := range s {
		for _, t := range a {
			if t.isRelative() {
				keys = append(keys, t.Key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Resolve replaces same(k) with k=v and different(k) with k!=v, where v is
// own's value of k. It fails if own has none.
func (s Selector) Resolve(own *Labels) (Selector, error) {
	if len(s.RelativeKeys()) == 0 {
		return s, nil
	}
	resolved := make(Selector, len(s))
	for i, a := range s {
		resolved[i] = slices.Clone(a)
		for j, t := range a {
			if !t.isRelative() {
				continue
			}
			value, ok := own.Get(t.Key)
			if !ok {
				return nil, fmt.Errorf("%s needs the pod to have %s", t, describeKey(t.Key))
			}
			op := In
			if t.Op == Different {
				op = NotIn
			}
			resolved[i][j] = Term{Key: t.Key, Op: op, Values: []string{value}}
		}
	}
	return resolved.canonical(), nil
}

// InNamespace adds .namespace=ns to each alternative that has no term on
// .namespace or .namespace/KEY.
func (s Selector) InNamespace(ns string) Selector {
	here := Alternative{{Key: Namespace, Op: In, Values: []string{ns}}}
	scoped := slices.Clone(s)
	for i, a := range s {
		if !slices.ContainsFunc(a, Term.isOnNamespace) {
			scoped[i] = slices.Concat(here, a)
		}
	}
	return scoped.canonical()
}

// WithoutNamespace shortens s for display: it drops .namespace=ns wherever
// InNamespace(ns) would put it back.
func (s Selector) WithoutNamespace(ns string) Selector {
	short := slices.Clone(s)
	for i, a := range s {
		rest := slices.DeleteFunc(slices.Clone(a), func(t Term) bool {
			return t.Key == Namespace && t.Op == In && len(t.Values) == 1 && t.Values[0] == ns
		})
		if !slices.ContainsFunc(rest, Term.isOnNamespace) {
			short[i] = rest
		}
	}
	return short.canonical()
}

// canonical returns s with its terms and alternatives sorted and deduplicated.
// An empty alternative is kept beside the others: InNamespace may yet narrow
// it, and then they matter.
func (s Selector) canonical() Selector {
	if len(s) == 0 {
		return nil
	}
	sorted := make(Selector, len(s))
	for i, a := range s {
		sorted[i] = a.canonical()
	}
	return sortedSet(sorted, func(a, b Alternative) int { return slices.CompareFunc(a, b, compareTerms) })
}

func (a Alternative) canonical() Alternative {
	return sortedSet(slices.Clone(a), compareTerms)
}

// sortedSet sorts and deduplicates items in place. The result has no spare
// capacity, so a caller's append cannot write into shared memory.
func sortedSet[S ~[]E, E any](items S, compare func(a, b E) int) S {
	slices.SortFunc(items, compare)
	return slices.Clip(slices.CompactFunc(items, func(a, b E) bool { return compare(a, b) == 0 }))
}

// Keys returns the keys that s tests, sorted.
func (s Selector) Keys() (keys []string) {
	for _, a := range s {
		for _, t := range a {
			keys = append(keys, t.Key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
