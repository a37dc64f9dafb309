package query

import (
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func listPods(c *request.Compiler, r *v1.ListPodsRequest) Op {
	pg, pods, phase := c.Page(r), c.ScopedSelector(r, r.GetAllNamespaces()), placement.AnyPhase
	validate.OptionalName(c.Field("node"), r.GetNode())
	if r.GetPending() {
		phase = placement.Pending
		if r.GetNode() != "" {
			c.Field("pending").Fail("cannot be combined with node: a pending pod is on none")
		}
	}
	return newOp(pg.Size, func(e explain.Explainer, _ *reconcile.Memory) (*v1.ListPodsResponse, error) {
		response := &v1.ListPodsResponse{}
		response.Pods, response.NextPageToken, response.Revision = request.Listing[*placement.Pod, *v1.Pod]{
			Objects: pg.Pods(e.State, r.GetNode(), pods, phase),
			Key:     func(p *placement.Pod) (string, string) { return p.Namespace, p.Name },
			Keep:    func(p *placement.Pod) bool { return phase.Has(p) && e.State.Pods.Matches(pods, p) },
			View:    func(p *placement.Pod) *v1.Pod { return view.Pod(e, p) },
		}.Read(e.State, pg)
		return response, nil
	})
}

func listGroups(c *request.Compiler, r *v1.ListGroupsRequest) Op {
	pg, pods := c.Page(r), c.ScopedSelector(r, r.GetAllNamespaces())
	return newOp(pg.Size, func(e explain.Explainer, m *reconcile.Memory) (*v1.ListGroupsResponse, error) {
		response := &v1.ListGroupsResponse{}
		response.Groups, response.NextPageToken, response.Revision = request.Listing[*placement.Group, *v1.Group]{
			Objects: e.State.Groups(pg.Namespace, pg.Name),
			Key:     func(g *placement.Group) (string, string) { return g.Namespace, g.Name },
			Keep:    func(g *placement.Group) bool { return g.Matches(pods, e.State.NamespaceLabels(g.Namespace)) },
			View:    func(g *placement.Group) *v1.Group { return m.GroupView(e, g) },
		}.Read(e.State, pg)
		return response, nil
	})
}

func listNodes(c *request.Compiler, r *v1.ListNodesRequest) Op {
	pg, nodes := c.Page(r), validate.NodeSelector(c.Field("selector"), r.GetSelector())
	return newOp(pg.Size, func(e explain.Explainer, _ *reconcile.Memory) (*v1.ListNodesResponse, error) {
		response := &v1.ListNodesResponse{}
		response.Nodes, response.NextPageToken, response.Revision = request.Listing[*placement.Node, *v1.Node]{
			Objects: e.State.Nodes.From(pg.Name),
			Key:     func(n *placement.Node) (string, string) { return "", n.Name() },
			Keep:    func(n *placement.Node) bool { return n.Matches(nodes) },
			View:    func(n *placement.Node) *v1.Node { return view.Node(e.State, n) },
		}.Read(e.State, pg)
		return response, nil
	})
}

func listProfiles(c *request.Compiler, r *v1.ListProfilesRequest) Op {
	pg := c.Page(r)
	return newOp(1, func(e explain.Explainer, _ *reconcile.Memory) (*v1.ListProfilesResponse, error) {
		response := &v1.ListProfilesResponse{}
		response.Profiles, response.NextPageToken, response.Revision = request.Listing[*placement.Profile, *v1.Profile]{
			Objects: e.State.Profiles(pg.Name),
			Key:     func(p *placement.Profile) (string, string) { return "", p.Object.GetName() },
			View:    view.Profile,
		}.Read(e.State, pg)
		return response, nil
	})
}

func listNamespaces(c *request.Compiler, r *v1.ListNamespacesRequest) Op {
	pg, namespaces := c.Page(r), validate.NodeSelector(c.Field("selector"), r.GetSelector())
	return newOp(1, func(e explain.Explainer, _ *reconcile.Memory) (*v1.ListNamespacesResponse, error) {
		response := &v1.ListNamespacesResponse{}
		response.Namespaces, response.NextPageToken, response.Revision = request.Listing[*placement.Namespace, *v1.Namespace]{
			Objects: e.State.Namespaces(pg.Name),
			Key:     func(n *placement.Namespace) (string, string) { return "", n.Object.GetName() },
			Keep: func(n *placement.Namespace) bool {
				return namespaces.Matches(&selector.Labels{Name: n.Object.GetName(), Own: n.Object.GetLabels()})
			},
			View: view.Namespace,
		}.Read(e.State, pg)
		return response, nil
	})
}
