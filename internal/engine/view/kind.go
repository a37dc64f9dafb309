package view

import "github.com/schedd-project/schedd/internal/placement"

// The kinds of object, as manifests spell them.
const (
	KindNamespace = "Namespace"
	KindProfile   = "Profile"
	KindNode      = "Node"
	KindGroup     = "Group"
	KindPod       = "Pod"
)

// KindOf returns one of them, or "" for an object that no manifest has.
func KindOf(o placement.Object) string {
	switch o.(type) {
	case *placement.Namespace:
		return KindNamespace
	case *placement.Profile:
		return KindProfile
	case *placement.Node:
		return KindNode
	case *placement.Group:
		return KindGroup
	case *placement.Pod:
		return KindPod
	}
	return ""
}
