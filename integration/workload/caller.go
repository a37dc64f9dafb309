package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Contender is the spec of the pods that compete for slots. They need a node with a
// rack label.
var Contender = &v1.PodSpec{
	Labels: map[string]string{"job": "build"},
	Limits: []*v1.Limit{
		{Pods: "job=build", Max: proto.Int32(maxPerNode)},
		{Pods: "job=build", Max: proto.Int32(maxPerRack), Per: []string{"rack"}},
	},
}

// errNoEffect is for a call that failed as calls may under faults, and that the
// cluster or the client says changed nothing.
var errNoEffect = errors.New("no effect")

// ask makes one call. Any error but errNoEffect is one that no fault excuses.
func ask(ctx context.Context, api v1.SchedulerServiceClient, req request) (reply, error) {
	var remote peer.Peer // stays unset if nothing was sent
	rep, err := send(ctx, api, req, grpc.Peer(&remote))
	if err == nil {
		return rep, nil
	}
	failure, _ := apierror.Decode(err)
	_, retries := api.(*client.Client)
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown), failure.Reason == v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN:
		return reply{unknown: true}, nil
	case failure.Reason == v1.ErrorReason_ERROR_REASON_NOT_FOUND && req.verb == get:
		return reply{}, nil
	case failure.Reason == v1.ErrorReason_ERROR_REASON_NO_LEADER, failure.Reason == v1.ErrorReason_ERROR_REASON_OVERLOADED:
		return reply{}, errNoEffect
	case !excused(err):
		return reply{}, fmt.Errorf("%s %s: %w", req.verb, req.name, err)
	case !retries && remote.Addr != nil && (req.verb == place || req.verb == release):
		return reply{unknown: true}, nil
	}
	return reply{}, errNoEffect
}

// excused reports whether a fault can be the cause of an error.
func excused(err error) bool {
	return errors.Is(err, client.ErrOutcomeUnknown) ||
		slices.Contains([]codes.Code{codes.Unavailable, codes.DeadlineExceeded, codes.Canceled}, status.Code(err))
}

func send(ctx context.Context, api v1.SchedulerServiceClient, req request, opt grpc.CallOption) (reply, error) {
	switch req.verb {
	case place:
		resp, err := api.Place(ctx, &v1.PlaceRequest{
			Pods: []*v1.Pod{{Namespace: req.namespace, Name: req.name, Spec: Contender}}, NoQueue: true,
		}, opt)
		if err == nil && resp.GetPods()[0].GetStatus().GetExisted() {
			err = errors.New("the pod existed, so the request was run twice")
		}
		return replyOf(resp.GetRevision(), resp.GetPods()...), err
	case release:
		resp, err := api.Release(ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Namespace: req.namespace, Name: req.name}}}, opt)
		rep := reply{revision: resp.GetRevision()}
		for _, ref := range resp.GetReleased() {
			rep.pods = append(rep.pods, pod{name: ref.GetName(), uid: ref.GetUid()})
		}
		return rep, err
	case get:
		resp, err := api.GetPod(ctx, &v1.GetPodRequest{Namespace: req.namespace, Name: req.name}, opt)
		return replyOf(resp.GetRevision(), resp.GetPod()), err
	default:
		resp, err := api.ListPods(ctx, &v1.ListPodsRequest{Namespace: req.namespace, Stale: req.verb == staleList}, opt)
		return replyOf(resp.GetRevision(), resp.GetPods()...), err
	}
}

// replyOf keeps the pods that are stored, which a denied one is not.
func replyOf(revision uint64, pods ...*v1.Pod) reply {
	rep := reply{revision: revision}
	for _, p := range pods {
		if s := p.GetStatus(); s.GetUid() != "" {
			rep.pods = append(rep.pods, pod{p.GetName(), s.GetNode(), s.GetUid()})
		}
	}
	slices.SortFunc(rep.pods, byName)
	return rep
}
