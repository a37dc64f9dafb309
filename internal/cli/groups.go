package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	groupPoll = 200 * time.Millisecond
	// fewPods is the largest group whose pods are printed one by one.
	fewPods = 20
	// namesPerList keeps a selector of names within the server's limit.
	namesPerList = 100
)

func (a *app) groupRef(arg string) *v1.GroupRef {
	ref := a.podRef(arg)
	return &v1.GroupRef{Namespace: ref.Namespace, Name: ref.Name}
}

// readGroup returns the group as it is now, or nil if it is gone.
func (a *app) readGroup(ctx context.Context, namespace, name string) (*v1.Group, error) {
	r, err := send(ctx, a, (*client.Client).GetGroup, &v1.GetGroupRequest{Namespace: namespace, Name: name}, unlocated)
	if refusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
		return nil, nil
	}
	return r.GetGroup(), err
}

// awaitGroup reads a group until the scheduler has finished with it, and returns
// it, or nil if it is gone. A large group may take any time while it progresses.
func (a *app) awaitGroup(ctx context.Context, namespace, name string) (*v1.Group, error) {
	defer a.progress("")
	var last *v1.GroupStatus
	for changed := time.Now(); ; time.Sleep(groupPoll) {
		g, err := a.readGroup(ctx, namespace, name)
		if err != nil {
			return nil, asFailure(err).advise("The change to group %s was accepted, and goes on without this command.", a.podName(namespace, name))
		}
		if !g.GetStatus().GetWorking() {
			return g, nil
		}
		if !proto.Equal(g.Status, last) {
			last, changed = g.Status, time.Now()
		}
		if time.Since(changed) > a.timeout {
			return nil, failf(exitFailed, "group %s has made no progress for %v: %s", a.podName(namespace, name), a.timeout, groupCounts(g.Status)).
				advise("The change was accepted, and goes on without this command. See 'schedctl get groups'.")
		}
		a.progress(fmt.Sprintf("group %s: %s", a.podName(namespace, name), groupCounts(g.Status)))
	}
}

// settle brings groups up to date once the scheduler has finished with them.
func (a *app) settle(ctx context.Context, groups []*v1.Group) error {
	for i, g := range groups {
		settled, err := a.awaitGroup(ctx, g.Namespace, g.Name)
		if err != nil {
			return err
		}
		if settled == nil {
			return failf(exitFailed, "group %s was deleted in the meantime", a.podName(g.Namespace, g.Name))
		}
		groups[i] = settled
	}
	return nil
}

func isWorking(g *v1.Group) bool { return g.GetStatus().GetWorking() }

// inBatches calls list with each namespace of objects, and a selector in which key is
// one of their names in it, until all are covered.
func inBatches[O namespaced](objects []O, key string, list func(namespace, named string) error) error {
	byNamespace := map[string][]string{}
	for _, o := range objects {
		byNamespace[o.GetNamespace()] = append(byNamespace[o.GetNamespace()], o.GetName())
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		for names := range slices.Chunk(byNamespace[namespace], namesPerList) {
			term, err := selector.NewTerm(key, selector.In, names...)
			if err != nil {
				return err
			}
			if err := list(namespace, term.String()); err != nil {
				return err
			}
		}
	}
	return nil
}

// podsOf lists the pods of groups.
func (a *app) podsOf(ctx context.Context, groups []*v1.Group) (pods []*v1.Pod, err error) {
	err = inBatches(groups, selector.Group, func(namespace, named string) error {
		r, err := send(ctx, a, paged((*client.Client).AllPods), &v1.ListPodsRequest{Namespace: namespace, Selector: named}, unlocated)
		pods = append(pods, byName(r.GetPods())...)
		return err
	})
	return pods, err
}

// storedGroups returns those of groups that exist, as they are stored.
func (a *app) storedGroups(ctx context.Context, groups []*v1.Group, stale bool) (map[nameKey]*v1.Group, error) {
	stored := map[nameKey]*v1.Group{}
	return stored, inBatches(groups, selector.Group, func(namespace, named string) error {
		r, err := send(ctx, a, paged((*client.Client).AllGroups), &v1.ListGroupsRequest{Namespace: namespace, Selector: named, Stale: stale}, unlocated)
		for _, g := range r.GetGroups() {
			stored[keyOf(g.Namespace, g.Name)] = g
		}
		return err
	})
}

// worthListing returns the groups whose pods the output has room for.
func (a *app) worthListing(groups []*v1.Group) []*v1.Group {
	return slices.DeleteFunc(slices.Clone(groups), func(g *v1.Group) bool {
		return a.format == formatTable && g.GetStatus().GetPlaced()+g.GetStatus().GetPending() > fewPods
	})
}
