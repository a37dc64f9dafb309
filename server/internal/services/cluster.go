package services

import (
	"context"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/backup"
	"github.com/schedd-project/schedd/server/internal/membership"
	"github.com/schedd-project/schedd/server/internal/monitor"
	"github.com/schedd-project/schedd/server/internal/repair"
	"github.com/schedd-project/schedd/server/internal/router"
	"github.com/schedd-project/schedd/server/internal/trust"
)

// clusterService gets most of its methods from the parts that it embeds. A call that is
// added to the API does not compile until one of them has it.
type clusterService struct {
	v1.UnsafeClusterServiceServer
	*monitor.Monitor    // Status
	*membership.Manager // RemoveMember and TransferLeadership
	*backup.Service     // SaveSnapshot and RestoreSnapshot
	*trust.Keeper       // WhoAmI and the deny list
	router              *router.Router
}

func (s clusterService) Pause(ctx context.Context, r *v1.PauseRequest) (*v1.PauseResponse, error) {
	return router.Serve[*v1.PauseResponse](ctx, s.router, r)
}

func (s clusterService) Resume(ctx context.Context, r *v1.ResumeRequest) (*v1.ResumeResponse, error) {
	return router.Serve[*v1.ResumeResponse](ctx, s.router, r)
}

type memberService struct {
	v1.UnsafeMemberServiceServer
	*membership.Manager // Join and ConfirmMember
	*repair.Repairer    // GetDigest
	router              *router.Router
}

func (s memberService) ForwardRenewals(ctx context.Context, r *v1.ForwardRenewalsRequest) (*v1.ForwardRenewalsResponse, error) {
	return s.router.ServeRenewals(ctx, r)
}
