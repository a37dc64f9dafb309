package server

import (
	"context"

	"google.golang.org/grpc"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// scheduler is the SchedulerService. Every unary call takes the same way.
type scheduler struct {
	// A call that is added to the API does not compile until it is added here.
	v1.UnsafeSchedulerServiceServer
	server *Server
}

func (a scheduler) Watch(r *v1.WatchRequest, stream grpc.ServerStreamingServer[v1.WatchResponse]) error {
	return a.server.watch(r, stream)
}

func (a scheduler) Place(ctx context.Context, r *v1.PlaceRequest) (*v1.PlaceResponse, error) {
	return serve[v1.PlaceResponse](ctx, a.server, r)
}

func (a scheduler) Release(ctx context.Context, r *v1.ReleaseRequest) (*v1.ReleaseResponse, error) {
	return serve[v1.ReleaseResponse](ctx, a.server, r)
}

func (a scheduler) Apply(ctx context.Context, r *v1.ApplyRequest) (*v1.ApplyResponse, error) {
	return serve[v1.ApplyResponse](ctx, a.server, r)
}

func (a scheduler) Delete(ctx context.Context, r *v1.DeleteRequest) (*v1.DeleteResponse, error) {
	return serve[v1.DeleteResponse](ctx, a.server, r)
}

func (a scheduler) UpdateNodes(ctx context.Context, r *v1.UpdateNodesRequest) (*v1.UpdateNodesResponse, error) {
	return serve[v1.UpdateNodesResponse](ctx, a.server, r)
}

func (a scheduler) GetPod(ctx context.Context, r *v1.GetPodRequest) (*v1.GetPodResponse, error) {
	return serve[v1.GetPodResponse](ctx, a.server, r)
}

func (a scheduler) GetNode(ctx context.Context, r *v1.GetNodeRequest) (*v1.GetNodeResponse, error) {
	return serve[v1.GetNodeResponse](ctx, a.server, r)
}

func (a scheduler) GetProfile(ctx context.Context, r *v1.GetProfileRequest) (*v1.GetProfileResponse, error) {
	return serve[v1.GetProfileResponse](ctx, a.server, r)
}

func (a scheduler) GetNamespace(ctx context.Context, r *v1.GetNamespaceRequest) (*v1.GetNamespaceResponse, error) {
	return serve[v1.GetNamespaceResponse](ctx, a.server, r)
}

func (a scheduler) ListPods(ctx context.Context, r *v1.ListPodsRequest) (*v1.ListPodsResponse, error) {
	return serve[v1.ListPodsResponse](ctx, a.server, r)
}

func (a scheduler) ListNodes(ctx context.Context, r *v1.ListNodesRequest) (*v1.ListNodesResponse, error) {
	return serve[v1.ListNodesResponse](ctx, a.server, r)
}

func (a scheduler) ListProfiles(ctx context.Context, r *v1.ListProfilesRequest) (*v1.ListProfilesResponse, error) {
	return serve[v1.ListProfilesResponse](ctx, a.server, r)
}

func (a scheduler) ListNamespaces(ctx context.Context, r *v1.ListNamespacesRequest) (*v1.ListNamespacesResponse, error) {
	return serve[v1.ListNamespacesResponse](ctx, a.server, r)
}

func (a scheduler) Explain(ctx context.Context, r *v1.ExplainRequest) (*v1.ExplainResponse, error) {
	return serve[v1.ExplainResponse](ctx, a.server, r)
}

func (a scheduler) GetGroup(ctx context.Context, r *v1.GetGroupRequest) (*v1.GetGroupResponse, error) {
	return serve[v1.GetGroupResponse](ctx, a.server, r)
}

func (a scheduler) ListGroups(ctx context.Context, r *v1.ListGroupsRequest) (*v1.ListGroupsResponse, error) {
	return serve[v1.ListGroupsResponse](ctx, a.server, r)
}

func (a scheduler) Scale(ctx context.Context, r *v1.ScaleRequest) (*v1.ScaleResponse, error) {
	return serve[v1.ScaleResponse](ctx, a.server, r)
}

func (a scheduler) UpdatePods(ctx context.Context, r *v1.UpdatePodsRequest) (*v1.UpdatePodsResponse, error) {
	return serve[v1.UpdatePodsResponse](ctx, a.server, r)
}

func (a scheduler) Renew(ctx context.Context, r *v1.RenewRequest) (*v1.RenewResponse, error) {
	return serve[v1.RenewResponse](ctx, a.server, r)
}

func (a scheduler) Heartbeat(ctx context.Context, r *v1.HeartbeatRequest) (*v1.HeartbeatResponse, error) {
	return serve[v1.HeartbeatResponse](ctx, a.server, r)
}

func (a scheduler) Audit(ctx context.Context, r *v1.AuditRequest) (*v1.AuditResponse, error) {
	return serve[v1.AuditResponse](ctx, a.server, r)
}

func (a scheduler) Rebalance(ctx context.Context, r *v1.RebalanceRequest) (*v1.RebalanceResponse, error) {
	return serve[v1.RebalanceResponse](ctx, a.server, r)
}

func (a scheduler) MovePods(ctx context.Context, r *v1.MovePodsRequest) (*v1.MovePodsResponse, error) {
	return serve[v1.MovePodsResponse](ctx, a.server, r)
}

func (a scheduler) Drain(ctx context.Context, r *v1.DrainRequest) (*v1.DrainResponse, error) {
	return serve[v1.DrainResponse](ctx, a.server, r)
}

func (a scheduler) Simulate(ctx context.Context, r *v1.SimulateRequest) (*v1.SimulateResponse, error) {
	return serve[v1.SimulateResponse](ctx, a.server, r)
}
