package cli

import (
	"bytes"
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
		Short: "List nodes, pods, groups, profiles or namespaces",
		Long: `List nodes, pods, groups, profiles or namespaces.

With -o yaml the output is a manifest that can be applied again. With -o json it
is always a list, such as {"pods": [...]}, even for one name.`,
		Example: `  # What is placed where, and why the rest wait
  schedctl get pods

  # What a node should be running, in every namespace
  schedctl get pods --node n1 -A

  # How far each group has got, and the pods of one
  schedctl get groups
  schedctl get pods -l .group=web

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
	cmd.Flags().BoolVarP(&q.allNamespaces, "all-namespaces", "A", false, "list the pods or groups of every namespace")
	cmd.Flags().StringVar(&q.node, "node", "", "only the pods on the node with this `name`")
	cmd.Flags().BoolVar(&q.pending, "pending", false, "only the pods that wait for a node")
	cmd.Flags().BoolVar(&showLabels, "show-labels", false, "add a column of labels to the table")
	addStaleFlag(cmd, &q.stale)
	refuseBlank(cmd.Flags(), "node")
	refuseRepeats(cmd.Flags(), "node")
	completeFlag(cmd, "node", a.completeNames(nodeKind))
	a.acceptDump(cmd)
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
	case len(names) > 0 && q.kind.namespaced() && q.allNamespaces:
		return usagef("-A does not go with names; name a %s in another namespace as NAMESPACE/NAME", q.kind)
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
	if q.node != "" && len(found.objects) == 0 {
		a.warnIfNoNode(ctx, q.node, q.stale)
	}

	// Like kubectl, print what was found even if some names were not.
	if len(found.objects) > objectsPerWrite {
		a.progress("formatting " + counted(len(found.objects), string(q.kind)))
	}
	switch {
	case a.format == formatJSON:
		return cmp.Or(a.printMessageJSON(found.response), err)
	case len(found.objects) == 0 && q.kind.namespaced():
		a.notef("No %s found%s.", q.kind.list(), a.scope(q.allNamespaces))
		if !q.allNamespaces {
			a.noteOtherNamespaces(ctx, q)
		}
	case len(found.objects) == 0:
		a.notef("No %s found.", q.kind.list())
	case a.format == formatYAML:
		return cmp.Or(a.printManifests(found.objects), err)
	default:
		a.printTable(a.tableOf(found.response, q.allNamespaces, showLabels))
	}
	return err
}

// objectsPerWrite is how many manifests are printed between reports of progress.
const objectsPerWrite = 5000

func (a *app) printManifests(objects []object) error {
	var text bytes.Buffer
	done := 0
	for some := range slices.Chunk(objects, objectsPerWrite) {
		if done > 0 {
			a.progress("wrote " + itoa(done) + " of " + counted(len(objects), "object"))
		}
		text.WriteString("---\n") // at the start too, so that the output of several commands can be joined
		if err := manifest.WriteYAML(&text, asMessages(some)...); err != nil {
			return err
		}
		if _, err := text.WriteTo(a.stdout); err != nil {
			return err
		}
		done += len(some)
	}
	return nil
}

func (a *app) list(ctx context.Context, q query) (listing, error) {
	switch q.kind {
	case podKind:
		r, err := a.listPods(ctx, q)
		return newListing(r, r.GetPods(), err)
	case groupKind:
		request := &v1.ListGroupsRequest{Selector: q.selector, AllNamespaces: q.allNamespaces, Stale: q.stale}
		if !q.allNamespaces {
			request.Namespace = a.namespace
		}
		r, err := call(ctx, a, paged((*client.Client).AllGroups), request, unlocated)
		return newListing(r, r.GetGroups(), err)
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
	// Each page is a request of its own, so --timeout does not bound the whole list.
	defer a.progress("")
	var all *v1.ListPodsResponse
	for {
		page, err := call(ctx, a, (*client.Client).ListPods, request, flagLocator(map[string]string{"node": "--node"}))
		if err != nil {
			return nil, err
		}
		if all == nil {
			all = page
		} else {
			all.Pods, all.NextPageToken = append(all.Pods, page.Pods...), page.NextPageToken
		}
		if page.NextPageToken == "" {
			return all, nil
		}
		a.progress("received " + counted(len(all.Pods), "pod"))
		request.PageToken = page.NextPageToken
	}
}

// fetchAll gets objects by name. If only some are missing, it returns the rest
// as well as an error.
func (a *app) fetchAll(ctx context.Context, q query, names []string) (listing, error) {
	var all listing
	var missing, problems []string
	for _, name := range distinct(names) {
		one, err := a.fetch(ctx, q, name)
		switch {
		case refusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND):
			missing, problems = append(missing, name), slices.Concat(problems, asFailure(err).problems)
		case err != nil:
			return listing{}, err
		case all.response == nil:
			all = one
		default:
			proto.Merge(all.response, one.response)
			all.objects = append(all.objects, one.objects...)
		}
	}
	if len(missing) == 0 {
		return all, nil
	}
	f := &failure{status: exitFailed, problems: problems}
	if q.kind.namespaced() && !q.stale {
		f.advice = a.hints(ctx, q.kind, missing...)
	}
	return all, f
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
	case groupKind:
		ref := a.groupRef(name)
		r, err := call(ctx, a, (*client.Client).GetGroup, &v1.GetGroupRequest{Namespace: ref.Namespace, Name: ref.Name, Stale: q.stale}, where)
		list := &v1.ListGroupsResponse{Groups: []*v1.Group{r.GetGroup()}, Revision: r.GetRevision()}
		return newListing(list, list.Groups, err)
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
