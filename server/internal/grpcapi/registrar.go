package grpcapi

import (
	"context"
	"net"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/server/internal/admission"
)

// A registrar is the gRPC server as services must be registered on it.
type registrar struct {
	*grpc.Server
	admission *admission.Controller
	intercept grpc.UnaryServerInterceptor
}

// RegisterService puts admission before each method of a service. Interceptors would
// not do, since gRPC reads and decodes a unary request before it runs them. The
// codec takes only what admission gives it, so a service cannot be served without.
func (r registrar) RegisterService(service *grpc.ServiceDesc, implementation any) {
	admitted := *service
	admitted.Methods, admitted.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, m := range service.Methods {
		admitted.Methods[i].Handler = r.unary(r.admission.Method(service.ServiceName, m.MethodName), m.Handler)
	}
	for i, m := range service.Streams {
		admitted.Streams[i].Handler = r.stream(r.admission.Method(service.ServiceName, m.StreamName), m)
	}
	r.Server.RegisterService(&admitted, implementation)
}

func originOf(ctx context.Context) admission.Origin {
	p, _ := peer.FromContext(ctx)
	return admission.Origin{
		Conn:      p.AuthInfo.(authInfo).conn,
		Forwarded: metadata.ValueFromIncomingContext(ctx, admission.ForwardedHeader),
		Caller:    metadata.ValueFromIncomingContext(ctx, admission.CallerHeader),
		From:      metadata.ValueFromIncomingContext(ctx, admission.FromHeader),
	}
}

// receive has gRPC's decode function read a request, through the codec.
func receive(call *admission.Call, request any, decode func(any) error) error {
	r := &meteredRequest{call: call, message: request.(proto.Message)}
	return call.Receive(r.message, func() error {
		if err := decode(r); err != nil {
			return err
		}
		return r.refusal
	})
}

func (r registrar) unary(method *admission.Method, handle grpc.MethodHandler) grpc.MethodHandler {
	return func(service any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		from := originOf(ctx)
		response, err := method.Unary(ctx, from, func(call *admission.Call) (proto.Message, error) {
			response, err := handle(service, call, func(request any) error { return receive(call, request, decode) }, r.intercept)
			message, _ := response.(proto.Message) // after an error there may be none
			return message, err
		})
		if err != nil {
			return nil, err
		}
		return &meteredResponse{message: response, conn: from.Conn}, nil
	}
}

func (registrar) stream(method *admission.Method, desc grpc.StreamDesc) grpc.StreamHandler {
	return func(service any, stream grpc.ServerStream) error {
		from := originOf(stream.Context())
		return method.Stream(stream.Context(), from, desc.ClientStreams, func(call *admission.Call) error {
			return desc.Handler(service, admittedStream{stream, call, from.Conn})
		})
	}
}

type admittedStream struct {
	grpc.ServerStream
	call *admission.Call
	conn *admission.Conn
}

func (s admittedStream) Context() context.Context { return s.call }

func (s admittedStream) RecvMsg(request any) error {
	return receive(s.call, request, s.ServerStream.RecvMsg)
}

func (s admittedStream) SendMsg(response any) error {
	message := response.(proto.Message)
	if err := s.call.CheckAnswer(message); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(&meteredResponse{message: message, conn: s.conn})
}

// authInfo is how gRPC tells each call which connection it came on.
type authInfo struct{ conn *admission.Conn }

func (authInfo) AuthType() string { return "schedd" }

// portCredentials pass on what the port has found out. It has done any handshake, and
// the embedded credentials only fill in the methods that are for clients.
type portCredentials struct {
	credentials.TransportCredentials
}

func (portCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return conn, authInfo{conn.(*admission.Conn)}, nil
}
