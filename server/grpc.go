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

	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// The margin lets the engine, rather than gRPC, refuse most oversized requests.
	maxReceiveBytes = engine.MaxRequestBytes + 4<<20

	streamWindow = 1 << 20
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
		grpc.MaxRecvMsgSize(maxReceiveBytes),
		grpc.InitialWindowSize(streamWindow),
		grpc.InitialConnWindowSize(connWindow),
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

	v1.RegisterSchedulerServiceServer(s.grpc, scheduler{server: s})
	v1.RegisterClusterServiceServer(s.grpc, cluster{server: s})
	v1.RegisterMemberServiceServer(s.grpc, memberService{server: s})
	healthv1.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)
}

func (s *Server) interceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (_ any, err error) {
	defer s.recoverPanic(info.FullMethod, &err)
	if s.peers.foreign(ctx) {
		return nil, noLeader(s.cfg.Name, "belongs to another cluster")
	}
	return handle(ctx, request)
}

// interceptStream ends streams at shutdown, which would otherwise wait for them.
func (s *Server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	defer s.recoverPanic(info.FullMethod, &err)
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(s.streaming, cancel)()
	err = handle(service, streamWithContext{stream, ctx})
	if err != nil && s.streaming.Err() != nil {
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
