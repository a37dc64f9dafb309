package cli

import (
	"cmp"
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
		return a.podTable(r.Pods, allNamespaces || slices.ContainsFunc(r.Pods, elsewhere), labels)
	case *v1.ListGroupsResponse:
		elsewhere := func(g *v1.Group) bool { return g.Namespace != a.currentNamespace() }
		return groupTable(r.Groups, allNamespaces || slices.ContainsFunc(r.Groups, elsewhere), labels)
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

func (a *app) podTable(pods []*v1.Pod, showNamespace bool, labels func(map[string]string) string) *table {
	t := newTable("NAMESPACE", "NAME", "STATUS", "NODE", "GROUP", "REQUESTS", "LABELS", "PINNED TO", "REPLACES", "EVICTED FOR", "REASON")
	var firstAlike *v1.Pod // of a run of pending pods with one reason
	for _, pod := range byNamespaceAndName(pods) {
		namespace, state := "", "Placed"
		if showNamespace {
			namespace = pod.Namespace
		}
		spec, status := pod.GetSpec(), pod.GetStatus()
		reason := status.GetReason()
		if status.GetNodeLost() {
			state += ",NodeLost"
		}
		if isPending(pod) {
			state = "Pending"
			if firstAlike != nil && firstAlike.Namespace == pod.Namespace && firstAlike.GetStatus().GetReason() == reason {
				reason = "same as " + firstAlike.Name
			} else {
				firstAlike = pod
			}
		}
		pin, replaces := pod.Node, a.refName(status.GetReplaces())
		if pod.Adopt {
			pin = "" // its node says only where it was found
		}
		if replaces != "" && status.GetKeep() {
			replaces += " (kept)"
		}
		t.add(namespace, pod.Name, state, orNone(status.GetNode()), status.GetGroup(), joinPairs(spec.GetRequests()), labels(spec.GetLabels()),
			pin, replaces, a.refName(status.GetEvictedFor()), reason)
	}
	return t
}

func nodeTable(nodes []*v1.Node, labels func(map[string]string) string) *table {
	t := newTable("NAME", "STATUS", "PODS", "ALLOCATED", "TTL", "TAINTS", "LABELS")
	for _, node := range byName(nodes) {
		state, ttl := cmp.Or(nodeTrouble(node), "Ready"), ""
		allocated, overcommitted := allocation(node)
		if overcommitted {
			state += ",Overcommitted"
		}
		if node.Ttl != nil {
			ttl = node.Ttl.AsDuration().String()
		}
		t.add(node.Name, state, itoa(node.GetStatus().GetPods()), allocated, ttl, formatTaints(node.Taints), labels(node.Labels))
	}
	return t
}

// nodeTrouble says why a node takes no new pods. It is "" if the node does.
func nodeTrouble(node *v1.Node) string {
	switch {
	case node.GetStatus().GetLost() && node.GetCordoned():
		return "Lost,Cordoned"
	case node.GetStatus().GetLost():
		return "Lost"
	case node.GetCordoned():
		return "Cordoned"
	}
	return ""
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

func byNamespaceAndName[O namespaced](objects []O) []O {
	sorted := byName(objects)
	slices.SortStableFunc(sorted, func(x, y O) int { return compareNames(x.GetNamespace(), y.GetNamespace()) })
	return sorted
}

func orNone(cell string) string { return cmp.Or(cell, "-") }
