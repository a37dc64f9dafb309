package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type applyOptions struct {
	write     writeFlags
	force     bool
	wait      bool // for room, as well as for the scheduler
	waitLimit time.Duration
}

func (a *app) applyCommand() *cobra.Command {
	var (
		files []string
		o     applyOptions
	)
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update the objects in manifests, and place the pods",
		Long: `Create or update the objects in manifests, and place the pods.

Manifests are native or Kubernetes objects, Compose files or fleet units, in any
order. All of the input is checked first, so a typo applies nothing. A pod that
fits nowhere waits, and is placed as soon as there is room; the exit status is
then 3.

A changed pod is updated where it stands, unless that would break a rule. The
pods of a changed group stay if they still fit, and move if not. One that has
nowhere to go keeps its old spec, and the exit status is 3. The command returns
once the scheduler has finished with every group.`,
		Example: `  # Register nodes and place pods
  schedctl apply -f nodes.yaml -f web.yaml

  # See where the pods in a directory would go
  schedctl apply -f manifests/ --dry-run

  # Copy a Kubernetes cluster's nodes and running pods
  kubectl get nodes,pods -A -o yaml | schedctl apply -f -`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			bundle, err := a.load(cmd, files)
			if err != nil {
				return err
			}
			return a.apply(cmd.Context(), bundle, bundle.Locate, o)
		},
	}
	a.addFilesFlag(cmd, &files)
	cmd.Flags().BoolVar(&o.force, "force", false, "update a pod even if its new spec breaks a rule where it stands")
	o.write.addTo(cmd)
	return cmd
}

func (a *app) apply(ctx context.Context, b *manifest.Bundle, where locator, o applyOptions) error {
	pieces, write := applyPieces(b), o.write
	if write.dryRun && len(pieces) > 1 && len(b.Pods)+len(b.Groups) > 0 {
		return needsOneRequest("--dry-run", pieces)
	}

	joined := &v1.ApplyResponse{Pods: make([]*v1.Pod, len(b.Pods)), Groups: make([]*v1.Group, len(b.Groups))}
	var firstRevision uint64
	err := bulkWrite[*v1.ApplyRequest, *v1.ApplyResponse]{
		pieces: pieces,
		where:  where,
		method: (*client.Client).Apply,
		before: func() error { return a.warnOfOtherKinds(ctx, b.Workloads, "replaces") },
		request: func(n int, p piece) *v1.ApplyRequest {
			request := applyRequest(b, p)
			request.RequestId, request.DryRun, request.Force = write.id(n), write.dryRun, o.force
			return request
		},
		answer: func(p piece, response *v1.ApplyResponse) {
			for i, pod := range response.Pods {
				joined.Pods[p[listPods][i]] = pod
			}
			for i, g := range response.Groups {
				joined.Groups[p[listGroups][i]] = g
			}
			joined.GroupPods = append(joined.GroupPods, response.GroupPods...)
			joined.Evictions = append(joined.Evictions, response.Evictions...)
			joined.Changes = append(joined.Changes, response.Changes...)
			joined.Warnings = append(joined.Warnings, p.relocate(response.Warnings)...)
			joined.Revision, firstRevision = response.Revision, cmp.Or(firstRevision, response.Revision)
		},
	}.send(ctx, a)
	a.warn(joined.Warnings, where)
	if refusedFor(err, v1.ErrorReason_ERROR_REASON_WOULD_BREAK) {
		return asFailure(err).advise("'schedctl apply --force' records the change anyway. 'schedctl place -f FILE --replaces POD' finds the pod another node.")
	}
	if err != nil {
		return err
	}

	given := len(joined.Pods)
	if o.wait {
		start := time.Now()
		bare := slices.DeleteFunc(slices.Clone(joined.Pods), func(pod *v1.Pod) bool { return pod.Group != "" })
		if err := a.awaitRoom(ctx, bare, firstRevision, o.waitLimit); err != nil {
			return err
		}
		if o.waitLimit > 0 {
			o.waitLimit = max(1, o.waitLimit-time.Since(start))
		}
	}
	if err := a.completeGroups(ctx, joined, len(pieces) > 1, o); err != nil {
		return err
	}
	err = a.print(joined, func() {
		a.printChanges(joined.Changes, applyWording, write)
		a.printPlacements(joined.Pods, write, false)
		a.printEvictions(joined.Evictions, write)
		for _, g := range joined.Groups {
			a.printGroupStatus(g, write)
		}
	})
	return cmp.Or(err, a.checkPlaced(joined.Pods[:given], false), checkGroups(joined.Groups...))
}

