package grpcapi

import (
	"context"

	"google.golang.org/grpc"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/membership"
	"github.com/schedd-project/schedd/server/internal/repair"
	"github.com/schedd-project/schedd/server/internal/router"
)

type clusterService struct {
	v1.UnsafeClusterServiceServer
	Services
}

func (s clusterService) Status(ctx context.Context, r *v1.StatusRequest) (*v1.StatusResponse, error) {
	return s.Monitor.Status(ctx, r), nil
}

func (s clusterService) Pause(ctx context.Context, r *v1.PauseRequest) (*v1.PauseResponse, error) {
	return router.Serve[v1.PauseResponse](ctx, s.Router, r)
}

func (s clusterService) Resume(ctx context.Context, r *v1.ResumeRequest) (*v1.ResumeResponse, error) {
	return router.Serve[v1.ResumeResponse](ctx, s.Router, r)
}

func (s clusterService) RemoveMember(ctx context.Context, r *v1.RemoveMemberRequest) (*v1.RemoveMemberResponse, error) {
	return s.Membership.RemoveMember(ctx, r)
}

func (s clusterService) TransferLeadership(ctx context.Context, r *v1.TransferLeadershipRequest) (*v1.TransferLeadershipResponse, error) {
	return s.Membership.TransferLeadership(ctx, r)
}

func (s clusterService) SaveSnapshot(r *v1.SaveSnapshotRequest, stream grpc.ServerStreamingServer[v1.SaveSnapshotResponse]) error {
	return s.Backup.Save(r, stream)
}

func (s clusterService) RestoreSnapshot(stream grpc.ClientStreamingServer[v1.RestoreSnapshotRequest, v1.RestoreSnapshotResponse]) error {
	return s.Backup.Restore(stream)
}

type memberService struct {
	v1.UnsafeMemberServiceServer
	membership *membership.Service
	repairer   *repair.Repairer
}

func (s memberService) Join(ctx context.Context, r *v1.JoinRequest) (*v1.JoinResponse, error) {
	return s.membership.Join(ctx, r)
}

func (s memberService) ConfirmMember(ctx context.Context, r *v1.ConfirmMemberRequest) (*v1.ConfirmMemberResponse, error) {
	return s.membership.ConfirmMember(ctx, r)
}

func (s memberService) GetDigest(_ context.Context, r *v1.GetDigestRequest) (*v1.GetDigestResponse, error) {
	return s.repairer.GetDigest(r)
}
