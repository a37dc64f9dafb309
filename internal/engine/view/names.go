package view

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// DefaultNamespace is that of a pod or group that names none.
const DefaultNamespace = "default"

// A GroupName identifies a group.
type GroupName struct{ Namespace, Name string }

// NameOfGroup returns a group's name.
func NameOfGroup(g *placement.Group) GroupName { return GroupName{g.Namespace, g.Name} }

// GroupOf returns the name of a pod's group.
func GroupOf(p *placement.Pod) GroupName { return GroupName{p.Namespace, p.Group} }

// Compare orders groups by namespace and name.
func (a GroupName) Compare(b GroupName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// UID returns what tells a pod from others that had its name.
func UID(p *placement.Pod) string { return strconv.FormatUint(p.ID, 10) }

// Ref returns a reference to this very pod.
func Ref(p *placement.Pod) *v1.PodRef {
	return &v1.PodRef{Namespace: p.Namespace, Name: p.Name, Uid: UID(p)}
}

// ShownTo returns a reference, which may be nil, with no name if the audience may not
// read its pod.
func ShownTo(audience explain.Audience, ref *v1.PodRef) *v1.PodRef {
	if ref == nil || audience.Sees(ref.GetNamespace()) {
		return ref
	}
	return &v1.PodRef{}
}

// Qualified names a pod as briefly as is unambiguous.
func Qualified(namespace, name string) string {
	if namespace == DefaultNamespace {
		return name
	}
	return namespace + "/" + name
}

// Name is Qualified for a reason, which must not name a pod that its audience may not read.
func Name(e explain.Explainer, p *placement.Pod) string {
	return NameFor(e.Audience, p.Namespace, p.Name)
}

// NameFor is Name for a pod that may be gone.
func NameFor(audience explain.Audience, namespace, name string) string {
	if !audience.Sees(namespace) {
		return explain.HiddenPod
	}
	return Qualified(namespace, name)
}

// Plural reads like "1 pod" or "2 pods".
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// ListSome reads like "a, b, c, ...".
func ListSome(names []string) string { return prose.ListSome(names, 3) }
