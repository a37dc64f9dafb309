package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/digest"
	"github.com/schedd-project/schedd/internal/nodesize"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Node is a compiled node. It never changes: an edit makes a new one.
type Node struct {
	Stamp
	Object *v1.Node // its status says only that it is lost, and what an operator set
	// Created is when it was registered, in seconds since 1970, or 0.
	Created uint32

	labels   selector.Labels
	taints   []model.Taint // with the cordon's
	capacity []model.Resource
	size     int
	// hash is that of its record, once it is committed.
	hash digest.Hash
}

// CompileNode prepares a node for the state, which keeps the message.
func CompileNode(object *v1.Node) (*Node, error) { return RecompileNode(nil, object) }

// RecompileNode is CompileNode for the next version of a node, which may be nil.
func RecompileNode(before *Node, object *v1.Node) (_ *Node, err error) {
	var capacity []model.Resource
	if before != nil && maps.Equal(before.Object.GetCapacity(), object.GetCapacity()) {
		capacity = before.capacity
	} else if capacity, err = model.CompileResources(object.GetCapacity()); err != nil {
		return nil, fmt.Errorf("node %q: %w", object.GetName(), err)
	}
	return &Node{
		Object:   object,
		labels:   selector.Labels{Name: object.GetName(), Own: object.GetLabels()},
		taints:   model.CompileTaints(object),
		capacity: capacity,
		size:     nodesize.Of(object),
	}, nil
}

// Name returns the node's name.
func (n *Node) Name() string { return n.labels.Name }

// Size returns about how long the node's encoding is.
func (n *Node) Size() int { return n.size }

func (n *Node) zone() string {
	return cmp.Or(n.labels.Own[kubernetesZoneLabel], n.labels.Own[zoneLabel])
}

// Lost reports whether the node has missed its heartbeats.
func (n *Node) Lost() bool { return n.Object.GetStatus().GetLost() }

// Matches reports whether a node selector selects the node.
func (n *Node) Matches(nodes selector.Selector) bool { return nodes.Matches(&n.labels) }

// Evicts reports whether the node is lost, or has a NoExecute taint that the pod does
// not tolerate, or no longer does.
func (n *Node) Evicts(p *Pod) bool {
	return n.Lost() || slices.ContainsFunc(n.taints, func(t model.Taint) bool {
		return t.Effect == v1.Taint_NoExecute && !p.tolerates(t)
	})
}

// HasNoExecute reports whether the node has a taint with that effect.
func (n *Node) HasNoExecute() bool {
	return slices.ContainsFunc(n.taints, func(t model.Taint) bool { return t.Effect == v1.Taint_NoExecute })
}

// ToleratedFor returns how long the node's taints let a pod with the spec stay, or 0 if it is
// not for a limited time.
func (n *Node) ToleratedFor(spec *model.Spec) (shortest time.Duration) {
	for _, t := range n.taints {
		if d := t.TolerationIn(spec.Object.GetTolerations()).GetDuration().AsDuration(); d > 0 && (shortest == 0 || d < shortest) {
			shortest = d
		}
	}
	return shortest
}

func (n *Node) passes(f *model.NodeFilter) bool { return f.Admits(&n.labels, n.taints, n.Lost()) }

// selectedBy reports whether a pod's and its profile's node selectors allow the node.
func (n *Node) selectedBy(b *model.Binding) bool {
	for _, f := range b.Selectors() {
		if f != nil && !n.passes(f) {
			return false
		}
	}
	return true
}
