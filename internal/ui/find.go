package ui

import (
	"cmp"
	"context"
	"net/url"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// fewFound is how many finds of each kind are shown under the box.
const fewFound = 4

// found is what a search finds, with the closest names first.
type found struct {
	Nodes  rows[nodeState]  `json:"nodes"`
	Groups rows[objectName] `json:"groups"`
	Pods   rows[podRow]     `json:"pods"`
	// Best is the kind whose first row is what was meant: the only find, or one with just that name.
	Best string `json:"best"`
	// NodeSelector selects Nodes, unless the text is a name.
	NodeSelector string `json:"nodeSelector"`
	// Suggestion is a like text that would find something, if this one finds nothing.
	Suggestion string `json:"suggestion"`
}

type podRow struct {
	objectName
	Family  string   `json:"family"` // its selector, as in the legend
	Node    string   `json:"node"`
	State   podState `json:"state"`
	Leaving bool     `json:"leaving"`
	// NewTask is the state of its present task, while only an old one makes it ready.
	NewTask podState `json:"newTask,omitempty"`
}

// podRow needs mu.
func (m *mirror) podRow(p *pod) podRow {
	return podRow{p.objectName, p.family().selector(), p.node, m.stateOfPod(p), p.leaving, m.tasks.newTaskOf(p)}
}

// A filter narrows a search to nodes or pods in some state. The zero value leaves it as it is.
type filter struct {
	node func(nodeState) bool
	pod  func(podState) bool
}

var anything filter

// filters has one for each of the totals, and one for the list of drains.
var filters = map[string]filter{
	"all":       anything,
	"lost":      {node: func(n nodeState) bool { return n.Lost }},
	"cordoned":  {node: func(n nodeState) bool { return n.Cordoned && !n.Draining }},
	"draining":  {node: func(n nodeState) bool { return n.Draining }},
	"undrained": {node: nodeState.undrained},
	"over":      {node: func(n nodeState) bool { return len(n.Over) > 0 }},
	"placed":    {pod: func(s podState) bool { return s != podPending }},
	"pending":   {pod: func(s podState) bool { return s == podPending }},
	"lostPods":  {pod: func(s podState) bool { return s == podLost }},
	"ready":     {pod: func(s podState) bool { return s == podReady }},
	"unready":   {pod: podState.unready},
}

func (d *dashboard) list(ctx context.Context, query url.Values) (*found, error) {
	only, known := filters[query.Get("only")]
	if !known {
		return nil, status.Errorf(codes.InvalidArgument, "there is no list of %q", query.Get("only"))
	}
	n, err := rowsWanted(query)
	if err != nil {
		return nil, err
	}
	s, err := d.parseSearch(ctx, query.Get("selector"))
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	d.mirror.mu.RLock()
	defer d.mirror.mu.RUnlock()
	return d.mirror.find(s, d.mirror.matchingPods(s), only, n), nil
}

// matchingPods returns them by node, as in podsOn. It needs mu.
func (m *mirror) matchingPods(s *search) map[string][]*pod {
	matching := map[string][]*pod{}
	for node, pods := range m.podsOn {
		var matched []*pod
		for p := range pods {
			if s.matchesPod(p) {
				matched = append(matched, p)
			}
		}
		matching[node] = matched
	}
	return matching
}

// find returns the first n finds of each kind, given the matchingPods. It needs mu.
func (m *mirror) find(s *search, matching map[string][]*pod, only filter, n int) *found {
	compare := func(a, b objectName) int { return cmp.Or(cmp.Compare(s.closeness(a), s.closeness(b)), a.compare(b)) }
	var nodes, groups, pods rows[objectName]
	state := func(name objectName) nodeState {
		state, _ := m.stateOf(m.nodes[name.Name])
		return state
	}
	for _, node := range m.nodes {
		name := objectName{Name: node.GetName()}
		if only.pod == nil && (s.blank() || s.matchesNode(node)) && (only.node == nil || only.node(state(name))) {
			nodes.add(name, n, compare)
		}
	}
	for name, g := range m.groups {
		if only.pod == nil && only.node == nil && s.matchesGroup(g) {
			groups.add(name, n, compare)
		}
	}
	for _, matched := range matching {
		for _, p := range matched {
			if only.node == nil && (only.pod == nil || only.pod(m.stateOfPod(p))) {
				pods.add(p.objectName, n, compare)
			}
		}
	}

	f := &found{
		Nodes:  showRows(nodes, state),
		Groups: showRows(groups, func(name objectName) objectName { return name }),
		Pods:   showRows(pods, func(name objectName) podRow { return m.podRow(m.pods[name]) }),
	}
	total, exact := nodes.Total+groups.Total+pods.Total, 0
	for kind, r := range map[string]rows[objectName]{"node": nodes, "group": groups, "pod": pods} {
		for _, name := range r.Rows {
			if total == 1 || s.closeness(name) == sameName {
				f.Best, exact = kind, exact+1
			}
		}
	}
	if exact > 1 {
		f.Best = ""
	}
	if s.word == "" && nodes.Total > 0 && only.node == nil && s.nodes != nil {
		f.NodeSelector = s.nodes.String()
	}
	if total == 0 && only.pod == nil && only.node == nil {
		f.Suggestion = m.suggest(s)
	}
	return f
}
