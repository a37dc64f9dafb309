package cli

import (
	"maps"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (a *app) nodeCommand() *cobra.Command {
	cmd := commandGroup("node", "Register nodes, keep them live, drain them, and change their labels, taints and cordons")
	cmd.Aliases = []string{"nodes"}
	cmd.Example = `  schedctl node add n1 --label zone=a --capacity cpu=8
  schedctl node cordon -l zone=a`
	cmd.AddCommand(a.nodeAddCommand(), a.labelCommand(), a.taintCommand(), a.cordonCommand(), a.uncordonCommand(), a.drainCommand(),
		a.heartbeatCommand())
	return cmd
}

type nodeFlags struct {
	labels, annotations, capacity, taints []string
	ttl                                   *durationpb.Duration
}

func (a *app) nodeAddCommand() *cobra.Command {
	var (
		f     nodeFlags
		ttl   time.Duration
		write writeFlags
	)
	cmd := &cobra.Command{
		Use:   "add NAME...",
		Short: "Register nodes",
		Long: `Register nodes.

A node has none of a resource that it does not declare. Adding a node again
replaces its labels, annotations, capacity, taints and ttl. It keeps its pods,
its cordon, and what 'schedctl node label' and 'schedctl node taint' have set.`,
		Example: `  # Two like machines in one rack
  schedctl node add n1 n2 --label zone=a,rack=r1 --capacity cpu=8,memory=32Gi

  # A machine for the pods that tolerate its taint
  schedctl node add gpu1 --capacity gpu=4 --taint dedicated=ml:NoSchedule`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				return usagef("give the node a name").withHelp(cmd)
			}
			names = distinct(names)
			if cmd.Flags().Changed("ttl") {
				f.ttl = durationpb.New(ttl)
			}
			nodes, err := f.build(names)
			if err != nil {
				return err
			}
			return a.apply(cmd.Context(), &manifest.Bundle{Nodes: nodes}, f.locator(names), applyOptions{write: write})
		},
	}
	cmd.Flags().StringArrayVar(&f.labels, "label", nil, "labels for selectors and topology, as `key=value`,...")
	cmd.Flags().StringArrayVar(&f.annotations, "annotation", nil, "a `key=value` that the scheduler does not read; can be repeated")
	cmd.Flags().StringArrayVar(&f.capacity, "capacity", nil, "what the node has, as `resource=quantity`,...")
	cmd.Flags().StringArrayVar(&f.taints, "taint", nil, "a `taint`, as key[=value]:effect; can be repeated")
	cmd.Flags().DurationVar(&ttl, "ttl", 0, "the node is lost after this long without a heartbeat (default: never)")
	write.addTo(cmd)
	return cmd
}

func (f *nodeFlags) build(names []string) ([]*v1.Node, error) {
	labels, err := parsePairLists("--label", f.labels)
	if err != nil {
		return nil, err
	}
	annotations, err := parsePairs("--annotation", f.annotations)
	if err != nil {
		return nil, err
	}
	capacity, err := parsePairLists("--capacity", f.capacity)
	if err != nil {
		return nil, err
	}
	taints := make([]*v1.Taint, len(f.taints))
	for i, text := range f.taints {
		if taints[i], err = parseTaint(text); err != nil {
			return nil, usagef("--taint %q: %v", text, err)
		}
	}

	nodes := make([]*v1.Node, len(names))
	for i, name := range names {
		nodes[i] = &v1.Node{Name: name, Labels: labels, Annotations: annotations, Capacity: capacity, Taints: taints, Ttl: f.ttl}
	}
	return nodes, nil
}

func (f *nodeFlags) locator(names []string) locator {
	flags := map[string]string{"nodes.labels": "--label", "nodes.annotations": "--annotation", "nodes.capacity": "--capacity", "nodes.ttl": "--ttl"}
	maps.Copy(flags, argumentPlaces(listNodes, "node", names))
	maps.Copy(flags, argumentPlaces("nodes.taints", "--taint", f.taints))
	return flagLocator(flags)
}
