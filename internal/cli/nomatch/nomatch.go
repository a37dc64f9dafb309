// Package nomatch says what it means that a selector matches nothing: what it asks for is not there.
//
// That is an answer for a command that lists or removes, so it succeeds, with a [Note]. Any
// other command ends with an [Error], because its success would vouch for objects that it never
// saw: that a rack is drained, or that an application keeps its rules.
package nomatch

import (
	"context"
	"fmt"
	"regexp"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/hint"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Note tells people that a query found nothing. JSON has an empty list to say so.
func Note(ctx context.Context, s *session.Session, q lookup.Query) {
	if s.Out.Format == output.JSON {
		return
	}
	if q.Selector == "" || q.Node != "" || q.Pending {
		s.Out.Notef("No %s found%s.", q.Kind.List(), place(s, q))
	} else {
		s.Out.Notef("No %s match %s%s.", q.Kind.List(), q.Selector, place(s, q))
	}
	if (q.Kind == object.Pod || q.Kind == object.Group) && !q.AllNamespaces {
		hint.NoteOtherNamespaces(ctx, s, q)
	}
}

// bareNames matches a selector that was probably meant as a list of names.
var bareNames = regexp.MustCompile(`^\w[-\w.,]*$`)

// Error ends a command whose flag, and the request field of the same name, selects nothing.
func Error(s *session.Session, flag string, q lookup.Query) error {
	f := (&exit.Error{Status: exit.Failed}).Because(exit.NotFound)
	f.AddViolation(flag, fmt.Sprintf("--%s: no %s matches %s%s", flag, q.Kind, q.Selector, place(s, q)))
	if bareNames.MatchString(q.Selector) {
		return f.Advise("To select %s by name: --%s '.name in (%s)'", q.Kind.List(), flag, q.Selector)
	}
	return f
}

// OfNodes makes an Error of the server's refusal to change the nodes of -l. It returns any other error as it is.
func OfNodes(s *session.Session, selector string, err error) error {
	if selector != "" && exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
		return Error(s, "selector", lookup.Query{Kind: object.Node, Selector: selector})
	}
	return err
}

// CheckPods follows an empty answer about the pods of a namespace, or of all if that is "". It
// returns an Error if -l matches none, and warns if a namespace that was given alone has none.
func CheckPods(ctx context.Context, s *session.Session, namespace, selector string, stale bool) error {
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
	return Error(s, "selector", lookup.Query{Kind: object.Pod, Selector: selector, AllNamespaces: namespace == ""})
}

func place(s *session.Session, q lookup.Query) string {
	return s.Scope.Phrase(q.AllNamespaces || !q.Kind.Namespaced())
}
