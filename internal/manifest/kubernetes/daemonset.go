package kubernetes

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// perNode reports whether the workload's pods belong to their nodes.
func (w *workload) perNode() bool { return w.kind == kindDaemonSet || w.kind == kindStatic }

// daemonNodes returns the nodes of a DaemonSet's pod, without the affinity by
// which the controller ties it to one of them.
func (s podSpec) daemonNodes() string {
	var nodes selector.Selector
	for _, terms := range s.nodes() {
		nodes = append(nodes, withoutKey(terms, selector.Name))
	}
	return nodesText(nodes)
}

// daemonNode returns the node that a DaemonSet's pod is on or is meant for.
func (p *knownPod) daemonNode() string {
	if p.bound() {
		return p.message.GetNode()
	}
	for _, term := range p.read().Spec.Affinity.Node.Required.Terms {
		for _, field := range term.MatchFields {
			if field.Operator == "In" && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// keepOnePerNode drops pending pods, since only a pod that the group makes itself
// waits for a given node. A second pod on a node, as in a surge, stays bare.
func (w *workload) keepOnePerNode(dropped map[proto.Message]bool) {
	taken := map[string]bool{}
	for _, p := range w.pods {
		switch node := p.message.GetNode(); {
		case !p.bound():
			dropped[p.message] = true
		case taken[node]:
			p.origin.Warnf(p.origin.Line(""), "its DaemonSet has another pod on this node, so it stays a bare pod")
			p.message.Group, p.message.Spec, p.message.Own = "", p.out, nil
		default:
			taken[node] = true
		}
	}
}

// namesPerOverride keeps an override within the size of a selector.
const namesPerOverride = 250

// nodesWithoutPods keeps an inferred DaemonSet off the nodes where it has no pod.
// Its node affinity would say why, but the controller replaces that in each pod.
func (w *workload) nodesWithoutPods(spec *v1.PodSpec, nodes []*v1.Node) []*v1.Each_Override {
	served := map[string]bool{}
	for _, p := range w.pods {
		served[p.daemonNode()] = true
	}
	selected, err := selector.Parse(spec.GetNodes())
	var names []string
	for _, n := range nodes {
		if !served[n.GetName()] && (err != nil || selected.Matches(&selector.Labels{Own: n.GetLabels()})) {
			names = append(names, n.GetName())
		}
	}
	return overridesFor(names, 0)
}

func overridesFor(names []string, count int32) (overrides []*v1.Each_Override) {
	for chunk := range slices.Chunk(names, namesPerOverride) {
		named := labelTerms{mustTerm(selector.Name, selector.In, chunk...)}
		overrides = append(overrides, &v1.Each_Override{Nodes: named.String(), Count: new(count)})
	}
	return overrides
}

func nodesIn(objects []document.Object) (nodes []*v1.Node) {
	for _, o := range objects {
		if n, ok := o.Message.(*v1.Node); ok {
			nodes = append(nodes, n)
		}
	}
	return nodes
}
