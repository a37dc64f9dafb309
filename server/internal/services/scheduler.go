package services

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/history"
	"github.com/schedd-project/schedd/server/internal/logs"
	"github.com/schedd-project/schedd/server/internal/router"
	"github.com/schedd-project/schedd/server/internal/watch"
)

// schedulerService has the calls that every member answers for itself. toRouter answers the others.
type schedulerService struct {
	v1.UnimplementedSchedulerServiceServer
	watch   *watch.Service
	history *history.Service
	logs    *logs.Relay
}

func (s schedulerService) History(ctx context.Context, r *v1.HistoryRequest) (*v1.HistoryResponse, error) {
	return s.history.History(ctx, r)
}

func (s schedulerService) Watch(r *v1.WatchRequest, stream grpc.ServerStreamingServer[v1.WatchResponse]) error {
	return s.watch.Watch(r, stream)
}

func (s schedulerService) Logs(r *v1.LogsRequest, stream grpc.ServerStreamingServer[v1.LogsResponse]) error {
	return s.logs.Logs(stream.Context(), r, stream.Send)
}

func (s schedulerService) OfferLogs(r *v1.OfferLogsRequest, stream grpc.ServerStreamingServer[v1.OfferLogsResponse]) error {
	return s.logs.OfferLogs(stream.Context(), r, stream.Send)
}

func (s schedulerService) SendLogs(ctx context.Context, r *v1.SendLogsRequest) (*v1.SendLogsResponse, error) {
	return &v1.SendLogsResponse{}, s.logs.SendLogs(ctx, r)
}

// toRouter returns an interceptor that takes the place of every unary method but those above, so
// a new call needs no code here. The engine refuses a request that it does not know.
func toRouter(r *router.Router) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, own grpc.UnaryHandler) (any, error) {
		switch request.(type) {
		case *v1.HistoryRequest, *v1.SendLogsRequest:
			return own(ctx, request)
		}
		return router.Serve[proto.Message](ctx, r, request.(proto.Message))
	}
}
