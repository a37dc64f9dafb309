package cli

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// planningTimeout is the default --timeout of the calls that go over a whole cluster.
const planningTimeout = 2 * time.Minute

func (a *app) allowForPlanning(cmd *cobra.Command) {
	if !cmd.Flags().Changed("timeout") {
		a.timeout = max(a.timeout, planningTimeout)
	}
}

// bareNames matches a selector that was probably meant as a list of nodes.
var bareNames = regexp.MustCompile(`^\w[-\w.,]*$`)

type simulateOptions struct {
	files, templates  []string
	fail              string
	all, stale, force bool
}

func (a *app) simulateCommand() *cobra.Command {
	var o simulateOptions
	cmd := &cobra.Command{
		Use:   "simulate [-f FILE] [--fail SELECTOR] [--add-nodes FILE]",
		Short: "Show what a change or a failure would do, and how many nodes it would take",
		Long: `Show what a change or a failure would do, and how many nodes it would take.

In this order: the objects of -f are applied, the nodes of --fail are lost, and
nodes like those of --add-nodes are added until nothing that they could help
still waits. It runs the scheduler's own code and profiles, and stores nothing.

Nothing moves a bare or sticky pod off a lost node, so it counts as unplaced, and
is shown with where it could go. --force shows the outcome if somebody moves them.
The exit status is 3 if a pod would be left unplaced, or a group's pod outdated or
against a rule.

With --cluster it needs no daemon. A dump is the output of
"kubectl get nodes,pods,pv,pvc -A -o json", or native manifests. To dump a schedd:

  for kind in namespaces profiles nodes groups pods; do
    schedctl get $kind -A -o json
  done > dump.json`,
		Example: `  # What survives the loss of a zone, and does the rest fit elsewhere?
  schedctl simulate --fail zone=a

  # How many nodes would this release need?
  schedctl simulate -f release.yaml --add-nodes node-types.yaml

  # The same question of a Kubernetes cluster
  kubectl get nodes,pods,pv,pvc -A -o json | schedctl simulate --cluster - --fail topology.kubernetes.io/zone=a`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.allowForPlanning(cmd)
			return a.simulate(cmd.Context(), &o)
		},
	}
	flags := cmd.Flags()
	a.addFilesFlag(cmd, &o.files)
	flags.StringVar(&o.fail, "fail", "", "lose the nodes that match this `selector`")
	flags.StringArrayVar(&o.templates, "add-nodes", nil, "a `file` of Nodes, each a template of which any number may be added; can be repeated")
	flags.BoolVar(&o.all, "all", false, "show every group, move and reason, not just the first of each")
	flags.BoolVar(&o.force, "force", false, "also move the bare and sticky pods of lost nodes, as 'node drain --force' would")
	addStaleFlag(cmd, &o.stale)
	refuseBlank(flags, "fail", "add-nodes")
	refuseRepeats(flags, "fail")
	completeFlag(cmd, "add-nodes", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
	a.acceptDump(cmd)
	return cmd
}

func (a *app) simulate(ctx context.Context, o *simulateOptions) error {
	changes, err := a.changesToSimulate(ctx, o)
	if err != nil {
		return err
	}
	request, where, err := a.simulation(o, changes)
	if err != nil {
		return err
	}
	if err := badInput(validate(request, where)); err != nil {
		return err
	}
	stored, err := a.storedGroups(ctx, request.Groups, o.stale)
	if err == nil {
		err = a.fitToStored(ctx, changes, request.Groups, stored, o.stale)
	}
	if err != nil {
		return err
	}
	r, err := send(ctx, a, (*client.Client).Simulate, request, where)
	if refusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
		// Losing nothing would look like good news, so this is a mistake in the input.
		asFailure(err).status = exitUsage
	}
	if err != nil && bareNames.MatchString(o.fail) && strings.HasPrefix(err.Error(), "--fail") {
		return asFailure(err).advise("To lose nodes by name: --fail '.name in (%s)'", o.fail)
	}
	if err != nil {
		return err
	}
	a.warn(r.Warnings, where)
	for _, problem := range a.otherKinds(request.Groups, stored, where) {
		a.notef("warning: %s; this is what 'schedctl apply --force' would do", problem)
	}
	if err := a.print(r, outlook{a, r, o.all}.print); err != nil {
		return err
	}
	if len(r.Unplaced) > 0 || slices.ContainsFunc(r.Groups, func(g *v1.GroupOutcome) bool { return fallsShort(g.Status) }) {
		return errUnplaced
	}
	return nil
}

func (a *app) changesToSimulate(ctx context.Context, o *simulateOptions) (*manifest.Bundle, error) {
	if len(o.files) == 0 {
		return &manifest.Bundle{}, nil
	}
	changes, err := a.readOverStored(ctx, o.files, manifest.Options{}, o.stale)
	if err != nil {
		return nil, err
	}
	if pieces := applyPieces(changes); len(pieces) > 1 {
		return nil, needsOneRequest("-f", pieces)
	}
	return changes, nil
}

// simulation makes a request of the changes and the other flags.
func (a *app) simulation(o *simulateOptions, changes *manifest.Bundle) (_ *v1.SimulateRequest, _ locator, err error) {
	templates := &manifest.Bundle{}
	if len(o.templates) > 0 {
		if templates, err = a.read(o.templates, manifest.Options{}); err != nil {
			return nil, nil, err
		}
		others := *templates
		others.Nodes = nil
		if pieces := applyPieces(&others); len(pieces) > 0 {
			return nil, nil, usagef("--add-nodes takes only nodes, but the input has %s; give those with -f", contents(pieces...))
		}
	}

	where := func(field string) string {
		if rest, ok := strings.CutPrefix(field, "nodeTemplates["); ok {
			return templates.Locate(listNodes + "[" + rest)
		}
		switch field {
		case "nodeTemplates":
			return "--add-nodes"
		case "fail":
			return "--fail"
		}
		return changes.Locate(field)
	}
	return &v1.SimulateRequest{
		Namespaces: changes.Namespaces, Profiles: changes.Profiles, Nodes: changes.Nodes, Groups: changes.Groups, Pods: changes.Pods,
		Fail: o.fail, NodeTemplates: templates.Nodes, Stale: o.stale, Force: o.force,
	}, where, nil
}
