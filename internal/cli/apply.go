package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const forceUsage = "overwrite what changed since a copy was saved, replace a group of another kind, and update a pod even if that breaks a rule"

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
nowhere to go keeps its old spec, and the exit status is 3, as it is for a pod on
a lost node and for a group's pod that breaks a rule. The command returns once
the scheduler has finished with every group, and names the pods that it removed.

Without --force it refuses a saved copy (from get -o yaml) that would overwrite a
later change, and a workload whose name a group of another kind has.`,
		Example: `  # Register nodes and place pods
  schedctl apply -f nodes.yaml -f web.yaml

  # See where the pods in a directory would go
  schedctl apply -f manifests/ --dry-run

  # Copy a Kubernetes cluster's nodes, workloads and running pods
  kubectl get nodes,deploy,rs,sts,ds,jobs,pods,pv,pvc -A -o yaml | schedctl apply -f -`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			bundle, err := a.loadOverStored(cmd, files, manifest.Options{})
			if err != nil {
				return err
			}
			return a.apply(cmd.Context(), bundle, bundle.Locate, o)
		},
	}
	a.addFilesFlag(cmd, &files)
	cmd.Flags().BoolVar(&o.force, "force", false, forceUsage)
	o.write.addTo(cmd)
	return cmd
}

func (a *app) apply(ctx context.Context, b *manifest.Bundle, where locator, o applyOptions) error {
	guard := a.guardGroups(b, o.force)
	pieces, write := applyPieces(b), o.write
	if write.dryRun && len(pieces) > 1 && len(b.Pods)+len(b.Groups) > 0 {
		return needsOneRequest("--dry-run", pieces)
	}

	joined := &v1.ApplyResponse{Pods: make([]*v1.Pod, len(b.Pods)), Groups: make([]*v1.Group, len(b.Groups))}
	var firstRevision uint64
	dump, released := a.asLaterDump(b, pieces), false
	request := func(n int, p piece) *v1.ApplyRequest {
		r := applyRequest(b, p)
		r.RequestId, r.DryRun = write.id(n), write.dryRun
		// A writer may not send force, and groups without conditions need none.
		r.Force = o.force && len(p[listGroups]) < p.size()
		return r
	}
	err := bulkWrite[*v1.ApplyRequest, *v1.ApplyResponse]{
		pieces: pieces,
		where:  where,
		method: (*client.Client).Apply,
		before: func() error {
			_, err := guard.check(ctx, b.Groups, where)
			return err
		},
		again: func(request *v1.ApplyRequest, where locator, err error) (bool, error) {
			if !refusedFor(err, v1.ErrorReason_ERROR_REASON_STALE_REVISION) {
				return false, nil
			}
			return guard.check(ctx, request.Groups, where)
		},
		request: request,
		answer: func(p piece, response *v1.ApplyResponse) {
			for i, pod := range response.Pods {
				joined.Pods[p[listPods][i]] = pod
			}
			if len(p[listGroups]) > 0 && joined.Groups[p[listGroups][0]] != nil { // it was sent again
				again := slices.IndexFunc(response.Changes, func(c *v1.Change) bool { return c.Kind == "Group" })
				response.Changes = slices.Delete(response.Changes, again, again+1)
			}
			for i, g := range response.Groups {
				joined.Groups[p[listGroups][i]] = g
			}
			joined.GroupPods = append(joined.GroupPods, response.GroupPods...)
			joined.Evictions = append(joined.Evictions, response.Evictions...)
			joined.Removed = append(joined.Removed, response.Removed...)
			joined.Displaced = append(joined.Displaced, response.Displaced...)
			joined.Changes = append(joined.Changes, response.Changes...)
			joined.Warnings = append(joined.Warnings, p.relocate(response.Warnings)...)
			joined.Revision, firstRevision = response.Revision, cmp.Or(firstRevision, response.Revision)
		},
		after: func(response *v1.ApplyResponse) error {
			if write.dryRun {
				return nil
			}
			gone, err := dump.release(ctx, response)
			joined.Removed, released = append(joined.Removed, gone...), released || len(gone) > 0
			return err
		},
	}.send(ctx, a)
	if err == nil && write.dryRun && len(b.Groups) > 0 {
		err = dump.preview(ctx, request(0, pieces[0]), joined)
	} else if err == nil && released {
		err = a.rereadWaiting(ctx, joined.Pods)
	}
	dump.dropUntrue(joined)
	a.warn(joined.Warnings, where)

	given := len(b.Pods)
	var later laterSteps
	if err == nil && !write.dryRun {
		later, err = a.complete(ctx, joined, firstRevision, len(pieces) > 1 || released, o)
	}
	if err != nil {
		a.noteLosses(joined.Evictions, joined.Removed, joined.Displaced...)
		return adviseOnEdit(err, b.Pods)
	}
	err = a.print(joined, func() {
		a.printChanges(joined.Changes, applyWording, write)
		a.printPlacements(joined.Pods, write, false)
		a.printEvictions(joined.Evictions, write)
		a.printDisplaced(joined.Displaced, write)
		a.printRemoved(joined.Removed, write)
		a.printLater(later)
		for _, g := range joined.Groups {
			a.printGroupStatus(g, write)
		}
	})
	a.noteLater(later)
	return cmp.Or(err, a.checkPlaced(joined.Pods[:given], false), checkGroups(joined.Groups...))
}

// adviseOnEdit says what to do if err is the refusal of a change to stored objects.
func adviseOnEdit(err error, pods []*v1.Pod) error {
	f := asFailure(err)
	switch {
	case f.reason == v1.ErrorReason_ERROR_REASON_WOULD_BREAK:
		return f.advise("'schedctl apply --force' records the change anyway. 'schedctl place -f FILE --replaces POD' finds the pod another node.")
	case f.reason == v1.ErrorReason_ERROR_REASON_STALE_REVISION:
		return f.advise("Take a new copy with 'schedctl get KIND NAME -o yaml', and repeat the edit. 'schedctl apply --force' overwrites the later change.")
	case f.reason == v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS && leavesGroup(f, pods):
		return f.advise("A group's pod needs its group in the input. Add the workloads to a dump, as in 'kubectl get nodes,deploy,rs,sts,ds,jobs,pods,pv,pvc -A -o json'.").
			advise("'schedctl apply --force' takes the pods out of their groups, which then make new ones.")
	case f.reason == v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS && slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Group != "" }):
		return f.advise("A group's pod follows its group: edit 'schedctl get group NAME -o yaml'. For labels or nodes of one pod, leave out spec and give own.")
	case f.reason == v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS:
		return f.advise("'schedctl get pod NAME -o yaml' shows the stored pod. 'schedctl place --replaces NAME' puts the new one in its place.")
	}
	return err
}

// leavesGroup reports whether f refuses to record as bare a pod that is stored in a group.
func leavesGroup(f *failure, pods []*v1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Adopt && pod.Group == "" }) &&
		slices.ContainsFunc(f.problems, func(problem string) bool { return strings.Contains(problem, "already exists in group ") })
}

// complete waits for the scheduler to finish with the response's groups, and for room
// if that was asked for. It brings the response up to date, and adds the groups' pods
// to it. The groups are stale if other requests followed theirs.
func (a *app) complete(ctx context.Context, r *v1.ApplyResponse, revision uint64, stale bool, o applyOptions) (later laterSteps, err error) {
	bare := slices.DeleteFunc(slices.Clone(r.Pods), func(pod *v1.Pod) bool { return pod.Group != "" })
	if o.wait {
		defer a.renewLeases(ctx, bare)()
	}
	if stale || o.wait || slices.ContainsFunc(r.Groups, isWorking) {
		if later, err = a.settleAndCount(ctx, r.Groups); err != nil {
			return later, err
		}
	}
	if o.wait {
		if err := a.awaitRoomForAll(ctx, bare, r.Groups, revision, o.waitLimit); err != nil {
			return later, err
		}
	}
	members, err := a.podsOf(ctx, a.worthListing(r.Groups))
	addMembers(r, members)
	return later, err
}

// addMembers adds the pods of groups to the response's own.
func addMembers(r *v1.ApplyResponse, members []*v1.Pod) {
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
}
