package placement

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Node is a compiled node. It never changes: an edit makes a new one.
type Node struct {
	Stamp
	Object *v1.Node // its status says only that it is lost, and what an operator set

	labels   selector.Labels
	taints   []taint // with the cordon's
	capacity []resourceAmount
}

// CompileNode prepares a node for the state, which keeps the message.
func CompileNode(object *v1.Node) (*Node, error) {
	capacity, err := compileResources(object.GetCapacity())
	if err != nil {
		return nil, fmt.Errorf("node %q: %w", object.GetName(), err)
	}
	return &Node{
		Object:   object,
		labels:   selector.Labels{Name: object.GetName(), Own: object.GetLabels()},
		taints:   compileTaints(object),
		capacity: capacity,
	}, nil
}

// Name returns the node's name.
func (n *Node) Name() string { return n.labels.Name }

// Size returns the length of the node's encoding.
func (n *Node) Size() int { return proto.Size(n.Object) }

// Lost reports whether the node has missed its heartbeats.
func (n *Node) Lost() bool { return n.Object.GetStatus().GetLost() }

// Matches reports whether a node selector selects the node.
func (n *Node) Matches(nodes selector.Selector) bool { return nodes.Matches(&n.labels) }

// A host is a node together with what is placed on it.
type host struct {
	*Node
	slot  int
	pods  []*Pod
	stock stock
	freed bool // it is in roomIndex.freed
}

// alone returns the set of just this node.
func (h *host) alone() (set bitset.Set) {
	set.Put(h.slot, true)
	return set
}

func (s *State) host(name string) *host { return s.hostsByName[name] }

// Node returns the named node, or nil.
func (s *State) Node(name string) *Node {
	if h := s.host(name); h != nil {
		return h.Node
	}
	return nil
}

// NodeCount returns the number of nodes.
func (s *State) NodeCount() int { return s.slots.Len() }

// LostCount returns the number of lost nodes.
func (s *State) LostCount() int { return s.lostNodes.Len() }

// Nodes yields the nodes whose names are from or later, in order.
func (s *State) Nodes(from string) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for slot := range ascend(&s.slots, from) {
			if !yield(s.hosts.items[slot].Node) {
				return
			}
		}
	}
}

// SelectNodes returns the nodes that match, by name.
func (s *State) SelectNodes(nodes selector.Selector) []*Node {
	var selected []*Node
	for slot := range s.slotsMatching(nodes).All() {
		selected = append(selected, s.hosts.items[slot].Node)
	}
	slices.SortFunc(selected, func(a, b *Node) int { return strings.Compare(a.Name(), b.Name()) })
	return selected
}

// Nodes is a set of nodes, valid until a node is added or removed.
type Nodes struct{ slots bitset.Set }

// AllBut returns every node except some.
func (s *State) AllBut(nodes []*Node) Nodes {
	rest := slices.Clone(s.allNodes)
	for _, n := range nodes {
		rest.Put(s.host(n.Name()).slot, false)
	}
	return Nodes{rest}
}

// Only returns those of the named nodes that exist.
func (s *State) Only(names iter.Seq[string]) (nodes Nodes) {
	for name := range names {
		if h := s.host(name); h != nil {
			nodes.slots.Put(h.slot, true)
		}
	}
	return nodes
}

// AnyMatches reports whether a node selector selects any node of a set.
func (s *State) AnyMatches(nodes Nodes, wanted selector.Selector) bool {
	return slices.ContainsFunc(wanted, func(a selector.Alternative) bool {
		for slot := range s.nodeLabels.Select(a) {
			if nodes.slots.Has(int(slot)) {
				return true
			}
		}
		return false
	})
}

func (s *State) slotsMatching(nodes selector.Selector) bitset.Set {
	var slots bitset.Set
	for _, alternative := range nodes {
		for slot := range s.nodeLabels.Select(alternative) {
			slots.Put(int(slot), true)
		}
	}
	return slots
}

// PodsOn returns the pods placed on a node, by namespace and name.
func (s *State) PodsOn(node string) []*Pod {
	if h := s.host(node); h != nil {
		return slices.SortedFunc(slices.Values(h.pods), ComparePods)
	}
	return nil
}

// NodeStatus reports on a node of the state.
func (s *State) NodeStatus(n *Node) *v1.NodeStatus {
	h := s.host(n.Name())
	return &v1.NodeStatus{
		Lost: n.Lost(), Allocated: h.stock.allocated(), Pods: int32(len(h.pods)), Revision: n.Revision,
		OperatorLabels: n.Object.GetStatus().GetOperatorLabels(), OperatorTaints: n.Object.GetStatus().GetOperatorTaints(),
	}
}

// replaceNode adds, changes or removes a node. One that is removed holds no pods.
func (s *State) replaceNode(before, after *Node) {
	name := either(before, after).Name()
	h := s.host(name)
	if h == nil {
		h = &host{}
		h.slot = s.hosts.add(h)
		s.slots.Set(name, h.slot)
		s.hostsByName[name] = h
		s.rank(name, h.slot)
	}

	// Taking the pods out of every counter and putting them back is what keeps
	// counters right when the node changes domain or eligibility.
	pods := slices.Clone(h.pods)
	for _, p := range pods {
		s.lift(p)
	}
	if before != nil {
		s.nodeLabels.Remove(uint32(h.slot), &before.labels)
		s.indexTaints(h, false)
		s.declare(before.capacity, -1)
	}
	h.Node = after
	if after != nil {
		s.nodeLabels.Add(uint32(h.slot), &after.labels)
		s.indexTaints(h, true)
		s.declare(after.capacity, 1)
		h.stock = newStock(after.capacity)
	} else {
		s.slots.Delete(name)
		delete(s.hostsByName, name)
		s.hosts.remove(h.slot)
	}
	s.allNodes.Put(h.slot, after != nil)
	s.lostNodes.Put(h.slot, after != nil && after.Lost())
	s.restock(h)
	for _, t := range s.topologies {
		t.update(h)
	}
	for _, set := range s.nodeSets {
		set.update(h)
	}
	for _, p := range pods {
		s.lower(p)
	}
	s.version++
	s.visits += 8*len(s.topologies) + len(s.nodeSets) + len(s.queue.listening) + 2*visitsPerStep*len(pods)
	s.queue.nodeChanged(h)
}
