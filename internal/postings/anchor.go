package postings

import "github.com/schedd-project/schedd/internal/selector"

// An anchor is a condition on labels that a Reverse can look up.
type anchor struct {
	kind anchorKind
	key  string
	text string // the value or the prefix
}

type anchorKind uint8

const (
	unanchored anchorKind = iota // all labels
	hasValue                     // the key has this value
	hasPrefix                    // the key's value starts with this
	hasKey                       // the key is present
)

// breadth guesses how many objects meet an anchor, relative to the other kinds.
var breadth = [...]int{hasValue: 1, hasPrefix: 2, hasKey: 16}

// anchorsOf returns anchors such that labels that pass t meet exactly one. A
// term that can pass without its key has none.
func anchorsOf(t selector.Term) []anchor {
	switch t.Op {
	case selector.In:
		anchors := make([]anchor, len(t.Values))
		for i, value := range t.Values {
			anchors[i] = anchor{hasValue, t.Key, value}
		}
		return anchors
	case selector.NotIn, selector.NotExists, selector.NotLike:
		return nil
	}
	if prefix := t.Prefix(); prefix != "" {
		return []anchor{{hasPrefix, t.Key, prefix}}
	}
	return []anchor{{kind: hasKey, key: t.Key}}
}

// chooseAnchors picks the term of a to file it under, and returns its anchors
// and what they leave to be tested.
//
// It prefers narrow anchors that hold little already. So of many selectors
// tier=web,app=N, nearly all go under their own app and not the shared tier.
func chooseAnchors(a selector.Alternative, crowd func(anchor) int) ([]anchor, selector.Alternative) {
	best, chosen, least := []anchor{{kind: unanchored}}, -1, 0
	for i, t := range a {
		anchors, cost := anchorsOf(t), 0
		for _, at := range anchors {
			cost += breadth[at.kind] * (crowd(at) + 1)
		}
		if len(anchors) > 0 && (chosen < 0 || cost < least) {
			best, chosen, least = anchors, i, cost
		}
	}
	if chosen >= 0 && (a[chosen].Op == selector.In || a[chosen].Op == selector.Exists) {
		return best, without(a, chosen)
	}
	return best, a
}
