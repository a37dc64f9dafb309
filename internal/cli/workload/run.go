package workload

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/child"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/duration"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// defaultRunTTL outlasts an election with time to spare.
	defaultRunTTL = 15 * time.Second

	// By default a command that is being stopped has a tenth of the ttl, up to maxDefaultGrace,
	// between SIGTERM and SIGKILL.
	maxDefaultGrace = 10 * time.Second
	maxGrace        = 24 * time.Hour

	// maxCommands keeps a mistyped --count from filling this machine with processes.
	maxCommands = 256

	// As timeout(1) has it.
	exitTimeLimit = 124
	// As in a shell.
	exitCannotRun = 126
	exitNoCommand = 127
)

type runCommand struct {
	conn *session.Session
	out  *output.Printer

	pod                        flags.Pod
	noQueue, together, requeue bool
	grace, timeLimit           time.Duration

	// wanted has the pods as they are asked for, one for each command.
	wanted []*v1.Pod
}

func newRun(conn *session.Session) *cobra.Command {
	c := &runCommand{conn: conn, out: conn.Out, pod: flags.Pod{TTL: defaultRunTTL}}
	cmd := &cobra.Command{
		Use:   "run [PREFIX] [flags] -- COMMAND [ARG...]",
		Short: "Hold a place while a command runs",
		Long: `Wait for a place, run a command on this machine while holding it, and release it.

The pod gets a unique name that starts with PREFIX, or with "run". The command
finds its node in $SCHEDD_NODE, and its pod in $SCHEDD_POD, $SCHEDD_NAMESPACE,
$SCHEDD_UID and $SCHEDD_REVISION. Signals are passed on, and the exit status is
the command's. With --no-queue or --timeout, it is 3 if no place was found.

The command is reported as the pod's task. It starts only once the tasks that it
replaces have stopped, and keeps its room until all of it has stopped in turn.

The place is a lease. If it cannot be renewed within --ttl, or the pod is
released, evicted or moved, the command's process group is stopped and the exit
status is 1. If schedctl is killed, so is the command, and the place is free
after --ttl. With --requeue, an eviction, a move or a lost node means waiting for
another place and running the command again. An evicted pod keeps its age in the
queue. After a move with --keep the command runs on, as it does after a restore
that forgot the pod, until the cluster is resumed. Ctrl-Z is refused.

--ttl defaults to 15s plus --grace, which can be at most half of a --ttl that is
given. --time-limit counts from the command's start, and after it the status is
124. A wait for other tasks to stop comes out of it only if a longer limit would
delay a pod that holds the node.

--count N --together runs the command N times at once, when all N pods have a
place. Each has its number in $SCHEDD_INDEX, and all the nodes in $SCHEDD_NODES.
Only the first gets the input. If one fails or loses its place, all are stopped.`,
		Example: `  # A build on whichever host has a free slot
  schedctl run --request slots=1 -- sh -c 'ssh "$SCHEDD_NODE" make'

  # One migration at a time in each zone, or give up after ten minutes
  schedctl run migrate --label job=migrate --max 1 --per zone --timeout 10m -- ./migrate.sh

  # Four workers or none, for up to two hours, with a minute to save their work if evicted
  schedctl run train --count 4 --together --request gpu=8 --time-limit 2h --grace 1m --requeue \
    -- sh -c 'ssh -tt "$SCHEDD_NODE" train --rank "$SCHEDD_INDEX" --hosts "$SCHEDD_NODES"'`,
		ValidArgsFunction: flags.FileNames,
		RunE:              c.run,
	}
	cmd.Flags().SortFlags = false
	c.pod.AddTo(cmd)
	cmd.Flags().BoolVar(&c.noQueue, "no-queue", false, "exit with status 3 if there is no room, instead of waiting")
	cmd.Flags().BoolVar(&c.together, "together", false, "with --count, start all of the commands or none, and stop them all if one fails")
	duration.AddFlag(cmd.Flags(), &c.grace, "grace", "how long a command that is stopped has between SIGTERM and SIGKILL (default: a tenth of --ttl, up to 10s)")
	cmd.Flags().BoolVar(&c.requeue, "requeue", false, "after an eviction, a move or a lost node, wait for another place and run again")
	flags.RefuseRepeats(cmd.Flags(), "grace")
	flags.Complete(cmd, "node", lookup.CompleteNames(conn, object.Node))
	flags.Complete(cmd, "profile", lookup.CompleteNames(conn, object.Profile))
	return cmd
}

