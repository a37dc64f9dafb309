package workload

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/await"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// drainPoll is the least pause between the tries of a drain that waits.
const drainPoll = 500 * time.Millisecond

type drainCommand struct {
	conn *session.Session
	out  *output.Printer

	selector    string
	force, wait bool
	pace        flags.Pace
	write       flags.Write
}

func newDrain(conn *session.Session) *cobra.Command {
	c := &drainCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "drain (NAME... | -l SELECTOR)",
		Short: "Cordon nodes and move their pods away",
		Long: `Cordon nodes and move their pods away, keeping every rule.

A pod with nowhere to go stays, and so do bare and sticky pods unless --force is
given. Each is listed with the reason and with where it could go, and the exit
status is 3. Pods that exist only for these nodes, such as one agent on each,
stay and do not count.

A move that a budget holds back is stored, and made as soon as it can be. The exit
status is 3 until those are made and the old tasks have stopped, so it is safe to
reboot a node after status 0.

--wait returns only once nothing is left, or after --timeout if that is given.
Meanwhile it moves pods as room appears. 'schedctl node uncordon' ends a drain.`,
		Example: `  # Could this rack be emptied?
  schedctl node drain -l rack=r1 --dry-run

  # Move what can move, and let the builds finish
  schedctl node drain n1 --wait --timeout 1h`,
		ValidArgsFunction: lookup.CompleteNames(conn, object.Node),
		PreRunE:           c.check,
		RunE:              c.run,
	}
	flags.AddSelector(cmd, &c.selector, "drain the nodes that match this `selector`")
	flags.RefuseBlank(cmd.Flags(), "selector")
	cmd.Flags().BoolVar(&c.force, "force", false, "move bare and sticky pods too")
	cmd.Flags().BoolVar(&c.wait, "wait", false, "return only once no pod or task is left")
	c.pace.AddTo(cmd)
	c.write.AddTo(cmd)
	bulk.AcceptDump(cmd, conn)
	return cmd
}

func (c *drainCommand) check(cmd *cobra.Command, names []string) error {
	if err := checkNamesOrSelector(cmd, names, c.selector); err != nil {
		return err
	}
	if err := c.pace.Check(); err != nil {
		return err
	}
	switch {
	case c.wait && c.write.DryRun:
		return exit.Usagef("give --wait or --dry-run, not both: a dry run changes nothing to wait for")
	case cmd.Flags().Changed("cluster") && !c.write.DryRun:
		return exit.Usagef("--cluster needs --dry-run: a dump cannot be changed")
	}
	return nil
}

func (c *drainCommand) run(cmd *cobra.Command, names []string) error {
	ctx, names := cmd.Context(), object.Distinct(names)
	where := locate.Arguments("nodes", "node", names)
	request := &v1.DrainRequest{RequestId: c.write.ID(0), Nodes: names, Selector: c.selector, Force: c.force, DryRun: c.write.DryRun,
		Keep: c.pace.Keep, IgnoreBudgets: c.pace.IgnoreBudgets}
	r, err := session.Call(ctx, c.conn, (*client.Client).Drain, request, where)
	if err != nil {
		return lookup.AsNoMatch(c.conn, c.selector, err)
	}
	render.Warnings(c.out, r.Warnings, where)
	show := render.Changes{Out: c.out, DryRun: c.write.DryRun}
	if c.out.Format == output.Text {
		for _, node := range r.Nodes {
			c.out.Linef("node %s cordoned%s", node, show.Suffix())
		}
		show.Moves(r.Moves)
	}
	if c.wait && !isDrained(r) {
		if err = c.awaitDrained(ctx, request, r); err == nil && isDrained(r) {
			c.out.Notef("The drain is over.")
		}
	}

	printErr := c.out.Print(r, func() {
		show.Waiting(r.Waiting)
		show.Staying(r.Remaining)
		if r.Outgoing > 0 {
			tasks := c.someOutgoing(ctx, r.Nodes)
			c.out.Linef("%s yet to stop%s%s", output.Count(r.Outgoing, "task"), show.Suffix(), render.Outgoing(c.out, tasks, r.Outgoing))
			render.NoteOverdue(c.out, tasks)
		}
		if len(r.Residents) > 0 {
			names := object.Map(object.ByNamespaceAndName(r.Residents), func(m *v1.Move) string { return c.out.Name(m) })
			c.out.Linef("per-node pods stay%s: %s", show.Suffix(), prose.ListSome(names, 10))
		}
		show.AdviseForce(r.Remaining)
		switch {
		case len(r.Waiting)+int(r.Outgoing) == 0 || c.write.DryRun || c.wait:
		case len(r.Remaining) > 0:
			c.out.Notef("No move is stored for a pod that stays. Drain again later, or add --wait to keep trying.")
		default:
			c.out.Notef("The drain goes on by itself. Add --wait to return only once it is over.")
		}
	})
	return cmp.Or(err, printErr, exit.UnplacedIf(!isDrained(r)))
}

