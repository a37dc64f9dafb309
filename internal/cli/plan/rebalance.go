package plan

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type rebalanceCommand struct {
	conn *session.Session
	out  *output.Printer

	request              v1.RebalanceRequest
	allNamespaces, apply bool
	file                 string
	pace                 flags.Pace
	write                flags.Write
}

func newRebalance(conn *session.Session) *cobra.Command {
	c := &rebalanceCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "rebalance [--apply [-f PLAN]]",
		Short: "Plan moves that mend rules, let waiting pods in or even nodes out, and make them",
		Long: `Plan moves that mend rules, let waiting pods in or even nodes out, and make them.

The plan mends broken rules, makes room for waiting pods, improves soft rules,
and empties nodes whose pods have the strategy PACK. --by evens out a resource
by moving the other pods.

Without --apply nothing moves. No move breaks another pod's rule, and once a
plan is applied the next is empty. It covers every namespace unless -n names
one. Bare and sticky pods move only with --force, which a saved plan needs again.

A plan saved with -o yaml or -o json can be reviewed, cut down and applied later.
Each move is checked again then, and skipped if it is no longer a gain. A move
that a budget holds back is stored, and made as soon as it can be. Only a saved
plan takes --request-id.

The exit status is 3 if a move was skipped, a pod would still break a rule, or a
saved plan is too large for a dry run to check it all.`,
		Example: `  # What would move?
  schedctl rebalance

  # Make at most ten moves of one application
  schedctl rebalance -l app=web --max-moves 10 --apply

  # Spread the memory in use over the nodes
  schedctl rebalance --by memory --apply

  # Review first
  schedctl rebalance -o yaml > plan.yaml
  schedctl rebalance --apply -f plan.yaml`,
		Args:    flags.NoArguments,
		RunE:    c.run,
		PreRunE: c.check,
	}
	set := cmd.Flags()
	flags.AddSelector(cmd, &c.request.Selector, "move only the pods that match this `selector`")
	set.BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "move the pods of every namespace, even with -n")
	set.Int32Var(&c.request.MaxMoves, "max-moves", 0, "plan at most `N` moves (default and most: 10000)")
	set.StringVar(&c.request.By, "by", "", "also even out the nodes' use of this `resource`, or with pods their number")
	set.BoolVar(&c.request.Force, "force", false, "move bare and sticky pods too")
	set.BoolVar(&c.apply, "apply", false, "make the moves")
	set.StringVarP(&c.file, "filename", "f", "", "with --apply, the `file` of a saved plan, or - for stdin")
	c.pace.AddTo(cmd)
	flags.AddStale(cmd, &c.request.Stale)
	c.write.AddTo(cmd)
	flags.RefuseBlank(set, "selector", "filename", "by")
	flags.RefuseRepeats(set, "max-moves", "filename", "by")
	flags.Complete(cmd, "filename", flags.FileNames)
	bulk.AcceptDump(cmd, conn)
	return cmd
}

func (c *rebalanceCommand) run(cmd *cobra.Command, _ []string) error {
	c.request.Namespace, c.request.Keep = c.conn.Scope.Filter(c.allNamespaces), c.pace.Keep
	c.conn.ExtendTimeout(session.PlanningTimeout)
	ctx := cmd.Context()
	if c.file != "" {
		return c.applySavedPlan(ctx, cmd.InOrStdin())
	}
	plan, err := session.Call(ctx, c.conn, (*client.Client).Rebalance, &c.request, locate.Flags(map[string]string{"maxMoves": "--max-moves", "by": "--by"}))
	if err == nil && len(plan.Moves)+len(plan.Remaining) == 0 {
		err = lookup.CheckPodsMatch(ctx, c.conn, c.request.Namespace, c.request.Selector, c.request.Stale)
	}
	if err != nil {
		return err
	}
	if c.apply {
		return c.applyPlan(ctx, plan, locate.None)
	}
	err = c.out.Print(plan, func() {
		if len(plan.Moves) > 0 {
			t := output.NewTable("POD", "FROM", "TO", "WHY")
			for _, m := range plan.Moves {
				t.Add(c.out.Name(m), m.From, m.To, render.WhyMoved(m))
			}
			c.out.PrintTable(t)
		}
		c.printRestOfPlan(plan)
		if len(plan.Moves) > 0 && !cmd.Flags().Changed("cluster") {
			c.out.Notef("Nothing has moved. Add --apply to make %s.", output.Count(len(plan.Moves), "move"))
		}
	})
	return cmp.Or(err, exit.UnplacedIf(len(plan.Remaining) > 0))
}

func (c *rebalanceCommand) check(cmd *cobra.Command, _ []string) error {
	given := cmd.Flags().Changed
	switch {
	case given("max-moves") && c.request.MaxMoves < 1:
		return exit.Usagef("--max-moves must be at least 1; without --apply nothing moves anyway")
	case c.apply && given("cluster"):
		return exit.Usagef("--apply does not go with --cluster: a dump cannot be changed")
	case c.pace.IgnoreBudgets && !c.apply:
		return exit.Usagef("--ignore-budgets says how moves are made; give --apply too")
	case c.file != "" && !c.apply:
		return exit.Usagef("-f is a plan to carry out; give --apply too, and --dry-run if you only want to check it")
	case c.write.RequestID != "" && c.file == "":
		return exit.Usagef("--request-id needs a saved plan with -f, since a repeat would make another plan")
	}
	for _, flag := range []string{"selector", "namespace", "all-namespaces", "max-moves", "by", "stale"} {
		if c.file != "" && given(flag) {
			return exit.Usagef("--%s does not apply to a saved plan; edit the plan, or make another", flag)
		}
	}
	return c.pace.Check()
}

