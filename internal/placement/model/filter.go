package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A NodeFilter is a test on a node alone, whatever is placed on it.
type NodeFilter struct {
	Key       string // equal for equal filters
	Selectors []selector.Selector
	LabelKeys []string // that a node must have
	OnlyLive  bool
	// With HonorTaints, the node's hard taints must all be tolerated.
	HonorTaints bool
	tolerations []*v1.Toleration
	// Cost is that of matching the selectors.
	Cost int
}

// SelectorFilter passes the nodes that a selector matches.
func SelectorFilter(nodes selector.Selector) *NodeFilter {
	return &NodeFilter{Key: nodes.String(), Selectors: []selector.Selector{nodes}, Cost: nodes.Cost()}
}

// EligibilityFilter passes the nodes that a spread counts: those that are not lost, match
// the selectors of some filters and have some labels.
func EligibilityFilter(within []*NodeFilter, labelKeys []string, honorTaints bool, tolerations []*v1.Toleration) *NodeFilter {
	f := &NodeFilter{LabelKeys: sortedSet(labelKeys), OnlyLive: true, HonorTaints: honorTaints, Cost: 1}
	// No selector starts with a NUL, so these keys are apart from SelectorFilter's.
	f.Key = "\x00" + strings.Join(f.LabelKeys, ",")
	for _, other := range within {
		f.Selectors, f.Cost = append(f.Selectors, other.Selectors...), f.Cost+other.Cost
		f.Key += fmt.Sprintf(" %q", other.Key)
	}
	if honorTaints {
		f.tolerations = tolerations
		f.Key += " tolerating " + tolerationsKey(tolerations)
	}
	return f
}

func (f *NodeFilter) String() string {
	if f == nil {
		return "*"
	}
	return f.Key
}

// Admits reports whether a node with some labels and taints passes.
func (f *NodeFilter) Admits(labels *selector.Labels, taints []Taint, lost bool) bool {
	if f.OnlyLive && lost {
		return false
	}
	for _, nodes := range f.Selectors {
		if !nodes.Matches(labels) {
			return false
		}
	}
	for _, key := range f.LabelKeys {
		if _, ok := labels.Get(key); !ok {
			return false
		}
	}
	return !slices.ContainsFunc(taints, f.Refuses)
}

// Refuses reports whether a taint keeps a node from passing.
func (f *NodeFilter) Refuses(t Taint) bool {
	return f.HonorTaints && !t.Soft() && !t.ToleratedBy(f.tolerations, false)
}

// Keys returns the label keys that the filter looks at.
func (f *NodeFilter) Keys() []string {
	return sortedSet(append(slices.Concat(f.Selectors...).Keys(), f.LabelKeys...))
}

func tolerationsKey(tolerations []*v1.Toleration) string {
	var key strings.Builder
	for _, t := range tolerations {
		fmt.Fprintf(&key, "%q%d%q%d", t.GetKey(), t.GetOperator(), t.GetValue(), t.GetEffect())
		if d := t.GetDuration(); d != nil {
			fmt.Fprintf(&key, "for%t", d.AsDuration() > 0)
		}
	}
	return key.String()
}

func sortedSet(keys []string) []string { return slices.Compact(slices.Sorted(slices.Values(keys))) }
