package cli

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Hints cost requests, so only the first few names get one. They are a courtesy:
// one that cannot be looked up is left out.
const (
	maxHints     = 3
	hintExamples = 3
)

// hints says what may have been meant by names, which are arguments that named
// no pod or no group.
func (a *app) hints(ctx context.Context, k kind, names ...string) (hints []string) {
	for _, name := range names[:min(len(names), maxHints)] {
		if hint := a.hint(ctx, k, a.podRef(name)); hint != "" {
			hints = append(hints, hint)
		}
	}
	return hints
}

// withHints adds hints to err if it says that something was not found.
func (a *app) withHints(ctx context.Context, err error, k kind, names ...string) error {
	if !refusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
		return err
	}
	f := asFailure(err)
	f.advice = append(f.advice, a.hints(ctx, k, names...)...)
	return f
}

// noteHints is for a command that succeeds although names were not found.
func (a *app) noteHints(ctx context.Context, k kind, names ...string) {
	for _, hint := range a.hints(ctx, k, names...) {
		a.notef("%s", hint)
	}
}

func (a *app) hint(ctx context.Context, k kind, ref *v1.PodRef) string {
	name, quoted := a.podName(ref.Namespace, ref.Name), regexp.QuoteMeta(ref.Name)
	groups := a.groupsNamed(ctx, ref.Name)
	here := slices.ContainsFunc(groups, func(g *v1.Group) bool { return g.Namespace == ref.Namespace })
	if k == podKind && here {
		return fmt.Sprintf("%s is a group, not a pod. See 'schedctl get pods %s-l .group=%s', 'schedctl scale %s N' or 'schedctl delete group %s'.",
			name, namespaceFlag(ref.Namespace), ref.Name, name, name)
	}
	if k == groupKind && len(groups) > 0 && !here {
		return fmt.Sprintf("There is a group of that name in another namespace: %s/%s.", groups[0].Namespace, ref.Name)
	}

	pods := a.podsLike(ctx, &v1.ListPodsRequest{Namespace: ref.Namespace}, "/^"+quoted+"(-[0-9]+)?$/")
	if k == podKind && len(pods) > 0 && pods[0].Name == ref.Name {
		return "" // it was another of the command's names that was not found
	}
	if len(pods) > 0 {
		examples := prose.ListSome(namesOf(pods), hintExamples)
		if k == groupKind {
			return fmt.Sprintf("There are pods with such a name (%s), but they are not a group named %s.", examples, name)
		}
		return fmt.Sprintf("There is no pod %s, but there are numbered ones (%s). Select them with %s-l '.name~%s-*'.",
			name, examples, namespaceFlag(ref.Namespace), ref.Name)
	}
	if k == podKind {
		if pods := a.podsLike(ctx, &v1.ListPodsRequest{AllNamespaces: true}, "/^"+quoted+"$/"); len(pods) > 0 {
			return fmt.Sprintf("There is a pod of that name in another namespace: %s/%s.", pods[0].Namespace, ref.Name)
		}
	}
	return ""
}

func namespaceFlag(namespace string) string {
	if namespace == defaultNamespace {
		return ""
	}
	return "-n " + namespace + " "
}

// podsLike returns the first few pods of a list whose names match pattern.
func (a *app) podsLike(ctx context.Context, list *v1.ListPodsRequest, pattern string) []*v1.Pod {
	term, err := selector.NewTerm(selector.Name, selector.Like, pattern)
	if err != nil {
		return nil
	}
	list.Selector, list.PageSize = term.String(), hintExamples+1
	r, _ := send(ctx, a, (*client.Client).ListPods, list, unlocated)
	return r.GetPods()
}

// groupsNamed looks in every namespace.
func (a *app) groupsNamed(ctx context.Context, name string) []*v1.Group {
	term, err := selector.NewTerm(selector.Group, selector.In, name)
	if err != nil {
		return nil
	}
	r, _ := send(ctx, a, (*client.Client).ListGroups, &v1.ListGroupsRequest{Selector: term.String(), AllNamespaces: true}, unlocated)
	return r.GetGroups()
}

// warnIfNoNode is for a command that succeeds although the node it was given is
// not registered. The server's refusal suggests a name.
func (a *app) warnIfNoNode(ctx context.Context, name string, stale bool) {
	_, err := send(ctx, a, (*client.Client).GetNode, &v1.GetNodeRequest{Name: name, Stale: stale}, unlocated)
	if refusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
		a.notef("warning: %v", err)
	}
}

// noteOtherNamespaces is for a list of one namespace that came back empty.
func (a *app) noteOtherNamespaces(ctx context.Context, q query) {
	if other := a.someNamespace(ctx, q); other != "" {
		a.notef("There are some in namespace %s. -A lists every namespace.", other)
	}
}

// someNamespace returns one that has a pod or group that the query would list.
func (a *app) someNamespace(ctx context.Context, q query) string {
	if q.kind == groupKind {
		request := &v1.ListGroupsRequest{Selector: q.selector, AllNamespaces: true, Stale: q.stale, PageSize: 1}
		if r, _ := send(ctx, a, (*client.Client).ListGroups, request, unlocated); len(r.GetGroups()) > 0 {
			return r.Groups[0].Namespace
		}
		return ""
	}
	request := &v1.ListPodsRequest{Selector: q.selector, AllNamespaces: true, Node: q.node, Pending: q.pending, Stale: q.stale, PageSize: 1}
	if r, _ := send(ctx, a, (*client.Client).ListPods, request, unlocated); len(r.GetPods()) > 0 {
		return r.Pods[0].Namespace
	}
	return ""
}

// noteIfInhabited is for a namespace that was deleted, which people expect to empty it.
func (a *app) noteIfInhabited(ctx context.Context, namespace string) {
	r, _ := send(ctx, a, (*client.Client).ListPods, &v1.ListPodsRequest{Namespace: namespace, PageSize: 1}, unlocated)
	if len(r.GetPods()) > 0 {
		a.notef("Namespace %s still has pods: deleting a namespace removes only its labels. See 'schedctl get pods -n %[1]s'.", namespace)
	}
}
