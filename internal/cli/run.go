package cli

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
	"github.com/schedd-project/schedd/internal/cli/child"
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

type runOptions struct {
	pod       podFlags
	noQueue   bool
	waitLimit time.Duration
}

func (a *app) runCommand() *cobra.Command {
	o := runOptions{pod: podFlags{ttl: defaultRunTTL}}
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
		Annotations:       withoutResult(),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			prefix, dash := "run", cmd.ArgsLenAtDash()
			switch {
			case dash < 0 || dash == len(args):
				return usagef("give a command after --, as in: schedctl run --request slots=1 -- make").withHelp(cmd)
			case dash > 1:
				return usagef("unexpected argument %q; the command goes after --", args[1]).withHelp(cmd)
			case dash == 1:
				prefix = args[0]
			}
			pods, err := o.pod.build(a.currentNamespace(), prefix+"-"+strings.ToLower(rand.Text()[:12]))
			if err != nil {
				return err
			}
			o.waitLimit = a.waitLimit(cmd)
			return a.run(cmd.Context(), pods[0], args[dash:], &o)
		},
	}
	cmd.Flags().SortFlags = false
	o.pod.addTo(cmd, onePod)
	cmd.Flags().BoolVar(&o.noQueue, "no-queue", false, "exit with status 3 if there is no room, instead of waiting")
	completeFlag(cmd, "node", a.completeNames(nodeKind))
	completeFlag(cmd, "profile", a.completeNames(profileKind))
	return cmd
}

// A lease is a placed pod, and when the request that last extended it was sent.
type lease struct {
	pod      *v1.Pod
	since    time.Time
	revision uint64
}

func (a *app) run(ctx context.Context, pod *v1.Pod, argv []string, o *runOptions) error {
	if !child.Supported {
		return usagef("schedctl run needs a Unix system")
	}
	// A misspelt command should not have to queue to find that out.
	if _, err := exec.LookPath(argv[0]); err != nil {
		return cannotRun(err)
	}
	outliveReaders()
	signals := make(chan os.Signal, 16)
	child.Notify(signals)
	defer signal.Stop(signals)

	var held lease
	acquiring, cancel := context.WithCancel(ctx)
	defer cancel()
	var err error
	acquired := make(chan struct{})
	go func() {
		defer close(acquired)
		err = a.acquire(acquiring, pod, &held, o)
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
				a.releaseLease(ctx, pod)
				return &failure{status: status}
			}
		}
	}
	if held.pod.GetStatus().GetUid() != "" {
		defer a.releaseLease(ctx, held.pod)
	}
	if err != nil {
		return err
	}
	return a.runHolding(ctx, held, argv, signals)
}

// acquire places the pod and waits for a node. It sets held as soon as there is
// a pod to release.
func (a *app) acquire(ctx context.Context, pod *v1.Pod, held *lease, o *runOptions) error {
	sent, where := time.Now(), o.pod.locator()
	r, err := send(ctx, a, (*client.Client).Place, &v1.PlaceRequest{Pods: []*v1.Pod{pod}, NoQueue: o.noQueue}, where)
	if err != nil {
		return err
	}
	*held = lease{pod: r.Pods[0], since: sent, revision: r.Revision}
	a.warn(r.Warnings, where)
	a.noteLosses(r.Evictions, r.Removed)
	if !o.noQueue && isPending(held.pod) {
		stop := a.renewLeases(ctx, r.Pods)
		err := a.awaitRoom(ctx, r.Pods, r.Revision, o.waitLimit)
		if stop(); err != nil {
			return err
		}
	}
	if isPending(held.pod) {
		return failf(exitUnplaced, "no room, so the command was not run: %s", held.pod.Status.Reason)
	}
	if held.pod.Status.NodeLost {
		return failf(exitUnplaced, "node %s is lost, so the command was not run", held.pod.Status.Node)
	}

	// After a wait or an election, too little of the lease is known to be left.
	ttl := pod.Spec.Ttl.AsDuration()
	for tries := 0; time.Since(held.since) > ttl/3 && tries < 3; tries++ {
		held.since = time.Now()
		renewed, err := send(ctx, a, (*client.Client).Renew, &v1.RenewRequest{Pods: []*v1.PodRef{refTo(held.pod)}}, unlocated)
		if err != nil {
			return err
		}
		if len(renewed.Gone) > 0 {
			return failf(exitFailed, "pod %s was released before the command could start", pod.Name)
		}
	}
	return nil
}

