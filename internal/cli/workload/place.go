package workload

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/await"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/hint"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type placeCommand struct {
	conn *session.Session
	out  *output.Printer

	input                                *bulk.Input
	pod                                  flags.Pod
	write                                flags.Write
	replaces                             string
	keep, together, force, noQueue, wait bool
}

func newPlace(conn *session.Session) *cobra.Command {
	c := &placeCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "place (NAME | -f FILE)",
		Short: "Find a node for a pod",
		Long: `Find a node for a pod, described by flags or by a manifest.

A pod that fits nowhere waits, and is placed as soon as there is room; the exit
status is then 3. Placing the same pod again returns its standing answer. --wait
returns only once every pod has a node, or after --timeout if that is given. The
status is also 3 for a pod whose node is lost, which --wait does not wait for.
The command renews a --ttl only while --wait waits.

--together places all of the pods or none, and searches for a way where one by
one would fail. If there is none they wait as a set, and they are evicted as one.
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
		RunE: c.run,
	}
	cmd.Flags().SortFlags = false
	c.pod.AddTo(cmd)
	c.input = bulk.AddFileFlags(cmd, conn)
	cmd.Flags().BoolVar(&c.together, "together", false, "place all of the pods or none")
	cmd.Flags().BoolVar(&c.noQueue, "no-queue", false, "refuse a pod that fits nowhere instead of letting it wait")
	cmd.Flags().BoolVar(&c.wait, "wait", false, "return only once every pod has a node")
	cmd.Flags().StringVar(&c.replaces, "replaces", "", "release this `pod` in the same step, and only if the new one fits")
	cmd.Flags().BoolVar(&c.keep, "keep", false, "leave the replaced pod until it is released; the two ignore each other's rules")
	cmd.Flags().BoolVar(&c.force, "force", false, "with a manifest that has groups, as for apply")
	c.write.AddTo(cmd)
	flags.RefuseBlank(cmd.Flags(), "replaces")
	flags.RefuseRepeats(cmd.Flags(), "replaces")
	flags.Complete(cmd, "replaces", lookup.CompleteNames(conn, object.Pod))
	flags.Complete(cmd, "node", lookup.CompleteNames(conn, object.Node))
	flags.Complete(cmd, "profile", lookup.CompleteNames(conn, object.Profile))
	return cmd
}

func (c *placeCommand) run(cmd *cobra.Command, args []string) error {
	stored := bulk.NewStored(c.conn, false)
	b, where, err := c.toPlace(cmd, stored, args)
	if err != nil {
		return err
	}
	if err := c.check(b); err != nil {
		return err
	}
	if len(b.Groups) > 0 {
		return applier{conn: c.conn, stored: stored, write: c.write, force: c.force, wait: c.wait}.apply(cmd.Context(), b, where)
	}
	return c.place(cmd.Context(), b.Pods, where)
}

func (c *placeCommand) check(b *manifest.Bundle) error {
	switch {
	case c.wait && c.noQueue:
		return exit.Usagef("give --wait or --no-queue, not both")
	case c.wait && c.write.DryRun:
		return exit.Usagef("give --wait or --dry-run, not both: a dry run stores no pod to wait for")
	case c.force && len(b.Groups) == 0:
		return exit.Usagef("--force is for a manifest that has groups; --node NAME --adopt records a pod whatever the rules say")
	case c.keep && c.replaces == "":
		return exit.Usagef("--keep needs --replaces, to say which pod to keep")
	case c.replaces != "" && (len(b.Pods) != 1 || len(b.Groups) > 0):
		return exit.Usagef("--replaces needs exactly one pod to take the place, but was given %s", bulk.Summary(b))
	case c.together && len(b.Groups) > 0:
		return exit.Usagef("--together does not apply to groups; say together: true in the group, and leave out the flag")
	case c.noQueue && len(b.Groups) > 0:
		return exit.Usagef("--no-queue does not apply to groups, whose pods always wait; --dry-run shows whether they fit")
	}
	return nil
}

func (c *placeCommand) toPlace(cmd *cobra.Command, stored *bulk.Stored, args []string) (*manifest.Bundle, locate.Locator, error) {
	switch {
	case len(c.input.Files) == 0 && len(args) == 1:
		pods, err := c.pod.Build(c.conn.Scope.Namespace, args[0])
		return &manifest.Bundle{Pods: pods}, c.pod.Locator(), err
	case len(c.input.Files) == 0 && len(args) == 0:
		return nil, nil, exit.Usagef("give the pod a name, or give a manifest with -f FILE").WithHelp(cmd)
	case len(c.input.Files) == 0:
		return nil, nil, exit.Usagef("unexpected argument %q; place takes one name, and --count for several pods", args[1]).WithHelp(cmd)
	case len(args) > 0:
		return nil, nil, exit.Usagef("give a name or -f FILE, not both").WithHelp(cmd)
	}
	if flag, ok := c.pod.FirstGiven(); ok {
		return nil, nil, exit.Usagef("--%s does not apply to the pods in a manifest; say it in the manifest", flag)
	}

	bundle, err := c.input.LoadOver(cmd.Context(), stored, manifest.Options{Together: c.together})
	if err != nil {
		return nil, nil, err
	}
	if others := bulk.OtherThanWorkloads(bundle); others != "" {
		return nil, nil, exit.Usagef("place takes only pods and groups, but the input has %s; use 'schedctl apply' for those", others)
	}
	return bundle, bundle.Locate, nil
}

func (c *placeCommand) place(ctx context.Context, pods []*v1.Pod, where locate.Locator) error {
	pieces := bulk.Split(bulk.InPlacingOrder(pods), engine.MaxObjects)
	switch {
	case len(pieces) > 1 && c.together:
		return bulk.NeedsOneRequest("--together", pieces)
	case len(pieces) > 1 && c.write.DryRun:
		return bulk.NeedsOneRequest("--dry-run", pieces)
	case len(pieces) > 1 && c.noQueue:
		return bulk.NeedsOneRequest("--no-queue", pieces)
	}

	var replaces *v1.PodRef
	if c.replaces != "" {
		replaces = c.conn.Scope.PodRef(c.replaces)
	}
	var firstRevision uint64
	joined := &v1.PlaceResponse{Pods: make([]*v1.Pod, len(pods))}
	err := bulk.Write[*v1.PlaceRequest, *v1.PlaceResponse]{
		Pieces: pieces,
		Where:  where,
		Method: (*client.Client).Place,
		Request: func(n int, p bulk.Piece) *v1.PlaceRequest {
			return &v1.PlaceRequest{
				RequestId: c.write.ID(n), Pods: bulk.Pick(pods, p[object.Pods]), NoQueue: c.noQueue, DryRun: c.write.DryRun,
				Replaces: replaces, Keep: c.keep, Together: c.together,
			}
		},
		Answer: func(p bulk.Piece, response *v1.PlaceResponse) error {
			for i, pod := range response.Pods {
				joined.Pods[p[object.Pods][i]] = pod // in the order of the input
			}
			response.Pods, firstRevision = nil, cmp.Or(firstRevision, response.Revision)
			return nil
		},
		Joined: joined,
	}.Send(ctx, c.conn)
	render.Warnings(c.out, joined.Warnings, where)
	if err != nil {
		render.NoteSideEffects(c.out, joined.Evictions, nil, joined.Removed)
		return adviseOnEdit(err, pods)
	}

	// A pod that replaces itself cannot queue, since the old one has its name.
	first := joined.Pods[0]
	refusing := c.noQueue || replaces != nil && replaces.Namespace == first.Namespace && replaces.Name == first.Name
	if c.pod.Node != "" && object.IsPending(first) {
		hint.WarnIfNoNode(ctx, c.conn, c.pod.Node, false)
	}
	if c.wait && !refusing {
		defer await.RenewLeases(ctx, c.conn, joined.Pods)()
		if err := await.Room(ctx, c.conn, joined.Pods, firstRevision); err != nil {
			render.NoteSideEffects(c.out, joined.Evictions, nil, joined.Removed)
			return err
		}
		if c.together && !slices.ContainsFunc(joined.Pods, object.IsPending) {
			joined.Search = v1.PlaceResponse_SEARCH_FOUND
		}
	}
	err = c.out.Print(joined, func() {
		show := render.Changes{Out: c.out, DryRun: c.write.DryRun}
		show.Placements(joined.Pods, refusing)
		show.SideEffects(joined.Evictions, nil, joined.Removed)
	})
	return cmp.Or(err, checkPlaced(c.out, joined.Pods, c.together))
}

// checkPlaced returns ErrUnplaced unless every pod has a live node, and says what
// happens next to those that wait.
func checkPlaced(out *output.Printer, pods []*v1.Pod, together bool) error {
	var err error
	var waiting []*v1.Pod // for room, and not for their gates
	for _, pod := range pods {
		if object.IsPending(pod) || pod.Status.NodeLost {
			err = exit.ErrUnplaced
		}
		if object.IsPending(pod) && pod.GetStatus().GetUid() != "" && len(pod.GetSpec().GetGates()) == 0 {
			waiting = append(waiting, pod)
		}
	}
	switch {
	case len(waiting) == 0 || out.Format != output.Text:
	case together && len(waiting) > 1 && strings.HasPrefix(waiting[0].GetStatus().GetReason(), "together: impossible"):
		out.Notef("The %d pods wait as a set, but would not fit even on empty nodes. Change the nodes or the quota that is in the way, or release the pods.", len(waiting))
	case together && len(waiting) > 1:
		out.Notef("The %d pods wait as a set. They will be placed as soon as there is room for all.", len(waiting))
	default:
		out.Notef("%s will be placed as soon as there is room. To see what is in the way: schedctl explain %s",
			output.Count(len(waiting), "pending pod"), object.Argument(waiting[0]))
	}
	return err
}
