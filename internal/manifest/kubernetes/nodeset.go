package kubernetes

import (
	"slices"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxProduct keeps the volumes of a pod from multiplying out. It is above what validation
// allows a selector, so a result that was cut short is still refused.
const maxProduct = 1024

func allowsAll(nodes selector.Selector) bool {
	return slices.ContainsFunc(nodes, func(terms labelTerms) bool { return len(terms) == 0 })
}

// intersect is selector.And without the alternatives that repeat or match nothing,
// of which the volumes of one pod would give many.
func intersect(a, b selector.Selector) (both selector.Selector) {
	seen := map[string]bool{}
	for _, x := range a {
		for _, y := range b {
			terms := slices.Concat(x, y)
			if text := terms.String(); !seen[text] && !contradictory(terms) {
				seen[text], both = true, append(both, terms)
			}
			if len(both) == maxProduct {
				return both
			}
		}
	}
	return both
}

// contradictory reports whether one term rules out every value that another allows.
func contradictory(terms labelTerms) bool {
	return slices.ContainsFunc(terms, func(in selector.Term) bool {
		return in.Op == selector.In && slices.ContainsFunc(terms, func(other selector.Term) bool {
			return other.Key == in.Key && (other.Op == selector.In || other.Op == selector.NotExists) &&
				!slices.ContainsFunc(in.Values, other.MatchesValue)
		})
	})
}

// unwieldy reports whether a selector leaves too little room to be combined with others.
func unwieldy(nodes selector.Selector) bool {
	return len(nodes) > maxAlternatives || len(nodes.String()) > 16<<10
}

// unite returns what any of the selectors matches. Alternatives that only list values
// of one label become one, since there may be a local volume on every node.
func unite(selectors ...selector.Selector) (nodes selector.Selector) {
	var keys []string
	values, seen := map[string][]string{}, map[string]bool{}
	for _, terms := range slices.Concat(selectors...) {
		switch text := terms.String(); {
		case len(terms) == 0:
			return selector.Everything()
		case len(terms) == 1 && terms[0].Op == selector.In:
			key := terms[0].Key
			if values[key] == nil {
				keys = append(keys, key)
			}
			values[key] = append(values[key], terms[0].Values...)
		case !seen[text]:
			seen[text], nodes = true, append(nodes, terms)
		}
	}
	for _, key := range keys {
		nodes = append(nodes, labelTerms{mustTerm(key, selector.In, values[key]...)})
	}
	return nodes
}

// beyond returns a selector that picks the wanted nodes from among the granted ones. If
// both list values of one label, it may be shorter to name those that are not wanted.
func beyond(wanted, granted selector.Selector) selector.Selector {
	if wanted.String() == granted.String() {
		return selector.Everything()
	}
	if len(wanted) != 1 || len(wanted[0]) != 1 || wanted[0][0].Op != selector.In || len(granted) != 1 {
		return wanted
	}
	list := wanted[0][0]
	for _, term := range granted[0] {
		if term.Key != list.Key || term.Op != selector.In {
			continue
		}
		if others := slices.DeleteFunc(slices.Clone(term.Values), list.MatchesValue); len(others) == 0 {
			return selector.Everything()
		} else if len(others) < len(list.Values) {
			return selector.Selector{{mustTerm(list.Key, selector.NotIn, others...)}}
		}
	}
	return wanted
}

// restrict keeps a spec to those of its nodes that are allowed.
func restrict(spec *v1.PodSpec, allowed selector.Selector) {
	if nodes, err := selector.Parse(spec.GetNodes()); err == nil { // validation reports a bad one
		spec.Nodes = nodesText(intersect(nodes, allowed))
	}
}
