package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// drainPoll is the least pause between the tries of a drain that waits.
const drainPoll = 500 * time.Millisecond

type drainOptions struct {
	selector    string
	force, wait bool
	waitLimit   time.Duration
	write       writeFlags
}

func (a *app) drainCommand() *cobra.Command {
	var o drainOptions
	cmd := &cobra.Command{
		Use:   "drain (NAME... | -l SELECTOR)",
		Short: "Cordon nodes and move their pods away",
		Long: `Cordon nodes and move their pods away, keeping every rule.

A pod with nowhere to go stays, and so do bare and sticky pods unless --force is
given. Each is listed with the reason and with where it could go, and the exit
status is 3. Pods that exist only for these nodes, such as one agent on each,
stay and do not count.

--wait returns only once no pod is left, or after --timeout if that is given.
Meanwhile it moves pods as room appears. 'schedctl node uncordon' ends a drain.`,
		Example: `  # Could this rack be emptied?
  schedctl node drain -l rack=r1 --dry-run

  # Move what can move, and let the builds finish
  schedctl node drain n1 --wait --timeout 1h`,
		ValidArgsFunction: a.completeNames(nodeKind),
		PreRunE: func(cmd *cobra.Command, names []string) error {
			switch {
			case len(names) == 0 && o.selector == "":
				return usagef("give the names of nodes, or a selector with -l").withHelp(cmd)
			case len(names) > 0 && o.selector != "":
				return usagef("unexpected argument %q; give names or -l, not both", names[0]).withHelp(cmd)
			case o.wait && o.write.dryRun:
				return usagef("give --wait or --dry-run, not both: a dry run changes nothing to wait for")
			case len(a.dump) > 0 && !o.write.dryRun:
				return usagef("--cluster needs --dry-run: a dump cannot be changed")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, names []string) error {
			o.waitLimit = a.waitLimit(cmd)
			return a.drain(cmd.Context(), distinct(names), &o)
		},
	}
	addSelectorFlag(cmd, &o.selector, "drain the nodes that match this `selector`")
	refuseBlank(cmd.Flags(), "selector")
	cmd.Flags().BoolVar(&o.force, "force", false, "move bare and sticky pods too")
	cmd.Flags().BoolVar(&o.wait, "wait", false, "return only once no pod is left")
	o.write.addTo(cmd)
	a.acceptDump(cmd)
	return cmd
}

func (a *app) drain(ctx context.Context, names []string, o *drainOptions) error {
	where := argumentLocator("nodes", "node", names)
	request := &v1.DrainRequest{RequestId: o.write.id(0), Nodes: names, Selector: o.selector, Force: o.force, DryRun: o.write.dryRun}
	r, err := call(ctx, a, (*client.Client).Drain, request, where)
	if err != nil {
		return err
	}
	a.warn(r.Warnings, where)
	if a.format == formatTable {
		for _, node := range r.Nodes {
			a.linef("node %s cordoned%s", node, o.write.suffix())
		}
		a.printMoved(r.Moves, o.write)
	}
	if o.wait && len(r.Remaining) > 0 {
		err = a.awaitDrained(ctx, request, r, o.waitLimit)
	}

	printErr := a.print(r, func() {
		a.printStaying(r.Remaining, o.write)
		if len(r.Residents) > 0 {
			a.linef("per-node pods stay%s: %s", o.write.suffix(), prose.ListSome(a.moveNames(byNamespaceAndName(r.Residents)), 10))
		}
		a.adviseForce(r.Remaining)
	})
	if err = cmp.Or(err, printErr); err == nil && len(r.Remaining) > 0 {
		return errUnplaced
	}
	return err
}

// awaitDrained repeats a drain until no pod remains or the limit has passed, and
// keeps r, its first answer, up to date. It asks with dry runs, so that a long wait
// adds nothing to the log.
func (a *app) awaitDrained(ctx context.Context, first *v1.DrainRequest, r *v1.DrainResponse, limit time.Duration) error {
	m := r.Remaining[0]
	a.notef("Waiting for %s to leave. Pod %s: %s", counted(len(r.Remaining), "pod"), a.podName(m.Namespace, m.Name), m.Reason)
	waiting, cancel := withLimit(ctx, limit)
	defer cancel()
	again := func(dryRun bool) (*v1.DrainResponse, error) {
		request := proto.CloneOf(first)
		request.RequestId, request.DryRun = "", dryRun
		return send(ctx, a, (*client.Client).Drain, request, unlocated)
	}

	for pause := drainPoll; len(r.Remaining) > 0; {
		select {
		case <-waiting.Done():
			a.notef("Gave up waiting after %v.", limit)
			return ctx.Err()
		case <-time.After(pause):
		}
		start := time.Now()
		next, err := again(true)
		if err == nil {
			err = a.checkCordoned(ctx, r.Nodes)
		}
		pause = max(drainPoll, 10*time.Since(start)) // others wait while the leader works out a large drain
		if err == nil && (len(next.Moves) > 0 || len(next.Remaining) == 0) {
			next, err = again(false)
		}
		if err != nil {
			return err
		}
		if a.format == formatTable {
			a.printMoved(next.Moves, writeFlags{})
			_ = a.stdout.Flush() // Run reports a failure
		}
		r.Moves = append(r.Moves, next.Moves...)
		r.Remaining, r.Residents, r.Nodes, r.Revision = next.Remaining, next.Residents, next.Nodes, next.Revision
	}
	return nil
}

// checkCordoned fails if someone has uncordoned one of the nodes, which another
// drain would undo.
func (a *app) checkCordoned(ctx context.Context, nodes []string) error {
	found, err := a.nodesNamed(ctx, nodes)
	for _, n := range found {
		if !n.GetCordoned() {
			return failf(exitFailed, "node %s was uncordoned, which ends the drain", n.Name)
		}
	}
	return err
}

// nodesNamed returns those of the nodes that exist.
func (a *app) nodesNamed(ctx context.Context, all []string) (nodes []*v1.Node, _ error) {
	for names := range slices.Chunk(all, namesPerList) {
		term, err := selector.NewTerm(selector.Name, selector.In, names...)
		if err != nil {
			return nil, err
		}
		r, err := send(ctx, a, paged((*client.Client).AllNodes), &v1.ListNodesRequest{Selector: term.String()}, unlocated)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, r.Nodes...)
	}
	return nodes, nil
}

func (a *app) moveNames(moves []*v1.Move) []string {
	names := make([]string, len(moves))
	for i, m := range moves {
		names[i] = a.podName(m.Namespace, m.Name)
	}
	return names
}
