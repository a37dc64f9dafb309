package grpcapi

import (
	"context"

	"google.golang.org/grpc"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/router"
	"github.com/schedd-project/schedd/server/internal/watch"
)

// schedulerService passes every unary call to the router.
type schedulerService struct {
	// A call that is added to the API does not compile until it is added here.
	v1.UnsafeSchedulerServiceServer
	router *router.Router
	watch  *watch.Service
}

func (s schedulerService) Watch(r *v1.WatchRequest, stream grpc.ServerStreamingServer[v1.WatchResponse]) error {
	return s.watch.Watch(r, stream)
}

func (s schedulerService) Place(ctx context.Context, r *v1.PlaceRequest) (*v1.PlaceResponse, error) {
	return router.Serve[v1.PlaceResponse](ctx, s.router, r)
}

func (s schedulerService) Release(ctx context.Context, r *v1.ReleaseRequest) (*v1.ReleaseResponse, error) {
	return router.Serve[v1.ReleaseResponse](ctx, s.router, r)
}

func (s schedulerService) Apply(ctx context.Context, r *v1.ApplyRequest) (*v1.ApplyResponse, error) {
	return router.Serve[v1.ApplyResponse](ctx, s.router, r)
}

func (s schedulerService) Delete(ctx context.Context, r *v1.DeleteRequest) (*v1.DeleteResponse, error) {
	return router.Serve[v1.DeleteResponse](ctx, s.router, r)
}

func (s schedulerService) UpdateNodes(ctx context.Context, r *v1.UpdateNodesRequest) (*v1.UpdateNodesResponse, error) {
	return router.Serve[v1.UpdateNodesResponse](ctx, s.router, r)
}

func (s schedulerService) GetPod(ctx context.Context, r *v1.GetPodRequest) (*v1.GetPodResponse, error) {
	return router.Serve[v1.GetPodResponse](ctx, s.router, r)
}

func (s schedulerService) GetNode(ctx context.Context, r *v1.GetNodeRequest) (*v1.GetNodeResponse, error) {
	return router.Serve[v1.GetNodeResponse](ctx, s.router, r)
}

func (s schedulerService) GetProfile(ctx context.Context, r *v1.GetProfileRequest) (*v1.GetProfileResponse, error) {
	return router.Serve[v1.GetProfileResponse](ctx, s.router, r)
}

func (s schedulerService) GetNamespace(ctx context.Context, r *v1.GetNamespaceRequest) (*v1.GetNamespaceResponse, error) {
	return router.Serve[v1.GetNamespaceResponse](ctx, s.router, r)
}

func (s schedulerService) ListPods(ctx context.Context, r *v1.ListPodsRequest) (*v1.ListPodsResponse, error) {
	return router.Serve[v1.ListPodsResponse](ctx, s.router, r)
}

func (s schedulerService) ListNodes(ctx context.Context, r *v1.ListNodesRequest) (*v1.ListNodesResponse, error) {
	return router.Serve[v1.ListNodesResponse](ctx, s.router, r)
}

func (s schedulerService) ListProfiles(ctx context.Context, r *v1.ListProfilesRequest) (*v1.ListProfilesResponse, error) {
	return router.Serve[v1.ListProfilesResponse](ctx, s.router, r)
}

func (s schedulerService) ListNamespaces(ctx context.Context, r *v1.ListNamespacesRequest) (*v1.ListNamespacesResponse, error) {
	return router.Serve[v1.ListNamespacesResponse](ctx, s.router, r)
}

func (s schedulerService) Explain(ctx context.Context, r *v1.ExplainRequest) (*v1.ExplainResponse, error) {
	return router.Serve[v1.ExplainResponse](ctx, s.router, r)
}

func (s schedulerService) GetGroup(ctx context.Context, r *v1.GetGroupRequest) (*v1.GetGroupResponse, error) {
	return router.Serve[v1.GetGroupResponse](ctx, s.router, r)
}

func (s schedulerService) ListGroups(ctx context.Context, r *v1.ListGroupsRequest) (*v1.ListGroupsResponse, error) {
	return router.Serve[v1.ListGroupsResponse](ctx, s.router, r)
}

func (s schedulerService) Scale(ctx context.Context, r *v1.ScaleRequest) (*v1.ScaleResponse, error) {
	return router.Serve[v1.ScaleResponse](ctx, s.router, r)
}

func (s schedulerService) UpdatePods(ctx context.Context, r *v1.UpdatePodsRequest) (*v1.UpdatePodsResponse, error) {
	return router.Serve[v1.UpdatePodsResponse](ctx, s.router, r)
}

func (s schedulerService) Renew(ctx context.Context, r *v1.RenewRequest) (*v1.RenewResponse, error) {
	return router.Serve[v1.RenewResponse](ctx, s.router, r)
}

func (s schedulerService) Heartbeat(ctx context.Context, r *v1.HeartbeatRequest) (*v1.HeartbeatResponse, error) {
	return router.Serve[v1.HeartbeatResponse](ctx, s.router, r)
}

func (s schedulerService) Audit(ctx context.Context, r *v1.AuditRequest) (*v1.AuditResponse, error) {
	return router.Serve[v1.AuditResponse](ctx, s.router, r)
}

func (s schedulerService) Rebalance(ctx context.Context, r *v1.RebalanceRequest) (*v1.RebalanceResponse, error) {
	return router.Serve[v1.RebalanceResponse](ctx, s.router, r)
}

func (s schedulerService) MovePods(ctx context.Context, r *v1.MovePodsRequest) (*v1.MovePodsResponse, error) {
	return router.Serve[v1.MovePodsResponse](ctx, s.router, r)
}

func (s schedulerService) Drain(ctx context.Context, r *v1.DrainRequest) (*v1.DrainResponse, error) {
	return router.Serve[v1.DrainResponse](ctx, s.router, r)
}

func (s schedulerService) Simulate(ctx context.Context, r *v1.SimulateRequest) (*v1.SimulateResponse, error) {
	return router.Serve[v1.SimulateResponse](ctx, s.router, r)
}
