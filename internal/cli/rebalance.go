package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type rebalanceOptions struct {
	request       v1.RebalanceRequest
	allNamespaces bool
	apply         bool
	file          string
	write         writeFlags
}

func (a *app) rebalanceCommand() *cobra.Command {
	var o rebalanceOptions
	cmd := &cobra.Command{
		Use:   "rebalance [--apply [-f PLAN]]",
		Short: "Plan moves that mend broken rules or improve soft ones, and make them",
		Long: `Plan moves that mend broken rules or improve soft ones, and make them.

Without --apply nothing moves. Each move is a strict gain and breaks no other
pod's rule, so once a plan is applied the next is empty. It covers every
namespace unless -n names one. Bare and sticky pods move only with --force.

A plan saved with -o yaml or -o json can be reviewed, cut down and applied later.
Each move is checked again then, and skipped if it is no longer a gain.

The exit status is 3 if a move was skipped, a pod would still break a rule, or a
saved plan is too large for a dry run to check it all.`,
		Example: `  # What would move?
  schedctl rebalance

  # Make at most ten moves of one application
  schedctl rebalance -l app=web --max-moves 10 --apply

  # Review first
  schedctl rebalance -o yaml > plan.yaml
  schedctl rebalance --apply -f plan.yaml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !o.allNamespaces {
				o.request.Namespace = a.namespace
			}
			a.allowForPlanning(cmd)
			if o.file != "" {
				return a.applySavedPlan(cmd.Context(), &o)
			}
			return a.rebalance(cmd.Context(), &o)
		},
		PreRunE: func(cmd *cobra.Command, _ []string) error { return a.checkRebalance(cmd, &o) },
	}
	flags := cmd.Flags()
	addSelectorFlag(cmd, &o.request.Selector, "move only the pods that match this `selector`")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "move the pods of every namespace, even with -n")
	flags.Int32Var(&o.request.MaxMoves, "max-moves", 0, "plan at most `N` moves (default and most: 10000)")
	flags.BoolVar(&o.request.Force, "force", false, "move bare and sticky pods too")
	flags.BoolVar(&o.apply, "apply", false, "make the moves")
	flags.StringVarP(&o.file, "filename", "f", "", "with --apply, the `file` of a saved plan, or - for stdin")
	addStaleFlag(cmd, &o.request.Stale)
	o.write.addTo(cmd)
	refuseBlank(flags, "selector", "filename")
	refuseRepeats(flags, "max-moves", "filename")
	completeFlag(cmd, "filename", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
	a.acceptDump(cmd)
	return cmd
}

func (a *app) checkRebalance(cmd *cobra.Command, o *rebalanceOptions) error {
	given := cmd.Flags().Changed
	switch {
	case given("max-moves") && o.request.MaxMoves < 1:
		return usagef("--max-moves must be at least 1; without --apply nothing moves anyway")
	case o.apply && len(a.dump) > 0:
		return usagef("--apply does not go with --cluster: a dump cannot be changed")
	case o.file != "" && !o.apply:
		return usagef("-f is a plan to carry out; give --apply too, and --dry-run if you only want to check it")
	case o.write.requestID != "" && o.file == "":
		return usagef("--request-id needs a saved plan with -f, since a repeat would make another plan")
	}
	for _, flag := range []string{"selector", "namespace", "all-namespaces", "max-moves", "stale"} {
		if o.file != "" && given(flag) {
			return usagef("--%s does not apply to a saved plan; edit the plan, or make another", flag)
		}
	}
	return nil
}

func (a *app) rebalance(ctx context.Context, o *rebalanceOptions) error {
	plan, err := call(ctx, a, (*client.Client).Rebalance, &o.request, flagLocator(map[string]string{"maxMoves": "--max-moves"}))
	if err != nil {
		return err
	}
	if o.apply {
		return a.applyPlan(ctx, plan, unlocated, o)
	}
	err = a.print(plan, func() {
		if len(plan.Moves) > 0 {
			t := newTable("POD", "FROM", "TO", "WHY")
			for _, m := range plan.Moves {
				t.add(a.podName(m.Namespace, m.Name), m.From, m.To, whyMoved(m))
			}
			a.printTable(t)
		}
		a.printRestOfPlan(plan, o.write)
		if len(plan.Moves) > 0 && len(a.dump) == 0 {
			a.notef("Nothing has moved. Add --apply to make %s.", counted(len(plan.Moves), "move"))
		}
	})
	if err == nil && len(plan.Remaining) > 0 {
		return errUnplaced
	}
	return err
}

// printRestOfPlan says what the plan's moves leave undone.
func (a *app) printRestOfPlan(plan *v1.RebalanceResponse, write writeFlags) {
	a.printStaying(plan.Remaining, write)
	a.adviseForce(plan.Remaining)
	if plan.More {
		a.notef("The plan stops after %s; there is more to gain.", counted(len(plan.Moves), "move"))
	} else if len(plan.Moves) == 0 {
		a.notef("No moves to make.")
	}
}

func (a *app) applySavedPlan(ctx context.Context, o *rebalanceOptions) error {
	saved, err := manifest.LoadPlan(o.file, manifest.Options{Stdin: a.stdin})
	if err != nil {
		return badInput(strings.Split(err.Error(), "\n"))
	}
	return a.applyPlan(ctx, &v1.RebalanceResponse{Moves: saved.Moves}, saved.Locate, o)
}

func (a *app) applyPlan(ctx context.Context, plan *v1.RebalanceResponse, where locator, o *rebalanceOptions) error {
	done, err := a.movePods(ctx, plan.Moves, where, o)
	if err != nil && len(done.Moves) == 0 {
		return err
	}
	done.Revision = cmp.Or(done.Revision, plan.Revision)
	// Even after a failure, the moves that were made are work for the caller.
	printErr := a.print(done, func() {
		a.printMoved(done.Moves, o.write)
		for _, m := range done.Skipped {
			a.linef("pod %s not moved to %s%s: %s", a.podName(m.Namespace, m.Name), m.To, o.write.suffix(), m.Reason)
		}
		a.printRestOfPlan(plan, o.write)
	})
	if len(done.Deferred) > 0 && err == nil {
		a.notef("warning: a dry run covers one step, and did not reach the last %s", counted(len(done.Deferred), "move"))
	}
	if len(done.Skipped) > 0 {
		a.notef("Skipped %d of %s.", len(done.Skipped), counted(len(plan.Moves), "move"))
	}
	// A fresh plan holds as it is, but nothing vouches for the rest of a saved one.
	unchecked := o.file != "" && len(done.Deferred) > 0
	if err = cmp.Or(err, printErr); err == nil && (unchecked || len(done.Skipped)+len(plan.Remaining) > 0) {
		return errUnplaced
	}
	return err
}

// movePods sends moves until the server has reached them all, and joins its
// answers. With an error it also returns what was done before.
func (a *app) movePods(ctx context.Context, moves []*v1.Move, where locator, o *rebalanceOptions) (*v1.MovePodsResponse, error) {
	defer a.progress("")
	joined := &v1.MovePodsResponse{Deferred: moves}
	for n := 0; len(joined.Deferred) > 0; n++ {
		request := &v1.MovePodsRequest{
			RequestId: o.write.id(n), Moves: joined.Deferred, Force: o.request.Force, OnlyGains: true, DryRun: o.write.dryRun,
		}
		r, err := call(ctx, a, (*client.Client).MovePods, request, where)
		if err == nil && len(r.Deferred) >= len(request.Moves) {
			err = failf(exitFailed, "the cluster put off all of the %s", counted(len(request.Moves), "move"))
		}
		if err != nil && n > 0 {
			err = asFailure(err).advise("%s of the plan remain. It is safe to run the command again.", counted(len(request.Moves), "move"))
		}
		if err != nil {
			return joined, err
		}
		joined.Moves, joined.Skipped = slices.Concat(joined.Moves, r.Moves), slices.Concat(joined.Skipped, r.Skipped)
		joined.Deferred, joined.Revision = r.Deferred, r.Revision
		// The later moves depend on the earlier, which a dry run has not made.
		if o.write.dryRun {
			break
		}
		a.progress(itoa(len(moves)-len(r.Deferred)) + " of " + counted(len(moves), "move"))
	}
	return joined, nil
}
