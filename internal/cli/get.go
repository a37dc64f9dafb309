package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A query asks for the objects of one kind.
type query struct {
	kind          kind
	selector      string
	allNamespaces bool
	node          string
	pending       bool
	stale         bool
}

// A listing is the answer to a query: the API's list response, and its objects.
type listing struct {
	response proto.Message
	objects  []object
}

func (a *app) getCommand() *cobra.Command {
	var (
		q          query
		showLabels bool
	)
	cmd := &cobra.Command{
		Use:   "get KIND [NAME...]",
		Short: "List nodes, pods, profiles or namespaces",
		Long: `List nodes, pods, profiles or namespaces.

With -o yaml the output is a manifest that can be applied again. With -o json it
is always a list, such as {"pods": [...]}, even for one name.`,
		Example: `  # What is placed where, and why the rest wait
  schedctl get pods

  # What a node should be running, in every namespace
  schedctl get pods --node n1 -A

  # Some of the nodes, with their labels
  schedctl get nodes -l 'zone in (a,b),disk=ssd' --show-labels

  # Edit a profile
  schedctl get profile default -o yaml > profile.yaml`,
		ValidArgsFunction: a.completeKindAndNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			k, names, err := parseKind(cmd, args)
			if err != nil {
				return err
			}
			q.kind = k
			if err := q.check(names); err != nil {
				return err
			}
			return a.get(cmd.Context(), q, names, showLabels)
		},
	}
	addSelectorFlag(cmd, &q.selector, "only what matches this `selector`")
	cmd.Flags().BoolVarP(&q.allNamespaces, "all-namespaces", "A", false, "list the pods of every namespace")
	cmd.Flags().StringVar(&q.node, "node", "", "only the pods on the node with this `name`")
	cmd.Flags().BoolVar(&q.pending, "pending", false, "only the pods that wait for a node")
	cmd.Flags().BoolVar(&showLabels, "show-labels", false, "add a column of labels to the table")
	addStaleFlag(cmd, &q.stale)
	refuseBlank(cmd.Flags(), "node")
	refuseRepeats(cmd.Flags(), "node")
	completeFlag(cmd, "node", a.completeNames(nodeKind))
	return cmd
}

func (q query) filtered() bool { return q.selector != "" || q.node != "" || q.pending }

func (q query) check(names []string) error {
	switch {
	case q.kind != podKind && (q.node != "" || q.pending):
		return usagef("--node and --pending are for pods, not %s", q.kind.list())
	case q.kind == profileKind && q.selector != "":
		return usagef("profiles have no labels for -l to match")
	case q.node != "" && q.pending:
		return usagef("give --node or --pending, not both: a pending pod has no node")
	case len(names) > 0 && q.filtered():
		return usagef("give names or a filter (-l, --node, --pending), not both")
	case len(names) > 0 && q.kind == podKind && q.allNamespaces:
		return usagef("-A does not go with names; name a pod in another namespace as NAMESPACE/NAME")
	}
	return nil
}

func (a *app) get(ctx context.Context, q query, names []string, showLabels bool) error {
	var found listing
	var err error
	if len(names) == 0 {
		found, err = a.list(ctx, q)
	} else {
		found, err = a.fetchAll(ctx, q, names)
	}
	if found.response == nil {
		return err
	}

	// Like kubectl, print what was found even if some names were not.
	switch {
	case a.format == formatJSON:
		return cmp.Or(a.printMessageJSON(found.response), err)
	case len(found.objects) == 0 && q.kind == podKind:
		a.notef("No pods found%s.", a.scope(q.allNamespaces))
	case len(found.objects) == 0:
		a.notef("No %s found.", q.kind.list())
	case a.format == formatYAML:
		return cmp.Or(manifest.WriteYAML(a.stdout, asMessages(found.objects)...), err)
	default:
		a.printTable(a.tableOf(found.response, q.allNamespaces, showLabels))
	}
	return err
}

