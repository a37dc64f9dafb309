package server

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// The margin lets the engine, rather than gRPC, refuse most oversized requests.
	maxReceiveBytes = engine.MaxRequestBytes + 4<<20

	maxHeaderBytes = 16 << 10

	// streamWindow is what a caller may send of a request before its turn to be read.
	streamWindow = 64 << 10
	connWindow   = 16 << 20
	// streamWorkers are reused goroutines, whose stacks have already grown. Calls
	// beyond that many get a goroutine of their own.
	streamWorkers = 512

	pingInterval = 20 * time.Second
	pingTimeout  = 10 * time.Second
	// gRPC clients ping at most every ten seconds, and are dropped for pinging
	// more often than the server allows.
	minClientPingInterval = 5 * time.Second

	// closeTimeout is how long callers get to take their answers and hang up.
	closeTimeout = time.Second
)

func (s *Server) setUpGRPC() {
	s.grpc = grpc.NewServer(
		grpc.Creds(portCredentials{}),
		grpc.ForceServerCodecV2(codec{}),
		grpc.MaxRecvMsgSize(maxReceiveBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		// A client waits in silence at this limit, so the budget's refusal comes first.
		grpc.MaxConcurrentStreams(uint32(s.cfg.allowance[openCalls])),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.ConnectionTimeout(greetingTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minClientPingInterval, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(s.interceptUnary),
		grpc.StreamInterceptor(s.interceptStream),
	)
	s.health = health.NewServer()
	s.setServing(false)
	// Status works with no leader.
	s.health.SetServingStatus(v1.ClusterService_ServiceDesc.ServiceName, healthv1.HealthCheckResponse_SERVING)

	gated := gates{s.grpc, s}
	v1.RegisterSchedulerServiceServer(gated, scheduler{server: s})
	v1.RegisterClusterServiceServer(gated, cluster{server: s})
	v1.RegisterMemberServiceServer(gated, memberService{server: s})
	healthv1.RegisterHealthServer(gated, s.health)
	reflection.Register(gated)
}

func (s *Server) interceptUnary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if err := s.refuseForeign(ctx); err != nil {
		return nil, err
	}
	return handle(ctx, request)
}

// refuseForeign keeps out what a member of another cluster forwards to an address
// that has changed hands.
func (s *Server) refuseForeign(ctx context.Context) error {
	if s.peers.foreign(ctx) {
		return noLeader(s.cfg.Name, "belongs to another cluster")
	}
	return nil
}

// interceptStream ends streams at shutdown, which would otherwise wait for them.
func (s *Server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	defer s.recoverPanic(info.FullMethod, &err)
	if err := s.refuseForeign(stream.Context()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(s.streaming, cancel)()
	err = handle(service, streamWithContext{stream, ctx})
	if err != nil && s.streaming.Err() != nil {
		if failure, _ := apierror.Decode(err); failure.Reason == v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN {
			return err
		}
		return noLeader(s.cfg.Name, "is stopping")
	}
	return err
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }

func (s *Server) recoverPanic(method string, err *error) {
	if p := recover(); p != nil {
		s.cfg.Logger.Error("panic in a handler", "method", method, "panic", p, "stack", string(debug.Stack()))
		*err = internalError(fmt.Errorf("panic: %v", p))
	}
}

func (s *Server) stopGRPC() {
	s.endStreams()
	force := time.AfterFunc(closeTimeout, s.grpc.Stop)
	defer force.Stop()
	s.grpc.GracefulStop()
}
