package placement

import (
	"iter"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/postings"
	"github.com/schedd-project/schedd/internal/selector"
)

// A Phase narrows a selection to placed pods, pending ones, or both.
type Phase uint8

// The phases.
const (
	Placed Phase = 1 << iota
	Pending
	AnyPhase = Placed | Pending
)

// Has reports whether the pod is in the phase.
func (phase Phase) Has(p *Pod) bool {
	if p.Node == "" {
		return phase&Pending != 0
	}
	return phase&Placed != 0
}

// Select yields each matching pod once, in no particular order. The state
// must not change meanwhile.
func (x *PodIndex) Select(pods selector.Selector, phase Phase) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		for i, alternative := range pods {
			for p := range x.selectAlternative(alternative, phase) {
				if (i == 0 || !x.Matches(pods[:i], p)) && !yield(p) {
					return
				}
			}
		}
	}
}

// InOrder is Select by namespace and name. Pods may be set aside meanwhile, but none may change.
func (x *PodIndex) InOrder(pods selector.Selector, phase Phase) iter.Seq[*Pod] {
	var selected []*Pod
	for p := range x.Select(pods, phase) {
		if selected = append(selected, p); len(selected) > x.Len()/16 {
			return x.scan(pods, phase) // Picking so many out of the tree is quicker than sorting them.
		}
	}
	slices.SortFunc(selected, ComparePods)
	return slices.Values(selected)
}

func (x *PodIndex) scan(pods selector.Selector, phase Phase) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		for p := range x.From("", "") {
			if phase.Has(p) && x.Matches(pods, p) && !yield(p) {
				return
			}
		}
	}
}

// selectAlternative finds pods through their templates' postings. Those know neither the
// pods' names nor their namespace's labels, so names are looked up in the pod tree.
func (x *PodIndex) selectAlternative(a selector.Alternative, phase Phase) iter.Seq[*Pod] {
	var indexed, rest selector.Alternative
	for _, term := range a {
		if term.Key == selector.Name || strings.HasPrefix(term.Key, selector.NamespacePrefix) {
			rest = append(rest, term)
		} else {
			indexed = append(indexed, term)
		}
	}
	candidates := x.podsByName(a)
	if candidates == nil {
		candidates = x.podsByTemplate(indexed, phase)
	} else {
		rest = a
	}
	return func(yield func(*Pod) bool) {
		others := selector.Selector{rest}
		for p := range candidates {
			if x.work.visitOrStop(1); phase.Has(p) && (len(rest) == 0 || x.Matches(others, p)) && !yield(p) {
				return
			}
		}
	}
}

func (x *PodIndex) podsByTemplate(a selector.Alternative, phase Phase) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		// A long queue can have a template for each pod, and must not slow the counting of placed ones.
		var only *postings.Subset
		if phase == Placed {
			only = &x.templates.anyPlaced
		}
		for id := range x.templates.labels.SelectIn(only, a, x.work.visitOrStop) {
			x.work.addVisits(1)
			t := x.templates.byID.items[id]
			for _, list := range [][]*Pod{t.placed, t.pending} {
				if len(list) == 0 || !phase.Has(list[0]) {
					continue
				}
				for _, p := range list {
					if !yield(p) {
						return
					}
				}
			}
		}
	}
}

// podsByName returns a superset of the alternative's pods, or nil if it does not
// narrow both the namespace and the name.
func (x *PodIndex) podsByName(a selector.Alternative) iter.Seq[*Pod] {
	var namespaces, names []string
	exact := false
	for _, term := range a {
		switch {
		case term.Key == selector.Namespace && term.Op == selector.In:
			namespaces = term.Values
		case term.Key == selector.Name && term.Op == selector.In:
			names, exact = term.Values, true
		case term.Key == selector.Name && term.Op == selector.Like && term.Prefix() != "" && !exact:
			names = []string{term.Prefix()}
		}
	}
	if namespaces == nil || names == nil {
		return nil
	}
	return func(yield func(*Pod) bool) {
		for _, namespace := range distinct(namespaces) {
			for _, name := range distinct(names) {
				x.work.visitOrStop(visitsPerLookup)
				for p := range x.From(namespace, name) {
					if p.Namespace != namespace || !strings.HasPrefix(p.Name, name) || exact && p.Name != name {
						break
					}
					if !yield(p) {
						return
					}
				}
			}
		}
	}
}

func distinct(values []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}
