// Package inspect has the commands that show a cluster as it is. None of them writes.
package inspect

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/hint"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Commands returns this section of the help.
func Commands(conn *session.Session) []*cobra.Command {
	return []*cobra.Command{newGet(conn), newWait(conn), newExplain(conn), newTopology(conn), newWatch(conn), newHistory(conn), newLogs(conn), newUI(conn)}
}

type getCommand struct {
	conn *session.Session
	out  *output.Printer

	query             lookup.Query
	showLabels, watch bool
	port              string
}

// listable are the plurals of the kinds that get takes.
var listable = slices.Concat(object.Lists, []string{object.Task.List(), object.Endpoint.List()})

// manyObjects take long enough to print to show progress.
const manyObjects = 5000

func newGet(conn *session.Session) *cobra.Command {
	c := &getCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "get KIND [NAME...]",
		Short: "List nodes, pods, groups, profiles, namespaces, tasks or endpoints",
		Long: `List nodes, pods, groups, profiles, namespaces, tasks or endpoints.

With -o yaml the output is a manifest that can be applied again. With -o json it
is always a list, such as {"pods": [...]}, even for one name.

A task is the work that somebody reports for a pod. An endpoint is a task that is
ready and not told to stop. Both go by their pods' names and labels, and have no
manifests. --watch prints all of the endpoints again whenever they change: as one
line with --port or -o json, and otherwise as a table and an empty line.

Tables leave out the columns that no row needs. In that of nodes, ! marks an amount
over capacity. A pod is Placed,NodeLost on a lost node, and Placed,Leaving once its
move is stored. A group is RolledBack from an automatic rollback until its next
spec. Only the table of all namespaces has those that were never applied.`,
		Example: `  # What is placed where, and why the rest wait
  schedctl get pods

  # What a node should be running, in every namespace
  schedctl get pods --node n1 -A

  # How far each group has got, and the pods of one
  schedctl get groups
  schedctl get pods -l .group=web

  # What each team uses of its quota, and how many of its pods wait
  schedctl get namespaces

  # Some of the nodes, with their labels
  schedctl get nodes -l 'zone in (a,b),disk=ssd' --show-labels

  # What runs, and where a load balancer should send requests
  schedctl get tasks
  schedctl get endpoints -l app=web --port http --watch

  # Edit a profile
  schedctl get profile default -o yaml > profile.yaml`,
		ValidArgsFunction: lookup.CompleteKindAndNames(conn, listable),
		RunE:              c.run,
	}
	flags.AddSelector(cmd, &c.query.Selector, "only what matches this `selector`")
	cmd.Flags().BoolVarP(&c.query.AllNamespaces, "all-namespaces", "A", false, "list what is in every namespace")
	cmd.Flags().StringVar(&c.query.Node, "node", "", "only the pods, tasks or endpoints on the node with this `name`")
	cmd.Flags().BoolVar(&c.query.Pending, "pending", false, "only the pods that wait for a node")
	cmd.Flags().BoolVar(&c.showLabels, "show-labels", false, "add a column of labels to the table")
	cmd.Flags().BoolVarP(&c.watch, "watch", "w", false, "print the endpoints again whenever they change, until stopped")
	cmd.Flags().StringVar(&c.port, "port", "", "print the endpoints that have the port of this `name`, as one line of HOST:PORT")
	flags.AddStale(cmd, &c.query.Stale)
	flags.RefuseBlank(cmd.Flags(), "node", "port")
	flags.RefuseRepeats(cmd.Flags(), "node", "port")
	flags.Complete(cmd, "node", lookup.CompleteNames(conn, object.Node))
	bulk.AcceptDump(cmd, conn)
	return cmd
}

func (c *getCommand) run(cmd *cobra.Command, args []string) error {
	k, names, err := flags.ParseKind(cmd, args, listable)
	if err != nil {
		return err
	}
	ctx, q := cmd.Context(), c.query
	// A manifest of a namespace that was never applied would make it, when applied.
	q.Kind, q.WithUnapplied = k, c.out.Format == output.Text
	if err := cmp.Or(checkQuery(q, names), c.checkTaskFlags(cmd, k, names)); err != nil {
		return err
	}
	if k == object.Endpoint {
		return c.getEndpoints(ctx, q)
	}

	list, found := c.newListing(ctx, q, names), 0
	add := func(page proto.Message) error {
		found += len(object.Listed(page))
		return list.Add(page)
	}
	var missing error // like kubectl, print what was found even if some names were not
	if len(names) == 0 {
		err = lookup.EachPage(ctx, c.conn, q, add)
	} else {
		var named proto.Message
		if named, missing = c.fetchAll(ctx, q, names); named == nil {
			return missing
		}
		err = add(named)
	}
	if err != nil {
		return err
	}

	if q.Node != "" && found == 0 {
		hint.WarnIfNoNode(ctx, c.conn, q.Node, q.Stale)
	}
	// What is printed as the API's response says so itself if it is empty.
	switch asResponse := c.out.Format == output.JSON || c.out.Format == output.YAML && k == object.Task; {
	case found > 0 || asResponse:
		if found > manyObjects {
			c.out.Progress("formatting " + output.Count(found, string(k)))
		}
		err = list.Print()
	case len(names) == 0:
		lookup.NoteNoMatch(ctx, c.conn, q)
	}
	return cmp.Or(err, missing)
}

func checkQuery(q lookup.Query, names []string) error {
	switch {
	case q.Kind != object.Pod && q.Pending:
		return exit.Usagef("--pending is for pods, not %s", q.Kind.List())
	case q.Node != "" && (!q.Kind.Namespaced() || q.Kind == object.Group):
		return exit.Usagef("--node is for pods, tasks and endpoints, not %s", q.Kind.List())
	case q.Kind == object.Profile && q.Selector != "":
		return exit.Usagef("profiles have no labels for -l to match")
	case q.Node != "" && q.Pending:
		return exit.Usagef("give --node or --pending, not both: a pending pod has no node")
	case len(names) > 0 && (q.Selector != "" || q.Node != "" || q.Pending):
		return exit.Usagef("give names or a filter (-l, --node, --pending), not both")
	case len(names) > 0 && q.Kind.Namespaced() && q.AllNamespaces:
		return exit.Usagef("-A does not go with names; name a %s in another namespace as NAMESPACE/NAME", q.Kind)
	}
	return nil
}

// fetchAll gets objects by name, as a list response. If only some are missing, it returns
// the rest as well as an error.
func (c *getCommand) fetchAll(ctx context.Context, q lookup.Query, names []string) (all proto.Message, _ error) {
	if q.Kind == object.Task {
		r, err := c.namedTasks(ctx, q, names)
		if err != nil {
			return nil, err
		}
		return r, c.checkFound(r.Tasks, names)
	}
	var missing, problems []string
	for _, name := range object.Distinct(names) {
		one, err := lookup.Get(ctx, c.conn, q, name)
		switch {
		case exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND):
			missing, problems = append(missing, name), slices.Concat(problems, exit.From(err).Problems)
		case err != nil:
			return nil, err
		case all == nil:
			all = one.Response
		default:
			proto.Merge(all, one.Response)
		}
	}
	if len(missing) == 0 {
		return all, nil
	}
	f := exit.Refusal(exit.Failed, v1.ErrorReason_ERROR_REASON_NOT_FOUND)
	f.Problems = problems
	if q.Kind.Namespaced() && !q.Stale {
		f.Advice = hint.ForMissing(ctx, c.conn, q.Kind, missing...)
	}
	return all, f
}
