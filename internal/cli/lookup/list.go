// Package lookup reads objects from a cluster: by query, by name, and for the shell's completion.
//
// It takes as many requests as the input needs, so a result need not be of one revision.
package lookup

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Query asks for the objects of one kind.
type Query struct {
	Kind          object.Kind
	Selector      string
	AllNamespaces bool
	Node          string
	Pending       bool
	Stale         bool
	// WithUnapplied asks also for the namespaces that only have pods.
	WithUnapplied bool
}

// A Listing is the answer to a query: the API's list response, and its objects.
type Listing struct {
	Response proto.Message
	Objects  []object.Object
}

// List returns all that the query matches. What need not hold it all should use EachPage.
func List(ctx context.Context, s *session.Session, q Query) (Listing, error) {
	all, err := joinPages[proto.Message](ctx, s, q)
	if err != nil {
		return Listing{}, err
	}
	return Listing{all, object.Listed(all)}, nil
}

// Pods is List for pods.
func Pods(ctx context.Context, s *session.Session, q Query) (*v1.ListPodsResponse, error) {
	q.Kind = object.Pod
	return joinPages[*v1.ListPodsResponse](ctx, s, q)
}

// Tasks is List for a query of tasks or of endpoints.
func Tasks(ctx context.Context, s *session.Session, q Query) (*v1.ListTasksResponse, error) {
	return joinPages[*v1.ListTasksResponse](ctx, s, q)
}

func joinPages[Response proto.Message](ctx context.Context, s *session.Session, q Query) (none Response, _ error) {
	var all proto.Message
	err := EachPage(ctx, s, q, func(page proto.Message) error {
		all = object.Join(all, page)
		return nil
	})
	if err != nil {
		return none, err
	}
	return all.(Response), nil
}

// Get gets one object of the query's kind, as a list of one.
func Get(ctx context.Context, s *session.Session, q Query, name string) (Listing, error) {
	where := locate.Flags(map[string]string{"name": "name"})
	switch q.Kind {
	case object.Pod:
		ref := s.Scope.PodRef(name)
		r, err := session.Call(ctx, s, (*client.Client).GetPod, &v1.GetPodRequest{Namespace: ref.Namespace, Name: ref.Name, Stale: q.Stale}, where)
		list := &v1.ListPodsResponse{Pods: []*v1.Pod{r.GetPod()}, Revision: r.GetRevision()}
		return newListing(list, list.Pods, err)
	case object.Group:
		ref := s.Scope.GroupRef(name)
		r, err := session.Call(ctx, s, (*client.Client).GetGroup, &v1.GetGroupRequest{Namespace: ref.Namespace, Name: ref.Name, Stale: q.Stale}, where)
		list := &v1.ListGroupsResponse{Groups: []*v1.Group{r.GetGroup()}, Revision: r.GetRevision()}
		return newListing(list, list.Groups, err)
	case object.Node:
		r, err := session.Call(ctx, s, (*client.Client).GetNode, &v1.GetNodeRequest{Name: name, Stale: q.Stale}, where)
		list := &v1.ListNodesResponse{Nodes: []*v1.Node{r.GetNode()}, Revision: r.GetRevision()}
		return newListing(list, list.Nodes, err)
	case object.Profile:
		r, err := session.Call(ctx, s, (*client.Client).GetProfile, &v1.GetProfileRequest{Name: name, Stale: q.Stale}, where)
		list := &v1.ListProfilesResponse{Profiles: []*v1.Profile{r.GetProfile()}, Revision: r.GetRevision()}
		return newListing(list, list.Profiles, err)
	}
	r, err := session.Call(ctx, s, (*client.Client).GetNamespace, &v1.GetNamespaceRequest{Name: name, Stale: q.Stale}, where)
	list := &v1.ListNamespacesResponse{Namespaces: []*v1.Namespace{r.GetNamespace()}, Revision: r.GetRevision()}
	return newListing(list, list.Namespaces, err)
}

func newListing[O object.Object](response proto.Message, objects []O, err error) (Listing, error) {
	if err != nil {
		return Listing{}, err
	}
	return Listing{response, object.Map(objects, func(o O) object.Object { return o })}, nil
}
