package cli

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// applyPieces splits a bundle so that nothing is sent before what it depends on.
// A group goes together with the pods that join it, or it would make its own, and
// groups that only make pods wait until those that already run are recorded.
func applyPieces(b *manifest.Bundle) []piece {
	members := map[nameKey][]item{}
	for _, g := range b.Groups {
		members[keyOf(g.Namespace, g.Name)] = nil
	}
	var adopted, joined, fresh, rest []item
	for _, it := range inPlacingOrder(b.Pods) {
		pod := b.Pods[it.index]
		if list, ok := members[keyOf(pod.Namespace, pod.Group)]; ok {
			members[keyOf(pod.Namespace, pod.Group)] = append(list, it)
		} else if pod.Adopt {
			adopted = append(adopted, it)
		} else {
			rest = append(rest, it)
		}
	}
	for _, it := range items(listGroups, b.Groups) {
		key := keyOf(b.Groups[it.index].Namespace, b.Groups[it.index].Name)
		if len(members[key]) == 0 {
			fresh = append(fresh, it)
			continue
		}
		joined = append(append(joined, it), members[key]...)
		delete(members, key)
	}
	return split(slices.Concat(
		items(listNamespaces, b.Namespaces), items(listProfiles, b.Profiles), items(listNodes, b.Nodes),
		adopted, joined, fresh, rest,
	), engine.MaxObjects)
}

func applyRequest(b *manifest.Bundle, p piece) *v1.ApplyRequest {
	return &v1.ApplyRequest{
		Namespaces: pick(b.Namespaces, p[listNamespaces]),
		Profiles:   pick(b.Profiles, p[listProfiles]),
		Nodes:      pick(b.Nodes, p[listNodes]),
		Groups:     pick(b.Groups, p[listGroups]),
		Pods:       pick(b.Pods, p[listPods]),
	}
}

// inPlacingOrder orders pods as the server does within one request, so that
// splitting the input does not change who gets the room.
func inPlacingOrder(pods []*v1.Pod) []item {
	ordered := items(listPods, pods)
	slices.SortStableFunc(ordered, func(x, y item) int {
		p, q := pods[x.index], pods[y.index]
		return cmp.Or(
			trueFirst(p.Adopt, q.Adopt),
			cmp.Compare(q.GetSpec().GetPriority(), p.GetSpec().GetPriority()),
			trueFirst(p.Node != "", q.Node != ""),
		)
	})
	return ordered
}

func trueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}
