package workload

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/await"
	"github.com/schedd-project/schedd/internal/cli/child"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// defaultRunTTL outlasts an election with time to spare.
	defaultRunTTL = 15 * time.Second
	// A command that is being stopped has a tenth of the ttl, up to maxGrace,
	// between SIGTERM and SIGKILL.
	maxGrace = 10 * time.Second

	// As in a shell.
	exitCannotRun = 126
	exitNoCommand = 127
)

type runCommand struct {
	conn *session.Session
	out  *output.Printer

	pod     flags.Pod
	noQueue bool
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

The place is a lease. If it cannot be renewed within --ttl, or the pod is
released, evicted or moved, the command's process group is stopped and the exit
status is 1. If schedctl is killed, so is the command, and the place is free
after --ttl.`,
		Example: `  # A build on whichever host has a free slot
  schedctl run --request slots=1 -- sh -c 'ssh "$SCHEDD_NODE" make'

  # One migration at a time in each zone, or give up after ten minutes
  schedctl run migrate --label job=migrate --max 1 --per zone --timeout 10m -- ./migrate.sh`,
		Annotations:       flags.WithoutResult(),
		ValidArgsFunction: flags.FileNames,
		RunE:              c.run,
	}
	cmd.Flags().SortFlags = false
	c.pod.AddTo(cmd, false)
	cmd.Flags().BoolVar(&c.noQueue, "no-queue", false, "exit with status 3 if there is no room, instead of waiting")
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
	pods, err := c.pod.Build(c.conn.Scope.Current(), prefix+"-"+strings.ToLower(rand.Text()[:12]))
	if err != nil {
		return err
	}
	return c.placeAndRun(cmd.Context(), pods[0], args[dash:])
}

// A lease is a placed pod, and when the request that last extended it was sent.
type lease struct {
	pod      *v1.Pod
	since    time.Time
	revision uint64
}

func (c *runCommand) placeAndRun(ctx context.Context, pod *v1.Pod, argv []string) error {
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
	acquiring, cancel := context.WithCancel(ctx)
	defer cancel()
	var err error
	acquired := make(chan struct{})
	go func() {
		defer close(acquired)
		err = c.acquire(acquiring, pod, &granted)
	}()
	for waiting := true; waiting; {
		select {
		case <-acquired:
			waiting = false
		case s := <-signals:
			if status, fatal := child.StatusAfter(s); fatal {
				cancel()
				<-acquired
				// The answer to Place may have been cut off, but the name is ours alone.
				c.releaseLease(ctx, pod)
				return &exit.Error{Status: status}
			}
		}
	}
	if granted.pod.GetStatus().GetUid() != "" {
		defer c.releaseLease(ctx, granted.pod)
	}
	if err != nil {
		return err
	}
	return c.runLeased(ctx, granted, argv, signals)
}

// acquire places the pod and waits for a node. It sets granted as soon as there is
// a pod to release.
func (c *runCommand) acquire(ctx context.Context, pod *v1.Pod, granted *lease) error {
	sent, where := time.Now(), c.pod.Locator()
	r, err := session.Send(ctx, c.conn, (*client.Client).Place, &v1.PlaceRequest{Pods: []*v1.Pod{pod}, NoQueue: c.noQueue}, where)
	if err != nil {
		return err
	}
	*granted = lease{pod: r.Pods[0], since: sent, revision: r.Revision}
	render.Warnings(c.out, r.Warnings, where)
	render.NoteSideEffects(c.out, r.Evictions, nil, r.Removed)
	if !c.noQueue && object.IsPending(granted.pod) {
		stop := await.RenewLeases(ctx, c.conn, r.Pods)
		err := await.Room(ctx, c.conn, r.Pods, r.Revision)
		if stop(); err != nil {
			return err
		}
	}
	if object.IsPending(granted.pod) {
		return exit.Errorf(exit.Unplaced, "no room, so the command was not run: %s", granted.pod.Status.Reason)
	}
	if granted.pod.Status.NodeLost {
		return exit.Errorf(exit.Unplaced, "node %s is lost, so the command was not run", granted.pod.Status.Node)
	}

	// After a wait or an election, too little of the lease is known to be left.
	ttl := pod.Spec.Ttl.AsDuration()
	for tries := 0; time.Since(granted.since) > ttl/3 && tries < 3; tries++ {
		granted.since = time.Now()
		renewed, err := session.Send(ctx, c.conn, (*client.Client).Renew, &v1.RenewRequest{Pods: []*v1.PodRef{object.RefTo(granted.pod)}}, locate.None)
		if err != nil {
			return err
		}
		if len(renewed.Gone) > 0 {
			return exit.Failf("pod %s was released before the command could start", pod.Name)
		}
	}
	return nil
}

// runLeased runs the command for as long as the lease lasts.
func (c *runCommand) runLeased(ctx context.Context, granted lease, argv []string, signals <-chan os.Signal) error {
	// The command must be dead when the lease ends, not just told to stop, so its
	// grace comes out of the ttl.
	pod := proto.CloneOf(granted.pod)
	ttl := pod.Spec.Ttl.AsDuration()
	grace := min(ttl/10, maxGrace)
	pod.Spec.Ttl = durationpb.New(ttl - grace)
	lapsed := exit.Failf("the lease of pod %s could not be renewed within its ttl of %v", pod.Name, ttl).
		Advise("See 'schedctl cluster status'. A longer --ttl rides out a longer outage.")
	if time.Since(granted.since) >= ttl-grace {
		return lapsed
	}

	var keepers sync.WaitGroup
	defer keepers.Wait()
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	keepers.Go(func() { lose(c.conn.Client().KeepPod(ctx, pod, granted.since)) })
	keepers.Go(func() {
		// A release frees the place at once, so the next renewal is too late to learn of
		// it, and renewals go on succeeding for a pod that was evicted or moved.
		for e, err := range await.FollowPods(ctx, c.conn, []*v1.Pod{pod}, max(granted.revision, pod.Status.Revision)) {
			if err == nil {
				err = lossOfPlace(c.out, pod, e)
			}
			if err != nil {
				lose(err)
			}
		}
	})

	status, err := child.Run(ctx, child.Command{
		Argv: argv, Signals: signals, Grace: grace,
		Env: append(os.Environ(), "SCHEDD_NODE="+pod.Status.Node, "SCHEDD_POD="+pod.Name, "SCHEDD_NAMESPACE="+pod.Namespace,
			"SCHEDD_UID="+pod.Status.Uid, "SCHEDD_REVISION="+fmt.Sprint(pod.Status.Revision)),
		Warn: func(message string) { c.out.Notef("warning: %s", message) },
	})
	switch {
	case err == nil:
		return &exit.Error{Status: status}
	case errors.Is(err, child.ErrCannotStart):
		return cannotRun(err)
	case errors.Is(err, client.ErrLapsed):
		lapsed.Problems[0] += ", so the command was stopped"
		return lapsed
	case errors.Is(err, client.ErrGone):
		return exit.Failf("pod %s was released, so the command was stopped", pod.Name)
	}
	return fmt.Errorf("%w, so the command was stopped", err)
}

// releaseLease only warns of a failure, and tries for no longer than the ttl,
// since the lease then ends by itself.
func (c *runCommand) releaseLease(ctx context.Context, pod *v1.Pod) {
	ttl := pod.Spec.Ttl.AsDuration()
	ctx, cancel := context.WithTimeout(ctx, ttl)
	defer cancel()
	if _, err := session.Send(ctx, c.conn, (*client.Client).Release, &v1.ReleaseRequest{Pods: []*v1.PodRef{object.RefTo(pod)}}, locate.None); err != nil {
		c.out.Notef("warning: pod %s could not be released, and is left to expire after its ttl of %v", pod.Name, ttl)
	}
}

// lossOfPlace returns an error if the event has taken the pod off its node.
func lossOfPlace(out *output.Printer, pod *v1.Pod, e *v1.Event) error {
	before, now := pod.Status, e.GetPod().GetStatus()
	evictedFor := e.EvictedFor
	if !proto.Equal(now.EvictedFor, before.EvictedFor) {
		evictedFor = now.EvictedFor // after a resync, only the status tells of an eviction
	}
	switch {
	case e.Removed:
		return client.ErrGone
	case evictedFor != nil:
		return fmt.Errorf("pod %s was evicted from %s for %s", pod.Name, before.Node, out.Scope.RefName(evictedFor))
	case now.Node == "":
		return fmt.Errorf("pod %s lost its place on %s", pod.Name, before.Node)
	case now.Node != before.Node:
		return fmt.Errorf("pod %s was moved from %s to %s", pod.Name, before.Node, now.Node)
	}
	return nil
}

func cannotRun(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exit.Errorf(exitNoCommand, "%v", err)
	}
	return exit.Errorf(exitCannotRun, "%v", err)
}
