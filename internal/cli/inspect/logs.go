package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/annotation"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/hint"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	allLines = -1
	// startPoll is how often --follow asks for output that has not begun. Only the node knows when it has.
	startPoll = 250 * time.Millisecond
)

var logsFields = locate.Flags(map[string]string{"name": "name", "namespace": "namespace", "node": "--node"})

type logsCommand struct {
	conn *session.Session
	out  *output.Printer

	pod              *v1.PodRef
	node             string
	follow, previous bool
	tail             int32
}

func newLogs(conn *session.Session) *cobra.Command {
	c := &logsCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "logs POD",
		Short: "Print the output of a pod that an agent runs",
		Long: `Print the output of a pod that an agent runs.

It shows the latest run of the pod's command, with stdout and stderr together. The
output is kept on the node, whose agent must be running. For a pod that has moved
or is gone, such as a finished job, the history says which node to ask.

A pipe or file gets the very bytes. On a terminal, control characters are escaped.
--timeout does not limit the output, and --node needs no leader.`,
		Example: `  # The last lines, and then more as they come
  schedctl logs web-0 --tail 20 -f

  # Why did it crash?
  schedctl logs web-0 --previous

  # What it printed when it was on n2
  schedctl logs web-0 --node n2`,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return lookup.CompleteNames(conn, object.Pod)(cmd, nil, typed)
		},
		RunE: c.run,
	}
	cmd.Flags().BoolVarP(&c.follow, "follow", "f", false, "wait for the command to start, and go on until that run ends")
	cmd.Flags().BoolVarP(&c.previous, "previous", "p", false, "show the run before the latest, such as one that crashed")
	cmd.Flags().Int32Var(&c.tail, "tail", allLines, "start with only the last `N` lines, or with -1 all that are kept")
	cmd.Flags().StringVar(&c.node, "node", "", "ask this `node`, wherever the pod is")
	flags.RefuseBlank(cmd.Flags(), "node")
	flags.RefuseRepeats(cmd.Flags(), "node", "tail")
	flags.Complete(cmd, "node", lookup.CompleteNames(conn, object.Node))
	return cmd
}

func (c *logsCommand) run(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) != 1:
		return exit.Usagef("name one pod, as in 'schedctl logs web-0'").WithHelp(cmd)
	case c.tail < allLines:
		return exit.Usagef("--tail must be 0 or more, or -1 for all lines")
	}
	c.pod = c.conn.Scope.PodRef(args[0])
	if c.follow {
		return exit.UntilStopped(cmd.Context(), c.show)
	}
	return c.show(cmd.Context())
}

func (c *logsCommand) show(ctx context.Context) error {
	if c.node != "" {
		// This connects, and needs no leader.
		if _, err := session.Send(ctx, c.conn, (*client.Client).Status, &v1.StatusRequest{Local: true}, locate.None); err != nil {
			return err
		}
		if err := c.refuseUnknownNode(ctx); err != nil {
			return err
		}
		return c.read(ctx, c.node, c.previous)
	}
	for awaited := ""; ; wait.Sleep(ctx, startPoll) {
		found, err := session.Call(ctx, c.conn, (*client.Client).GetPod, &v1.GetPodRequest{Namespace: c.pod.Namespace, Name: c.pod.Name}, logsFields)
		if err != nil && !isNotFound(err) {
			return err
		}
		node := found.GetPod().GetStatus().GetNode()
		waits := node != "" && c.follow && !c.previous && isForAgent(found.GetPod().GetSpec())
		started := true
		if waits {
			if started, err = c.hasStarted(ctx, found.Pod); err != nil {
				return err
			}
		}
		why := object.WhyNotStarted(found.GetPod().GetStatus())
		if why != "" && !waits {
			c.out.Notef("Pod %s has not started: %s.", c.out.Name(c.pod), why)
		}
		switch {
		case !started:
		case node != "" && !c.previous:
			// The usual case needs no history.
			if err = c.read(ctx, node, false); !isNotFound(err) {
				return err
			}
		case node == "" && err == nil:
			err = exit.Failf("pod %s has no node yet, and so no output", c.out.Name(c.pod)).Because(exit.NotFound).
				Advise("See 'schedctl explain %s'.", object.Argument(c.pod))
		}
		if !waits {
			return c.showPast(ctx, node, err)
		}
		if node != awaited {
			if why != "" {
				why = ": " + why
			}
			c.out.Notef("Waiting for %s to start on %s%s. If it does not, see 'schedctl get pods'.", c.out.Name(c.pod), node, why)
			awaited = node
		}
	}
}

// refuseUnknownNode fails only if it is sure that --node names none. A member may lag, so it takes the
// leader's word for that, and does not wait long for a leader. Any other failure is left to the read.
func (c *logsCommand) refuseUnknownNode(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, stale := range []bool{true, false} {
		if _, err = session.Send(ctx, c.conn, (*client.Client).GetNode, &v1.GetNodeRequest{Name: c.node, Stale: stale}, locate.None); !isNotFound(err) {
			return nil
		}
	}
	return err
}

