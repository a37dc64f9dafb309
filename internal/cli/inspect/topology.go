package inspect

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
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

type topologyCommand struct {
	conn *session.Session
	out  *output.Printer

	by                        []string
	pods, nodes               string
	allNamespaces, all, stale bool
}

func newTopology(conn *session.Session) *cobra.Command {
	c := &topologyCommand{conn: conn, out: conn.Out}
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
		Args: flags.NoArguments,
		RunE: c.run,
	}
	cmd.Flags().StringArrayVar(&c.by, "by", nil, "node label `keys`, one for each level of the tree")
	flags.AddSelector(cmd, &c.pods, "count only the pods that match this `selector`")
	cmd.Flags().StringVar(&c.nodes, "nodes", "", "show only the nodes that match this `selector`")
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "count the pods of every namespace, even with -n")
	cmd.Flags().BoolVar(&c.all, "all", false, "show every domain and node")
	flags.AddStale(cmd, &c.stale)
	flags.RefuseRepeats(cmd.Flags(), "nodes")
	bulk.AcceptDump(cmd, conn)
	return cmd
}

func (c *topologyCommand) run(cmd *cobra.Command, _ []string) error {
	t, err := c.topology(cmd.Context())
	if err != nil {
		return err
	}
	return c.out.PrintValue(t, func() {
		if t.Nodes > 0 || c.nodes == "" { // or it has been noted that none match
			render.Tree(c.out, t, c.all)
		}
	})
}

func (c *topologyCommand) topology(ctx context.Context) (*render.Topology, error) {
	by := flags.SplitCommas(c.by)
	for _, key := range by {
		if err := selector.CheckKey(key); err != nil {
			return nil, exit.Usagef("--by: %v", err)
		}
	}
	if _, err := selector.Parse(c.nodes); err != nil {
		return nil, exit.Usagef("--nodes: %v", err)
	}

	// Nodes know how many pods they hold, so unless only some pods count, there
	// is no need to fetch the placed ones.
	q := lookup.Query{Kind: object.Pod, Selector: c.pods, Stale: c.stale, AllNamespaces: c.allNamespaces || c.conn.Scope.Namespace == ""}
	everyPod := q.Selector == "" && q.AllNamespaces
	q.Pending = everyPod
	podsOn := map[string]int{} // by node; the pending are under ""
	err := lookup.EachPage(ctx, c.conn, q, func(page proto.Message) error {
		for _, pod := range page.(*v1.ListPodsResponse).Pods {
			podsOn[pod.GetStatus().GetNode()]++
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	nodes, err := session.Call(ctx, c.conn, session.Paged((*client.Client).AllNodes), &v1.ListNodesRequest{Selector: c.nodes, Stale: c.stale}, locate.None)
	if err != nil {
		return nil, err
	}

	if c.pods != "" && len(podsOn) == 0 {
		lookup.NoteNoMatch(ctx, c.conn, q)
	}
	if c.nodes != "" && len(nodes.Nodes) == 0 {
		lookup.NoteNoMatch(ctx, c.conn, lookup.Query{Kind: object.Node, Selector: c.nodes})
	}

	if everyPod {
		for _, node := range nodes.Nodes {
			podsOn[node.Name] = int(node.GetStatus().GetPods())
		}
	}

	t := &render.Topology{By: levels(c.out, by, nodes.Nodes), Nodes: len(nodes.Nodes), Pending: podsOn[""]}
	t.Domains = divide(nodes.Nodes, append(slices.Clone(t.By), selector.Name), podsOn)
	for _, d := range t.Domains {
		t.Pods += d.Pods
	}
	return t, nil
}

// levels returns the keys that were asked for, warning of any that no node has,
// or else the usual keys that some node has.
func levels(out *output.Printer, asked []string, nodes []*v1.Node) []string {
	nodesWith := map[string]int{}
	for _, node := range nodes {
		for key := range node.Labels {
			nodesWith[key]++
		}
	}
	for _, key := range asked {
		if nodesWith[key] == 0 && len(nodes) > 0 {
			out.Notef("warning: --by: no node has the label %q%s", key, suggest.DidYouMean(key, slices.Collect(maps.Keys(nodesWith))))
		}
	}
	if len(asked) > 0 {
		return object.Distinct(asked)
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
func divide(nodes []*v1.Node, keys []string, podsOn map[string]int) []*render.Domain {
	domains := []*render.Domain{}
	if len(keys) == 0 {
		return domains
	}
	add := func(d *render.Domain, members []*v1.Node) {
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
	for _, value := range slices.SortedFunc(maps.Keys(byValue), object.CompareNames) {
		add(&render.Domain{Value: value}, byValue[value])
	}
	if len(unlabeled) > 0 {
		add(&render.Domain{Unlabeled: true}, unlabeled)
	}
	return domains
}
