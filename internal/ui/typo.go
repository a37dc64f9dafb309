package ui

import (
	"iter"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/suggest"
)

// maxCompared is how many values a selector may have, since each is compared with all that are in use.
const maxCompared = 8

// suggest returns what a search that found nothing was probably meant to be, or "". It needs mu.
func (m *mirror) suggest(s *search) string {
	if s.word != "" {
		return m.suggestName(s)
	}
	keys, values := m.allKeys(), map[string][]string{}
	compared := 0
	var meant selector.Selector
	for _, alternative := range s.parsed {
		var terms selector.Alternative
		for _, t := range alternative {
			key, operands := closest(t.Key, keys), slices.Clone(t.Values)
			if t.Op == selector.In {
				if compared += len(operands); compared > maxCompared {
					return ""
				}
				if values[key] == nil {
					values[key] = m.valuesOf(key)
				}
				for i, value := range operands {
					operands[i] = closest(value, values[key])
				}
			}
			term, err := selector.NewTerm(key, t.Op, operands...)
			if err != nil {
				return ""
			}
			terms = append(terms, term)
		}
		meant = append(meant, terms)
	}
	for l := range m.allLabels() {
		if meant.Matches(&l) && meant.String() != s.parsed.String() {
			return meant.String()
		}
	}
	return ""
}

func (m *mirror) suggestName(s *search) string {
	names := m.allKeys() // a word finds the objects with such a label
	for l := range m.allLabels() {
		if s.namespace == "" {
			names = append(names, l.Name)
		} else if l.Namespace != "" {
			names = append(names, l.Namespace+"/"+l.Name)
		}
	}
	name, _ := suggest.Closest(s.text, names)
	return name
}

// closest returns word itself if no candidate is a likely fix.
func closest(word string, candidates []string) string {
	if best, ok := suggest.Closest(word, candidates); ok && !slices.Contains(candidates, word) {
		return best
	}
	return word
}

func (m *mirror) allKeys() []string {
	onPods, onNodes := m.labelKeys()
	return slices.AppendSeq(slices.Collect(maps.Keys(onPods)), maps.Keys(onNodes))
}

func (m *mirror) valuesOf(key string) []string {
	values := map[string]bool{}
	for l := range m.allLabels() {
		if value, ok := l.Get(key); ok {
			values[value] = true
		}
	}
	return slices.AppendSeq([]string{}, maps.Keys(values))
}

// allLabels yields those of each node, group and pod.
func (m *mirror) allLabels() iter.Seq[selector.Labels] {
	return func(yield func(selector.Labels) bool) {
		_ = yieldLabels(m.nodes, yield) && yieldLabels(m.groups, yield) && yieldLabels(m.pods, yield)
	}
}

func yieldLabels[K comparable, V labelled](objects map[K]V, yield func(selector.Labels) bool) bool {
	for _, o := range objects {
		if !yield(o.selectorLabels()) {
			return false
		}
	}
	return true
}
