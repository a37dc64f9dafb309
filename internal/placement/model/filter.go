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
	labelKeys []string
	onlyLive  bool
	// With honorTaints, the node's hard taints must all be tolerated.
	honorTaints bool
	tolerations []*v1.Toleration
}

// SelectorFilter passes the nodes that a selector matches.
func SelectorFilter(nodes selector.Selector) *NodeFilter {
	return &NodeFilter{Key: nodes.String(), Selectors: []selector.Selector{nodes}}
}

// EligibilityFilter passes the nodes that a spread counts: those that are not lost, match
// the selectors of some filters and have some labels.
func EligibilityFilter(within []*NodeFilter, labelKeys []string, honorTaints bool, tolerations []*v1.Toleration) *NodeFilter {
	f := &NodeFilter{labelKeys: sortedSet(labelKeys), onlyLive: true, honorTaints: honorTaints}
	// No selector starts with a NUL, so these keys are apart from SelectorFilter's.
	f.Key = "\x00" + strings.Join(f.labelKeys, ",")
	for _, other := range within {
		f.Selectors = append(f.Selectors, other.Selectors...)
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
	if f.onlyLive && lost {
		return false
	}
	for _, nodes := range f.Selectors {
		if !nodes.Matches(labels) {
			return false
		}
	}
	for _, key := range f.labelKeys {
		if _, ok := labels.Get(key); !ok {
			return false
		}
	}
	return !f.honorTaints || !slices.ContainsFunc(taints, func(t Taint) bool {
		return !t.Soft() && !t.ToleratedBy(f.tolerations, false)
	})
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
