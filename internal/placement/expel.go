package placement

import (
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/bitset"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Expels reports whether the node is lost, or has a NoExecute taint that the pod does
// not tolerate, or no longer does.
func (n *Node) Expels(p *Pod) bool {
	return n.Lost() || slices.ContainsFunc(n.taints, func(t taint) bool {
		return t.effect == v1.Taint_NoExecute && !p.tolerates(t)
	})
}

// HasNoExecute reports whether the node has a taint with that effect.
func (n *Node) HasNoExecute() bool {
	return slices.ContainsFunc(n.taints, func(t taint) bool { return t.effect == v1.Taint_NoExecute })
}

// Stay returns how long the node's taints let a pod with the spec stay, or 0 if it is
// not for a limited time.
func (n *Node) Stay(spec *Spec) (shortest time.Duration) {
	for _, t := range n.taints {
		if d := t.tolerationIn(spec.Object.GetTolerations()).GetDuration().AsDuration(); d > 0 && (shortest == 0 || d < shortest) {
			shortest = d
		}
	}
	return shortest
}

// Deselects reports whether a pod's group has strict nodes, and the node that the pod
// names does not match the `nodes` of its spec.
func (s *State) Deselects(p *Pod) bool {
	if s.strictGroups == 0 || !s.Group(p.Namespace, p.Group).strict() {
		return false
	}
	n, nodes := s.Node(p.Node), s.bindingOf(s.templateOf(p)).nodes
	return n != nil && nodes != nil && !nodes.admits(n)
}

func (g *Group) strict() bool { return g != nil && g.Object.GetStrictNodes() }

// Expelled returns the pods of groups that their nodes expel or deselect, by namespace
// and name.
func (s *State) Expelled() []*Pod {
	var pods []*Pod
	for slot := range s.expellingNodes().All() {
		h := s.hosts.items[slot]
		for _, p := range h.pods {
			if p.Group != "" && h.Expels(p) {
				pods = append(pods, p)
			}
		}
	}
	if s.strictGroups > 0 {
		for g := range s.Groups("", "") {
			if g.strict() {
				pods = s.appendDeselected(pods, g)
			}
		}
	}
	slices.SortFunc(pods, ComparePods)
	return slices.Compact(pods)
}

func (s *State) appendDeselected(pods []*Pod, g *Group) []*Pod {
	for _, alike := range s.Members(g).Placed {
		if len(alike) == 0 {
			continue
		}
		if filter := s.bindingOf(alike[0].template).nodes; filter != nil {
			selected := s.nodeSet(filter).nodes
			s.visits += len(alike)
			for _, p := range alike {
				if !selected.Has(int(p.slot)) {
					pods = append(pods, p)
				}
			}
		}
	}
	return pods
}

// expellingNodes returns those that are lost or have a NoExecute taint.
func (s *State) expellingNodes() bitset.Set {
	harmless := without(s.allNodes, s.lostNodes)
	for _, t := range s.taints {
		if t.effect == v1.Taint_NoExecute {
			harmless.Subtract(t.nodes)
		}
	}
	return without(s.allNodes, harmless)
}

// HoldsData reports whether a pod is sticky, or one of a pair that is being copied.
func (s *State) HoldsData(p *Pod) bool {
	if p.Group != "" {
		return s.Group(p.Namespace, p.Group).Object.GetSticky()
	}
	return s.Counterpart(p) != nil
}

// Returning returns the pods of groups that wait for one of some nodes, because their
// data is there, by namespace and name.
func (s *State) Returning(to func(node string) bool) (pods []*Pod) {
	for p := range s.returning {
		if to(p.Pin) {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, ComparePods)
	return pods
}
