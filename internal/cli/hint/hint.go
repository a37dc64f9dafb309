// Package hint says what the user may have meant by a name that matched nothing.
//
// A hint costs requests, and is a courtesy: one that cannot be looked up is left out, and
// none changes the exit status.
package hint

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// MaxNames is how many of a command's names get a hint.
const MaxNames = 3

const hintExamples = 3

// ForMissing says what may have been meant by names, which are arguments that named
// no pod or no group.
func ForMissing(ctx context.Context, s *session.Session, k object.Kind, names ...string) (hints []string) {
	for _, name := range names[:min(len(names), MaxNames)] {
		if text := forName(ctx, s, k, s.Scope.PodRef(name)); text != "" {
			hints = append(hints, text)
		}
	}
	return hints
}

// AddTo adds hints to err if it says that something was not found.
func AddTo(ctx context.Context, s *session.Session, err error, k object.Kind, names ...string) error {
	if !exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
		return err
	}
	f := exit.From(err)
	f.Advice = append(f.Advice, ForMissing(ctx, s, k, names...)...)
	return f
}

// Note prints the hints, for a command that succeeds although names were not found.
func Note(ctx context.Context, s *session.Session, k object.Kind, names ...string) {
	for _, hint := range ForMissing(ctx, s, k, names...) {
		s.Out.Notef("%s", hint)
	}
}

func forName(ctx context.Context, s *session.Session, k object.Kind, ref *v1.PodRef) string {
	name, quoted := s.Out.Name(ref), regexp.QuoteMeta(ref.Name)
	groups := groupsNamed(ctx, s, ref.Name)
	here := slices.ContainsFunc(groups, func(g *v1.Group) bool { return g.Namespace == ref.Namespace })
	if k == object.Pod && here {
		return fmt.Sprintf("%s is a group, not a pod. See 'schedctl get pods %s-l .group=%s', 'schedctl scale %s N' or 'schedctl delete group %s'.",
			name, namespaceFlag(ref.Namespace), ref.Name, name, name)
	}
	if here {
		return "" // what was not found is another name, or a version of this group
	}
	if k == object.Group && len(groups) > 0 {
		return fmt.Sprintf("There is a group of that name in another namespace: %s/%s.", groups[0].Namespace, ref.Name)
	}

	pods := podsLike(ctx, s, &v1.ListPodsRequest{Namespace: ref.Namespace}, "/^"+quoted+"(-[0-9]+)?$/")
	if k == object.Pod && len(pods) > 0 && pods[0].Name == ref.Name {
		return "" // it was another of the command's names that was not found
	}
	if len(pods) > 0 {
		examples := prose.ListSome(object.Names(pods), hintExamples)
		if k == object.Group {
			return fmt.Sprintf("There are pods with such a name (%s), but they are not a group named %s.", examples, name)
		}
		return fmt.Sprintf("There is no pod %s, but there are numbered ones (%s). Select them with %s-l '.name~%s-*'.",
			name, examples, namespaceFlag(ref.Namespace), ref.Name)
	}
	if k == object.Pod {
		if pods := podsLike(ctx, s, &v1.ListPodsRequest{AllNamespaces: true}, "/^"+quoted+"$/"); len(pods) > 0 {
			return fmt.Sprintf("There is a pod of that name in another namespace: %s/%s.", pods[0].Namespace, ref.Name)
		}
	}
	return ""
}

func namespaceFlag(namespace string) string {
	if namespace == object.DefaultNamespace {
		return ""
	}
	return "-n " + namespace + " "
}

// podsLike returns the first few pods of a list whose names match pattern.
func podsLike(ctx context.Context, s *session.Session, list *v1.ListPodsRequest, pattern string) []*v1.Pod {
	term, err := selector.NewTerm(selector.Name, selector.Like, pattern)
	if err != nil {
		return nil
	}
	list.Selector, list.PageSize = term.String(), hintExamples+1
	r, _ := session.Send(ctx, s, (*client.Client).ListPods, list, locate.None)
	return r.GetPods()
}

// groupsNamed looks in every namespace.
func groupsNamed(ctx context.Context, s *session.Session, name string) []*v1.Group {
	request := &v1.ListGroupsRequest{Selector: object.OneOf(selector.Group, name), AllNamespaces: true}
	r, _ := session.Send(ctx, s, (*client.Client).ListGroups, request, locate.None)
	return r.GetGroups()
}

// WarnIfNoNode warns, for a command that succeeds anyway, that the node is not
// registered. The server's refusal suggests a name.
func WarnIfNoNode(ctx context.Context, s *session.Session, name string, stale bool) {
	_, err := session.Send(ctx, s, (*client.Client).GetNode, &v1.GetNodeRequest{Name: name, Stale: stale}, locate.None)
	if exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
		s.Out.Notef("warning: %v", err)
	}
}

// NoteIfNotEmpty says so if a deleted namespace has pods, since people expect it to have none.
func NoteIfNotEmpty(ctx context.Context, s *session.Session, namespace string) {
	r, _ := session.Send(ctx, s, (*client.Client).ListPods, &v1.ListPodsRequest{Namespace: namespace, PageSize: 1}, locate.None)
	if len(r.GetPods()) > 0 {
		s.Out.Notef("Namespace %s still has pods: deleting a namespace removes only its labels, quota, weight and maxPriority. See 'schedctl get pods -n %[1]s'.", namespace)
	}
}
