package ui

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A mirror is the cluster's nodes and pods, as of the last change that was watched.
type mirror struct {
	updates  atomic.Uint64 // 0 until the state has arrived
	revision atomic.Uint64

	mu     sync.RWMutex
	nodes  map[string]*node
	pods   map[podName]*pod
	podsOn map[string]map[*pod]struct{} // by node; the pending are under ""
}

type node struct {
	*v1.Node
	capacity amounts
}

type podName struct{ namespace, name string }

// A pod keeps only what is drawn or selected by.
type pod struct {
	podName
	group, node string
	*podSpec
}

// A podSpec is shared by like pods that arrive one after another.
type podSpec struct {
	labels   map[string]string
	requests amounts
}

// amounts are thousandths by resource. As floats, no sum of them overflows.
type amounts map[string]float64

func parseAmounts(quantities map[string]string) amounts {
	parsed := make(amounts, len(quantities))
	for resource, text := range quantities {
		amount, _ := quantity.Parse(text) // the server has checked it
		parsed[resource] = float64(amount)
	}
	return parsed
}

func (m *mirror) loading() bool { return m.updates.Load() == 0 }

func (m *mirror) apply(changes *v1.WatchResponse) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.updates.Add(1)
	m.revision.Store(changes.GetRevision())
	if changes.GetResync() {
		m.nodes, m.pods, m.podsOn = map[string]*node{}, map[podName]*pod{}, map[string]map[*pod]struct{}{}
	}
	var (
		last   *v1.PodSpec
		shared = &podSpec{}
	)
	for _, event := range changes.GetEvents() {
		switch n, p := event.GetNode(), event.GetPod(); {
		case n != nil && event.GetRemoved():
			delete(m.nodes, n.GetName())
		case n != nil:
			m.nodes[n.GetName()] = &node{n, parseAmounts(n.GetCapacity())}
		case p != nil:
			name, spec := podName{p.GetNamespace(), p.GetName()}, p.GetSpec()
			m.removePod(name)
			if event.GetRemoved() {
				continue
			}
			if !maps.Equal(spec.GetLabels(), last.GetLabels()) || !maps.Equal(spec.GetRequests(), last.GetRequests()) {
				last, shared = spec, &podSpec{spec.GetLabels(), parseAmounts(spec.GetRequests())}
			}
			m.addPod(&pod{name, p.GetStatus().GetGroup(), p.GetStatus().GetNode(), shared})
		}
	}
}

func (m *mirror) addPod(p *pod) {
	if m.podsOn[p.node] == nil {
		m.podsOn[p.node] = map[*pod]struct{}{}
	}
	m.pods[p.podName], m.podsOn[p.node][p] = p, struct{}{}
}

func (m *mirror) removePod(name podName) {
	p := m.pods[name]
	if p == nil {
		return
	}
	delete(m.pods, name)
	if delete(m.podsOn[p.node], p); len(m.podsOn[p.node]) == 0 {
		delete(m.podsOn, p.node)
	}
}

// takes returns how much of a resource the pod uses on a node that declares it.
func (p *pod) takes(resource string) float64 {
	if resource == quantity.Pods {
		return float64(quantity.One)
	}
	return p.requests[resource]
}

// used returns how much of a resource the pods on a node take. The caller holds mu.
func (m *mirror) used(n *node, resource string) (sum float64) {
	for p := range m.podsOn[n.GetName()] {
		sum += p.takes(resource)
	}
	return sum
}

// A family is the pods that share a colour: a group, or else the bare pods with
// one value of the label `app`. The zero family is all the other bare pods.
type family struct{ namespace, key, value string }

func (p *pod) family() family {
	switch {
	case p.group != "":
		return family{p.namespace, selector.Group, p.group}
	case p.labels["app"] != "":
		return family{p.namespace, "app", p.labels["app"]}
	}
	return family{}
}

// selector returns a selector for the family's pods and no others.
func (f family) selector() string {
	if f == (family{}) {
		return ""
	}
	text := equals(f.key, f.value) + "," + equals(selector.Namespace, f.namespace)
	if f.key != selector.Group {
		text += ",!" + selector.Group
	}
	return text
}

func equals(key, value string) string { return key + "=" + selector.Quote(value) }