func (c *runCommand) run(cmd *cobra.Command, args []string) error {
	prefix, dash := "run", cmd.ArgsLenAtDash()
	switch {
	case dash < 0 || dash == len(args):
		return exit.Usagef("give a command after --, as in: schedctl run --request slots=1 -- make").WithHelp(cmd)
	case dash > 1:
		return exit.Usagef("unexpected argument %q; the command goes after --", args[1]).WithHelp(cmd)
	case dash == 1:
		prefix = args[0]
	}
	if err := c.settleFlags(cmd); err != nil {
		return err
	}
	var err error
	if c.wanted, err = c.pod.Build(c.conn.Scope.Current(), prefix+"-"+strings.ToLower(rand.Text()[:12])); err != nil {
		return err
	}
	c.coverGrace()
	return c.placeAndRun(cmd.Context(), args[dash:])
}

// settleFlags checks the flags that only run has, and fits the grace and the ttl to each other.
func (c *runCommand) settleFlags(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case given("count") && !c.together:
		return exit.Usagef("--count needs --together, since the commands start and stop as one; for independent ones, use one run for each")
	case c.together && !given("count"):
		return exit.Usagef("--together needs --count, to say how many commands to run")
	case given("count") && (c.pod.Count < 1 || c.pod.Count > maxCommands):
		return exit.Usagef("--count must be from 1 to %d, since each command is a process on this machine", maxCommands)
	case c.requeue && c.noQueue:
		return exit.Usagef("give --requeue or --no-queue, not both")
	case !given("grace"):
		c.grace = min(c.pod.TTL/10, maxDefaultGrace)
	case c.grace < 0 || c.grace > maxGrace:
		return exit.Usagef("--grace must be from 0 to 24h")
	case !given("ttl"):
		c.pod.TTL += c.grace
	case c.grace > c.pod.TTL/2:
		return exit.Usagef("--grace comes out of the lease, so it can be at most half of --ttl; give --ttl %v or more, or leave it out", 2*c.grace)
	}
	return nil
}

// A lease is the pods of a run, and when the request that last extended them was sent.
type lease struct {
	pods     []*v1.Pod
	since    time.Time
	revision uint64
	// placed is when they were seen to have their nodes.
	placed time.Time
	// podLimit is their time limit, as last extended.
	podLimit time.Duration
	// holders has one for each pod while the cluster may have their tasks. Older clusters keep none.
	holders []*client.Holder
}

func (c *runCommand) placeAndRun(ctx context.Context, argv []string) error {
	if !child.Supported {
		return exit.Usagef("schedctl run needs a Unix system")
	}
	// A misspelt command should not have to queue to find that out.
	if _, err := exec.LookPath(argv[0]); err != nil {
		return cannotRun(err)
	}
	outliveReaders()
	signals := make(chan os.Signal, 16)
	child.Notify(signals)
	defer signal.Stop(signals)

	var granted lease
	for enter := c.place; ; enter = c.rejoin {
		signalled, err := untilSignal(ctx, signals, func(ctx context.Context) error {
			if err := enter(ctx, &granted); err != nil {
				return err
			}
			return c.acquire(ctx, &granted)
		})
		if err != nil {
			// The answer to Place may have been cut off, but the names are ours alone.
			if signalled || granted.pods != nil && granted.pods[0].Status.Uid != "" {
				c.giveBack(ctx, granted.holders, nil)
			}
			return err
		}
		result := c.runLeased(ctx, granted, argv, signals)
		if _, displaced := errors.AsType[displacement](result.err); !displaced || !c.requeue || result.signalled {
			c.giveBack(ctx, granted.holders, result.ends)
			if displaced {
				return exit.From(result.err).Because(exit.TaskStopped)
			}
			return result.err
		}
		c.out.Notef("Requeued: %v.", result.err)
	}
}

// untilSignal runs f, and cuts it short at a signal that would end a process.
func untilSignal(ctx context.Context, signals <-chan os.Signal, f func(context.Context) error) (signalled bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = f(ctx)
	}()
	for {
		select {
		case <-done:
			return false, err
		case s := <-signals:
			if status, fatal := child.StatusAfter(s); fatal {
				cancel()
				<-done
				return true, &exit.Error{Status: status}
			}
		}
	}
}
