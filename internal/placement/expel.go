package placement

import (
	"maps"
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

// Deselects reports whether a stored pod is to leave its node because its group has strict
// nodes. A node that the group's present spec selects will do, since the pod is about to
// be updated.
func (s *State) Deselects(p *Pod) bool {
	if !s.Unselected(p) {
		return false
	}
	g := s.Group(p.Namespace, p.Group)
	if !g.Object.GetStrictNodes() || p.host.Object.GetCordoned() {
		return false
	}
	next := s.NewPod(g, p.Name)
	next.Spec = g.Spec.For(p.Name, p.Spec.Own())
	present := s.bindingOf(s.templateOf(&next)).nodes
	return present != nil && !present.admits(p.host.Node)
}

// noteSelection follows a group's pod taking effect on its node.
func (s *State) noteSelection(p *Pod) {
	if nodes := s.bindingOf(p.template).nodes; nodes != nil && !nodes.admits(p.host.Node) {
		s.unselected[p] = struct{}{}
	}
}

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
	strays := slices.DeleteFunc(slices.Collect(maps.Keys(s.unselected)), func(p *Pod) bool {
		return !s.Group(p.Namespace, p.Group).Object.GetStrictNodes()
	})
	// Judging a pod may make a template, and those are numbered in the order made.
	slices.SortFunc(strays, ComparePods)
	pods = append(pods, slices.DeleteFunc(strays, func(p *Pod) bool { return !s.Deselects(p) })...)
	slices.SortFunc(pods, ComparePods)
	return slices.Compact(pods)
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

// anyStickyBelow reports whether the pod's namespace has a sticky group of lower priority.
// Other namespaces are not its owner's to know of.
func (s *State) anyStickyBelow(p *Pod) bool {
	for g := range s.Groups(p.Namespace, "") {
		if s.visits++; g.Namespace != p.Namespace {
			break
		} else if g.Object.GetSticky() && g.Spec.Priority() < p.Spec.Priority() {
			return true
		}
	}
	return false
}
