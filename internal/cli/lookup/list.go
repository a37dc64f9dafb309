// Package lookup reads objects from a cluster: by query, by name, and for the shell's completion.
//
// It takes as many requests as the input needs, so a result need not be of one revision.
package lookup

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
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

// List returns all that the query matches.
func List(ctx context.Context, s *session.Session, q Query) (Listing, error) {
	switch q.Kind {
	case object.Pod:
		r, err := Pods(ctx, s, q)
		return newListing(r, r.GetPods(), err)
	case object.Task, object.Endpoint:
		r, err := Tasks(ctx, s, q)
		return newListing(r, r.GetTasks(), err)
	case object.Group:
		request := &v1.ListGroupsRequest{Selector: q.Selector, Namespace: s.Scope.Filter(q.AllNamespaces), AllNamespaces: q.AllNamespaces, Stale: q.Stale}
		r, err := session.Call(ctx, s, session.Paged((*client.Client).AllGroups), request, locate.None)
		return newListing(r, r.GetGroups(), err)
	case object.Node:
		r, err := session.Call(ctx, s, session.Paged((*client.Client).AllNodes), &v1.ListNodesRequest{Selector: q.Selector, Stale: q.Stale}, locate.None)
		return newListing(r, r.GetNodes(), err)
	case object.Profile:
		r, err := session.Call(ctx, s, session.Paged((*client.Client).AllProfiles), &v1.ListProfilesRequest{Stale: q.Stale}, locate.None)
		return newListing(r, r.GetProfiles(), err)
	}
	request := &v1.ListNamespacesRequest{Selector: q.Selector, Stale: q.Stale, WithUnapplied: q.WithUnapplied}
	r, err := session.Call(ctx, s, session.Paged((*client.Client).AllNamespaces), request, locate.None)
	if q.WithUnapplied && exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED) { // by an older member
		q.WithUnapplied = false
		return List(ctx, s, q)
	}
	return newListing(r, r.GetNamespaces(), err)
}

// Pods is List for pods, of which there may be enough to show progress.
func Pods(ctx context.Context, s *session.Session, q Query) (*v1.ListPodsResponse, error) {
	request := &v1.ListPodsRequest{Selector: q.Selector, AllNamespaces: q.AllNamespaces, Node: q.Node, Pending: q.Pending, Stale: q.Stale}
	request.Namespace = s.Scope.Filter(q.AllNamespaces)
	// Each page is a request of its own, so --timeout does not bound the whole list.
	defer s.Out.Progress("")
	var all *v1.ListPodsResponse
	for {
		page, err := session.Call(ctx, s, (*client.Client).ListPods, request, locate.Flags(map[string]string{"node": "--node"}))
		if err != nil {
			return nil, err
		}
		if all == nil {
			all = page
		} else {
			all.Pods, all.NextPageToken = append(all.Pods, page.Pods...), page.NextPageToken
		}
		if page.NextPageToken == "" {
			return all, nil
		}
		s.Out.Progress("received " + output.Count(len(all.Pods), "pod"))
		request.PageToken = page.NextPageToken
	}
}

// Tasks is List for tasks, or for those of them that are endpoints.
func Tasks(ctx context.Context, s *session.Session, q Query) (*v1.ListTasksResponse, error) {
	request := &v1.ListTasksRequest{Selector: q.Selector, Namespace: s.Scope.Filter(q.AllNamespaces), AllNamespaces: q.AllNamespaces, Node: q.Node, Stale: q.Stale}
	r, err := session.Call(ctx, s, session.Paged((*client.Client).AllTasks), request, locate.Flags(map[string]string{"node": "--node"}))
	if err == nil && q.Kind == object.Endpoint {
		r.Tasks = slices.DeleteFunc(r.Tasks, func(t *v1.Task) bool { return !client.IsEndpoint(t) })
	}
	return r, err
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
