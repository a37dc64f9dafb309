package inspect

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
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

type watchCommand struct {
	conn *session.Session
	out  *output.Printer

	request       v1.WatchRequest
	allNamespaces bool
}

func newWatch(conn *session.Session) *cobra.Command {
	c := &watchCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print the present state, and then each change as it happens",
		Long: `Print the present state, and then each change as it happens, until stopped.

Each line starts with a revision. The present state stands between the lines
"resync" and "synced", at the start and again if the watch falls far behind or
the cluster is replaced. It covers every namespace unless -n names one, and moves
to another member by itself. With -o json each line is one message of the Watch
call.`,
		Example: `  # What should this node be running?
  schedctl watch --node n1

  # The pods of one application, for a program
  schedctl watch -l app=web -o json

  # Go on from a list, missing nothing
  schedctl watch --after 1042`,
		Args: flags.NoArguments,
		RunE: c.run,
	}
	cmd.Flags().StringVar(&c.request.Node, "node", "", "only the node with this `name`, its tasks, and the pods that come to it or leave it")
	flags.AddSelector(cmd, &c.request.Selector, "only the pods, tasks and groups that match this `selector`")
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "watch every namespace, even with -n")
	cmd.Flags().Uint64Var(&c.request.AfterRevision, "after", 0, "start after this `revision` instead of with the present state")
	flags.RefuseBlank(cmd.Flags(), "node")
	flags.RefuseRepeats(cmd.Flags(), "node")
	flags.Complete(cmd, "node", lookup.CompleteNames(conn, object.Node))
	return cmd
}

func (c *watchCommand) run(cmd *cobra.Command, _ []string) error {
	c.request.Namespace = c.conn.Scope.Filter(c.allNamespaces)
	return exit.UntilStopped(cmd.Context(), func(ctx context.Context) error { return c.watch(ctx, &c.request) })
}

func (c *watchCommand) watch(ctx context.Context, request *v1.WatchRequest) error {
	where := locate.Flags(map[string]string{"node": "--node"})
	_, err := engine.PrepareWatch(request, nil)
	if err := where.BadInput(err); err != nil {
		return err
	}
	// A watch has no deadline, so this is what tells of a daemon that does not answer.
	status, err := session.Send(ctx, c.conn, (*client.Client).Status, &v1.StatusRequest{Local: true}, locate.None)
	if err != nil {
		return err
	}
	if request.AfterRevision > newestRevision(status) {
		c.warnIfAhead(ctx, request.AfterRevision)
	}
	if request.Node != "" {
		hint.WarnIfNoNode(ctx, c.conn, request.Node, true)
	}

	for response, err := range c.conn.Client().Follow(ctx, request) {
		if err != nil {
			return c.conn.Failure(err, where)
		}
		switch c.out.Format {
		case output.JSON:
			err = c.out.PrintJSONLine(response)
		case output.YAML:
			c.out.Linef("---")
			err = manifest.EncodeYAML(c.out, response)
		default:
			render.Events(c.out, response)
		}
		if response.Resync && request.Selector != "" && !slices.ContainsFunc(response.Events, func(e *v1.Event) bool { return e.GetNode() == nil }) {
			lookup.NoteNoMatch(ctx, c.conn, lookup.Query{Kind: object.Pod, Selector: request.Selector, Node: request.Node, AllNamespaces: request.Namespace == "", Stale: true})
		}
		if err := cmp.Or(err, c.out.Flush()); err != nil {
			return err
		}
	}
	return nil
}

// warnIfAhead asks every member, since one alone may merely lag.
func (c *watchCommand) warnIfAhead(ctx context.Context, after uint64) {
	status, err := session.Send(ctx, c.conn, (*client.Client).Status, &v1.StatusRequest{}, locate.None)
	if at := newestRevision(status); err == nil && after > at {
		c.out.Notef("warning: --after %d is ahead of the cluster, which is at revision %d; starting with the present state", after, at)
	}
}

func newestRevision(status *v1.StatusResponse) (revision uint64) {
	for _, m := range status.GetMembers() {
		revision = max(revision, m.Revision)
	}
	return revision
}
