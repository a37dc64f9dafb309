package workload

import (
	"cmp"
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type diffCommand struct {
	conn       *session.Session
	input      *bulk.Input
	set        setFlags
	force, all bool
}

func newDiff(conn *session.Session) *cobra.Command {
	c := &diffCommand{conn: conn}
	cmd := &cobra.Command{
		Use:   "diff -f FILE",
		Short: "Show what applying manifests would change",
		Long: `Show what applying manifests would change, and store nothing.

It prints the fields that would change, and the pods that would be made,
restarted, moved or removed by the time that every rollout has ended. The exit
status is 0 if nothing would change, and 3 if something would. Where 'schedctl
apply' with the same flags would be refused, this fails in the same way.

` + setHelp,
		Example: `  # What would this edit restart?
  schedctl diff -f web.yaml

  # Has the cluster drifted from a directory tree?
  schedctl diff -R -f deploy/ --set shop --prune`,
		Args: flags.NoArguments,
		RunE: c.run,
	}
	c.input = bulk.AddFileFlags(cmd, conn)
	c.set.addTo(cmd)
	cmd.Flags().BoolVar(&c.force, "force", false, "show what 'schedctl apply --force' would do")
	cmd.Flags().BoolVar(&c.all, "all", false, "show every pod, not just the first of many with one fate")
	return cmd
}

func (c *diffCommand) run(cmd *cobra.Command, _ []string) error {
	c.conn.ExtendTimeout(session.PlanningTimeout)
	a, b, err := c.set.load(cmd, c.conn, c.input, c.force)
	if err != nil {
		return err
	}
	where := withSetFlags(b.Locate)
	r, err := a.diff(cmd.Context(), b, where)
	if err != nil {
		return adviseOnEdit(err, b.Pods)
	}
	render.Warnings(c.conn.Out, r.Warnings, where)
	return cmp.Or(c.conn.Out.Print(r, func() { render.Diff(c.conn.Out, r, c.all) }), exit.UnplacedIf(len(r.Objects)+len(r.Pods) > 0))
}

// diff takes the steps that apply does before it writes, and asks about the very request that it would send.
func (a applier) diff(ctx context.Context, b *manifest.Bundle, where locate.Locator) (*v1.DiffResponse, error) {
	guard, pieces := bulk.NewGuard(a.stored, b, a.force), bulk.ApplyPieces(b)
	if len(pieces) > 1 {
		return nil, bulk.NeedsOneRequest("diff", pieces)
	}
	request, response := diffOf(a.request(b, pieces[0])), &v1.DiffResponse{}
	return response, bulk.Write[*v1.DiffRequest, *v1.DiffResponse]{
		Pieces:  pieces,
		Where:   where,
		Method:  (*client.Client).Diff,
		Request: func(int, bulk.Piece) *v1.DiffRequest { return request },
		Before: func() error {
			if _, err := guard.CheckApply(ctx, b.Groups, where); err != nil {
				return err
			}
			gone, err := newLeftovers(a.conn, b, pieces).gone(ctx, b.Groups, math.MaxUint64)
			request.Release = object.Map(gone, object.RefTo)
			return err
		},
		Again: func(_ *v1.DiffRequest, where locate.Locator, err error) (bool, error) {
			return a.amend(ctx, guard, request.Groups, &request.Force, where, err)
		},
		Joined: response,
	}.Send(ctx, a.conn)
}

func diffOf(r *v1.ApplyRequest) *v1.DiffRequest {
	return &v1.DiffRequest{Namespaces: r.Namespaces, Profiles: r.Profiles, Nodes: r.Nodes, Groups: r.Groups, Pods: r.Pods, Force: r.Force, Set: r.Set}
}
