package engine

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxDescribedBytes is how much of an id, a name or a selector a Description keeps.
const maxDescribedBytes = 256

// A Description lets an operator find a request. Its text is short and printable, whatever
// the request holds. ID and Summary are the caller's own words, and not for other callers to read.
type Description struct {
	// Call is the name of the RPC, such as Place.
	Call   string
	ID     string
	DryRun bool
	// Summary says what the request is about, as in "3 objects, first pod shop/web-0". It is
	// empty if the request names nothing.
	Summary string
}

// Describe describes the op's request. It needs no lock, and may be called while the op runs.
func (o *Op) Describe() Description { return Describe(o.request) }

// Describe describes any request, valid or not, in a time that does not grow with its size.
func Describe(request proto.Message) Description {
	d := Description{
		Call:    strings.TrimSuffix(string(request.ProtoReflect().Descriptor().Name()), "Request"),
		Summary: summarize(request),
	}
	if r, ok := request.(interface{ GetRequestId() string }); ok {
		d.ID = excerpt(r.GetRequestId())
	}
	if r, ok := request.(interface{ GetDryRun() bool }); ok {
		d.DryRun = r.GetDryRun()
	}
	return d
}

func summarize(request proto.Message) string {
	var parts []string
	switch objects := objectsOf(request); objects.count {
	case 0:
		if r, ok := request.(interface{ GetNamespace() string }); ok && r.GetNamespace() != "" {
			parts = append(parts, "namespace "+excerpt(r.GetNamespace()))
		}
	case 1:
		parts = append(parts, objects.first)
	default:
		parts = append(parts, fmt.Sprintf("%d objects, first %s", objects.count, objects.first))
	}
	if r, ok := request.(interface{ GetNode() string }); ok && r.GetNode() != "" {
		parts = append(parts, "node "+excerpt(r.GetNode()))
	}
	if r, ok := request.(interface{ GetSelector() string }); ok && r.GetSelector() != "" {
		parts = append(parts, "selector "+excerpt(r.GetSelector()))
	}
	return strings.Join(parts, ", ")
}

// An objectTally counts the objects that a request names, and keeps the kind and name of the first.
type objectTally struct {
	count int
	first string
}

// objectsOf takes pods and groups first, since they are what takes time to decide.
func objectsOf(request proto.Message) (t objectTally) {
	switch r := request.(type) {
	case *v1.PlaceRequest:
		tallyObjects(&t, "pod", r.Pods...)
	case *v1.ReleaseRequest:
		tallyObjects(&t, "pod", r.Pods...)
	case *v1.RenewRequest:
		tallyObjects(&t, "pod", r.Pods...)
	case *v1.MovePodsRequest:
		tallyObjects(&t, "pod", r.Moves...)
	case *v1.ReportRequest:
		tallyObjects(&t, "pod", r.Reports...)
	case *v1.SteerRolloutRequest:
		tallyObjects(&t, "group", r.Group)
	case *v1.UpdatePodsRequest:
		if len(r.Updates) > 0 {
			t = objectTally{len(r.Updates), nameObject("pod", r.Updates[0].GetPod())}
		}
	case *v1.ScaleRequest:
		tallyObjects(&t, "group", r.Group)
	case *v1.ExplainRequest:
		tallyObjects(&t, "pod", r.Stored...)
		tallyObjects(&t, "pod", r.Pods...)
		tallyObjects(&t, "group", r.Groups...)
	case manifestRequest:
		tallyObjects(&t, "pod", r.GetPods()...)
		tallyObjects(&t, "group", r.GetGroups()...)
		tallyObjects(&t, "node", r.GetNodes()...)
		tallyObjects(&t, "profile", r.GetProfiles()...)
		tallyObjects(&t, "namespace", r.GetNamespaces()...)
	case *v1.DeleteRequest:
		tallyObjects(&t, "pod", r.Pods...)
		tallyObjects(&t, "group", r.Groups...)
		t.addNames("node", r.Nodes)
		t.addNames("profile", r.Profiles)
		t.addNames("namespace", r.Namespaces)
	case interface{ GetNodes() []string }:
		t.addNames("node", r.GetNodes())
	case *v1.GetPodRequest:
		tallyObjects(&t, "pod", r)
	case *v1.GetGroupRequest:
		tallyObjects(&t, "group", r)
	case *v1.GetNodeRequest:
		tallyObjects(&t, "node", r)
	case *v1.GetProfileRequest:
		tallyObjects(&t, "profile", r)
	case *v1.GetNamespaceRequest:
		tallyObjects(&t, "namespace", r)
	}
	return t
}

// A manifestRequest is an Apply, a Simulate or a Diff.
type manifestRequest interface {
	GetPods() []*v1.Pod
	GetGroups() []*v1.Group
	GetNodes() []*v1.Node
	GetProfiles() []*v1.Profile
	GetNamespaces() []*v1.Namespace
}

type namedObject interface{ GetName() string }

func tallyObjects[O namedObject](t *objectTally, kind string, objects ...O) {
	if t.count == 0 && len(objects) > 0 {
		t.first = nameObject(kind, objects[0])
	}
	t.count += len(objects)
}

func (t *objectTally) addNames(kind string, names []string) {
	if t.count == 0 && len(names) > 0 {
		t.first = kind + " " + excerpt(names[0])
	}
	t.count += len(names)
}

func nameObject(kind string, object namedObject) string {
	if o, ok := object.(interface{ GetNamespace() string }); ok && o.GetNamespace() != "" {
		return kind + " " + excerpt(o.GetNamespace()) + "/" + excerpt(object.GetName())
	}
	return kind + " " + excerpt(object.GetName())
}

func excerpt(text string) string { return prose.Excerpt(text, maxDescribedBytes) }