// printRestOfPlan says what the plan's moves leave undone.
func (c *rebalanceCommand) printRestOfPlan(plan *v1.RebalanceResponse) {
	show := render.Changes{Out: c.out, DryRun: c.write.DryRun}
	show.Staying(plan.Remaining)
	show.AdviseForce(plan.Remaining)
	if waiting := c.movedFor(plan.WithForce); waiting != nil {
		c.out.Notef("--force would let %s in, by %s.", prose.ListSome(waiting, render.FewPods), output.Count(len(plan.WithForce), "move"))
	}
	if plan.Unsearched > 0 {
		c.out.Notef("The search for room gave up on %s; there may be a way.", output.Count(int(plan.Unsearched), "waiting pod"))
	}
	switch moves := output.Count(len(plan.Moves), "move"); {
	case plan.More && len(plan.Moves) < int(c.request.MaxMoves):
		c.out.Notef("The plan stops after %s: the next step needs more moves than --max-moves %d allows, or the search reached its limit.",
			moves, c.request.MaxMoves)
	case plan.More:
		c.out.Notef("The plan stops after %s; there is more to gain.", moves)
	case len(plan.Moves) == 0:
		c.out.Notef("No moves to make.")
	}
}

// movedFor names the pods that some moves make room for, in order.
func (c *rebalanceCommand) movedFor(moves []*v1.Move) (names []string) {
	for _, m := range moves {
		if m.MovedFor != nil {
			names = append(names, c.out.Name(m.MovedFor))
		}
	}
	return slices.Compact(names)
}

func (c *rebalanceCommand) applySavedPlan(ctx context.Context, stdin io.Reader) error {
	saved, err := manifest.LoadPlan(c.file, manifest.Options{Stdin: stdin})
	if err != nil {
		return exit.BadInput(err)
	}
	return c.applyPlan(ctx, &v1.RebalanceResponse{Moves: saved.Moves}, saved.Locate)
}

func (c *rebalanceCommand) applyPlan(ctx context.Context, plan *v1.RebalanceResponse, where locate.Locator) error {
	done, err := c.movePods(ctx, plan.Moves, where)
	if err != nil && len(done.Moves)+len(done.Waiting) == 0 {
		return err
	}
	done.Revision = cmp.Or(done.Revision, plan.Revision)
	// Even after a failure, the moves that were made are work for the caller.
	printErr := c.out.Print(done, func() {
		show := render.Changes{Out: c.out, DryRun: c.write.DryRun}
		show.Moves(done.Moves)
		show.Waiting(done.Waiting)
		for _, m := range done.Skipped {
			c.out.Linef("pod %s not moved to %s%s: %s", c.out.Name(m), m.To, show.Suffix(), m.Reason)
		}
		c.printRestOfPlan(plan)
	})
	if len(done.Deferred) > 0 && err == nil {
		c.out.Notef("warning: a dry run covers one step, and did not reach the last %s", output.Count(len(done.Deferred), "move"))
	}
	if len(done.Waiting) > 0 && !c.write.DryRun {
		c.out.Notef("Stored %d of %s, which the cluster makes as soon as it can. 'schedctl get pods' shows those pods as Leaving.",
			len(done.Waiting), output.Count(len(plan.Moves), "move"))
	}
	if len(done.Skipped) > 0 {
		c.out.Notef("Skipped %d of %s.", len(done.Skipped), output.Count(len(plan.Moves), "move"))
	}
	// A fresh plan is sound as it is, but nothing vouches for the rest of a saved one.
	unchecked := c.file != "" && len(done.Deferred) > 0
	return cmp.Or(err, printErr, exit.UnplacedIf(unchecked || len(done.Skipped)+len(plan.Remaining) > 0))
}

// movePods sends moves until the server has reached them all, and joins its
// answers. With an error it also returns what was done before.
func (c *rebalanceCommand) movePods(ctx context.Context, moves []*v1.Move, where locate.Locator) (*v1.MovePodsResponse, error) {
	defer c.out.Progress("")
	joined := &v1.MovePodsResponse{Deferred: moves}
	for n := 0; len(joined.Deferred) > 0; n++ {
		request := &v1.MovePodsRequest{
			RequestId: c.write.ID(n), Moves: joined.Deferred, Force: c.request.Force, OnlyGains: true, DryRun: c.write.DryRun,
			Keep: c.pace.Keep, IgnoreBudgets: c.pace.IgnoreBudgets,
		}
		r, err := session.Call(ctx, c.conn, (*client.Client).MovePods, request, where)
		if err == nil && len(r.Deferred) >= len(request.Moves) {
			err = exit.Failf("the cluster put off all of the %s", output.Count(len(request.Moves), "move")).Because(exit.Overloaded)
		}
		if err != nil && n > 0 {
			err = exit.From(err).Advise("%s of the plan remain. It is safe to run the command again.", output.Count(len(request.Moves), "move"))
		}
		if err != nil {
			return joined, err
		}
		joined.Moves, joined.Skipped = slices.Concat(joined.Moves, r.Moves), slices.Concat(joined.Skipped, r.Skipped)
		joined.Waiting, joined.Deferred, joined.Revision = slices.Concat(joined.Waiting, r.Waiting), r.Deferred, r.Revision
		// The later moves depend on the earlier, which a dry run has not made.
		if c.write.DryRun {
			break
		}
		c.out.Progress(fmt.Sprintf("%d of %s", len(moves)-len(r.Deferred), output.Count(len(moves), "move")))
	}
	return joined, nil
}
