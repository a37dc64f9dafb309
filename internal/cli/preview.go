package cli

import (
	"context"
	"slices"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// completePreview makes the answer to a dry run of Apply tell how the change ends, and
// adds the pods of its groups. The call itself takes only the first step of a large one.
func (a *app) completePreview(ctx context.Context, change *v1.ApplyRequest, r *v1.ApplyResponse) error {
	listed := map[nameKey]bool{}
	for _, g := range a.worthListing(r.Groups) {
		listed[keyOf(g.Namespace, g.Name)] = !isWorking(g)
	}
	r.GroupPods = slices.DeleteFunc(r.GroupPods, func(pod *v1.Pod) bool { return !listed[keyOf(pod.Namespace, pod.Group)] })
	addMembers(r, r.GroupPods)
	unfinished := slices.IndexFunc(r.Groups, isWorking)
	if unfinished < 0 {
		return nil
	}

	end, err := send(ctx, a, (*client.Client).Simulate, &v1.SimulateRequest{
		Namespaces: change.Namespaces, Profiles: change.Profiles, Nodes: change.Nodes, Groups: change.Groups, Pods: change.Pods,
	}, unlocated)
	if err != nil && asFailure(err).reason != v1.ErrorReason_ERROR_REASON_UNSPECIFIED { // as for a writer
		g := r.Groups[unfinished]
		a.notef("warning: this is only the first step of the change to group %s; the rest takes a simulation: %v", a.podName(g.Namespace, g.Name), err)
		return nil
	}
	if err != nil {
		return err
	}
	for _, w := range end.Warnings {
		if w.Field == "" && !slices.ContainsFunc(r.Warnings, func(said *v1.Warning) bool { return said.Message == w.Message }) {
			a.notef("warning: %s", w.Message) // such as that the moves wait for a pause to end
		}
	}
	statuses := map[nameKey]*v1.GroupStatus{}
	for _, g := range end.Groups {
		statuses[keyOf(g.Namespace, g.Name)] = g.Status
	}
	for _, g := range r.Groups {
		if isWorking(g) && g.GetSpec().GetPreempt() {
			a.notef("warning: these are only the first evictions for group %s; 'schedctl simulate -f' shows them all", a.podName(g.Namespace, g.Name))
		}
		g.Status = statuses[keyOf(g.Namespace, g.Name)]
	}
	r.Removed, r.Displaced = end.Removed, displacedInTheEnd(r, end)
	return nil
}

// displacedInTheEnd returns the simulation's moves, and the pods that the first step takes
// off their nodes and that find no other. Those that it evicts have their own list.
func displacedInTheEnd(first *v1.ApplyResponse, end *v1.SimulateResponse) []*v1.Move {
	evicted, settled := map[string]bool{}, map[string]bool{} // by uid
	for _, e := range first.Evictions {
		evicted[e.GetMove().GetUid()] = true
	}
	for _, m := range slices.Concat(end.Moves, end.Removed) {
		settled[m.Uid] = true
	}
	return slices.Concat(
		slices.DeleteFunc(slices.Clone(end.Moves), func(m *v1.Move) bool { return evicted[m.Uid] }),
		slices.DeleteFunc(slices.Clone(first.Displaced), func(m *v1.Move) bool { return m.To != "" || settled[m.Uid] }),
	)
}
