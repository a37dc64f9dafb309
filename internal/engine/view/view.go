// Package view turns stored objects into the API's messages, names and warnings.
//
// It changes no state. A message shares specs, labels and the like with the state. Those
// never change, so the message can be encoded after the state's lock is released, and its
// user must not write to them either. What takes an Explainer names no pod that its
// audience may not read.
package view

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Pod shows a pod with its whole status.
func Pod(e explain.Explainer, p *placement.Pod) *v1.Pod {
	s := e.State
	shown := StoredPod(p, e.Audience)
	if p.Node == "" {
		shown.Status.Reason, shown.Status.Queue = e.Reason(p), Held(s, p)
	} else if n := s.Node(p.Node); n != nil {
		shown.Status.NodeLost = n.Lost()
	}
	if old := s.Pods.Replaced(p); old != nil {
		shown.Status.Replaces, shown.Status.Keep = ShownTo(e.Audience, Ref(old)), p.Replaces.GetKeep()
	}
	return shown
}

// StoredPod shows what is stored of a pod. It needs no state, and so has no reason.
func StoredPod(p *placement.Pod, audience explain.Audience) *v1.Pod {
	return PodMessage(p, &v1.PodStatus{
		Node: p.Node, Group: p.Group, Uid: UID(p), Revision: p.Revision, EvictedFor: ShownTo(audience, p.Eviction.GetEvictedFor()),
		Generation: uint64(p.PresentGeneration()), CreateTime: second(p.Created), PlaceTime: second(p.Placed), Leaving: p.Move != nil,
		EndTime: EndTime(p), ApplySet: p.ApplySet.String(),
	})
}

// PodMessage shows a pod with a given status.
func PodMessage(p *placement.Pod, status *v1.PodStatus) *v1.Pod {
	m := &v1.Pod{Namespace: p.Namespace, Name: p.Name, Spec: p.Spec.Object, Node: p.Pin, Group: p.Group, Own: p.Spec.Own().Message(), Status: status}
	if p.Adopted {
		m.Node, m.Adopt = cmp.Or(p.Pin, p.Node), true
	}
	return m
}

// Move shows a pod going from its node to another, or to none.
func Move(p *placement.Pod, to, reason string) *v1.Move {
	return &v1.Move{Namespace: p.Namespace, Name: p.Name, Uid: UID(p), From: p.Node, To: to, Reason: reason}
}

// WithAim gives a move the purpose of another, and returns it.
func WithAim(m, aim *v1.Move) *v1.Move {
	m.MovedFor, m.EmptiesNode, m.EvensOut = aim.GetMovedFor(), aim.GetEmptiesNode(), aim.GetEvensOut()
	return m
}

// StoredGroup shows what is stored of a group. It needs no state, and so has no counts.
func StoredGroup(g *placement.Group) *v1.Group {
	shown := GroupSettings(g.Object)
	shown.Spec, shown.Status = g.Spec.Object, &v1.GroupStatus{
		Revision: g.EditRevision(), Deleting: g.Deleting, Version: g.Version(), Succeeded: g.Progress.GetSucceeded(),
		Rolling: g.Progress.GetRolling(), Stalled: g.Progress.GetStalled(), Paused: g.Progress.GetPaused(), RolledBackFrom: g.Progress.GetRolledBackFrom(),
		ApplySet: g.ApplySet.String(), CreateTime: second(g.Progress.GetCreated()),
	}
	return shown
}

// GroupSettings returns a shallow copy of what is stored of a group beside its spec.
func GroupSettings(g *v1.Group) *v1.Group {
	settings := shallow.Copy(g)
	settings.Namespace, settings.Spec, settings.Status, settings.KeepReplicas = cmp.Or(g.GetNamespace(), DefaultNamespace), nil, nil, false
	return settings
}

// Profile shows a profile. The built-in one has no revision, and so no status.
func Profile(p *placement.Profile) *v1.Profile {
	shown := shallow.Copy(p.Object)
	if !p.Builtin() {
		shown.Status = &v1.ProfileStatus{Revision: p.Revision, ApplySet: p.ApplySet.String()}
	}
	return shown
}

// Node shows a node with its whole status.
func Node(s *placement.State, n *placement.Node) *v1.Node {
	shown := NodeSettings(n.Object)
	shown.Status = s.Nodes.Status(n)
	shown.Status.CreateTime = second(n.Created)
	return shown
}

// StoredNode shows what is stored of a node. It needs no state, and so has no counts.
func StoredNode(n *placement.Node) *v1.Node {
	shown := NodeSettings(n.Object)
	shown.Status = &v1.NodeStatus{Lost: n.Lost(), Revision: n.Revision, ApplySet: n.ApplySet.String(), CreateTime: second(n.Created)}
	return shown
}

// NodeSettings returns a shallow copy of a node with no status, and with a cordon only if it is set.
func NodeSettings(n *v1.Node) *v1.Node {
	plain := shallow.Copy(n)
	plain.Status = nil
	SetCordon(plain, n.GetCordoned() || n.GetDeclaredCordon())
	plain.DeclaredCordon = n.GetDeclaredCordon()
	return plain
}

// EditableNode returns a shallow copy of a stored node's message, from which to make its next version.
func EditableNode(n *placement.Node) *v1.Node {
	object := NodeSettings(n.Object)
	object.Status = n.Object.GetStatus()
	return object
}

// SetNodeStatus gives a node all of its status that is stored, or none if that is empty.
func SetNodeStatus(n *v1.Node, lost bool, operatorLabels, operatorTaints []string) {
	if n.Status = nil; lost || len(operatorLabels)+len(operatorTaints) > 0 {
		n.Status = &v1.NodeStatus{Lost: lost, OperatorLabels: operatorLabels, OperatorTaints: operatorTaints}
	}
}

// SetCordon sets or lifts a cordon as an operator does.
func SetCordon(n *v1.Node, cordoned bool) {
	if n.Cordoned, n.DeclaredCordon = nil, false; cordoned {
		n.Cordoned = &cordoned
	}
}

// A PodChange is one pod as it was before some changes and as it is after. Either may be nil.
type PodChange struct{ Before, After *placement.Pod }

func (c PodChange) pod() *placement.Pod { return cmp.Or(c.After, c.Before) }

// Arrived reports whether the pod has a node that it did not start on.
func (c PodChange) Arrived() bool {
	return c.After != nil && c.After.Node != "" && (c.Before == nil || c.Before.Node != c.After.Node)
}

// PodChanges sums up what some changes did to each pod, by namespace and name.
func PodChanges(changes []placement.Change) (pods []PodChange) {
	index := map[uint64]int{}
	for _, c := range changes {
		p, ok := c.Subject().(*placement.Pod)
		if !ok {
			continue
		}
		if _, seen := index[p.ID]; !seen {
			before, _ := c.Before.(*placement.Pod)
			index[p.ID], pods = len(pods), append(pods, PodChange{Before: before})
		}
		pods[index[p.ID]].After, _ = c.After.(*placement.Pod)
	}
	pods = slices.DeleteFunc(pods, func(c PodChange) bool { return c.pod() == nil })
	slices.SortStableFunc(pods, func(a, b PodChange) int { return placement.ComparePods(a.pod(), b.pod()) })
	return pods
}
