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

type placeOptions struct {
	files         []string
	pod           podFlags
	replaces      string
	keep          bool
	together      bool
	force         bool
	noQueue, wait bool
	waitLimit     time.Duration
	write         writeFlags
}

func (a *app) placeCommand() *cobra.Command {
	var o placeOptions
	cmd := &cobra.Command{
		Use:   "place (NAME | -f FILE)",
		Short: "Find a node for a pod",
		Long: `Find a node for a pod, described by flags or by a manifest.

A pod that fits nowhere waits, and is placed as soon as there is room; the exit
status is then 3. Placing the same pod again returns its standing answer. --wait
returns only once every pod has a node, or after --timeout if that is given. The
status is also 3 for a pod whose node is lost, which --wait does not wait for.

--together places all of the pods or none, and searches for a way where one by
one would fail. If there is none they wait as a set, and hold nothing meanwhile.
--preempt evicts pods of lower --priority if that is the only way to fit.

--conflict and --max look at each node, or with --per at each domain: the nodes
that share their values of those labels. They also bind the pods that come
later. For affinities, spreads, soft rules or several limits, use a manifest.
A manifest that has groups is handled as by apply.`,
		Example: `  # A database on an SSD node with room for it
  schedctl place db --request cpu=2,memory=8Gi --nodes disk=ssd

  # zk-0, zk-1 and zk-2, each in its own zone
  schedctl place zk --count 3 --label app=zk --conflict app=zk --per zone

  # At most two builds on a node; fail rather than wait
  schedctl place build-17 --label job=build --max 2 --no-queue

  # Eight workers or none
  schedctl place train --count 8 --request gpu=1 --together

  # Make room among the batch jobs if need be
  schedctl place hotfix --request cpu=4 --priority 10 --preempt --victims tier=batch

  # Copy, then delete: db-2 may go where db-1's rules would refuse it
  schedctl place db-2 --label app=db --conflict app=db --per rack --replaces db-1 --keep

  # Record work that already runs
  schedctl place legacy --node n3 --adopt

  # The node's name, for a script
  schedctl place -f db.yaml -o json | jq -r '.pods[0].status.node'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			b, where, err := a.toPlace(cmd, &o, args)
			if err != nil {
				return err
			}
			if err := o.check(b); err != nil {
				return err
			}
			o.waitLimit = a.waitLimit(cmd)
			if len(b.Groups) > 0 {
				return a.apply(cmd.Context(), b, where, applyOptions{write: o.write, force: o.force, wait: o.wait, waitLimit: o.waitLimit})
			}
			return a.place(cmd.Context(), b.Pods, where, &o)
		},
	}
	cmd.Flags().SortFlags = false
	o.pod.addTo(cmd, manyPods)
	a.addFilesFlag(cmd, &o.files)
	cmd.Flags().BoolVar(&o.together, "together", false, "place all of the pods or none")
	cmd.Flags().BoolVar(&o.noQueue, "no-queue", false, "refuse a pod that fits nowhere instead of letting it wait")
	cmd.Flags().BoolVar(&o.wait, "wait", false, "return only once every pod has a node")
	cmd.Flags().StringVar(&o.replaces, "replaces", "", "release this `pod` in the same step, and only if the new one fits")
	cmd.Flags().BoolVar(&o.keep, "keep", false, "leave the replaced pod until it is released; the two ignore each other's rules")
	cmd.Flags().BoolVar(&o.force, "force", false, "with a manifest that has groups, as for apply")
	o.write.addTo(cmd)
	refuseBlank(cmd.Flags(), "replaces")
	refuseRepeats(cmd.Flags(), "replaces")
	completeFlag(cmd, "replaces", a.completeNames(podKind))
	completeFlag(cmd, "node", a.completeNames(nodeKind))
	completeFlag(cmd, "profile", a.completeNames(profileKind))
	return cmd
}

func (o *placeOptions) check(b *manifest.Bundle) error {
	switch {
	case o.wait && o.noQueue:
		return usagef("give --wait or --no-queue, not both")
	case o.wait && o.write.dryRun:
		return usagef("give --wait or --dry-run, not both: a dry run stores no pod to wait for")
	case o.force && len(b.Groups) == 0:
		return usagef("--force is for a manifest that has groups; --node NAME --adopt records a pod whatever the rules say")
	case o.keep && o.replaces == "":
		return usagef("--keep needs --replaces, to say which pod to keep")
	case o.replaces != "" && (len(b.Pods) != 1 || len(b.Groups) > 0):
		return usagef("--replaces needs exactly one pod to take the place, but was given %s",
			contents(piece{listGroups: make([]int, len(b.Groups)), listPods: make([]int, len(b.Pods))}))
	case o.together && len(b.Groups) > 0:
		return usagef("--together does not apply to groups; say together: true in the group, and leave out the flag")
	case o.together && o.pod.preempt:
		return usagef("give --together or --preempt, not both: pods that are placed together cannot evict")
	case o.noQueue && len(b.Groups) > 0:
		return usagef("--no-queue does not apply to groups, whose pods always wait; --dry-run shows whether they fit")
	}
	return nil
}

func (a *app) toPlace(cmd *cobra.Command, o *placeOptions, args []string) (*manifest.Bundle, locator, error) {
	switch {
	case len(o.files) == 0 && len(args) == 1:
		pods, err := o.pod.build(a.namespace, args[0])
		return &manifest.Bundle{Pods: pods}, o.pod.locator(), err
	case len(o.files) == 0 && len(args) == 0:
		return nil, nil, usagef("give the pod a name, or give a manifest with -f FILE").withHelp(cmd)
	case len(o.files) == 0:
		return nil, nil, usagef("unexpected argument %q; place takes one name, and --count for several pods", args[1]).withHelp(cmd)
	case len(args) > 0:
		return nil, nil, usagef("give a name or -f FILE, not both").withHelp(cmd)
	}
	if flag, ok := o.pod.firstGiven(); ok {
		return nil, nil, usagef("--%s does not apply to the pods in a manifest; say it in the manifest", flag)
	}

	bundle, err := a.loadOverStored(cmd, o.files, manifest.Options{Together: o.together})
	if err != nil {
		return nil, nil, err
	}
	if others := otherThanWork(bundle); others != "" {
		return nil, nil, usagef("place takes only pods and groups, but the input has %s; use 'schedctl apply' for those", others)
	}
	return bundle, bundle.Locate, nil
}

func (a *app) place(ctx context.Context, pods []*v1.Pod, where locator, o *placeOptions) error {
	pieces := split(inPlacingOrder(pods), engine.MaxObjects)
	switch {
	case len(pieces) > 1 && o.together:
		return needsOneRequest("--together", pieces)
	case len(pieces) > 1 && o.write.dryRun:
		return needsOneRequest("--dry-run", pieces)
	case len(pieces) > 1 && o.noQueue:
		return needsOneRequest("--no-queue", pieces)
	}

	var replaces *v1.PodRef
	if o.replaces != "" {
		replaces = a.podRef(o.replaces)
	}
	var firstRevision uint64
	joined := &v1.PlaceResponse{Pods: make([]*v1.Pod, len(pods))}
	err := bulkWrite[*v1.PlaceRequest, *v1.PlaceResponse]{
		pieces: pieces,
		where:  where,
		method: (*client.Client).Place,
		request: func(n int, p piece) *v1.PlaceRequest {
			return &v1.PlaceRequest{
				RequestId: o.write.id(n), Pods: pick(pods, p[listPods]), NoQueue: o.noQueue, DryRun: o.write.dryRun,
				Replaces: replaces, Keep: o.keep, Together: o.together,
			}
		},
		answer: func(p piece, response *v1.PlaceResponse) {
			for i, pod := range response.Pods {
				joined.Pods[p[listPods][i]] = pod
			}
			joined.Evictions, joined.Search = append(joined.Evictions, response.Evictions...), response.Search
			joined.Removed = append(joined.Removed, response.Removed...)
			joined.Warnings = append(joined.Warnings, p.relocate(response.Warnings)...)
			joined.Revision, firstRevision = response.Revision, cmp.Or(firstRevision, response.Revision)
		},
	}.send(ctx, a)
	a.warn(joined.Warnings, where)
	if err != nil {
		a.noteLosses(joined.Evictions, joined.Removed)
		return adviseOnEdit(err, pods)
	}

	// A pod that replaces itself cannot queue, since the old one has its name.
	first := joined.Pods[0]
	refusing := o.noQueue || replaces != nil && replaces.Namespace == first.Namespace && replaces.Name == first.Name
	if o.pod.node != "" && isPending(first) {
		a.warnIfNoNode(ctx, o.pod.node, false)
	}
	if o.wait && !refusing {
		defer a.renewLeases(ctx, joined.Pods)()
		if err := a.awaitRoom(ctx, joined.Pods, firstRevision, o.waitLimit); err != nil {
			a.noteLosses(joined.Evictions, joined.Removed)
			return err
		}
		if o.together && !slices.ContainsFunc(joined.Pods, isPending) {
			joined.Search = v1.PlaceResponse_SEARCH_FOUND
		}
	}
	err = a.print(joined, func() {
		a.printPlacements(joined.Pods, o.write, refusing)
		a.printEvictions(joined.Evictions, o.write)
		a.printRemoved(joined.Removed, o.write)
	})
	return cmp.Or(err, a.checkPlaced(joined.Pods, o.together))
}
