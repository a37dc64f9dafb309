package engine

import (
	"cmp"
	"strconv"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Responses share specs, labels and the like with the state. Those never
// change, so a response can be encoded after the state's lock is released.

func uid(p *placement.Pod) string { return strconv.FormatUint(p.ID, 10) }

func podView(e explain.Explainer, p *placement.Pod) *v1.Pod {
	s := e.State
	view := storedPodView(p, e.Audience)
	if p.Node == "" {
		view.Status.Reason = e.Reason(p)
	} else if n := s.Node(p.Node); n != nil {
		view.Status.NodeLost = n.Lost()
	}
	if old := s.Pods.Replaced(p); old != nil {
		view.Status.Replaces, view.Status.Keep = shownTo(e.Audience, refTo(old)), p.Replaces.GetKeep()
	}
	return view
}

// shownTo returns a reference, which may be nil, with no name if the audience may not
// read its pod.
func shownTo(audience explain.Audience, ref *v1.PodRef) *v1.PodRef {
	if ref == nil || audience.Sees(ref.GetNamespace()) {
		return ref
	}
	return &v1.PodRef{}
}

// nameOfPod is for reasons.
func nameOfPod(e explain.Explainer, p *placement.Pod) string {
	return nameFor(e.Audience, p.Namespace, p.Name)
}

func nameFor(audience explain.Audience, namespace, name string) string {
	if !audience.Sees(namespace) {
		return explain.HiddenPod
	}
	return qualified(namespace, name)
}

// podView is one of many, whose reasons must not take too long.
func (a allowance) podView(e explain.Explainer, p *placement.Pod) *v1.Pod {
	if p.Node != "" || !a.past(maxWordingToil) {
		return podView(e, p)
	}
	view := storedPodView(p, e.Audience)
	view.Status.Reason = "too many different pods wait to give each its reason here; ask about this one alone"
	return view
}

// storedPodView needs no state, and so has no reason.
func storedPodView(p *placement.Pod, audience explain.Audience) *v1.Pod {
	return podMessage(p, &v1.PodStatus{
		Node: p.Node, Group: p.Group, Uid: uid(p), Revision: p.Revision, EvictedFor: shownTo(audience, p.Eviction.GetEvictedFor()),
	})
}

func podMessage(p *placement.Pod, status *v1.PodStatus) *v1.Pod {
	m := &v1.Pod{Namespace: p.Namespace, Name: p.Name, Spec: p.Spec.Object, Node: p.Pin, Group: p.Group, Own: p.Spec.Own().Message(), Status: status}
	if p.Adopted {
		m.Node, m.Adopt = cmp.Or(p.Pin, p.Node), true
	}
	return m
}

func nodeView(s *placement.State, n *placement.Node) *v1.Node {
	view := withoutStatus(n.Object)
	view.Status = s.Nodes.Status(n)
	return view
}

// profileView has no status for the built-in profile, which has no revision.
func profileView(p *placement.Profile) *v1.Profile {
	view := shallow.Copy(p.Object)
	if !p.Builtin() {
		view.Status = &v1.ProfileStatus{Revision: p.Revision}
	}
	return view
}

func namespaceView(n *placement.Namespace) *v1.Namespace {
	view := shallow.Copy(n.Object)
	view.Status = &v1.NamespaceStatus{Revision: n.Revision}
	return view
}

// withoutStatus returns a shallow copy of a node, with a cordon only if it is set.
func withoutStatus(n *v1.Node) *v1.Node {
	plain := shallow.Copy(n)
	plain.Status = nil
	setCordon(plain, n.GetCordoned() || n.GetDeclaredCordon())
	plain.DeclaredCordon = n.GetDeclaredCordon()
	return plain
}

// editable returns a shallow copy of a stored node's message.
func editable(n *placement.Node) *v1.Node {
	object := withoutStatus(n.Object)
	object.Status = n.Object.GetStatus()
	return object
}

// setStatus gives a node all of its status that is stored, or none if that is empty.
func setStatus(n *v1.Node, lost bool, operatorLabels, operatorTaints []string) {
	if n.Status = nil; lost || len(operatorLabels)+len(operatorTaints) > 0 {
		n.Status = &v1.NodeStatus{Lost: lost, OperatorLabels: operatorLabels, OperatorTaints: operatorTaints}
	}
}

// setCordon sets or lifts a cordon as an operator does.
func setCordon(n *v1.Node, cordoned bool) {
	if n.Cordoned, n.DeclaredCordon = nil, false; cordoned {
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
