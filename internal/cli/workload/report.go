package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The states of work that is wanted, and of work that has ended.
var (
	liveStates = []string{"starting", "ready", "unready"}
	endStates  = []string{"stopped", "succeeded", "failed"}
	states     = slices.Concat(liveStates, endStates)
)

var reportPlaces = locate.Flags(map[string]string{
	"node": "--node", "reports": "", "reports.name": "name", "reports.namespace": "--namespace", "reports.uid": "--uid",
	"reports.generation": "--generation", "reports.message": "--message", "reports.ports": "--port", "reports.address": "--address",
	"reports.restarts": "--restarts", "reports.exitCode": "--exit-code",
})

type reportCommand struct {
	conn *session.Session

	report v1.Report
	node   string
	ports  []string
}

func newReport(conn *session.Session) *cobra.Command {
	c := &reportCommand{conn: conn}
	cmd := &cobra.Command{
		Use:   "report POD STATE",
		Short: "Say what has become of a pod's work, or ask whether it may start",
		Long: `Say what has become of a pod's work, or ask whether it may start.

  starting            may it start? Start it only after status 0
  ready, unready      it serves, or does not
  stopped             nothing of it is left
  succeeded, failed   it has ended by itself; a bare pod is released

The exit status is 3 if a starting task must wait: ask again later. It is 1 if the
work is not wanted: stop what is left of it, and report stopped.

A report is about the pod's present generation, or with stopped about its oldest
task. A script should give --uid and --generation, so that a report that is late
or repeated cannot be taken for one about newer work.`,
		Example: `  # Ask to start; then start the work, and say where it listens
  schedctl report web-0 starting --generation 2
  schedctl report web-0 ready --generation 2 --port http=8080

  # The old generation has stopped, so the next may start
  schedctl report web-0 stopped --generation 1

  schedctl report backup failed --exit-code 2 --message 'disk full'`,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return lookup.CompleteNames(conn, object.Pod)(cmd, args, prefix)
			}
			return states, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: c.run,
	}
	set := cmd.Flags()
	set.Uint64Var(&c.report.Generation, "generation", 0, "the pod's generation `N` for which the work was started")
	set.StringVar(&c.report.Uid, "uid", "", "the pod's `uid`, so that no later pod of its name is meant")
	set.StringVar(&c.node, "node", "", "mean only a task on the node with this `name`; a node's certificate must give it")
	set.StringVar(&c.report.Message, "message", "", "a `text` for people")
	set.StringArrayVar(&c.ports, "port", nil, "where the work listens, as `name=number`,...")
	set.StringVar(&c.report.Address, "address", "", "the `host` at which its ports are reached (default: the node's)")
	set.Int32Var(&c.report.Restarts, "restarts", 0, "the work has been restarted `N` times")
	set.Int32Var(&c.report.ExitCode, "exit-code", 0, "with succeeded or failed, the work's exit `code`")
	flags.RefuseBlank(set, "uid", "node", "address")
	flags.RefuseRepeats(set, "generation", "uid", "node", "message", "address", "restarts", "exit-code")
	flags.Complete(cmd, "node", lookup.CompleteNames(conn, object.Node))
	return cmd
}

func (c *reportCommand) run(cmd *cobra.Command, args []string) (err error) {
	switch {
	case len(args) != 2:
		return exit.Usagef("give a pod and its state: %s", strings.Join(states, ", ")).WithHelp(cmd)
	case !slices.Contains(states, args[1]):
		return exit.Usagef("unknown state %q%s; want %s", args[1], suggest.DidYouMean(args[1], states), strings.Join(states, ", "))
	case cmd.Flags().Changed("generation") && c.report.Generation == 0:
		return exit.Usagef("--generation starts at 1; leave it out for the present one")
	}
	ref, state := c.conn.Scope.PodRef(args[0]), args[1]
	c.report.Namespace, c.report.Name = ref.Namespace, ref.Name
	c.report.State = v1.Task_State(v1.Task_State_value["STATE_"+strings.ToUpper(state)])
	if c.report.Ports, err = parsePorts(c.ports); err != nil {
		return err
	}
	r, err := session.Call(cmd.Context(), c.conn, (*client.Client).Report, &v1.ReportRequest{Node: c.node, Reports: []*v1.Report{&c.report}}, reportPlaces)
	if err != nil {
		return err
	}

	out, answer, name := c.conn.Out, r.Answers[0], c.conn.Out.Name(ref)
	line, outcome := fmt.Sprintf("task %s %s (generation %d)", name, state, answer.Generation), error(nil)
	switch ended := slices.Contains(endStates, state); {
	case ended && answer.Uid == "":
		line = fmt.Sprintf("task %s not recorded: %s", name, answer.Reason)
	case ended:
	case answer.Action == v1.Answer_ACTION_STOP:
		line, outcome = "", exit.Failf("task %s is to stop: %s", name, answer.Reason).Because(exit.TaskStopped)
	case answer.Action == v1.Answer_ACTION_WAIT && c.report.State == v1.Task_STATE_STARTING:
		line, outcome = fmt.Sprintf("task %s must wait: %s", name, answer.Reason), exit.ErrUnplaced
	case answer.Action == v1.Answer_ACTION_WAIT:
		line = fmt.Sprintf("task %s not recorded: %s", name, answer.Reason)
	case c.report.State == v1.Task_STATE_STARTING:
		line = fmt.Sprintf("task %s may start (generation %d)", name, answer.Generation)
	}
	return cmp.Or(out.Print(r, func() {
		if line != "" {
			out.Linef("%s", line)
		}
	}), outcome)
}

func parsePorts(lists []string) (map[string]int32, error) {
	texts, err := flags.ParsePairLists("--port", lists)
	ports := make(map[string]int32, len(texts))
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		number, err := strconv.ParseInt(texts[name], 10, 32)
		if err != nil {
			return nil, exit.Usagef("--port %q: %q is not a number from 1 to 65535", name, texts[name])
		}
		ports[name] = int32(number)
	}
	return ports, err
}
