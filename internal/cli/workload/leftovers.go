package workload

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/manifest/kubernetes"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const notInDump = "the dump no longer has it"

// leftovers finds and releases the stored pods that a newer Kubernetes dump no longer has.
//
// The server does that for a group whose pods all come in one request. That leaves two kinds:
// the bare pods beside a group, and the pods of a group that is too large for one request.
type leftovers struct {
	conn  *session.Session
	named map[object.Key]bool // the input's pods
	// listed are the groups that the input gives with their pods. divided are those whose pods
	// take several requests.
	listed, divided map[object.Key]bool
}

func newLeftovers(conn *session.Session, b *manifest.Bundle, pieces []bulk.Piece) leftovers {
	l := leftovers{conn, map[object.Key]bool{}, map[object.Key]bool{}, map[object.Key]bool{}}
	if len(b.Intents) == 0 {
		return l // no group is listed, so nothing can be gone
	}
	anyRuns := slices.ContainsFunc(b.Pods, (*v1.Pod).GetAdopt) // the input is a dump, and not only manifests
	runs, waits, firstPiece := map[object.Key]bool{}, map[object.Key]bool{}, map[object.Key]int{}
	for n, part := range pieces {
		for _, pod := range bulk.Pick(b.Pods, part[object.Pods]) {
			group := bulk.WorkloadOf(pod)
			if _, seen := firstPiece[group]; !seen {
				firstPiece[group] = n
			}
			l.named[object.KeyOf(pod)], l.divided[group] = true, firstPiece[group] != n
			runs[group], waits[group] = runs[group] || pod.Adopt, waits[group] || !pod.Adopt
		}
	}
	for _, g := range b.Groups {
		if _, imported := b.Intents[g]; imported {
			key := object.KeyOf(g)
			emptied := g.Each == nil && g.GetReplicas() == 0 && !g.KeepReplicas
			// A sticky group's waiting pods may stand only for its claims.
			l.listed[key] = runs[key] || waits[key] && !g.Sticky || emptied && anyRuns
		}
	}
	return l
}

// gone returns the stored pods of groups that the input lacks. A pod that has changed since
// revision is not among them: a later write wins, also when a request is repeated.
func (l leftovers) gone(ctx context.Context, groups []*v1.Group, revision uint64) (pods []*v1.Pod, _ error) {
	groups = slices.DeleteFunc(slices.Clone(groups), func(g *v1.Group) bool { return !l.listed[object.KeyOf(g)] })
	beside, err := lookup.PodsBy(ctx, l.conn, groups, kubernetes.BesideLabel)
	if err != nil {
		return nil, err
	}
	members, err := lookup.PodsBy(ctx, l.conn, slices.DeleteFunc(groups, func(g *v1.Group) bool { return !l.divided[object.KeyOf(g)] }), selector.Group)
	pods = slices.Concat(
		slices.DeleteFunc(beside, func(pod *v1.Pod) bool { return pod.Group != "" }),
		// Those that the group made give way to the adopted by themselves.
		slices.DeleteFunc(members, func(pod *v1.Pod) bool { return !pod.Adopt }),
	)
	return slices.DeleteFunc(pods, func(pod *v1.Pod) bool {
		return l.named[object.KeyOf(pod)] || pod.GetStatus().GetRevision() > revision
	}), err
}

// release releases what is gone from the groups of one answer. It comes after that request,
// so that a refused one releases nothing, and no waiting pod takes the room of one that runs.
func (l leftovers) release(ctx context.Context, r *v1.ApplyResponse) (released []*v1.Move, _ error) {
	gone, err := l.gone(ctx, r.Groups, r.Revision)
	if err != nil {
		return nil, err
	}
	refs := object.Map(gone, object.RefTo)
	for _, part := range bulk.Split(bulk.Items(object.Pods, refs), engine.MaxObjects) {
		if _, err := session.Send(ctx, l.conn, (*client.Client).Release, &v1.ReleaseRequest{Pods: bulk.Pick(refs, part[object.Pods])}, locate.None); err != nil {
			return released, err
		}
		released = append(released, object.Map(bulk.Pick(gone, part[object.Pods]), removalOf)...)
	}
	return released, nil
}

