package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/manifest"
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

// inBatches calls list with each namespace of groups, and a selector for some of
// the groups in it, until all are covered.
func inBatches(groups []*v1.Group, list func(namespace, named string) error) error {
	byNamespace := map[string][]string{}
	for _, g := range groups {
		byNamespace[g.Namespace] = append(byNamespace[g.Namespace], g.Name)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		for names := range slices.Chunk(byNamespace[namespace], namesPerList) {
			term, err := selector.NewTerm(selector.Group, selector.In, names...)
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
	err = inBatches(groups, func(namespace, named string) error {
		r, err := send(ctx, a, paged((*client.Client).AllPods), &v1.ListPodsRequest{Namespace: namespace, Selector: named}, unlocated)
		pods = append(pods, byName(r.GetPods())...)
		return err
	})
	return pods, err
}

// warnOfOtherKinds warns where a Kubernetes workload has the name of a stored
// group of another kind. In Kubernetes the two would be separate objects.
func (a *app) warnOfOtherKinds(ctx context.Context, workloads []*v1.Group, verb string) error {
	kinds := map[nameKey]string{}
	for _, g := range workloads {
		kinds[keyOf(g.Namespace, g.Name)] = manifest.WorkloadKind(g)
	}
	return inBatches(workloads, func(namespace, named string) error {
		r, err := send(ctx, a, paged((*client.Client).AllGroups), &v1.ListGroupsRequest{Namespace: namespace, Selector: named}, unlocated)
		for _, g := range r.GetGroups() {
			if stored, given := manifest.WorkloadKind(g), kinds[keyOf(g.Namespace, g.Name)]; stored != given {
				a.notef("warning: group %s is like a %s, and this %s %s it; workloads of different kinds need different names",
					a.podName(g.Namespace, g.Name), stored, given, verb)
			}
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

// groupCounts reads like "3 of 5 placed, 2 pending".
func groupCounts(s *v1.GroupStatus) string {
	if s.GetDeleting() {
		return counted(s.GetPlaced()+s.GetPending(), "pod") + " left to release"
	}
	counts := fmt.Sprintf("%d of %d placed", s.GetPlaced(), s.GetDesired())
	if s.GetPending() > 0 {
		counts += fmt.Sprintf(", %d pending", s.GetPending())
	}
	if s.GetOutdated() > 0 {
		counts += fmt.Sprintf(", %d outdated", s.GetOutdated())
	}
	return counts
}

func (a *app) printGroupStatus(g *v1.Group, write writeFlags) {
	line := fmt.Sprintf("group %s: %s%s", a.podName(g.Namespace, g.Name), groupCounts(g.Status), write.suffix())
	if reason := g.GetStatus().GetReason(); reason != "" {
		line += ": " + reason
	}
	a.linef("%s", line)
}

func fallsShort(s *v1.GroupStatus) bool { return s.GetPending()+s.GetOutdated() > 0 }

// checkGroups returns errUnplaced if a group has pods that are pending or outdated.
func checkGroups(groups ...*v1.Group) error {
	if slices.ContainsFunc(groups, func(g *v1.Group) bool { return fallsShort(g.GetStatus()) }) {
		return errUnplaced
	}
	return nil
}

func groupTable(groups []*v1.Group, showNamespace bool, labels func(map[string]string) string) *table {
	t := newTable("NAMESPACE", "NAME", "STATUS", "SIZE", "PLACED", "PENDING", "OUTDATED", "LABELS", "REASON")
	for _, g := range byNamespaceAndName(groups) {
		namespace, s := "", g.GetStatus()
		if showNamespace {
			namespace = g.Namespace
		}
		t.add(namespace, g.Name, groupState(s), groupSize(g), itoa(s.GetPlaced())+"/"+itoa(s.GetDesired()),
			itoa(s.GetPending()), itoa(s.GetOutdated()), labels(g.GetSpec().GetLabels()), s.GetReason())
	}
	return t
}

func groupState(s *v1.GroupStatus) string {
	switch {
	case s.GetDeleting():
		return "Deleting"
	case s.GetWorking():
		return "Working"
	case s.GetPending() > 0:
		return "Pending"
	case s.GetOutdated() > 0:
		return "Outdated"
	}
	return "Placed"
}

// groupSize reads like "5" or "2/zone,rack".
func groupSize(g *v1.Group) string {
	each := g.GetEach()
	if each == nil {
		return itoa(g.GetReplicas())
	}
	size := "1"
	if each.Count != nil {
		size = itoa(each.GetCount())
	}
	size += "/" + cmp.Or(strings.Join(each.Per, ","), "node")
	if len(each.Overrides) > 0 {
		size += "+overrides"
	}
	return size
}
