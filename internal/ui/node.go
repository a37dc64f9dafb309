package ui

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
)

// maxNodePods is how many of a node's pods are listed.
const maxNodePods = 500

type nodeDetails struct {
	Node      message    `json:"node"`
	Selector  string     `json:"selector"`
	Resources []resource `json:"resources"`
	Total     int        `json:"total"`
	Pods      []nodePod  `json:"pods"` // those that match come first
}

type resource struct {
	Name     string  `json:"name"`
	Used     float64 `json:"used"`
	Capacity float64 `json:"capacity"`
}

type nodePod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Family    string `json:"family"` // its selector, as in the legend
	Matched   bool   `json:"matched"`
}

func (d *dashboard) describeNode(ctx context.Context, query url.Values) (*nodeDetails, error) {
	h, _ := d.highlight(ctx, query.Get("selector")) // the map reports a bad one
	m, name := &d.mirror, query.Get("name")
	m.mu.RLock()
	defer m.mu.RUnlock()
	n := m.nodes[name]
	if n == nil {
		return nil, status.Errorf(codes.NotFound, "there is no node %q", name)
	}

	// Adopted pods may use a resource that the node does not declare.
	resources := maps.Clone(n.capacity)
	var matched, others []nodePod
	for _, p := range slices.SortedFunc(maps.Keys(m.podsOn[name]), comparePods) {
		for resource := range p.requests {
			resources[resource] = n.capacity[resource]
		}
		if row := (nodePod{p.namespace, p.name, p.family().selector(), h.matches(p)}); row.Matched {
			matched = append(matched, row)
		} else {
			others = append(others, row)
		}
	}
	details := &nodeDetails{
		Node: message{n.Node}, Selector: equals(selector.Name, name), Resources: []resource{},
		Total: len(m.podsOn[name]), Pods: first(append(matched, others...), maxNodePods),
	}
	for _, r := range slices.Sorted(maps.Keys(resources)) {
		details.Resources = append(details.Resources, resource{r, m.used(n, r) / float64(quantity.One), resources[r] / float64(quantity.One)})
	}
	return details, nil
}

func comparePods(a, b *pod) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
}
