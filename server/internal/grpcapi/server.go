// Package grpcapi serves a member's API over gRPC.
//
// It is an adapter with no rules of its own: every call goes through its admission.Method, and
// then to the part of the member that answers it.
package grpcapi

import (
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	grpchealth "google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/listener"
	"github.com/schedd-project/schedd/server/internal/peers"
	"github.com/schedd-project/schedd/server/internal/services"
)

const (
	// streamWorkers are reused goroutines, whose stacks have already grown. Calls
	// beyond that many get a goroutine of their own.
	streamWorkers = 512

	// readBuffer is kept for each connection, and most are those of idle agents. Larger frames pass it by.
	readBuffer = 4 << 10

	// gRPC clients ping at most every ten seconds, and are dropped for pinging
	// more often than the server allows.
	minClientPingInterval = 5 * time.Second
)

// A Server is a gRPC server that can serve no call without admitting it.
type Server struct {
	grpc   *grpc.Server
	health *grpchealth.Server
}

// New returns a Server whose health is NOT_SERVING.
func New(controller *admission.Controller, parts services.Parts) *Server {
	s := &Server{health: grpchealth.NewServer()}
	s.grpc = grpc.NewServer(
		grpc.Creds(portCredentials{insecure.NewCredentials()}),
		grpc.ForceServerCodecV2(codec{parts.Router.Specs()}),
		grpc.MaxRecvMsgSize(admission.MaxReceiveBytes),
		grpc.MaxHeaderListSize(listener.MaxHeaderBytes),
		// A client waits in silence at this limit, so admission's refusal comes first.
		grpc.MaxConcurrentStreams(uint32(controller.Limit(admission.OpenCalls))),
		grpc.StaticStreamWindowSize(admission.RequestWindow),
		grpc.StaticConnWindowSize(peers.ConnWindow),
		grpc.ReadBufferSize(readBuffer),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.ConnectionTimeout(listener.HandshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: peers.PingInterval, Timeout: peers.PingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minClientPingInterval, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
	)
	s.SetServing(false)
	// Status works with no leader.
	s.health.SetServingStatus(v1.ClusterService_ServiceDesc.ServiceName, healthv1.HealthCheckResponse_SERVING)

	for _, service := range append(parts.Public(), parts.ForMembers()) {
		registrar{Server: s.grpc, admission: controller, intercept: service.Intercept}.RegisterService(service.ServiceDesc, service.Implementation)
	}
	admitted := registrar{Server: s.grpc, admission: controller}
	healthv1.RegisterHealthServer(admitted, s.health)
	reflection.Register(admitted)
	return s
}

// Serve serves until Stop. The listener must yield admitted connections, and fail only by being closed.
func (s *Server) Serve(conns net.Listener) { _ = s.grpc.Serve(conns) }

// SetServing sets the answer to health checks.
func (s *Server) SetServing(serving bool) {
	status := healthv1.HealthCheckResponse_NOT_SERVING
	if serving {
		status = healthv1.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", status)
	s.health.SetServingStatus(v1.SchedulerService_ServiceDesc.ServiceName, status)
}

// StopServing makes health checks fail from now on. Calls are still answered.
func (s *Server) StopServing() { s.health.Shutdown() }

// Stop waits for every handler. Admission must have ended the streams.
func (s *Server) Stop() {
	force := time.AfterFunc(listener.CloseTimeout, s.grpc.Stop)
	defer force.Stop()
	s.grpc.GracefulStop()
}
