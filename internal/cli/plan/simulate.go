package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/located"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type simulateCommand struct {
	conn *session.Session
	out  *output.Printer

	input             *bulk.Input
	templates         []string
	fail              string
	all, stale, force bool
}

func newSimulate(conn *session.Session) *cobra.Command {
	c := &simulateCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "simulate [-f FILE] [--fail SELECTOR] [--add-nodes FILE]",
		Short: "Show what a change or a failure would do, and how many nodes it would take",
		Long: `Show what a change or a failure would do, and how many nodes it would take.

In this order: the objects of -f are applied, the nodes of --fail are lost, and
nodes like those of --add-nodes are added until nothing that they could help
still waits. It runs the scheduler's own code and profiles, and stores nothing.
If moving pods would save nodes, or let in a pod that no node helps, it also says
how many nodes it takes with those moves. FEWEST READY is the fewest pods of a
group that would be ready on the way, if it has ready tasks now.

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
		Args: flags.NoArguments,
		RunE: c.run,
	}
	set := cmd.Flags()
	c.input = bulk.AddFileFlags(cmd, conn)
	set.StringVar(&c.fail, "fail", "", "lose the nodes that match this `selector`")
	set.StringArrayVar(&c.templates, "add-nodes", nil, "a `file` of Nodes, each a template of which any number may be added; can be repeated")
	set.BoolVar(&c.all, "all", false, "show every group, move and reason, not just the first of each")
	set.BoolVar(&c.force, "force", false, "also move the bare and sticky pods of lost nodes, as 'node drain --force' would")
	flags.AddStale(cmd, &c.stale)
	flags.RefuseBlank(set, "fail", "add-nodes")
	flags.RefuseRepeats(set, "fail")
	flags.Complete(cmd, "add-nodes", flags.FileNames)
	c.input.AcceptDump()
	return cmd
}

func (c *simulateCommand) run(cmd *cobra.Command, _ []string) error {
	c.conn.ExtendTimeout(session.PlanningTimeout)
	ctx, stored := cmd.Context(), bulk.NewStored(c.conn, c.stale)
	changes, err := c.changesToSimulate(ctx, stored)
	if err != nil {
		return err
	}
	request, where, err := c.simulation(changes)
	if err != nil {
		return err
	}
	if err := locate.Check(request, where); err != nil {
		return err
	}
	if err = stored.Read(ctx, request.Groups); err == nil {
		err = stored.Fit(ctx, changes, request.Groups)
	}
	if err != nil {
		return err
	}
	r, err := session.Send(ctx, c.conn, (*client.Client).Simulate, request, where)
	if err != nil && strings.HasPrefix(err.Error(), "--fail: ") { // it has passed every other check
		return lookup.NoMatch(c.conn, "fail", lookup.Query{Kind: object.Node, Selector: c.fail})
	}
	if err != nil {
		return err
	}
	render.Warnings(c.out, r.Warnings, where)
	for _, problem := range stored.OtherKinds(request.Groups, where) {
		c.out.Notef("warning: %s; this is what 'schedctl apply --force' would do", problem)
	}
	short := slices.ContainsFunc(r.Groups, func(g *v1.GroupOutcome) bool { return object.FallsShort(g.Status) })
	return cmp.Or(c.out.Print(r, func() { render.Simulation(c.out, r, c.all) }), exit.UnplacedIf(short || len(r.Unplaced) > 0))
}

func (c *simulateCommand) changesToSimulate(ctx context.Context, stored *bulk.Stored) (*manifest.Bundle, error) {
	if len(c.input.Files) == 0 {
		return &manifest.Bundle{}, nil
	}
	changes, err := c.input.LoadOver(ctx, stored, manifest.Options{})
	if err != nil {
		return nil, err
	}
	if pieces := bulk.ApplyPieces(changes); len(pieces) > 1 {
		return nil, bulk.NeedsOneRequest("-f", pieces)
	}
	return changes, nil
}

// simulation makes a request of the changes and the other flags.
func (c *simulateCommand) simulation(changes *manifest.Bundle) (_ *v1.SimulateRequest, _ locate.Locator, err error) {
	templates := &manifest.Bundle{}
	if len(c.templates) > 0 {
		if templates, err = c.input.Read(c.templates, manifest.Options{}); err != nil {
			return nil, nil, err
		}
		others := *templates
		others.Nodes = nil
		if summary := bulk.Summary(&others); summary != "" {
			return nil, nil, exit.Usagef("--add-nodes takes only nodes, but the input has %s; give those with -f", summary)
		}
	}

	where := func(field string) located.Text {
		if rest, ok := strings.CutPrefix(field, "nodeTemplates["); ok {
			return templates.Locate(object.Nodes + "[" + rest)
		}
		switch field {
		case "nodeTemplates":
			return located.Text{Text: "--add-nodes"}
		case "fail":
			return located.Text{Text: "--fail"}
		}
		return changes.Locate(field)
	}
	return &v1.SimulateRequest{
		Namespaces: changes.Namespaces, Profiles: changes.Profiles, Nodes: changes.Nodes, Groups: changes.Groups, Pods: changes.Pods,
		Fail: c.fail, NodeTemplates: templates.Nodes, Stale: c.stale, Force: c.force,
	}, where, nil
}
