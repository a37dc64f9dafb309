package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type placeOptions struct {
	files   []string
	pod     podFlags
	noQueue bool
	write   writeFlags
}

func (a *app) placeCommand() *cobra.Command {
	var o placeOptions
	cmd := &cobra.Command{
		Use:   "place (NAME | -f FILE)",
		Short: "Find a node for a pod",
		Long: `Find a node for a pod, described by flags or by a manifest.

A pod that fits nowhere waits, and is placed as soon as there is room; the exit
status is then 3. Placing the same pod again returns its standing answer.

--conflict and --max look at each node, or with --per at each domain: the nodes
that share their values of those labels. They also bind the pods that come
later. For affinities, spreads, soft rules or several limits, use a manifest.`,
		Example: `  # A database on an SSD node with room for it
  schedctl place db --request cpu=2,memory=8Gi --nodes disk=ssd

  # zk-0, zk-1 and zk-2, each in its own zone
  schedctl place zk --count 3 --label app=zk --conflict app=zk --per zone

  # At most two builds on a node; fail rather than wait
  schedctl place build-17 --label job=build --max 2 --no-queue

  # Record work that already runs
  schedctl place legacy --node n3 --adopt

  # The node's name, for a script
  schedctl place -f db.yaml -o json | jq -r '.pods[0].status.node'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			pods, where, err := a.podsToPlace(cmd, &o, args)
			if err != nil {
				return err
			}
			return a.place(cmd.Context(), pods, where, &o)
		},
	}
	cmd.Flags().SortFlags = false
	o.pod.addTo(cmd)
	addFilesFlag(cmd, &o.files)
	cmd.Flags().BoolVar(&o.noQueue, "no-queue", false, "refuse a pod that fits nowhere instead of letting it wait")
	o.write.addTo(cmd)
	laterFlags(cmd, "together", "replaces", "keep", "wait")
	completeFlag(cmd, "node", a.completeNames(nodeKind))
	completeFlag(cmd, "profile", a.completeNames(profileKind))
	return cmd
}

func (a *app) podsToPlace(cmd *cobra.Command, o *placeOptions, args []string) ([]*v1.Pod, locator, error) {
	switch {
	case len(o.files) == 0 && len(args) == 1:
		pods, err := o.pod.build(a.namespace, args[0])
		return pods, o.pod.locator(), err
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

	bundle, err := a.load(cmd, o.files)
	if err != nil {
		return nil, nil, err
	}
	if others := otherThanPods(bundle); others != "" {
		return nil, nil, usagef("place takes only pods, but the input has %s; use 'schedctl apply' for those", others)
	}
	return bundle.Pods, bundle.Locate, nil
}

func (a *app) place(ctx context.Context, pods []*v1.Pod, where locator, o *placeOptions) error {
	pieces := split(inPlacingOrder(pods), engine.MaxObjects)
	switch {
	case len(pieces) > 1 && o.write.dryRun:
		return needsOneRequest("--dry-run", pieces)
	case len(pieces) > 1 && o.noQueue:
		return needsOneRequest("--no-queue", pieces)
	}

	joined := &v1.PlaceResponse{Pods: make([]*v1.Pod, len(pods))}
	err := bulkWrite[*v1.PlaceRequest, *v1.PlaceResponse]{
		pieces: pieces,
		where:  where,
		method: (*client.Client).Place,
		request: func(n int, p piece) *v1.PlaceRequest {
			return &v1.PlaceRequest{RequestId: o.write.id(n), Pods: pick(pods, p[listPods]), NoQueue: o.noQueue, DryRun: o.write.dryRun}
		},
		answer: func(p piece, response *v1.PlaceResponse) {
			for i, pod := range response.Pods {
				joined.Pods[p[listPods][i]] = pod
			}
			joined.Warnings = append(joined.Warnings, p.relocate(response.Warnings)...)
			joined.Revision = response.Revision
		},
	}.send(ctx, a)
	a.warn(joined.Warnings, where)
	if err != nil {
		return err
	}

	err = a.print(joined, func() { a.printPlacements(joined.Pods, o.write, o.noQueue) })
	return cmp.Or(err, a.checkPlaced(joined.Pods))
}
