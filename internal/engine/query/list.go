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
		page, next, revision := request.ReadPage(e.State, pg, pg.Pods(e.State, r.GetNode(), pods, phase),
			func(p *placement.Pod) bool { return phase.Has(p) && e.State.Pods.Matches(pods, p) },
			func(p *placement.Pod) *v1.Pod { return showPod(e, p) })
		return &v1.ListPodsResponse{Pods: page, NextPageToken: next, Revision: revision}, nil
	})
}

func listGroups(c *request.Compiler, r *v1.ListGroupsRequest) Op {
	pg, pods := c.Page(r), c.ScopedSelector(r, r.GetAllNamespaces())
	return newOp(pg.Size, func(e explain.Explainer, m *reconcile.Memory) (*v1.ListGroupsResponse, error) {
		page, next, revision := request.ReadPage(e.State, pg, e.State.Groups(pg.Namespace, pg.Name),
			func(g *placement.Group) bool {
				return matches(e.State, pods, g.Labels(e.State.NamespaceLabels(g.Namespace)))
			},
			func(g *placement.Group) *v1.Group { return m.GroupView(e, g) })
		return &v1.ListGroupsResponse{Groups: page, NextPageToken: next, Revision: revision}, nil
	})
}

func matches(s *placement.State, wanted selector.Selector, labels *selector.Labels) bool {
	s.Work.Charge(wanted.CostOn(labels))
	return wanted.Matches(labels)
}

func listNodes(c *request.Compiler, r *v1.ListNodesRequest) Op {
	pg, nodes := c.Page(r), validate.NodeSelector(c.Field("selector"), r.GetSelector())
	return newOp(pg.Size, func(e explain.Explainer, _ *reconcile.Memory) (*v1.ListNodesResponse, error) {
		page, next, revision := request.ReadPage(e.State, pg, e.State.Nodes.From(pg.Name),
			func(n *placement.Node) bool { return e.State.Nodes.Matches(nodes, n) },
			func(n *placement.Node) *v1.Node { return view.Node(e.State, n) })
		return &v1.ListNodesResponse{Nodes: page, NextPageToken: next, Revision: revision}, nil
	})
}

func listProfiles(c *request.Compiler, r *v1.ListProfilesRequest) Op {
	pg := c.Page(r)
	return newOp(1, func(e explain.Explainer, _ *reconcile.Memory) (*v1.ListProfilesResponse, error) {
		page, next, revision := request.ReadPage(e.State, pg, e.State.Profiles(pg.Name), nil, view.Profile)
		return &v1.ListProfilesResponse{Profiles: page, NextPageToken: next, Revision: revision}, nil
	})
}

func listNamespaces(c *request.Compiler, r *v1.ListNamespacesRequest) Op {
	pg, namespaces := c.Page(r), validate.NodeSelector(c.Field("selector"), r.GetSelector())
	return newOp(1, func(e explain.Explainer, _ *reconcile.Memory) (*v1.ListNamespacesResponse, error) {
		keep := func(n *placement.Namespace) bool {
			return matches(e.State, namespaces, &selector.Labels{Name: n.Object.GetName(), Own: n.Object.GetLabels()})
		}
		all := func(yield func(*placement.Namespace) bool) {
			for a := range e.State.Accounts.From(pg.Name) {
				// Only its pods tell of a namespace that was not applied, so it is for those who may read them.
				listed := a.Applied != nil || r.GetWithUnapplied() && e.Audience.Sees(a.Name)
				if listed && !yield(a.AsNamespace()) {
					return
				}
			}
		}
		page, next, revision := request.ReadPage(e.State, pg, all, keep,
			func(n *placement.Namespace) *v1.Namespace { return view.NamespaceOf(e.State, n.Object.GetName()) })
		return &v1.ListNamespacesResponse{Namespaces: page, NextPageToken: next, Revision: revision}, nil
	})
}