func removalOf(pod *v1.Pod) *v1.Move {
	return &v1.Move{Namespace: pod.Namespace, Name: pod.Name, From: pod.Status.Node, Uid: pod.Status.Uid, Reason: notInDump}
}

// dropUntrue takes out of the joined answers what was true only between requests: that a group
// gave up a pod which a later request brought back, and that a node was too full for a group's
// pod before others were released from it. The group's status says whether it still is.
func (l leftovers) dropUntrue(r *v1.ApplyResponse) {
	if len(r.Removed) == 0 {
		return
	}
	relieved, returned, rejudged := map[string]bool{}, map[object.Key]bool{}, map[string]bool{}
	for _, m := range r.Removed {
		relieved[m.From] = relieved[m.From] || m.Reason == notInDump
	}
	for i, pod := range r.Pods {
		if pod.GetAdopt() {
			returned[object.KeyOf(pod)] = l.divided[bulk.WorkloadOf(pod)]
			rejudged[fmt.Sprintf("%s[%d]", object.Pods, i)] = relieved[pod.Node] && pod.Group != "" && l.listed[bulk.WorkloadOf(pod)]
		}
	}
	r.Removed = slices.DeleteFunc(r.Removed, func(m *v1.Move) bool { return returned[object.KeyOf(m)] })
	r.Warnings = slices.DeleteFunc(r.Warnings, func(w *v1.Warning) bool {
		pod, _, _ := strings.Cut(w.Field, ".")
		return rejudged[pod] && strings.HasPrefix(w.Message, "adopted on ") && strings.Contains(w.Message, ", which lacks ")
	})
}

// preview makes r, the answer to a dry run of change, tell how it ends once what is gone
// has been released.
func (l leftovers) preview(ctx context.Context, change *v1.ApplyRequest, r *v1.ApplyResponse) error {
	gone, err := l.gone(ctx, r.Groups, r.Revision)
	if err != nil {
		return err
	}
	pruned := prunedPods(r.Changes)
	if gone = slices.DeleteFunc(gone, func(pod *v1.Pod) bool { return pruned[object.KeyOf(pod)] }); len(gone) > 0 {
		change = withRoomOf(gone, change)
		again, err := session.Send(ctx, l.conn, (*client.Client).Apply, change, locate.None)
		if err != nil {
			return exit.From(err).Advise("The dry run had to add %s that the dump no longer has to its request.", output.Count(len(gone), "pod"))
		}
		r.Pods, r.Groups, r.GroupPods = again.Pods[:len(r.Pods)], again.Groups, again.GroupPods
		r.Evictions, r.Removed, r.Displaced = again.Evictions, again.Removed, again.Displaced
	}
	err = completePreview(ctx, l.conn, change, r)
	r.Removed = append(r.Removed, object.Map(gone, removalOf)...)
	return err
}

// withRoomOf returns a dry run in which bare pods are as good as released, which no request
// can ask for beside an Apply. They lose their requests, labels and rules, and each gives
// its node one more of the pods that it may hold.
func withRoomOf(gone []*v1.Pod, change *v1.ApplyRequest) *v1.ApplyRequest {
	change = proto.CloneOf(change)
	freed := map[string]int{}
	for _, pod := range gone {
		if node := pod.Status.Node; node != "" {
			freed[node]++
			change.Pods = append(change.Pods, &v1.Pod{Namespace: pod.Namespace, Name: pod.Name, Node: node, Adopt: true, Spec: &v1.PodSpec{}})
		}
	}
	for _, n := range change.Nodes {
		if most, err := strconv.Atoi(n.Capacity["pods"]); err == nil {
			n.Capacity["pods"] = strconv.Itoa(most + freed[n.Name])
		}
	}
	return change
}

// rereadWaiting brings up to date those of pods that waited, and may have found room since.
func rereadWaiting(ctx context.Context, conn *session.Session, pods []*v1.Pod) error {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return !object.IsPending(pod) })
	now, err := lookup.Statuses(ctx, conn, pods)
	for _, pod := range pods {
		if status := now[pod.GetStatus().GetUid()]; status.GetNode() != "" {
			pod.Status = status
		}
	}
	return err
}
