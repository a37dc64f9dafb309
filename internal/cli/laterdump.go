package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/manifest/kubernetes"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The server removes a group's pods that a later dump lacks, if one request shows it the
// whole group. That leaves two kinds to be released from here: the bare pods beside a
// group, and the pods of a group that is too large for one request.

const notInDump = "the dump no longer has it"

// A laterDump finds the stored pods that the input shows to be gone.
type laterDump struct {
	*app
	named map[nameKey]bool // the input's pods
	// listed are the groups that the input gives with their pods. cut are those whose pods
	// take several requests.
	listed, cut map[nameKey]bool
}

func (a *app) asLaterDump(b *manifest.Bundle, pieces []piece) laterDump {
	d := laterDump{a, map[nameKey]bool{}, map[nameKey]bool{}, map[nameKey]bool{}}
	runs, waits, firstPiece := map[nameKey]bool{}, map[nameKey]bool{}, map[nameKey]int{}
	for n, p := range pieces {
		for _, pod := range pick(b.Pods, p[listPods]) {
			group := workloadOf(pod)
			if _, seen := firstPiece[group]; !seen {
				firstPiece[group] = n
			}
			if d.named[keyOf(pod.Namespace, pod.Name)], d.cut[group] = true, firstPiece[group] != n; pod.Adopt {
				runs[group] = true
			} else {
				waits[group] = true
			}
		}
	}
	for _, g := range b.Groups {
		if _, imported := b.Intents[g]; imported {
			key := keyOf(g.Namespace, g.Name)
			emptied := g.Each == nil && g.GetReplicas() == 0 && !g.KeepReplicas
			// A sticky group's waiting pods may stand only for its claims.
			d.listed[key] = runs[key] || waits[key] && !g.Sticky || emptied && len(runs) > 0
		}
	}
	return d
}

// workloadOf returns the group that a pod is in or stands beside. It has no name if there is none.
func workloadOf(pod *v1.Pod) nameKey {
	if pod.Group != "" {
		return keyOf(pod.Namespace, pod.Group)
	}
	return keyOf(pod.Namespace, pod.GetSpec().GetLabels()[kubernetes.BesideLabel])
}

// gone returns the stored pods of groups that the input lacks. A pod that has changed since
// revision is not among them: that is somebody's later word, also when a request is repeated.
func (d laterDump) gone(ctx context.Context, groups []*v1.Group, revision uint64) (pods []*v1.Pod, _ error) {
	groups = slices.DeleteFunc(slices.Clone(groups), func(g *v1.Group) bool { return !d.listed[keyOf(g.Namespace, g.Name)] })
	beside, err := podsBy(ctx, d.app, groups, kubernetes.BesideLabel)
	if err != nil {
		return nil, err
	}
	members, err := d.podsOf(ctx, slices.DeleteFunc(groups, func(g *v1.Group) bool { return !d.cut[keyOf(g.Namespace, g.Name)] }))
	pods = slices.Concat(
		slices.DeleteFunc(beside, func(pod *v1.Pod) bool { return pod.Group != "" }),
		// Those that the group made give way to the adopted by themselves.
		slices.DeleteFunc(members, func(pod *v1.Pod) bool { return !pod.Adopt }),
	)
	return slices.DeleteFunc(pods, func(pod *v1.Pod) bool {
		return d.named[keyOf(pod.Namespace, pod.Name)] || pod.GetStatus().GetRevision() > revision
	}), err
}

// podsBy lists the pods that have the name of one of objects for the label key, in its namespace.
func podsBy[O namespaced](ctx context.Context, a *app, objects []O, key string) (pods []*v1.Pod, err error) {
	err = inBatches(objects, key, func(namespace, named string) error {
		r, err := send(ctx, a, paged((*client.Client).AllPods), &v1.ListPodsRequest{Namespace: namespace, Selector: named}, unlocated)
		pods = append(pods, byName(r.GetPods())...)
		return err
	})
	return pods, err
}

// release releases what is gone from the groups of one answer. It comes after that request,
// so that a refused one releases nothing, and no waiting pod takes the room of one that runs.
func (d laterDump) release(ctx context.Context, r *v1.ApplyResponse) (released []*v1.Move, _ error) {
	gone, err := d.gone(ctx, r.Groups, r.Revision)
	if err != nil {
		return nil, err
	}
	refs := make([]*v1.PodRef, len(gone))
	for i, pod := range gone {
		refs[i] = &v1.PodRef{Namespace: pod.Namespace, Name: pod.Name, Uid: pod.Status.Uid}
	}
	for _, p := range split(items(listPods, refs), engine.MaxObjects) {
		if _, err := send(ctx, d.app, (*client.Client).Release, &v1.ReleaseRequest{Pods: pick(refs, p[listPods])}, unlocated); err != nil {
			return released, err
		}
		released = append(released, removalsOf(pick(gone, p[listPods]))...)
	}
	return released, nil
}

