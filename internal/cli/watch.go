package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (a *app) watchCommand() *cobra.Command {
	var (
		request       v1.WatchRequest
		allNamespaces bool
	)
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
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !allNamespaces {
				request.Namespace = a.namespace
			}
			return untilStopped(cmd.Context(), func(ctx context.Context) error { return a.watch(ctx, &request) })
		},
	}
	cmd.Flags().StringVar(&request.Node, "node", "", "only the node with this `name`, and the pods that come to it or leave it")
	addSelectorFlag(cmd, &request.Selector, "only the pods and groups that match this `selector`")
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "watch every namespace, even with -n")
	cmd.Flags().Uint64Var(&request.AfterRevision, "after", 0, "start after this `revision` instead of with the present state")
	refuseBlank(cmd.Flags(), "node")
	refuseRepeats(cmd.Flags(), "node")
	completeFlag(cmd, "node", a.completeNames(nodeKind))
	return cmd
}

// untilStopped runs a command for which being told to stop is the normal end.
func untilStopped(ctx context.Context, run func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func (a *app) watch(ctx context.Context, request *v1.WatchRequest) error {
	where := flagLocator(map[string]string{"node": "--node"})
	_, err := engine.PrepareWatch(request, nil)
	if err := badInput(where.problems(err)); err != nil {
		return err
	}
	// A watch has no deadline, so this is what tells of a daemon that does not answer.
	status, err := send(ctx, a, (*client.Client).Status, &v1.StatusRequest{Local: true}, unlocated)
	if err != nil {
		return err
	}
	if request.AfterRevision > newestRevision(status) {
		a.warnIfAhead(ctx, request.AfterRevision)
	}
	if request.Node != "" {
		a.warnIfNoNode(ctx, request.Node, true)
	}
	c, err := a.connect()
	if err != nil {
		return err
	}

	for response, err := range c.Follow(ctx, request) {
		if err != nil {
			return a.callFailure(err, where)
		}
		switch a.format {
		case formatJSON:
			err = a.printJSONLine(response)
		case formatYAML:
			a.linef("---")
			err = manifest.EncodeYAML(a.stdout, response)
		default:
			a.printEvents(response)
		}
		if err := cmp.Or(err, a.stdout.Flush()); err != nil {
			return err
		}
	}
	return nil
}

// warnIfAhead asks every member, since one alone may merely lag.
func (a *app) warnIfAhead(ctx context.Context, after uint64) {
	status, err := send(ctx, a, (*client.Client).Status, &v1.StatusRequest{}, unlocated)
	if at := newestRevision(status); err == nil && after > at {
		a.notef("warning: --after %d is ahead of the cluster, which is at revision %d; starting with the present state", after, at)
	}
}

func newestRevision(status *v1.StatusResponse) (revision uint64) {
	for _, m := range status.GetMembers() {
		revision = max(revision, m.Revision)
	}
	return revision
}

// printEvents prints lines for people, and for shell loops.
func (a *app) printEvents(r *v1.WatchResponse) {
	if r.Resync {
		a.linef("%d resync", r.Revision)
		defer a.linef("%d synced", r.Revision)
	}
	for _, e := range r.Events {
		a.linef("%d %s", e.Revision, a.describeEvent(e))
	}
}

// describeEvent returns KIND NAME STATE, and then details.
func (a *app) describeEvent(e *v1.Event) string {
	switch o := e.Object.(type) {
	case *v1.Event_Pod:
		node, state := o.Pod.GetStatus().GetNode(), "pending"
		switch {
		case e.Removed && node != "":
			state = "removed from " + node
		case e.Removed:
			state = "removed"
		case node != "":
			state = "placed on " + node
		}
		if isHidden(e.EvictedFor) {
			state += " evicted-for=-" // one word, for the shell
		} else if e.EvictedFor != nil {
			state += " evicted-for=" + a.refName(e.EvictedFor)
		}
		return fmt.Sprintf("pod %s %s uid=%s", a.podName(o.Pod.Namespace, o.Pod.Name), state, o.Pod.GetStatus().GetUid())
	case *v1.Event_Node:
		if e.Removed {
			return "node " + o.Node.Name + " removed"
		}
		return "node " + o.Node.Name + " " + strings.ToLower(cmp.Or(nodeTrouble(o.Node), "ready"))
	case *v1.Event_Group:
		state := "keeps " + groupSize(o.Group)
		if e.Removed {
			state = "removed"
		} else if o.Group.GetStatus().GetDeleting() {
			state = "deleting"
		}
		return "group " + a.podName(o.Group.Namespace, o.Group.Name) + " " + state
	}
	return "something that this version of schedctl does not know changed"
}