func refTo(pod *v1.Pod) *v1.PodRef {
	return &v1.PodRef{Namespace: pod.Namespace, Name: pod.Name, Uid: pod.GetStatus().GetUid()}
}

// runHolding runs the command for as long as the lease holds.
func (a *app) runHolding(ctx context.Context, held lease, argv []string, signals <-chan os.Signal) error {
	c, err := a.connect()
	if err != nil {
		return err
	}
	// The command must be dead when the lease ends, not just told to stop, so its
	// grace comes out of the ttl.
	pod := proto.CloneOf(held.pod)
	ttl := pod.Spec.Ttl.AsDuration()
	grace := min(ttl/10, maxGrace)
	pod.Spec.Ttl = durationpb.New(ttl - grace)
	lapsed := failf(exitFailed, "the lease of pod %s could not be renewed within its ttl of %v", pod.Name, ttl).
		advise("See 'schedctl cluster status'. A longer --ttl rides out a longer outage.")
	if time.Since(held.since) >= ttl-grace {
		return lapsed
	}

	var keepers sync.WaitGroup
	defer keepers.Wait()
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	keepers.Go(func() { lose(c.KeepPod(ctx, pod, held.since)) })
	keepers.Go(func() {
		// A release frees the place at once, so the next renewal is too late to learn of
		// it, and renewals go on succeeding for a pod that was evicted or moved.
		for e, err := range followPods(ctx, c, []*v1.Pod{pod}, max(held.revision, pod.Status.Revision)) {
			if err == nil {
				err = a.lossOfPlace(pod, e)
			}
			if err != nil {
				lose(err)
			}
		}
	})

	status, err := child.Run(ctx, child.Command{
		Argv: argv, Signals: signals, Grace: grace,
		Env: append(os.Environ(), "SCHEDD_NODE="+pod.Status.Node, "SCHEDD_POD="+pod.Name, "SCHEDD_NAMESPACE="+pod.Namespace,
			"SCHEDD_UID="+pod.Status.Uid, "SCHEDD_REVISION="+itoa(pod.Status.Revision)),
		Warn: func(message string) { a.notef("warning: %s", message) },
	})
	switch {
	case err == nil:
		return &failure{status: status}
	case errors.Is(err, child.ErrCannotStart):
		return cannotRun(err)
	case errors.Is(err, client.ErrLapsed):
		lapsed.problems[0] += ", so the command was stopped"
		return lapsed
	case errors.Is(err, client.ErrGone):
		return failf(exitFailed, "pod %s was released, so the command was stopped", pod.Name)
	}
	return fmt.Errorf("%w, so the command was stopped", err)
}

// lossOfPlace returns an error if the event has taken the pod off its node.
func (a *app) lossOfPlace(pod *v1.Pod, e *v1.Event) error {
	before, now := pod.Status, e.GetPod().GetStatus()
	evictedFor := e.EvictedFor
	if !proto.Equal(now.EvictedFor, before.EvictedFor) {
		evictedFor = now.EvictedFor // a resync has only this to show for it
	}
	switch {
	case e.Removed:
		return client.ErrGone
	case evictedFor != nil:
		return fmt.Errorf("pod %s was evicted from %s for %s", pod.Name, before.Node, a.refName(evictedFor))
	case now.Node == "":
		return fmt.Errorf("pod %s lost its place on %s", pod.Name, before.Node)
	case now.Node != before.Node:
		return fmt.Errorf("pod %s was moved from %s to %s", pod.Name, before.Node, now.Node)
	}
	return nil
}

func cannotRun(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return failf(exitNoCommand, "%v", err)
	}
	return failf(exitCannotRun, "%v", err)
}

// releaseLease only warns of a failure, and tries for no longer than the ttl,
// since the lease then ends by itself.
func (a *app) releaseLease(ctx context.Context, pod *v1.Pod) {
	ttl := pod.Spec.Ttl.AsDuration()
	ctx, cancel := context.WithTimeout(ctx, ttl)
	defer cancel()
	if _, err := send(ctx, a, (*client.Client).Release, &v1.ReleaseRequest{Pods: []*v1.PodRef{refTo(pod)}}, unlocated); err != nil {
		a.notef("warning: pod %s could not be released, and is left to expire after its ttl of %v", pod.Name, ttl)
	}
}
