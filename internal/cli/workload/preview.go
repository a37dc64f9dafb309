package workload

import (
	"context"
	"slices"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// completePreview makes the answer to a dry run of Apply tell how the change ends, and
// adds the pods of its groups. The call itself takes only the first step of a large one.
func completePreview(ctx context.Context, s *session.Session, change *v1.ApplyRequest, r *v1.ApplyResponse) error {
	listed := map[object.Key]bool{}
	for _, g := range worthListing(s.Out.Format, r.Groups) {
		listed[object.KeyOf(g)] = !object.IsWorking(g)
	}
	r.GroupPods = slices.DeleteFunc(r.GroupPods, func(pod *v1.Pod) bool { return !listed[object.NewKey(pod.Namespace, pod.Group)] })
	addMembers(r, r.GroupPods)
	prunesGroup := slices.ContainsFunc(r.Changes, func(c *v1.Change) bool { return c.Kind == "Group" && c.Action == v1.Change_ACTION_DELETED })
	if !prunesGroup && !slices.ContainsFunc(r.Groups, object.IsWorking) {
		return nil
	}

	end, err := session.Send(ctx, s, (*client.Client).Diff, diffOf(change), locate.None)
	if exit.Refused(err) { // as by an older member
		s.Out.Notef("warning: this is only the first step of the change, since the rest could not be worked out: %v", err)
		return nil
	}
	if err != nil {
		return err
	}
	for _, w := range end.Warnings {
		if w.Field == "" && !slices.ContainsFunc(r.Warnings, func(said *v1.Warning) bool { return said.Message == w.Message }) {
			s.Out.Notef("warning: %s", w.Message) // such as that the moves wait for a pause to end
		}
	}
	for i, g := range r.Groups {
		if object.IsWorking(g) && g.GetSpec().GetPreempt() {
			s.Out.Notef("warning: these are only the first evictions for group %s; 'schedctl diff' shows them all", s.Out.Name(g))
		}
		g.Status = end.Groups[i].Status
	}
	setLosses(r, end.Pods)
	return nil
}

// setLosses lists in a response the pods that lose their nodes in the end, and that it names in no other list.
func setLosses(r *v1.ApplyResponse, pods []*v1.PodDiff) {
	evicted, pruned := map[string]bool{}, prunedPods(r.Changes)
	for _, e := range r.Evictions {
		evicted[e.GetMove().GetUid()] = true
	}
	r.Removed, r.Displaced = nil, nil
	for _, pod := range pods {
		switch m := (&v1.Move{Namespace: pod.Namespace, Name: pod.Name, Uid: pod.Uid, From: pod.From, To: pod.To, Reason: pod.Reason}); {
		case pod.Action == v1.PodDiff_ACTION_REMOVED && pod.From != "" && !pruned[object.KeyOf(pod)]:
			r.Removed = append(r.Removed, m)
		case pod.Action == v1.PodDiff_ACTION_MOVED && !evicted[pod.Uid]:
			r.Displaced = append(r.Displaced, m)
		}
	}
}