// someOutgoing returns enough of the nodes' outgoing tasks to name a few. They are a courtesy, so
// what cannot be read is left out. Those of a dry run are not in the cluster.
func (c *drainCommand) someOutgoing(ctx context.Context, names []string) (tasks []*v1.Task) {
	if c.write.DryRun {
		return nil
	}
	nodes, _ := lookup.Nodes(ctx, c.conn, names)
	nodes = slices.DeleteFunc(object.ByName(nodes), func(n *v1.Node) bool { return n.GetStatus().GetOutgoing() == 0 })
	for _, n := range nodes[:min(len(nodes), render.MostOutgoing)] {
		r, _ := lookup.Tasks(ctx, c.conn, lookup.Query{Kind: object.Task, Node: n.Name, AllNamespaces: true})
		tasks = append(tasks, slices.DeleteFunc(r.GetTasks(), func(t *v1.Task) bool { return !t.Outgoing })...)
	}
	return tasks
}

func isDrained(r *v1.DrainResponse) bool { return len(r.Remaining)+len(r.Waiting)+int(r.Outgoing) == 0 }

// awaitDrained repeats a drain until it is over or the limit has passed, and
// keeps r, its first answer, up to date. It asks with dry runs, so that a long wait
// adds nothing to the log.
func (c *drainCommand) awaitDrained(ctx context.Context, first *v1.DrainRequest, r *v1.DrainResponse) error {
	if left := slices.Concat(r.Remaining, r.Waiting); len(left) > 0 {
		c.out.Notef("Waiting for %s to leave. Pod %s: %s", output.Count(len(left), "pod"), c.out.Name(left[0]), left[0].Reason)
	} else {
		c.out.Notef("Waiting for %s to stop%s.", output.Count(r.Outgoing, "task"), render.Outgoing(c.out, c.someOutgoing(ctx, r.Nodes), r.Outgoing))
	}
	waiting, cancel := await.WithLimit(ctx, c.conn)
	defer cancel()
	again := func(dryRun bool) (*v1.DrainResponse, error) {
		request := proto.CloneOf(first)
		request.RequestId, request.DryRun = "", dryRun
		return session.Send(ctx, c.conn, (*client.Client).Drain, request, locate.None)
	}

	for pause := drainPoll; !isDrained(r); {
		if !wait.Sleep(waiting, pause) {
			c.out.Notef("Gave up waiting after %v.", c.conn.WaitLimit())
			return ctx.Err()
		}
		start := time.Now()
		next, err := again(true)
		if err == nil {
			err = c.checkCordoned(ctx, r.Nodes)
		}
		pause = max(drainPoll, 10*time.Since(start)) // others wait while the leader works out a large drain
		if err == nil && (len(next.Moves) > 0 || isDrained(next)) {
			next, err = again(false)
		}
		if err != nil {
			return err
		}
		made, err := c.madeMeanwhile(ctx, r.Waiting, next)
		if err != nil {
			return err
		}
		made = append(made, next.Moves...)
		if c.out.Format == output.Text {
			render.Changes{Out: c.out}.Moves(made)
			_ = c.out.Flush()
		}
		r.Moves = append(r.Moves, made...)
		r.Waiting, r.Outgoing = next.Waiting, next.Outgoing
		r.Remaining, r.Residents, r.Nodes, r.Revision = next.Remaining, next.Residents, next.Nodes, next.Revision
	}
	return nil
}

// madeMeanwhile returns those of the stored moves that the cluster has made by itself.
func (c *drainCommand) madeMeanwhile(ctx context.Context, stored []*v1.Move, next *v1.DrainResponse) (made []*v1.Move, _ error) {
	listed := map[string]bool{}
	for _, m := range slices.Concat(next.Moves, next.Waiting, next.Remaining) {
		listed[m.Uid] = true
	}
	left := slices.DeleteFunc(slices.Clone(stored), func(m *v1.Move) bool { return listed[m.Uid] })
	statuses, err := lookup.Statuses(ctx, c.conn, left)
	for _, m := range left {
		if now := statuses[m.Uid]; now != nil && now.Node != m.From {
			made = append(made, &v1.Move{Namespace: m.Namespace, Name: m.Name, Uid: m.Uid, From: m.From, To: now.Node})
		}
	}
	return made, err
}

// checkCordoned fails if someone has uncordoned one of the nodes, which another
// drain would undo.
func (c *drainCommand) checkCordoned(ctx context.Context, nodes []string) error {
	found, err := lookup.Nodes(ctx, c.conn, nodes)
	for _, n := range found {
		if !n.GetCordoned() {
			return exit.Failf("node %s was uncordoned, which ends the drain", n.Name).Because(exit.Superseded)
		}
	}
	return err
}
