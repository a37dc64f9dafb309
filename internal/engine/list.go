package engine

import (
	"iter"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (p *preparation) listPods(r *v1.ListPodsRequest) *Op {
	pg, pods, phase := p.page(r), p.scopedSelector(r), placement.AnyPhase
	validate.OptionalName(p.Field("node"), r.GetNode())
	if r.GetPending() {
		phase = placement.Pending
		if r.GetNode() != "" {
			p.Field("pending").Fail("cannot be combined with node: a pending pod is on none")
		}
	}
	return readingInTerm(pg.size, func(e explain.Explainer, _ *LeaderState) (*v1.ListPodsResponse, error) {
		s := e.State
		response := &v1.ListPodsResponse{}
		response.Pods, response.NextPageToken, response.Revision = listing[*placement.Pod, *v1.Pod]{
			objects: podsToList(s, r.GetNode(), pods, phase, pg),
			key:     func(p *placement.Pod) (string, string) { return p.Namespace, p.Name },
			keep:    func(p *placement.Pod) bool { return phase.Has(p) && s.Pods.Matches(pods, p) },
			view:    func(p *placement.Pod) *v1.Pod { return podView(e, p) },
		}.read(s, pg)
		return response, nil
	})
}

// podsToList returns an ordered superset of a page's pods. A few matches are
// found through an index and sorted. Many are picked out of all pods, since
// sorting them for every page would make a whole list quadratic.
func podsToList(s *placement.State, node string, pods selector.Selector, phase placement.Phase, pg page) iter.Seq[*placement.Pod] {
	few := s.Nodes.PodsOn(node)
	if node == "" {
		var all bool
		if few, all = selectAtMost(s, pods, phase, 2*pg.size); !all {
			return s.Pods.From(pg.namespace, pg.name)
		}
	}
	start, _ := slices.BinarySearchFunc(few, &placement.Pod{PodRecord: placement.PodRecord{Namespace: pg.namespace, Name: pg.name}}, placement.ComparePods)
	return slices.Values(few[start:])
}

func (p *preparation) listGroups(r *v1.ListGroupsRequest) *Op {
	pg, pods := p.page(r), p.scopedSelector(r)
	return readingInTerm(pg.size, func(e explain.Explainer, t *LeaderState) (*v1.ListGroupsResponse, error) {
		s := e.State
		response := &v1.ListGroupsResponse{}
		response.Groups, response.NextPageToken, response.Revision = listing[*placement.Group, *v1.Group]{
			objects: s.Groups(pg.namespace, pg.name),
			key:     func(g *placement.Group) (string, string) { return g.Namespace, g.Name },
			keep:    func(g *placement.Group) bool { return g.Matches(pods, s.NamespaceLabels(g.Namespace)) },
			view:    func(g *placement.Group) *v1.Group { return groupView(e, t, g) },
		}.read(s, pg)
		return response, nil
	})
}

func (p *preparation) listNodes(r *v1.ListNodesRequest) *Op {
	pg, nodes := p.page(r), validate.NodeSelector(p.Field("selector"), r.GetSelector())
	return reading(pg.size, func(s *placement.State) (*v1.ListNodesResponse, error) {
		response := &v1.ListNodesResponse{}
		response.Nodes, response.NextPageToken, response.Revision = listing[*placement.Node, *v1.Node]{
			objects: s.Nodes.From(pg.name),
			key:     func(n *placement.Node) (string, string) { return "", n.Name() },
			keep:    func(n *placement.Node) bool { return n.Matches(nodes) },
			view:    func(n *placement.Node) *v1.Node { return nodeView(s, n) },
		}.read(s, pg)
		return response, nil
	})
}

func (p *preparation) listProfiles(r *v1.ListProfilesRequest) *Op {
	pg := p.page(r)
	return reading(1, func(s *placement.State) (*v1.ListProfilesResponse, error) {
		response := &v1.ListProfilesResponse{}
		response.Profiles, response.NextPageToken, response.Revision = listing[*placement.Profile, *v1.Profile]{
			objects: s.Profiles(pg.name),
			key:     func(p *placement.Profile) (string, string) { return "", p.Object.GetName() },
			view:    profileView,
		}.read(s, pg)
		return response, nil
	})
}

func (p *preparation) listNamespaces(r *v1.ListNamespacesRequest) *Op {
	pg, namespaces := p.page(r), validate.NodeSelector(p.Field("selector"), r.GetSelector())
	return reading(1, func(s *placement.State) (*v1.ListNamespacesResponse, error) {
		response := &v1.ListNamespacesResponse{}
		response.Namespaces, response.NextPageToken, response.Revision = listing[*placement.Namespace, *v1.Namespace]{
			objects: s.Namespaces(pg.name),
			key:     func(n *placement.Namespace) (string, string) { return "", n.Object.GetName() },
			keep: func(n *placement.Namespace) bool {
				return namespaces.Matches(&selector.Labels{Name: n.Object.GetName(), Own: n.Object.GetLabels()})
			},
			view: namespaceView,
		}.read(s, pg)
		return response, nil
	})
}
