package ui

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxPods is how many of the pods of a node or a group are listed.
const maxPods = 500

// A nodeState sums up a node. There are thousands, so it leaves out what it can.
type nodeState struct {
	Name     string `json:"name"`
	Lost     bool   `json:"lost,omitempty"`
	Cordoned bool   `json:"cordoned,omitempty"`
	// Draining is set while a cordoned node has pods that are Leaving, or Outgoing tasks.
	Draining bool `json:"draining,omitempty"`
	Leaving  int  `json:"leaving,omitempty"`
	Outgoing int  `json:"outgoing,omitempty"`
	// Staying are a cordoned node's pods that keep it from being empty, and have no move stored.
	Staying int      `json:"staying,omitempty"`
	Over    []string `json:"over,omitempty"` // the resources of which its pods take more than it has
	Pods    int      `json:"pods"`
	Unready int      `json:"unready,omitempty"`

	ready int
}

// podCount needs mu.
func (m *mirror) podCount(n *node) int {
	if m.confined {
		// The watch may be ahead of the list of nodes.
		return max(int(n.GetStatus().GetPods()), len(m.podsOn[n.GetName()]))
	}
	return len(m.podsOn[n.GetName()])
}

// stateOf also returns what the node's pods take. It needs mu.
func (m *mirror) stateOf(n *node) (nodeState, amounts) {
	s, used := nodeState{
		Name: n.GetName(), Lost: n.GetStatus().GetLost(), Cordoned: n.GetCordoned(),
		Pods: m.podCount(n), Outgoing: len(m.tasks.outgoing[n.GetName()]),
	}, amounts{}
	residents := 0
	for p := range m.podsOn[s.Name] {
		for resource, amount := range p.requests {
			used[resource] += amount
		}
		if p.leaving {
			s.Leaving++
		} else if s.Cordoned && m.resident(p) {
			residents++
		}
		if state := m.tasks.stateOf(p); !s.Lost && state == podReady {
			s.ready++
		} else if !s.Lost && state.unready() {
			s.Unready++
		}
	}
	if status := n.GetStatus(); m.confined {
		used, s.Leaving, s.Outgoing = parseAmounts(status.GetAllocated()), int(status.GetLeaving()), int(status.GetOutgoing())
	}
	if delete(used, quantity.Pods); n.GetCapacity()[quantity.Pods] != "" {
		used[quantity.Pods] = float64(s.Pods) * float64(quantity.One)
	}
	// Adopted pods may use a resource that the node does not declare, and so has none of.
	for resource, amount := range used {
		if amount > n.capacity[resource] {
			s.Over = append(s.Over, resource)
		}
	}
	slices.Sort(s.Over)
	s.Draining = s.Cordoned && s.Leaving+s.Outgoing > 0
	if s.Cordoned {
		s.Staying = max(0, s.Pods-s.Leaving-residents)
	}
	return s, used
}

// resident reports whether a pod exists only for its node, and so holds up no drain. It needs mu.
func (m *mirror) resident(p *pod) bool {
	g := m.groups[objectName{p.Namespace, p.group}]
	return g != nil && g.perNode
}

// undrained reports whether a node is cordoned, and not yet empty.
func (s nodeState) undrained() bool { return s.Draining || s.Staying > 0 }

type nodeDetails struct {
	Node      message       `json:"node"`
	State     nodeState     `json:"state"`
	Selector  string        `json:"selector"`
	Resources []resource    `json:"resources"`
	Pods      rows[podRow]  `json:"pods"` // those that match the search come first
	Outgoing  rows[message] `json:"outgoing"`
}

type resource struct {
	Name     string  `json:"name"`
	Used     float64 `json:"used"`
	Capacity float64 `json:"capacity"`
	Declared string  `json:"declared"` // the capacity as it was written, which tells its unit
}

// resourceOf compares the use of a resource with a capacity or a quota.
func resourceOf(name string, used amounts, limits map[string]string) resource {
	limit, _ := quantity.Parse(limits[name]) // none is 0
	return resource{name, used[name] / float64(quantity.One), float64(limit) / float64(quantity.One), limits[name]}
}

func (d *dashboard) describeNode(ctx context.Context, query url.Values) (*nodeDetails, error) {
	s, _ := d.parseSearch(ctx, query.Get("selector")) // the map reports a bad one
	m, name := &d.mirror, query.Get("name")
	m.mu.RLock()
	defer m.mu.RUnlock()
	n := m.nodes[name]
	if n == nil {
		return nil, status.Errorf(codes.NotFound, "there is no node %q%s", name, suggest.DidYouMean(name, slices.Collect(maps.Keys(m.nodes))))
	}
	state, used := m.stateOf(n)
	pods := slices.SortedFunc(maps.Keys(m.podsOn[name]), func(a, b *pod) int {
		return cmp.Or(order.TrueFirst(s.matchesPod(a), s.matchesPod(b)), a.compare(b.objectName))
	})
	details := &nodeDetails{
		Node: message{n.Node}, State: state, Selector: equals(selector.Name, name), Resources: []resource{},
		Pods: showRows(firstRows(pods, maxPods), m.podRow), Outgoing: firstRows(messages(m.outgoingOn(name)), maxRows),
	}
	names := maps.Clone(used)
	maps.Copy(names, n.capacity)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		details.Resources = append(details.Resources, resourceOf(name, used, n.GetCapacity()))
	}
	return details, nil
}

// outgoingOn returns the overdue tasks first. It needs mu.
func (m *mirror) outgoingOn(node string) []*v1.Task {
	return slices.SortedFunc(maps.Values(m.tasks.outgoing[node]), func(a, b *v1.Task) int {
		return cmp.Or(order.TrueFirst(a.GetOverdue(), b.GetOverdue()), nameOf(a).compare(nameOf(b)), cmp.Compare(a.GetRevision(), b.GetRevision()))
	})
}