func removalsOf(pods []*v1.Pod) []*v1.Move {
	removals := make([]*v1.Move, len(pods))
	for i, pod := range pods {
		removals[i] = &v1.Move{Namespace: pod.Namespace, Name: pod.Name, From: pod.Status.Node, Uid: pod.Status.Uid, Reason: notInDump}
	}
	return removals
}

// dropUntrue takes out of the joined answers what held only on the way: that a group gave up
// a pod which a later request brought back, and that a node was too full for a group's pod
// before others were released from it. The group's status says whether it still is.
func (d laterDump) dropUntrue(r *v1.ApplyResponse) {
	relieved, returned, rejudged := map[string]bool{}, map[nameKey]bool{}, map[string]bool{}
	for _, m := range r.Removed {
		relieved[m.From] = relieved[m.From] || m.Reason == notInDump
	}
	for i, pod := range r.Pods {
		if pod.GetAdopt() {
			returned[keyOf(pod.Namespace, pod.Name)] = d.cut[workloadOf(pod)]
			rejudged[fmt.Sprintf("%s[%d]", listPods, i)] = relieved[pod.Node] && pod.Group != "" && d.listed[workloadOf(pod)]
		}
	}
	r.Removed = slices.DeleteFunc(r.Removed, func(m *v1.Move) bool { return returned[keyOf(m.Namespace, m.Name)] })
	r.Warnings = slices.DeleteFunc(r.Warnings, func(w *v1.Warning) bool {
		pod, _, _ := strings.Cut(w.Field, ".")
		return rejudged[pod] && strings.HasPrefix(w.Message, "adopted on ") && strings.Contains(w.Message, ", which lacks ")
	})
}

// rereadWaiting brings up to date those of pods that waited, and may have found room since.
func (a *app) rereadWaiting(ctx context.Context, pods []*v1.Pod) error {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return !isPending(pod) })
	stored, err := podsBy(ctx, a, pods, selector.Name)
	now := map[string]*v1.PodStatus{} // by uid
	for _, pod := range stored {
		now[pod.Status.Uid] = pod.Status
	}
	for _, pod := range pods {
		if status := now[pod.GetStatus().GetUid()]; status.GetNode() != "" {
			pod.Status = status
		}
	}
	return err
}

// preview makes r, the answer to a dry run of change, tell how it ends once what is gone
// has been released.
func (d laterDump) preview(ctx context.Context, change *v1.ApplyRequest, r *v1.ApplyResponse) error {
	gone, err := d.gone(ctx, r.Groups, r.Revision)
	if err != nil {
		return err
	}
	if len(gone) > 0 {
		change = withRoomOf(gone, change)
		again, err := send(ctx, d.app, (*client.Client).Apply, change, unlocated)
		if err != nil {
			return asFailure(err).advise("The dry run had to add %s that the dump no longer has to its request.", counted(len(gone), "pod"))
		}
		r.Pods, r.Groups, r.GroupPods = again.Pods[:len(r.Pods)], again.Groups, again.GroupPods
		r.Evictions, r.Removed, r.Displaced = again.Evictions, again.Removed, again.Displaced
	}
	err = d.completePreview(ctx, change, r)
	r.Removed = append(r.Removed, removalsOf(gone)...)
	return err
}

// withRoomOf returns a dry run in which bare pods are as good as released, which no request
// can ask for beside an Apply. They lose their requests, labels and rules, and each gives
// its node one more of the pods that it may hold.
func withRoomOf(gone []*v1.Pod, change *v1.ApplyRequest) *v1.ApplyRequest {
	change = proto.CloneOf(change)
	held := map[string]int{}
	for _, pod := range gone {
		if node := pod.Status.Node; node != "" {
			held[node]++
			change.Pods = append(change.Pods, &v1.Pod{Namespace: pod.Namespace, Name: pod.Name, Node: node, Adopt: true, Spec: &v1.PodSpec{}})
		}
	}
	for _, n := range change.Nodes {
		if most, err := strconv.Atoi(n.Capacity["pods"]); err == nil {
			n.Capacity["pods"] = strconv.Itoa(most + held[n.Name])
		}
	}
	return change
}