// completeGroups waits for the scheduler to finish with the response's groups, and
// adds their pods to its pods. The groups are stale if other requests followed theirs.
func (a *app) completeGroups(ctx context.Context, r *v1.ApplyResponse, stale bool, o applyOptions) (err error) {
	members := r.GroupPods
	if o.write.dryRun {
		a.warnOfPartialPreview(r.Groups)
		listed := map[nameKey]bool{}
		for _, g := range a.worthListing(r.Groups) {
			listed[keyOf(g.Namespace, g.Name)] = true
		}
		members = slices.DeleteFunc(slices.Clone(members), func(pod *v1.Pod) bool { return !listed[keyOf(pod.Namespace, pod.Group)] })
	} else {
		if stale || o.wait || slices.ContainsFunc(r.Groups, isWorking) {
			err = a.settle(ctx, r.Groups)
		}
		if err == nil && o.wait {
			err = a.awaitGroupRoom(ctx, r.Groups, o.waitLimit)
		}
		if err == nil {
			members, err = a.podsOf(ctx, a.worthListing(r.Groups))
		}
	}

	given := make(map[nameKey]*v1.Pod, len(r.Pods))
	for _, pod := range r.Pods {
		given[keyOf(pod.Namespace, pod.Name)] = pod
	}
	for _, member := range members {
		if pod := given[keyOf(member.Namespace, member.Name)]; pod == nil {
			r.Pods = append(r.Pods, member)
		} else if pod.GetStatus().GetNode() != member.GetStatus().GetNode() {
			pod.Status = member.Status
		}
	}
	return err
}

func (a *app) warnOfPartialPreview(groups []*v1.Group) {
	for _, g := range groups {
		if isWorking(g) {
			a.notef("warning: the change to group %s takes several steps, and a dry run shows only the first", a.podName(g.Namespace, g.Name))
		}
	}
}

// applyPieces splits a bundle so that nothing is sent before what it depends on.
// A group goes together with the pods that join it, or it would make its own, and
// groups that only make pods wait until those that already run are recorded.
func applyPieces(b *manifest.Bundle) []piece {
	members := map[nameKey][]item{}
	for _, g := range b.Groups {
		members[keyOf(g.Namespace, g.Name)] = nil
	}
	var adopted, joined, fresh, rest []item
	for _, it := range inPlacingOrder(b.Pods) {
		pod := b.Pods[it.index]
		if list, ok := members[keyOf(pod.Namespace, pod.Group)]; ok {
			members[keyOf(pod.Namespace, pod.Group)] = append(list, it)
		} else if pod.Adopt {
			adopted = append(adopted, it)
		} else {
			rest = append(rest, it)
		}
	}
	for _, it := range items(listGroups, b.Groups) {
		key := keyOf(b.Groups[it.index].Namespace, b.Groups[it.index].Name)
		if len(members[key]) == 0 {
			fresh = append(fresh, it)
			continue
		}
		joined = append(append(joined, it), members[key]...)
		delete(members, key)
	}
	return split(slices.Concat(
		items(listNamespaces, b.Namespaces), items(listProfiles, b.Profiles), items(listNodes, b.Nodes),
		adopted, joined, fresh, rest,
	), engine.MaxObjects)
}

func applyRequest(b *manifest.Bundle, p piece) *v1.ApplyRequest {
	return &v1.ApplyRequest{
		Namespaces: pick(b.Namespaces, p[listNamespaces]),
		Profiles:   pick(b.Profiles, p[listProfiles]),
		Nodes:      pick(b.Nodes, p[listNodes]),
		Groups:     pick(b.Groups, p[listGroups]),
		Pods:       pick(b.Pods, p[listPods]),
	}
}

// inPlacingOrder orders pods as the server does within one request, so that
// splitting the input does not change who gets the room.
func inPlacingOrder(pods []*v1.Pod) []item {
	ordered := items(listPods, pods)
	slices.SortStableFunc(ordered, func(x, y item) int {
		p, q := pods[x.index], pods[y.index]
		return cmp.Or(
			trueFirst(p.Adopt, q.Adopt),
			cmp.Compare(q.GetSpec().GetPriority(), p.GetSpec().GetPriority()),
			trueFirst(p.Node != "", q.Node != ""),
		)
	})
	return ordered
}

func trueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}
