package kubernetes

import (
	"slices"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	hostnameKey   = "kubernetes.io/hostname"
	requiredField = "requiredDuringSchedulingIgnoredDuringExecution"

	// Required affinity terms are multiplied out, which these bound.
	maxRequiredTerms = 32
	maxAlternatives  = 64
)

type affinity struct {
	source
	Node    nodeAffinity `k8s:"nodeAffinity"`
	Pod     podAffinity  `k8s:"podAffinity"`
	PodAnti podAffinity  `k8s:"podAntiAffinity"`
}

type nodeAffinity struct {
	source
	Required  nodeSelector       `k8s:"requiredDuringSchedulingIgnoredDuringExecution"`
	Preferred []weightedNodeTerm `k8s:"preferredDuringSchedulingIgnoredDuringExecution"`
}

type weightedNodeTerm struct {
	source
	Weight int32            `k8s:"weight"`
	Term   nodeSelectorTerm `k8s:"preference"`
}

type podAffinity struct {
	source
	Required  []podTerm         `k8s:"requiredDuringSchedulingIgnoredDuringExecution"`
	Preferred []weightedPodTerm `k8s:"preferredDuringSchedulingIgnoredDuringExecution"`
}

type weightedPodTerm struct {
	source
	Weight int32   `k8s:"weight"`
	Term   podTerm `k8s:"podAffinityTerm"`
}

type podTerm struct {
	source
	TopologyKey       string        `k8s:"topologyKey"`
	LabelSelector     labelSelector `k8s:"labelSelector"`
	MatchLabelKeys    []string      `k8s:"matchLabelKeys"`
	MismatchLabelKeys []string      `k8s:"mismatchLabelKeys"`
	Namespaces        []string      `k8s:"namespaces"`
	NamespaceSelector labelSelector `k8s:"namespaceSelector"`
}

// translate returns the nodes and the preferences of the message at path.
func (a nodeAffinity) translate(origin document.Origin, path document.Path) (selector.Selector, []*v1.Preference) {
	required := selector.Everything()
	if a.Required.present() {
		required = a.Required.translate()
		origin.Mark(path.Field("nodes"), a.line(requiredField))
	}
	var preferences []*v1.Preference
	for _, in := range a.Preferred {
		checkWeight(in.source, in.Weight)
		if nodes := in.Term.translate(); nodes != nil {
			out := &v1.Preference{Nodes: nodes.String(), Weight: in.Weight}
			appendMarked(&preferences, out, origin, path.Field("preferences"), in.source)
		}
	}
	return required, preferences
}

// nodesText leaves out a selector for every node.
func nodesText(nodes selector.Selector) string {
	if len(nodes) == 1 && len(nodes[0]) == 0 {
		return ""
	}
	return nodes.String()
}

func checkWeight(in source, weight int32) {
	if weight < 1 || weight > 100 {
		in.errorf("weight", "give a weight from 1 to 100")
	}
}

// domain translates a topology key. The hostname means each node, so that it
// also holds on nodes that lack that label.
func domain(in source, topologyKey string) []string {
	if topologyKey == hostnameKey {
		return nil
	}
	if topologyKey == "" {
		in.errorf("topologyKey", "must not be empty; give a node label, or %s for each node", hostnameKey)
	} else if err := selector.CheckKey(topologyKey); err != nil {
		in.errorf("topologyKey", "%v", err)
	}
	return []string{topologyKey}
}

func (t template) addAntiAffinity() {
	rules := t.in.Affinity.PodAnti
	for _, term := range rules.Required {
		per := domain(term.source, term.TopologyKey)
		out := &v1.Conflict{Pods: t.text(t.pods(term)), Per: per, AllowUnlabeled: per != nil}
		appendMarked(&t.out.Conflicts, out, t.origin, "spec.conflicts", term.source)
	}
	// A preferred term does not exempt unlabelled nodes, which would attract every pod.
	for _, in := range rules.Preferred {
		if in.check() {
			out := &v1.Conflict{Pods: t.text(t.pods(in.Term)), Per: domain(in.Term.source, in.Term.TopologyKey), Weight: new(in.Weight)}
			appendMarked(&t.out.Conflicts, out, t.origin, "spec.conflicts", in.source)
		}
	}
}