func (a *app) list(ctx context.Context, q query) (listing, error) {
	switch q.kind {
	case podKind:
		r, err := a.listPods(ctx, q)
		return newListing(r, r.GetPods(), err)
	case nodeKind:
		r, err := call(ctx, a, paged((*client.Client).AllNodes), &v1.ListNodesRequest{Selector: q.selector, Stale: q.stale}, unlocated)
		return newListing(r, r.GetNodes(), err)
	case profileKind:
		r, err := call(ctx, a, paged((*client.Client).AllProfiles), &v1.ListProfilesRequest{Stale: q.stale}, unlocated)
		return newListing(r, r.GetProfiles(), err)
	}
	r, err := call(ctx, a, paged((*client.Client).AllNamespaces), &v1.ListNamespacesRequest{Selector: q.selector, Stale: q.stale}, unlocated)
	return newListing(r, r.GetNamespaces(), err)
}

func (a *app) listPods(ctx context.Context, q query) (*v1.ListPodsResponse, error) {
	request := &v1.ListPodsRequest{Selector: q.selector, AllNamespaces: q.allNamespaces, Node: q.node, Pending: q.pending, Stale: q.stale}
	if !q.allNamespaces {
		request.Namespace = a.namespace
	}
	return call(ctx, a, paged((*client.Client).AllPods), request, flagLocator(map[string]string{"node": "--node"}))
}

// fetchAll gets objects by name. If only some are missing, it returns the rest
// as well as an error.
func (a *app) fetchAll(ctx context.Context, q query, names []string) (listing, error) {
	var all listing
	var missing []string
	for _, name := range distinct(names) {
		one, err := a.fetch(ctx, q, name)
		switch {
		case refusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND):
			missing = slices.Concat(missing, asFailure(err).problems)
		case err != nil:
			return listing{}, err
		case all.response == nil:
			all = one
		default:
			proto.Merge(all.response, one.response)
			all.objects = append(all.objects, one.objects...)
		}
	}
	if len(missing) > 0 {
		return all, &failure{status: exitFailed, problems: missing}
	}
	return all, nil
}

// fetch gets one object, as a list of one.
func (a *app) fetch(ctx context.Context, q query, name string) (listing, error) {
	where := flagLocator(map[string]string{"name": "name"})
	switch q.kind {
	case podKind:
		ref := a.podRef(name)
		r, err := call(ctx, a, (*client.Client).GetPod, &v1.GetPodRequest{Namespace: ref.Namespace, Name: ref.Name, Stale: q.stale}, where)
		list := &v1.ListPodsResponse{Pods: []*v1.Pod{r.GetPod()}, Revision: r.GetRevision()}
		return newListing(list, list.Pods, err)
	case nodeKind:
		r, err := call(ctx, a, (*client.Client).GetNode, &v1.GetNodeRequest{Name: name, Stale: q.stale}, where)
		list := &v1.ListNodesResponse{Nodes: []*v1.Node{r.GetNode()}, Revision: r.GetRevision()}
		return newListing(list, list.Nodes, err)
	case profileKind:
		r, err := call(ctx, a, (*client.Client).GetProfile, &v1.GetProfileRequest{Name: name, Stale: q.stale}, where)
		list := &v1.ListProfilesResponse{Profiles: []*v1.Profile{r.GetProfile()}, Revision: r.GetRevision()}
		return newListing(list, list.Profiles, err)
	}
	r, err := call(ctx, a, (*client.Client).GetNamespace, &v1.GetNamespaceRequest{Name: name, Stale: q.stale}, where)
	list := &v1.ListNamespacesResponse{Namespaces: []*v1.Namespace{r.GetNamespace()}, Revision: r.GetRevision()}
	return newListing(list, list.Namespaces, err)
}

func newListing[O object](response proto.Message, objects []O, err error) (listing, error) {
	if err != nil {
		return listing{}, err
	}
	l := listing{response: response}
	for _, o := range objects {
		l.objects = append(l.objects, o)
	}
	return l, nil
}
