package lookup

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// laterPageSize is that of the pages after the first. Each page costs the cluster a round of Raft,
// so a long list takes large ones. The first has the usual size, which the leader answers ahead of slow calls.
const laterPageSize = 5000

// EachPage calls visit with each page of what the query matches, and at least once. A page is a list
// response without a token. Its pods may share their specs, so visit must not change those. Nor may
// it use the session, which fetches the next page meanwhile.
//
// Each page is a request of its own, so --timeout does not bound the whole list.
func EachPage(ctx context.Context, s *session.Session, q Query, visit func(page proto.Message) error) error {
	namespace := s.Scope.Filter(q.AllNamespaces)
	switch q.Kind {
	case object.Pod:
		request := &v1.ListPodsRequest{Selector: q.Selector, Namespace: namespace, AllNamespaces: q.AllNamespaces, Node: q.Node, Pending: q.Pending, Stale: q.Stale}
		return eachPage(ctx, s, q.Kind, listEncodedPods, request, func(page proto.Message) error {
			if err := decodePods(page.(*v1.ListPodsResponse)); err != nil {
				return err
			}
			return visit(page)
		})
	case object.Task, object.Endpoint:
		request := &v1.ListTasksRequest{Selector: q.Selector, Namespace: namespace, AllNamespaces: q.AllNamespaces, Node: q.Node, Stale: q.Stale}
		return eachPage(ctx, s, q.Kind, (*client.Client).ListTasks, request, func(page proto.Message) error {
			if r := page.(*v1.ListTasksResponse); q.Kind == object.Endpoint {
				r.Tasks = slices.DeleteFunc(r.Tasks, func(t *v1.Task) bool { return !client.IsEndpoint(t) })
			}
			return visit(page)
		})
	case object.Group:
		request := &v1.ListGroupsRequest{Selector: q.Selector, Namespace: namespace, AllNamespaces: q.AllNamespaces, Stale: q.Stale}
		return eachPage(ctx, s, q.Kind, (*client.Client).ListGroups, request, visit)
	case object.Node:
		return eachPage(ctx, s, q.Kind, (*client.Client).ListNodes, &v1.ListNodesRequest{Selector: q.Selector, Stale: q.Stale}, visit)
	case object.Profile:
		return eachPage(ctx, s, q.Kind, (*client.Client).ListProfiles, &v1.ListProfilesRequest{Stale: q.Stale}, visit)
	}
	// Namespaces come as one page, so that the list can start over.
	request := &v1.ListNamespacesRequest{Selector: q.Selector, Stale: q.Stale, WithUnapplied: q.WithUnapplied}
	err := eachPage(ctx, s, q.Kind, session.Paged((*client.Client).AllNamespaces), request, visit)
	if q.WithUnapplied && exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED) { // by an older member
		q.WithUnapplied = false
		return EachPage(ctx, s, q, visit)
	}
	return err
}

type listResponse interface {
	proto.Message
	GetNextPageToken() string
}

func eachPage[Request proto.Message, Page listResponse](
	ctx context.Context, s *session.Session, k object.Kind, list session.Method[Request, Page], request Request, visit func(proto.Message) error,
) error {
	var fetching sync.WaitGroup
	defer fetching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	where, received := locate.Flags(map[string]string{"node": "--node"}), 0
	next, err := session.Call(ctx, s, list, request, where)
	if next.GetNextPageToken() != "" {
		defer s.Out.Progress("")
	}
	for ; err == nil; fetching.Wait() {
		page, token := next, next.GetNextPageToken()
		if token == "" {
			return visit(page)
		}
		set(page, "next_page_token", protoreflect.ValueOfString(""))
		set(request, "page_token", protoreflect.ValueOfString(token))
		set(request, "page_size", protoreflect.ValueOfInt32(laterPageSize))
		fetching.Go(func() { next, err = session.Send(ctx, s, list, request, where) })

		if err := visit(page); err != nil {
			return err
		}
		received += len(object.Listed(page))
		s.Out.Progress("received " + output.Count(received, string(k)))
	}
	return err
}

func set(m proto.Message, field protoreflect.Name, value protoreflect.Value) {
	r := m.ProtoReflect()
	r.Set(r.Descriptor().Fields().ByName(field), value)
}
