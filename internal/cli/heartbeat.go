package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (a *app) heartbeatCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "heartbeat NAME...",
		Short: "Keep nodes live until stopped",
		Long: `Keep nodes live until stopped.

A node with a ttl is lost once it has gone that long without a heartbeat: it
takes no pods, and its groups' pods move away. A heartbeat brings it back. This
rides out any outage of the cluster, and fails only if a node is deleted.`,
		Example: `  # On the machine itself, under its init system
  schedctl node add n1 --capacity cpu=8 --ttl 15s
  schedctl node heartbeat n1`,
		Annotations:       withoutResult(),
		ValidArgsFunction: a.completeNames(nodeKind),
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				return usagef("give the name of a node").withHelp(cmd)
			}
			return untilStopped(cmd.Context(), func(ctx context.Context) error { return a.heartbeat(ctx, distinct(names)) })
		},
	}
}

func (a *app) heartbeat(ctx context.Context, names []string) error {
	outliveReaders()
	for _, name := range names {
		r, err := call(ctx, a, (*client.Client).GetNode, &v1.GetNodeRequest{Name: name}, flagLocator(map[string]string{"name": "name"}))
		if refusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
			return asFailure(err).advise("Register it with 'schedctl node add %s --ttl 15s'.", name)
		}
		if err != nil {
			return err
		}
		if r.Node.Ttl == nil {
			a.notef("warning: node %s has no ttl, so it is never lost; give it one with 'schedctl node add --ttl' or in its manifest", name)
		} else {
			a.notef("Keeping node %s live until stopped. Its ttl is %v.", name, r.Node.Ttl.AsDuration())
		}
	}
	c, err := a.connect()
	if err != nil {
		return err
	}

	beats, ctx := errgroup.WithContext(ctx)
	for _, name := range names {
		beats.Go(func() error {
			err := c.KeepNode(ctx, name)
			if errors.Is(err, client.ErrGone) {
				return failf(exitFailed, "node %s was deleted", name)
			}
			return a.callFailure(err, unlocated)
		})
	}
	return beats.Wait()
}