func (t template) addAffinity() {
	rules := t.in.Affinity.Pod
	// In Kubernetes a pod counts for a required term only if it matches them all.
	pods := selector.Everything()
	for i, term := range rules.Required {
		if pods = selector.And(pods, t.pods(term)); i >= maxRequiredTerms || len(pods) > maxAlternatives {
			rules.errorf(requiredField, "too many terms to combine; give at most %d, and both namespaces and namespaceSelector in few of them", maxRequiredTerms)
			return
		}
	}
	var keys []string
	for _, term := range rules.Required {
		if !slices.Contains(keys, term.TopologyKey) {
			keys = append(keys, term.TopologyKey)
			out := &v1.Affinity{Pods: t.text(pods), Per: domain(term.source, term.TopologyKey)}
			appendMarked(&t.out.Affinities, out, t.origin, "spec.affinities", term.source)
		}
	}
	for _, in := range rules.Preferred {
		if in.check() {
			out := &v1.Affinity{Pods: t.text(t.pods(in.Term)), Per: domain(in.Term.source, in.Term.TopologyKey), Weight: new(in.Weight)}
			appendMarked(&t.out.Affinities, out, t.origin, "spec.affinities", in.source)
		}
	}
}

// check reports whether there is a term to translate.
func (w weightedPodTerm) check() bool {
	checkWeight(w.source, w.Weight)
	if !w.Term.present() {
		w.errorf("podAffinityTerm", "missing; it holds the labelSelector and the topologyKey")
	}
	return w.Term.present()
}

// text leaves out the pod's own namespace, which is implied.
func (t template) text(pods selector.Selector) string {
	return pods.WithoutNamespace(t.namespace).String()
}

// pods returns what a term selects, with a namespace in each alternative.
func (t template) pods(term podTerm) selector.Selector {
	namespaces := t.namespaces(term)
	if !term.LabelSelector.present() {
		term.warnf("labelSelector", "a term with no labelSelector selects no pod")
		return nil
	}
	terms := term.LabelSelector.terms(ownLabels)
	terms = t.withOwnValues(terms, selector.In, term.MatchLabelKeys)
	terms = t.withOwnValues(terms, selector.NotIn, term.MismatchLabelKeys)
	return selector.And(selector.Selector{terms}, namespaces)
}

func (t template) namespaces(term podTerm) selector.Selector {
	var namespaces selector.Selector
	if len(term.Namespaces) > 0 {
		namespaces = append(namespaces, labelTerms{mustTerm(selector.Namespace, selector.In, term.Namespaces...)})
	}
	if term.NamespaceSelector.present() {
		terms := term.NamespaceSelector.terms(namespaceLabels)
		if len(terms) == 0 {
			return selector.Selector{{selector.AnyNamespace()}}
		}
		namespaces = append(namespaces, terms)
	}
	if namespaces == nil {
		return selector.Everything().InNamespace(t.namespace)
	}
	return namespaces
}

// withOwnValues adds a term on the pod's own value of each key that it has. The term
// names no value where the pods of one group may differ in it.
func (t template) withOwnValues(terms labelTerms, op selector.Op, keys []string) labelTerms {
	relative := selector.Same
	if op == selector.NotIn {
		relative = selector.Different
	}
	for _, key := range keys {
		value, has := t.out.GetLabels()[key]
		// The API server merges these terms in when it stores a pod, and they stand
		// even if the pod is relabelled later.
		merged := slices.IndexFunc(terms, func(term selector.Term) bool {
			return t.meta.stored() && term.Key == key && term.Op == op && len(term.Values) == 1
		})
		switch {
		case selector.CheckKey(key) != nil: // such a label is refused where it is defined
		case key == t.out.GetNameLabel() || key == t.out.GetNumberLabel(), has && merged < 0 && t.followed:
			terms = append(terms, mustTerm(key, relative))
		case has && merged < 0:
			terms = append(terms, mustTerm(key, op, value))
		case has && t.followed && terms[merged].Values[0] == value:
			terms[merged] = mustTerm(key, relative)
		}
	}
	return terms
}
