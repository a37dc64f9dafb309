package ui

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A search is the text of the box, ready to match nodes, and pods and groups of any namespace.
// A word such as "gpu" is both a part of a name and a selector, and matches as either.
type search struct {
	text string
	// namespace and word are in lower case. Both are empty if the text is no name.
	namespace, word string
	// parsed is nil if the text is only a name. Pods and nodes each have some of its alternatives.
	parsed, pods, nodes selector.Selector
	namespaceLabels     map[string]map[string]string // if the selector reads any
}

const maxSearchBytes = 4096

var (
	namePattern = regexp.MustCompile(`^(?:([\w.@:-]+)/)?([\w@:-][\w.@:-]*)?$`)
	globPattern = regexp.MustCompile(`^[\w.@:-]*\*[\w.@:*-]*$`)
)

// parseSearch returns a blank search with any error.
func (d *dashboard) parseSearch(ctx context.Context, text string) (*search, error) {
	blank, s := &search{pods: selector.Everything()}, &search{text: strings.TrimSpace(text)}
	if s.blank() {
		return blank, nil
	}
	if len(text) > maxSearchBytes {
		return blank, fmt.Errorf("a search has at most %d bytes, and this has %d", maxSearchBytes, len(text))
	}
	if globPattern.MatchString(s.text) {
		text = selector.Name + "~" + s.text
	}
	name := namePattern.FindStringSubmatch(strings.ToLower(s.text))
	if name != nil {
		s.namespace, s.word = name[1], name[2]
	}
	parsed, err := selector.Parse(text)
	switch {
	case err != nil && name != nil:
		return s, nil
	case err != nil:
		return blank, err
	case len(parsed.RelativeKeys()) > 0:
		return blank, errors.New("same() and different() compare with the pod that carries a rule; here, give the value")
	}
	if slices.ContainsFunc(parsed.Keys(), func(key string) bool { return strings.HasPrefix(key, selector.NamespacePrefix) }) {
		r, err := d.Cluster.AllNamespaces(ctx, &v1.ListNamespacesRequest{})
		if err != nil {
			return blank, fmt.Errorf("read the labels of namespaces: %w", err)
		}
		s.namespaceLabels = map[string]map[string]string{}
		for _, namespace := range r.GetNamespaces() {
			s.namespaceLabels[namespace.GetName()] = namespace.GetLabels()
		}
	}
	s.parsed = parsed
	s.pods, s.nodes = d.mirror.divide(parsed)
	return s, nil
}

// divide returns the alternatives of a selector that are about pods, and those about nodes. One is
// not about a kind if it tests a key that only the other has, or "app!=web" would find every node.
func (m *mirror) divide(s selector.Selector) (pods, nodes selector.Selector) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	onPods, onNodes := m.labelKeys()
	for _, a := range s {
		forPods, forNodes := true, true
		for _, t := range a {
			onPod, onNode := onPods[t.Key] || strings.HasPrefix(t.Key, selector.NamespacePrefix), onNodes[t.Key]
			// A key that nothing has rules out neither, unless it must exist, as with any name that is typed.
			unused := !onPod && !onNode && t.Op != selector.Exists
			forPods, forNodes = forPods && (onPod || unused), forNodes && (onNode || unused)
		}
		if forPods {
			pods = append(pods, a)
		}
		if forNodes {
			nodes = append(nodes, a)
		}
	}
	return pods, nodes
}

// labelKeys returns the keys that some pod or group has, and those that some node has. It needs mu.
func (m *mirror) labelKeys() (onPods, onNodes map[string]bool) {
	onPods, onNodes = map[string]bool{selector.Name: true, selector.Namespace: true, selector.Group: true}, map[string]bool{selector.Name: true}
	for key := range m.podKeys {
		onPods[key] = true
	}
	for _, g := range m.groups {
		for key := range g.labels {
			onPods[key] = true
		}
	}
	for _, n := range m.nodes {
		for key := range n.GetLabels() {
			onNodes[key] = true
		}
	}
	return onPods, onNodes
}

type labelled interface{ selectorLabels() selector.Labels }

func (n *node) selectorLabels() selector.Labels {
	return selector.Labels{Name: n.GetName(), Own: n.GetLabels()}
}

func (g *group) selectorLabels() selector.Labels {
	return selector.Labels{Name: g.Name, Namespace: g.Namespace, Group: g.Name, Own: g.labels}
}

func (p *pod) selectorLabels() selector.Labels {
	return selector.Labels{Name: p.Name, Namespace: p.Namespace, Group: p.group, Own: p.labels}
}

func (s *search) blank() bool { return s.text == "" }

// A closeness is how well a name matches. The best is the lowest.
type closeness int

const (
	sameName closeness = iota
	startOfName
	partOfName
	otherName
)

func (s *search) closeness(name objectName) closeness {
	if s.namespace+s.word == "" || s.namespace != "" && !strings.EqualFold(s.namespace, name.Namespace) {
		return otherName
	}
	switch lower := strings.ToLower(name.Name); {
	case lower == s.word:
		return sameName
	case strings.HasPrefix(lower, s.word):
		return startOfName
	case strings.Contains(lower, s.word):
		return partOfName
	}
	return otherName
}

func (s *search) matches(by selector.Selector, l selector.Labels) bool {
	l.OfNamespace = s.namespaceLabels[l.Namespace]
	return s.closeness(objectName{l.Namespace, l.Name}) != otherName || by.Matches(&l)
}

// A blank search matches every pod and group, and no node.
func (s *search) matchesPod(p *pod) bool     { return s.blank() || s.matches(s.pods, p.selectorLabels()) }
func (s *search) matchesGroup(g *group) bool { return s.matches(s.pods, g.selectorLabels()) }
func (s *search) matchesNode(n *node) bool   { return s.matches(s.nodes, n.selectorLabels()) }
