// Package object names, orders and classifies the API's objects as schedctl's user sees them.
//
// Nothing here prints, connects or reads a flag.
package object

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Kind is a sort of object, spelled in the singular.
type Kind string

// The kinds, as arguments spell them.
const (
	Node      Kind = "node"
	Pod       Kind = "pod"
	Group     Kind = "group"
	Profile   Kind = "profile"
	Namespace Kind = "namespace"

	// These can only be listed.
	Task     Kind = "task"
	Endpoint Kind = "endpoint"
)

// The lists of a request, by their JSON names.
const (
	Namespaces = "namespaces"
	Profiles   = "profiles"
	Nodes      = "nodes"
	Groups     = "groups"
	Pods       = "pods"
)

// Lists are the plurals of the kinds that manifests have, in the order in which help offers them.
var Lists = []string{Nodes, Pods, Groups, Profiles, Namespaces}

// List returns the plural, which is also the name of the kind's list in requests.
func (k Kind) List() string { return string(k) + "s" }

// Namespaced reports whether objects of the kind live in a namespace.
func (k Kind) Namespaced() bool { return k == Pod || k == Group || k == Task || k == Endpoint }

// An Object is a node, pod, group, profile or namespace.
type Object interface {
	proto.Message
	GetName() string
}

// A Namespaced object is a pod or a group, or something about one, such as a move.
type Namespaced interface {
	Object
	GetNamespace() string
}

// A Key identifies a pod or a group.
type Key struct{ Namespace, Name string }

// NewKey takes an empty namespace for the default one, as the server does.
func NewKey(namespace, name string) Key { return Key{cmp.Or(namespace, DefaultNamespace), name} }

// KeyOf returns the key of the pod or group that o is, or is about.
func KeyOf(o Namespaced) Key { return NewKey(o.GetNamespace(), o.GetName()) }

// Map returns f of each item.
func Map[From, To any](items []From, f func(From) To) []To {
	mapped := make([]To, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

// Messages converts the type of a slice.
func Messages[O Object](objects []O) []proto.Message {
	return Map(objects, func(o O) proto.Message { return o })
}

// RefTo refers to this very pod, and to no later one of its name.
func RefTo(pod *v1.Pod) *v1.PodRef {
	return &v1.PodRef{Namespace: pod.Namespace, Name: pod.Name, Uid: pod.GetStatus().GetUid()}
}

// IsHidden reports whether ref stands for a pod that the caller may not read.
func IsHidden(ref *v1.PodRef) bool { return ref != nil && ref.Name == "" }

// IsPending reports whether the pod has no node.
func IsPending(pod *v1.Pod) bool { return pod.GetStatus().GetNode() == "" }

// IsWorking reports whether the scheduler has steps left to take for the group.
func IsWorking(g *v1.Group) bool { return g.GetStatus().GetWorking() }

// AwaitsReadiness reports whether a group's rollout goes on by itself as its tasks stop and become ready.
func AwaitsReadiness(s *v1.GroupStatus) bool {
	moving := s.GetOutdated() == 0 || s.GetRestarting() > 0 || s.GetReady() < s.GetPlaced() || s.GetWaitsForBudget()
	return s.GetRolling() && !s.GetStalled() && !s.GetPaused() && moving
}

// NeedsRoom reports whether the scheduler would do more for a group if it had room.
func NeedsRoom(s *v1.GroupStatus) bool {
	return s.GetPending() > 0 || s.GetOutdated() > 0 && !AwaitsReadiness(s) && !s.GetStalled() && !s.GetPaused()
}

// FallsShort reports whether a group has pods that are pending, lost or violating, or outdated
// for another reason than that they wait for their turn.
func FallsShort(s *v1.GroupStatus) bool {
	return s.GetPending()+s.GetLost()+s.GetViolating() > 0 || s.GetStalled() || s.GetOutdated() > 0 && !AwaitsReadiness(s)
}

// StateName spells a task's state as the user types it.
func StateName(state v1.Task_State) string {
	return strings.ToLower(strings.TrimPrefix(state.String(), "STATE_"))
}

// WhyNotStarted returns the reason of a placed pod whose run no agent has picked up, or "". Only a read gives it.
func WhyNotStarted(s *v1.PodStatus) string {
	if s.GetNode() == "" || s.GetLeaving() {
		return ""
	}
	return s.GetReason()
}
