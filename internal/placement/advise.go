package placement

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// AdvisePod returns what is legal but probably a mistake in a pod's spec. Fields
// are relative to the spec.
func (s *State) AdvisePod(p *Pod) []*v1.Warning {
	warnings := s.adviseLabels(p.Spec.nodes, p.Spec.rules)
	rules := s.bindingOf(s.templateOf(p)).rules
	for i := range rules {
		r := &rules[i]
		if r.owner != v1.Cause_OWNER_POD {
			continue
		}
		switch self := r.self(s.labelsOf(p)); {
		case r.kind == v1.Cause_KIND_SPREAD && self == 0:
			warnings = append(warnings, &v1.Warning{Field: r.field, Message: "the spread does not select its own pod, " +
				"so placing such pods never evens it out; give the pod the labels that the spread selects"})
		case r.kind == v1.Cause_KIND_LIMIT && !r.soft && r.bound < self:
			warnings = append(warnings, &v1.Warning{Field: r.field, Message: "the limit of 0 counts the pod itself, " +
				"so no domain can take it; to keep other pods away, use a conflict"})
		}
	}
	return warnings
}

// AdviseProfile returns what is legal but probably a mistake in a profile.
// Fields are relative to the profile.
func (s *State) AdviseProfile(p *Profile) []*v1.Warning {
	return s.adviseLabels(p.nodes, slices.Concat(p.rules, p.defaultSpreads))
}

// adviseLabels looks for misspelt node labels.
func (s *State) adviseLabels(nodes selector.Selector, rules []*rule) []*v1.Warning {
	if s.NodeCount() == 0 {
		return nil
	}
	var warnings []*v1.Warning
	check := func(field, key string) {
		if key != selector.Name && !s.nodeLabels.HasKey(key) {
			warnings = append(warnings, &v1.Warning{
				Field:   field,
				Message: fmt.Sprintf("no node has the label %q%s", key, suggest.DidYouMean(key, s.nodeLabels.Keys())),
			})
		}
	}
	var required []string
	for _, term := range slices.Concat(nodes...) {
		// Ruling out a label that nobody has yet is ordinary.
		if !term.Matches(&selector.Labels{}) {
			required = append(required, term.Key)
		}
	}
	for _, key := range distinct(required) {
		check("nodes", key)
	}
	for _, r := range rules {
		for i, key := range r.per {
			check(r.field+".per["+strconv.Itoa(i)+"]", key)
		}
	}
	return warnings
}
