package cli

import (
	"cmp"
	"slices"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/order"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// applyPieces splits a bundle so that nothing is sent before what it depends on.
// A group goes together with its pods, or it would make its own and take a part of
// them for all. Groups that only make pods wait until those that already run are recorded.
func applyPieces(b *manifest.Bundle) []piece {
	members, beside := map[nameKey][]item{}, map[nameKey][]item{}
	given := map[nameKey]bool{}
	for _, g := range b.Groups {
		given[keyOf(g.Namespace, g.Name)] = g.Name != ""
	}
	var adopted, joined, fresh, rest []item
	for _, it := range inPlacingOrder(b.Pods) {
		pod := b.Pods[it.index]
		switch key := workloadOf(pod); {
		case given[key] && pod.Group != "":
			members[key] = append(members[key], it)
		case given[key]:
			beside[key] = append(beside[key], it)
		case pod.Adopt:
			adopted = append(adopted, it)
		default:
			rest = append(rest, it)
		}
	}
	for _, it := range items(listGroups, b.Groups) {
		key := keyOf(b.Groups[it.index].Namespace, b.Groups[it.index].Name)
		if it.followers = len(beside[key]) + len(members[key]); it.followers == 0 {
			fresh = append(fresh, it)
			continue
		}
		// A pod can leave its group only in a request that has the group.
		for i := range beside[key] {
			beside[key][i].needs = &it
		}
		joined = append(append(append(joined, it), beside[key]...), members[key]...)
		delete(members, key)
		delete(beside, key)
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
			order.TrueFirst(p.Adopt, q.Adopt),
			cmp.Compare(q.GetSpec().GetPriority(), p.GetSpec().GetPriority()),
			order.TrueFirst(p.Node != "", q.Node != ""),
		)
	})
	return ordered
}
