package engine

import (
	"cmp"
	"strconv"

	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Responses share specs, labels and the like with the state. Those never
// change, so a response can be encoded after the state's lock is released.

func uid(p *placement.Pod) string { return strconv.FormatUint(p.ID, 10) }

func podView(s *placement.State, p *placement.Pod) *v1.Pod {
	view := storedPodView(p)
	if p.Node == "" {
		view.Status.Reason = s.Reason(p)
	} else if n := s.Node(p.Node); n != nil {
		view.Status.NodeLost = n.Lost()
	}
	return view
}

// podView is one of many, whose reasons must not take too long.
func (a allowance) podView(p *placement.Pod) *v1.Pod {
	if p.Node != "" || !a.past(maxWordingToil) {
		return podView(a.state, p)
	}
	view := storedPodView(p)
	view.Status.Reason = "too many different pods wait to give each its reason here; ask about this one alone"
	return view
}

// storedPodView needs no state, and so has no reason.
func storedPodView(p *placement.Pod) *v1.Pod {
	return podMessage(p, &v1.PodStatus{
		Node: p.Node, Group: p.Group, Uid: uid(p), Revision: p.Revision, EvictedFor: p.Eviction.GetEvictedFor(),
	})
}

func podMessage(p *placement.Pod, status *v1.PodStatus) *v1.Pod {
	m := &v1.Pod{Namespace: p.Namespace, Name: p.Name, Spec: p.Spec.Object, Node: p.Pin, Group: p.Group, Status: status}
	if p.Adopted {
		m.Node, m.Adopt = cmp.Or(p.Pin, p.Node), true
	}
	return m
}

func nodeView(s *placement.State, n *placement.Node) *v1.Node {
	view := withoutStatus(n.Object)
	view.Status = s.NodeStatus(n)
	return view
}

// withoutStatus returns a shallow copy of a node, with a cordon only if it is set.
func withoutStatus(n *v1.Node) *v1.Node {
	plain := &v1.Node{
		Name: n.GetName(), Labels: n.GetLabels(), Annotations: n.GetAnnotations(),
		Capacity: n.GetCapacity(), Taints: n.GetTaints(), Ttl: n.GetTtl(),
	}
	setCordon(plain, n.GetCordoned())
	return plain
}

// editable returns a shallow copy of a stored node's message.
func editable(n *placement.Node) *v1.Node {
	object := withoutStatus(n.Object)
	setLost(object, n.Lost())
	return object
}

func setLost(n *v1.Node, lost bool) {
	if n.Status = nil; lost {
		n.Status = &v1.NodeStatus{Lost: true}
	}
}

func setCordon(n *v1.Node, cordoned bool) {
	if n.Cordoned = nil; cordoned {
		n.Cordoned = &cordoned
	}
}

// The kinds of object, as manifests spell them.
const (
	kindNamespace = "Namespace"
	kindProfile   = "Profile"
	kindNode      = "Node"
	kindGroup     = "Group"
	kindPod       = "Pod"
)

func putChange(kind, name string, existed, same bool) *v1.Change {
	change := &v1.Change{Kind: kind, Name: name, Action: v1.Change_ACTION_CREATED}
	if same {
		change.Action = v1.Change_ACTION_UNCHANGED
	} else if existed {
		change.Action = v1.Change_ACTION_UPDATED
	}
	return change
}

func deleteChange(kind, namespace, name string, existed bool) *v1.Change {
	change := &v1.Change{Kind: kind, Namespace: namespace, Name: name, Action: v1.Change_ACTION_UNCHANGED}
	if existed {
		change.Action = v1.Change_ACTION_DELETED
	}
	return change
}
