package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// usualLevels are the labels that name failure domains, from the widest down.
// Each level has several spellings.
var usualLevels = [][]string{
	{"region", "topology.kubernetes.io/region"},
	{"zone", "topology.kubernetes.io/zone"},
	{"rack", "topology.kubernetes.io/rack"},
}

// A topology is the result of the command, and its -o json.
type topology struct {
	By      []string  `json:"by" yaml:"by"`
	Nodes   int       `json:"nodes" yaml:"nodes"`
	Pods    int       `json:"pods" yaml:"pods"`
	Pending int       `json:"pending" yaml:"pending"`
	Domains []*domain `json:"domains" yaml:"domains"`
}

// A domain is the nodes of its parent that share the value of a label. At the
// lowest level it is one node, with the key .name.
type domain struct {
	Key       string    `json:"key" yaml:"key"`
	Value     string    `json:"value" yaml:"value"`
	Unlabeled bool      `json:"unlabeled" yaml:"unlabeled"`
	Nodes     int       `json:"nodes" yaml:"nodes"`
	Cordoned  int       `json:"cordoned" yaml:"cordoned"`
	Lost      int       `json:"lost" yaml:"lost"`
	Pods      int       `json:"pods" yaml:"pods"`
	Domains   []*domain `json:"domains" yaml:"domains"`
}

type topologyOptions struct {
	by            []string
	pods, nodes   string
	allNamespaces bool
	all           bool
}

func (a *app) topologyCommand() *cobra.Command {
	var o topologyOptions
	cmd := &cobra.Command{
		Use:   "topology",
		Short: "Draw how pods are spread over zones, racks and nodes",
		Long: `Draw how pods are spread over zones, racks and nodes.

Without --by, the levels are the region, zone and rack labels that nodes have.
The pods of every namespace are counted, unless -n names one. A large cluster is
drawn to fewer levels, and the last shows only its fullest and emptiest domains.`,
		Example: `  # The whole cluster
  schedctl topology

  # Would ZooKeeper survive the loss of a rack?
  schedctl topology --by zone,rack -l app=zk

  # One zone, down to every node
  schedctl topology --nodes zone=a --all`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			t, err := a.topology(cmd.Context(), &o)
			if err != nil {
				return err
			}
			return a.printLocal(t, func() { a.printTree(t, o.all) })
		},
	}
	cmd.Flags().StringArrayVar(&o.by, "by", nil, "node label `keys`, one for each level of the tree")
	addSelectorFlag(cmd, &o.pods, "count only the pods that match this `selector`")
	cmd.Flags().StringVar(&o.nodes, "nodes", "", "show only the nodes that match this `selector`")
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "count the pods of every namespace, even with -n")
	cmd.Flags().BoolVar(&o.all, "all", false, "show every domain and node")
	refuseBlank(cmd.Flags(), "nodes")
	refuseRepeats(cmd.Flags(), "nodes")
	a.acceptDump(cmd)
	return cmd
}

func (a *app) topology(ctx context.Context, o *topologyOptions) (*topology, error) {
	by := splitCommas(o.by)
	for _, key := range by {
		if err := selector.CheckKey(key); err != nil {
			return nil, usagef("--by: %v", err)
		}
	}
	if _, err := selector.Parse(o.nodes); err != nil {
		return nil, usagef("--nodes: %v", err)
	}

	// Nodes know how many pods they hold, so unless only some pods count, there
	// is no need to fetch the placed ones.
	q := query{selector: o.pods, allNamespaces: o.allNamespaces || a.namespace == ""}
	everyPod := q.selector == "" && q.allNamespaces
	q.pending = everyPod
	pods, err := a.listPods(ctx, q)
	if err != nil {
		return nil, err
	}
	nodes, err := call(ctx, a, paged((*client.Client).AllNodes), &v1.ListNodesRequest{Selector: o.nodes}, unlocated)
	if err != nil {
		return nil, err
	}

	podsOn := map[string]int{} // by node; the pending are under ""
	for _, pod := range pods.Pods {
		podsOn[pod.GetStatus().GetNode()]++
	}
	if everyPod {
		for _, node := range nodes.Nodes {
			podsOn[node.Name] = int(node.GetStatus().GetPods())
		}
	}

	t := &topology{By: a.levels(by, nodes.Nodes), Nodes: len(nodes.Nodes), Pending: podsOn[""]}
	t.Domains = divide(nodes.Nodes, append(slices.Clone(t.By), selector.Name), podsOn)
	for _, d := range t.Domains {
		t.Pods += d.Pods
	}
	return t, nil
}

// levels returns the keys that were asked for, warning of any that no node has,
// or else the usual keys that some node has.
func (a *app) levels(asked []string, nodes []*v1.Node) []string {
	nodesWith := map[string]int{}
	for _, node := range nodes {
		for key := range node.Labels {
			nodesWith[key]++
		}
	}
	for _, key := range asked {
		if nodesWith[key] == 0 && len(nodes) > 0 {
			a.notef("warning: --by: no node has the label %q%s", key, suggest.DidYouMean(key, slices.Collect(maps.Keys(nodesWith))))
		}
	}
	if len(asked) > 0 {
		return distinct(asked)
	}

	usual := []string{}
	for _, spellings := range usualLevels {
		commonest := slices.MaxFunc(spellings, func(x, y string) int { return nodesWith[x] - nodesWith[y] })
		if nodesWith[commonest] > 0 {
			usual = append(usual, commonest)
		}
	}
	return usual
}

// divide sorts nodes into the domains of the first key, and those by the next.
// The nodes that lack a key come last, in a domain of their own.
func divide(nodes []*v1.Node, keys []string, podsOn map[string]int) []*domain {
	domains := []*domain{}
	if len(keys) == 0 {
		return domains
	}
	add := func(d *domain, members []*v1.Node) {
		d.Key, d.Nodes, d.Domains = keys[0], len(members), divide(members, keys[1:], podsOn)
		for _, node := range members {
			d.Pods += podsOn[node.Name]
			if node.GetCordoned() {
				d.Cordoned++
			}
			if node.GetStatus().GetLost() {
				d.Lost++
			}
		}
		domains = append(domains, d)
	}

	byValue := map[string][]*v1.Node{}
	var unlabeled []*v1.Node
	for _, node := range nodes {
		labels := selector.Labels{Name: node.Name, Own: node.Labels}
		if value, ok := labels.Get(keys[0]); ok {
			byValue[value] = append(byValue[value], node)
		} else {
			unlabeled = append(unlabeled, node)
		}
	}
	for _, value := range slices.SortedFunc(maps.Keys(byValue), compareNames) {
		add(&domain{Value: value}, byValue[value])
	}
	if len(unlabeled) > 0 {
		add(&domain{Unlabeled: true}, unlabeled)
	}
	return domains
}
