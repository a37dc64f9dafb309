package lookup

import (
	"context"
	"fmt"
	"regexp"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/located"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A selector that matches nothing means that what it asks for is not there. That is an answer for
// a command that lists or removes, so it succeeds, with NoteNoMatch. Any other ends with NoMatch,
// because its success would vouch for objects that it never saw: that a rack is drained, or that an
// application keeps its rules.

// NoteNoMatch tells people that a query found nothing. JSON has an empty list to say so.
func NoteNoMatch(ctx context.Context, s *session.Session, q Query) {
	if s.Out.Format == output.JSON {
		return
	}
	if q.Selector == "" || q.Node != "" || q.Pending {
		s.Out.Notef("No %s found%s.", q.Kind.List(), place(s, q))
	} else {
		s.Out.Notef("No %s match %s%s.", q.Kind.List(), q.Selector, place(s, q))
	}
	if (q.Kind == object.Pod || q.Kind == object.Group) && !q.AllNamespaces {
		noteOtherNamespaces(ctx, s, q)
	}
}

// noteOtherNamespaces follows a query that found nothing, and names a namespace where it would.
func noteOtherNamespaces(ctx context.Context, s *session.Session, q Query) {
	const note = "There are some in namespace %s. -A covers every namespace."
	if q.Kind == object.Group {
		request := &v1.ListGroupsRequest{Selector: q.Selector, AllNamespaces: true, Stale: q.Stale, PageSize: 1}
		if r, _ := session.Send(ctx, s, (*client.Client).ListGroups, request, locate.None); len(r.GetGroups()) > 0 {
			s.Out.Notef(note, r.Groups[0].Namespace)
		}
		return
	}
	request := &v1.ListPodsRequest{Selector: q.Selector, AllNamespaces: true, Node: q.Node, Pending: q.Pending, Stale: q.Stale, PageSize: 1}
	if r, _ := session.Send(ctx, s, (*client.Client).ListPods, request, locate.None); len(r.GetPods()) > 0 {
		s.Out.Notef(note, r.Pods[0].Namespace)
	}
}

// bareNames matches a selector that was probably meant as a list of names.
var bareNames = regexp.MustCompile(`^\w[-\w.,]*$`)

// NoMatch ends a command whose flag, and the request field of the same name, selects nothing.
func NoMatch(s *session.Session, flag string, q Query) error {
	f := (&exit.Error{Status: exit.Failed}).Because(exit.NotFound)
	f.AddViolation(flag, located.Text{Text: fmt.Sprintf("--%s: no %s matches %s%s", flag, q.Kind, q.Selector, place(s, q))})
	if bareNames.MatchString(q.Selector) {
		return f.Advise("To select %s by name: --%s '.name in (%s)'", q.Kind.List(), flag, q.Selector)
	}
	return f
}

// AsNoMatch makes a NoMatch of the server's refusal to change the nodes of -l. It returns any other error as it is.
func AsNoMatch(s *session.Session, selector string, err error) error {
	if selector != "" && exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
		return NoMatch(s, "selector", Query{Kind: object.Node, Selector: selector})
	}
	return err
}

// CheckPodsMatch follows an empty answer about the pods of a namespace, or of all if that is "". It
// returns NoMatch if -l matches none, and warns if a namespace that was given alone has none.
func CheckPodsMatch(ctx context.Context, s *session.Session, namespace, selector string, stale bool) error {
	if namespace == "" && selector == "" {
		return nil
	}
	request := &v1.ListPodsRequest{Namespace: namespace, AllNamespaces: namespace == "", Selector: selector, Stale: stale, PageSize: 1}
	for {
		r, err := session.Send(ctx, s, (*client.Client).ListPods, request, locate.None)
		if err != nil || len(r.Pods) > 0 {
			return err
		}
		if request.PageToken = r.NextPageToken; request.PageToken == "" {
			break
		}
	}
	if selector == "" {
		s.Out.Notef("warning: namespace %s has no pods", namespace)
		return nil
	}
	return NoMatch(s, "selector", Query{Kind: object.Pod, Selector: selector, AllNamespaces: namespace == ""})
}

func place(s *session.Session, q Query) string {
	return s.Scope.Phrase(q.AllNamespaces || !q.Kind.Namespaced())
}
