package ui

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A mirror is the cluster's nodes, pods, groups and tasks, as of the last change that was watched.
type mirror struct {
	// confined is set if the watch covers only some namespaces. It then has no nodes, which
	// are polled, and only their status tells what the other namespaces use.
	confined        bool
	watched, polled atomic.Uint64 // count the updates of each kind
	// The revisions that the watch and the polled nodes have reached, or 0 if that is unknown.
	revision, nodesRevision atomic.Uint64

	mu     sync.RWMutex
	nodes  map[string]*node
	groups map[objectName]*group
	pods   map[objectName]*pod
	podsOn map[string]map[*pod]struct{} // by node; the pending are under ""
	tasks  taskIndex
	// podKeys counts the pods that have each label.
	podKeys map[string]int
}

type node struct {
	*v1.Node
	capacity amounts
}

func newNode(n *v1.Node) *node { return &node{n, parseAmounts(n.GetCapacity())} }

// An objectName is that of a pod or a group.
type objectName struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

type named interface {
	GetNamespace() string
	GetName() string
}

func nameOf(o named) objectName { return objectName{o.GetNamespace(), o.GetName()} }

func (a objectName) compare(b objectName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), object.CompareNames(a.Name, b.Name))
}

// A group keeps only what is stored of its status, and the labels that a selector of groups sees.
type group struct {
	objectName
	labels  map[string]string
	status  *v1.GroupStatus
	perNode bool // it has `each`, with every node as a domain
}

// A pod keeps only what is drawn or searched by.
type pod struct {
	objectName
	group, node string
	leaving     bool
	*podSpec
}

// A podSpec is shared by like pods that arrive one after another.
type podSpec struct {
	labels   map[string]string
	requests amounts
	runs     bool // an agent is to start it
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

func (m *mirror) loading() bool { return m.watched.Load() == 0 || m.confined && m.polled.Load() == 0 }

func (m *mirror) apply(changes *v1.WatchResponse) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.revision.Store(changes.GetRevision())
	if !changes.GetResync() && len(changes.GetEvents()) == 0 {
		return // mere progress, for which no page should draw again
	}
	m.watched.Add(1)
	if changes.GetResync() {
		m.pods, m.podsOn, m.podKeys = map[objectName]*pod{}, map[string]map[*pod]struct{}{}, map[string]int{}
		m.groups, m.tasks = map[objectName]*group{}, newTaskIndex()
		if !m.confined {
			m.nodes = map[string]*node{}
		}
	}
	var (
		last   *v1.PodSpec
		shared = &podSpec{}
	)
	for _, event := range changes.GetEvents() {
		switch n, g, p := event.GetNode(), event.GetGroup(), event.GetPod(); {
		case event.GetTask() != nil:
			m.tasks.apply(event.GetTask(), event.GetRemoved())
		case n != nil && event.GetRemoved():
			delete(m.nodes, n.GetName())
		case n != nil:
			m.nodes[n.GetName()] = newNode(n)
		case g != nil && event.GetRemoved():
			delete(m.groups, nameOf(g))
		case g != nil:
			labels := map[string]string{}
			maps.Copy(labels, g.GetSpec().GetLabels())
			maps.Copy(labels, g.GetLabels())
			m.groups[nameOf(g)] = &group{nameOf(g), labels, g.GetStatus(), g.GetEach() != nil && len(g.GetEach().GetPer()) == 0}
		case p != nil:
			m.removePod(nameOf(p))
			if event.GetRemoved() {
				continue
			}
			spec, status := p.GetSpec(), p.GetStatus()
			if runs := spec.GetRun() != nil; runs != shared.runs || !maps.Equal(spec.GetLabels(), last.GetLabels()) || !maps.Equal(spec.GetRequests(), last.GetRequests()) {
				last, shared = spec, &podSpec{spec.GetLabels(), parseAmounts(spec.GetRequests()), runs}
			}
			m.addPod(&pod{nameOf(p), status.GetGroup(), status.GetNode(), status.GetLeaving(), shared})
		}
	}
}

func (m *mirror) addPod(p *pod) {
	if m.podsOn[p.node] == nil {
		m.podsOn[p.node] = map[*pod]struct{}{}
	}
	m.pods[p.objectName], m.podsOn[p.node][p] = p, struct{}{}
	for key := range p.labels {
		m.podKeys[key]++
	}
}

func (m *mirror) removePod(name objectName) {
	p := m.pods[name]
	if p == nil {
		return
	}
	delete(m.pods, name)
	for key := range p.labels {
		if m.podKeys[key]--; m.podKeys[key] == 0 {
			delete(m.podKeys, key)
		}
	}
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

// A family is the pods that share a colour: a group, or else the bare pods with
// one value of the label `app`. The zero family is all the other bare pods.
type family struct{ namespace, key, value string }

func (p *pod) family() family {
	switch {
	case p.group != "":
		return family{p.Namespace, selector.Group, p.group}
	case p.labels["app"] != "":
		return family{p.Namespace, "app", p.labels["app"]}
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