// hasStarted reports whether the pod's present generation has had leave to start. Until then the
// latest run on its node is that of an earlier one.
func (c *logsCommand) hasStarted(ctx context.Context, pod *v1.Pod) (bool, error) {
	list, err := lookup.TasksBy(ctx, c.conn, []*v1.PodRef{c.pod}, selector.Name, false)
	for _, t := range list.Tasks {
		if t.Uid == pod.Status.Uid && t.Generation == pod.Status.Generation && t.StartTime != nil {
			if t.State == v1.Task_STATE_STARTING {
				wait.Sleep(ctx, startPoll) // the agent may only just have got its permission
			}
			return true, nil
		}
	}
	return false, err
}

// isForAgent reports whether the pod has anything that an agent would start.
func isForAgent(spec *v1.PodSpec) bool {
	return spec.GetRun() != nil || spec.GetAnnotations()[annotation.Format] == "fleet"
}

// showPast finds the run by the pod's past. node is where the pod is, if anywhere, and none is the
// error if the past has nothing better.
func (c *logsCommand) showPast(ctx context.Context, node string, none error) error {
	runs, err := c.runs(ctx)
	switch {
	case err != nil:
		return err
	case node == "" && len(runs) == 0:
		return c.explainMissing(ctx, none)
	case node == "":
		node, none = runs[0], nil
	}
	// So many runs were on this node since the pod came from another.
	since := slices.IndexFunc(runs, func(other string) bool { return other != node })
	if cameBefore := c.previous && (since == 0 || since == 1); none == nil && !cameBefore {
		none = c.read(ctx, node, c.previous)
		if !isNotFound(none) {
			return none
		}
	}
	if since < 0 {
		return none
	}
	c.out.Notef("This is from node %s, where %s ran before.", runs[since], c.out.Name(c.pod))
	return c.read(ctx, runs[since], false)
}

// runs returns the node of each known start of the pod's command, the latest first.
func (c *logsCommand) runs(ctx context.Context) (nodes []string, _ error) {
	history, err := fetchHistory(ctx, c.conn, &v1.HistoryRequest{Kind: "Pod", Namespace: c.pod.Namespace, Name: c.pod.Name, PageSize: 10_000})
	if err != nil && !exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED) {
		return nil, err
	}
	for _, e := range slices.Backward(history.GetEntries()) {
		gotLeave := (e.From == "" || e.From == "waiting") && e.To != "" && e.To != "waiting"
		if e.Kind == "Task" && (gotLeave || e.Action == "restarted") {
			nodes = append(nodes, e.Node)
		}
	}
	if len(nodes) > 0 {
		return nodes, nil
	}

	// A member that has just joined has no history.
	list, err := lookup.TasksBy(ctx, c.conn, []*v1.PodRef{c.pod}, selector.Name, false)
	slices.SortFunc(list.Tasks, func(a, b *v1.Task) int { return b.StartTime.AsTime().Compare(a.StartTime.AsTime()) })
	for _, task := range list.Tasks {
		if task.StartTime != nil {
			nodes = append(nodes, slices.Repeat([]string{task.Node}, 1+int(min(task.Restarts, 1)))...)
		}
	}
	return nodes, err
}

// explainMissing adds to the error for a pod that is on no node, and is not known to have run.
func (c *logsCommand) explainMissing(ctx context.Context, err error) error {
	if !isNotFound(err) {
		return err
	}
	group, _ := lookup.Group(ctx, c.conn, c.pod)
	if group == nil {
		return hint.AddTo(ctx, c.conn, err, object.Pod, c.out.Name(c.pod))
	}
	pods, _ := lookup.PodsBy(ctx, c.conn, []*v1.Group{group}, selector.Group)
	failure := exit.Failf("%s is a group, and output belongs to its pods", c.out.Name(group)).Because(exit.NotFound)
	if len(pods) == 0 {
		return failure.Advise("It has none now. 'schedctl history group %s' names those that it had.", object.Argument(group))
	}
	return failure.Advise("It has %s. Try 'schedctl logs %s'.", prose.ListSome(object.Names(pods), 5), object.Argument(pods[0]))
}

func (c *logsCommand) read(ctx context.Context, node string, previous bool) error {
	request := &v1.LogsRequest{Namespace: c.pod.Namespace, Name: c.pod.Name, Node: node, Follow: c.follow, Previous: previous}
	if c.tail != allLines {
		request.Tail = &c.tail
	}
	w := c.out.Program()
	err := c.conn.Client().ReadLogs(ctx, request, w)
	if err = cmp.Or(err, w.Close()); err == nil {
		return nil
	}
	failure := c.conn.Failure(err, logsFields)
	if exit.RefusedFor(failure, v1.ErrorReason_ERROR_REASON_NO_AGENT) {
		hint.WarnIfNoNode(ctx, c.conn, node, true)
		return failure.Advise("Output is kept on the node, and only 'schedd agent' there can send it.")
	}
	return failure
}

func isNotFound(err error) bool { return exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) }
