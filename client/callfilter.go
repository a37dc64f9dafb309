package client

import (
	"context"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/stats"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A callFilter keeps calls off a link's connection until that is verified. Checking when a
// link is picked is not enough: if the connection breaks just then, gRPC makes a
// new one and sends the call there.
//
// It hooks into gRPC as a stats handler and as credentials, since a caller's dial
// options add to those, and would replace a dialer.
type callFilter struct{ link *link }

// HandleConn counts connections, each before any call can use it.
func (f callFilter) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, begins := event.(*stats.ConnBegin); begins {
		f.link.connections.Add(1)
	}
}

// GetRequestMetadata runs once a call has its connection, before anything is sent.
func (f callFilter) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	if f.link.verified() {
		return nil, nil
	}
	switch call, _ := credentials.RequestInfoFromContext(ctx); call.Method {
	case v1.ClusterService_Status_FullMethodName, v1.ClusterService_WhoAmI_FullMethodName, grpc_health_v1.Health_Check_FullMethodName:
		return nil, nil
	}
	return nil, errUnverified
}

func (callFilter) RequireTransportSecurity() bool                                    { return false }
func (callFilter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (callFilter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (callFilter) HandleRPC(context.Context, stats.RPCStats)                         {}
