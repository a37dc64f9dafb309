package cli

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// tableOf returns the table of a list response. A cell is left empty where its
// column is worth showing only if some row fills it.
func (a *app) tableOf(response proto.Message, allNamespaces, showLabels bool) *table {
	labels := func(pairs map[string]string) string {
		if !showLabels {
			return ""
		}
		return orNone(joinPairs(pairs))
	}
	switch r := response.(type) {
	case *v1.ListPodsResponse:
		elsewhere := func(p *v1.Pod) bool { return p.Namespace != a.currentNamespace() }
		return podTable(r.Pods, allNamespaces || slices.ContainsFunc(r.Pods, elsewhere), labels)
	case *v1.ListNodesResponse:
		return nodeTable(r.Nodes, labels)
	case *v1.ListProfilesResponse:
		return profileTable(r.Profiles)
	}
	t := newTable("NAME", "LABELS")
	for _, namespace := range byName(response.(*v1.ListNamespacesResponse).Namespaces) {
		t.add(namespace.Name, orNone(joinPairs(namespace.Labels)))
	}
	return t
}

func podTable(pods []*v1.Pod, showNamespace bool, labels func(map[string]string) string) *table {
	pods = byName(pods)
	slices.SortStableFunc(pods, func(p, q *v1.Pod) int { return compareNames(p.Namespace, q.Namespace) })

	t := newTable("NAMESPACE", "NAME", "STATUS", "NODE", "REQUESTS", "LABELS", "REASON")
	for _, pod := range pods {
		namespace, state := "", "Placed"
		if showNamespace {
			namespace = pod.Namespace
		}
		spec, status := pod.GetSpec(), pod.GetStatus()
		if status.GetNode() == "" {
			state = "Pending"
		}
		t.add(namespace, pod.Name, state, orNone(status.GetNode()), joinPairs(spec.GetRequests()), labels(spec.GetLabels()), status.GetReason())
	}
	return t
}

func nodeTable(nodes []*v1.Node, labels func(map[string]string) string) *table {
	t := newTable("NAME", "STATUS", "PODS", "ALLOCATED", "TAINTS", "LABELS")
	for _, node := range byName(nodes) {
		t.add(node.Name, cmp.Or(nodeTrouble(node), "Ready"), itoa(node.GetStatus().GetPods()),
			allocation(node), formatTaints(node.Taints), labels(node.Labels))
	}
	return t
}

// nodeTrouble says why a node takes no new pods. It is "" if the node does.
func nodeTrouble(node *v1.Node) string {
	switch {
	case node.GetStatus().GetLost():
		return "Lost"
	case node.GetCordoned():
		return "Cordoned"
	}
	return ""
}

// allocation returns a summary such as "cpu=2/8,memory=1Gi/32Gi". Adopted pods
// may use a resource that the node does not declare.
func allocation(node *v1.Node) string {
	used := map[string]string{}
	maps.Copy(used, node.GetStatus().GetAllocated())
	if _, declared := node.Capacity["pods"]; declared && used["pods"] == "" {
		used["pods"] = itoa(node.GetStatus().GetPods())
	}
	shares := map[string]string{}
	for _, resources := range []map[string]string{node.Capacity, used} {
		for name := range resources {
			shares[name] = cmp.Or(used[name], "0") + "/" + cmp.Or(node.Capacity[name], "0")
		}
	}
	return joinPairs(shares)
}

func profileTable(profiles []*v1.Profile) *table {
	t := newTable("NAME", "STRATEGY", "NODES", "RULES")
	for _, p := range byName(profiles) {
		var rules []string
		add := func(n int, noun string) {
			if n > 0 {
				rules = append(rules, counted(n, noun))
			}
		}
		add(len(p.Preferences), "preference")
		add(len(p.Conflicts), "conflict")
		add(len(p.Limits), "limit")
		add(len(p.DefaultSpreads), "default spread")
		t.add(p.Name, cmp.Or(p.Strategy, v1.Profile_SPREAD).String(), cmp.Or(p.Nodes, "*"), orNone(strings.Join(rules, ", ")))
	}
	return t
}

func byName[O object](objects []O) []O {
	return slices.SortedStableFunc(slices.Values(objects), func(x, y O) int { return compareNames(x.GetName(), y.GetName()) })
}

func orNone(cell string) string { return cmp.Or(cell, "-") }
