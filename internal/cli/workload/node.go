package workload

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/duration"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func newNode(conn *session.Session) *cobra.Command {
	cmd := flags.CommandGroup("node", "Register nodes, keep them live, drain them, and change their labels, taints and cordons")
	cmd.Aliases = []string{"nodes"}
	cmd.Example = `  schedctl node add n1 --label zone=a --capacity cpu=8
  schedctl node cordon -l zone=a`
	cmd.AddCommand(newNodeAdd(conn), newLabel(conn), newTaint(conn), newCordon(conn), newUncordon(conn), newDrain(conn),
		newHeartbeat(conn))
	return cmd
}

type nodeAddCommand struct {
	conn *session.Session

	labels, annotations, capacity, taints []string
	address                               string
	ttl                                   time.Duration
	write                                 flags.Write
}

func newNodeAdd(conn *session.Session) *cobra.Command {
	c := &nodeAddCommand{conn: conn}
	cmd := &cobra.Command{
		Use:   "add NAME...",
		Short: "Register nodes",
		Long: `Register nodes.

A node has none of a resource that it does not declare. Adding a node again
replaces its labels, annotations, capacity, taints, address and ttl. It keeps its
pods, its cordon, and what 'schedctl node label' and 'schedctl node taint' have set.`,
		Example: `  # Two like machines in one rack
  schedctl node add n1 n2 --label zone=a,rack=r1 --capacity cpu=8,memory=32Gi

  # A machine for the pods that tolerate its taint
  schedctl node add gpu1 --capacity gpu=4 --taint dedicated=ml:NoSchedule`,
		RunE: c.run,
	}
	cmd.Flags().StringArrayVar(&c.labels, "label", nil, "labels for selectors and topology, as `key=value`,...")
	cmd.Flags().StringArrayVar(&c.annotations, "annotation", nil, "a `key=value` that the scheduler does not read; can be repeated")
	cmd.Flags().StringArrayVar(&c.capacity, "capacity", nil, "what the node has, as `resource=quantity`,...")
	cmd.Flags().StringArrayVar(&c.taints, "taint", nil, "a `taint`, as key[=value]:effect; can be repeated")
	cmd.Flags().StringVar(&c.address, "address", "", "the `host` at which its tasks are reached (default: its name)")
	flags.RefuseBlank(cmd.Flags(), "address")
	flags.RefuseRepeats(cmd.Flags(), "address")
	duration.AddFlag(cmd.Flags(), &c.ttl, "ttl", "the node is lost after this long without a heartbeat (default: never)")
	c.write.AddTo(cmd)
	return cmd
}

func (c *nodeAddCommand) run(cmd *cobra.Command, names []string) error {
	if len(names) == 0 {
		return exit.Usagef("give the node a name").WithHelp(cmd)
	}
	if names = object.Distinct(names); len(names) > 1 && c.address != "" {
		return exit.Usagef("--address goes with the name of one node")
	}
	nodes, err := c.build(names, cmd.Flags().Changed("ttl"))
	if err != nil {
		return err
	}
	return applier{conn: c.conn, stored: bulk.NewStored(c.conn, false), write: c.write}.apply(cmd.Context(), &manifest.Bundle{Nodes: nodes}, c.places(names))
}

func (c *nodeAddCommand) build(names []string, withTTL bool) ([]*v1.Node, error) {
	labels, err := flags.ParsePairLists("--label", c.labels)
	if err != nil {
		return nil, err
	}
	annotations, err := flags.ParsePairs("--annotation", c.annotations)
	if err != nil {
		return nil, err
	}
	capacity, err := flags.ParsePairLists("--capacity", c.capacity)
	if err != nil {
		return nil, err
	}
	taints := make([]*v1.Taint, len(c.taints))
	for i, text := range c.taints {
		if taints[i], err = flags.ParseTaint(text); err != nil {
			return nil, exit.Usagef("--taint %q: %v", text, err)
		}
	}

	nodes := make([]*v1.Node, len(names))
	for i, name := range names {
		nodes[i] = &v1.Node{Name: name, Labels: labels, Annotations: annotations, Capacity: capacity, Taints: taints, Address: c.address}
		if withTTL {
			nodes[i].Ttl = durationpb.New(c.ttl)
		}
	}
	return nodes, nil
}

func (c *nodeAddCommand) places(names []string) locate.Locator {
	places := map[string]string{"nodes.labels": "--label", "nodes.annotations": "--annotation", "nodes.capacity": "--capacity", "nodes.ttl": "--ttl",
		"nodes.address": "--address"}
	maps.Copy(places, locate.ArgumentPlaces(object.Nodes, "node", names))
	maps.Copy(places, locate.ArgumentPlaces("nodes.taints", "--taint", c.taints))
	return locate.Flags(places)
}

func newHeartbeat(conn *session.Session) *cobra.Command {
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
		ValidArgsFunction: lookup.CompleteNames(conn, object.Node),
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				return exit.Usagef("give the name of a node").WithHelp(cmd)
			}
			return exit.UntilStopped(cmd.Context(), func(ctx context.Context) error { return heartbeat(ctx, conn, object.Distinct(names)) })
		},
	}
}

func heartbeat(ctx context.Context, conn *session.Session, names []string) error {
	outliveReaders()
	for _, name := range names {
		r, err := session.Call(ctx, conn, (*client.Client).GetNode, &v1.GetNodeRequest{Name: name}, locate.Flags(map[string]string{"name": "name"}))
		if exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
			return exit.From(err).Advise("Register it with 'schedctl node add %s --ttl 15s'.", name)
		}
		if err != nil {
			return err
		}
		if r.Node.Ttl == nil {
			conn.Out.Notef("warning: node %s has no ttl, so it is never lost; give it one with 'schedctl node add --ttl' or in its manifest", name)
		} else {
			conn.Out.Notef("Keeping node %s live until stopped. Its ttl is %v.", name, r.Node.Ttl.AsDuration())
		}
	}

	beats, ctx := errgroup.WithContext(ctx)
	for _, name := range names {
		beats.Go(func() error {
			err := conn.Client().KeepNode(ctx, name)
			if errors.Is(err, client.ErrGone) {
				return exit.Failf("node %s was deleted", name).Because(exit.NotFound)
			}
			return conn.Failure(err, locate.None)
		})
	}
	return beats.Wait()
}
