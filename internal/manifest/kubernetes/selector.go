package kubernetes

import (
	"slices"

	"github.com/schedd-project/schedd/internal/selector"
)

// namespaceNameLabel is the label that the API server gives every namespace.
const namespaceNameLabel = "kubernetes.io/metadata.name"

// labelTerms is a Kubernetes label selector: all of some terms.
type labelTerms = selector.Alternative

type labelSelector struct {
	source
	MatchLabels      stringMap     `k8s:"matchLabels"`
	MatchExpressions []requirement `k8s:"matchExpressions"`
}

type requirement struct {
	source
	Key      string   `k8s:"key"`
	Operator string   `k8s:"operator"`
	Values   []string `k8s:"values"`
}

type nodeSelector struct {
	source
	Terms []nodeSelectorTerm `k8s:"nodeSelectorTerms"`
}

type nodeSelectorTerm struct {
	source
	MatchExpressions []requirement `k8s:"matchExpressions"`
	MatchFields      []requirement `k8s:"matchFields"`
}

var (
	operators = map[string]selector.Op{
		"In": selector.In, "NotIn": selector.NotIn,
		"Exists": selector.Exists, "DoesNotExist": selector.NotExists,
		"Gt": selector.Greater, "Lt": selector.Less,
	}
	nodeOperators  = []string{"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}
	labelOperators = nodeOperators[:4]
	fieldOperators = nodeOperators[:2]
)

// A keySpace maps the label keys of a Kubernetes selector to the keys of ours.
type keySpace func(key string) string

func ownLabels(key string) string { return key }

func namespaceLabels(key string) string {
	if key == namespaceNameLabel {
		return selector.Namespace
	}
	return selector.NamespacePrefix + key
}

// term refuses a key such as .name, which would mean more here than in Kubernetes.
func (keys keySpace) term(key string, op selector.Op, values ...string) (selector.Term, error) {
	if err := selector.CheckKey(key); err != nil {
		return selector.Term{}, err
	}
	return selector.NewTerm(keys(key), op, values...)
}

// equalities translates a map that is used as a selector.
func (m stringMap) equalities(keys keySpace) labelTerms {
	var terms labelTerms
	for _, e := range m.entries {
		if term, err := keys.term(e.key, selector.In, e.value); err != nil {
			m.entryErrorf(e, "%v", err)
		} else {
			terms = append(terms, term)
		}
	}
	return terms
}

func (m stringMap) asLabels() *selector.Labels {
	labels := &selector.Labels{Own: map[string]string{}}
	for _, e := range m.entries {
		labels.Own[e.key] = e.value
	}
	return labels
}

func withoutKey(terms labelTerms, key string) labelTerms {
	return slices.DeleteFunc(slices.Clone(terms), func(t selector.Term) bool { return t.Key == key })
}

func translateRequirements(requirements []requirement, keys keySpace, allowed []string) labelTerms {
	var terms labelTerms
	for _, r := range requirements {
		if !r.oneOf("operator", r.Operator, allowed...) {
			continue
		}
		if err := selector.CheckKey(r.Key); err != nil {
			r.errorf("key", "%v", err)
		} else if term, err := keys.term(r.Key, operators[r.Operator], r.Values...); err != nil {
			r.errorf("values", "%v", err)
		} else {
			terms = append(terms, term)
		}
	}
	return terms
}

func (s labelSelector) terms(keys keySpace) labelTerms {
	return slices.Concat(s.MatchLabels.equalities(keys), translateRequirements(s.MatchExpressions, keys, labelOperators))
}

func (s nodeSelector) translate() selector.Selector {
	if len(s.Terms) == 0 {
		s.errorf("nodeSelectorTerms", "give at least one term")
	}
	var nodes selector.Selector
	for _, term := range s.Terms {
		nodes = append(nodes, term.translate()...)
	}
	return nodes
}

// translate returns nil for an empty term, which matches no node.
func (t nodeSelectorTerm) translate() selector.Selector {
	for _, r := range t.MatchFields {
		r.oneOf("key", r.Key, "metadata.name")
	}
	terms := slices.Concat(
		translateRequirements(t.MatchExpressions, ownLabels, nodeOperators),
		translateRequirements(t.MatchFields, func(string) string { return selector.Name }, fieldOperators),
	)
	if len(terms) == 0 {
		return nil
	}
	return selector.Selector{terms}
}

// mustTerm builds a term whose key and number of values are known to be right.
func mustTerm(key string, op selector.Op, values ...string) selector.Term {
	term, err := selector.NewTerm(key, op, values...)
	if err != nil {
		panic(err)
	}
	return term
}
