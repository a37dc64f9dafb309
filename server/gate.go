package server

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/access"
)

// gates is a gRPC server as services should be registered on it.
type gates struct {
	*grpc.Server
	server *Server
}

// RegisterService puts a gate before each method of a service. Interceptors would
// not do, since gRPC reads and decodes a unary request before it runs them. The
// codec takes only what a gate gives it, so a service cannot be served without.
func (g gates) RegisterService(service *grpc.ServiceDesc, implementation any) {
	gated := *service
	gated.Methods, gated.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, m := range service.Methods {
		gated.Methods[i].Handler = g.gate(service, m.MethodName).unary(m.Handler)
	}
	for i, m := range service.Streams {
		gated.Streams[i].Handler = g.gate(service, m.StreamName).stream(m)
	}
	g.Server.RegisterService(&gated, implementation)
}

func (g gates) gate(service *grpc.ServiceDesc, method string) *gate {
	return &gate{server: g.server, method: "/" + service.ServiceName + "/" + method, metrics: g.server.metrics.ofMethod(service.ServiceName, method)}
}

// A gate admits the calls of one method that are allowed and affordable, and counts all.
type gate struct {
	server  *Server
	method  string
	metrics *methodMetrics
}

// A visit is one call that has been admitted.
type visit struct {
	*gate
	arrival
	caller *access.Identity // nil without TLS
	// vouched says that the call has come through another member's gate.
	vouched bool
}

func (g *gate) admit(ctx context.Context) (_ *visit, err error) {
	v := &visit{gate: g, arrival: arrival{conn: connOf(ctx)}}
	if v.caller, v.vouched, err = v.conn.callerOf(ctx); err == nil && v.caller != nil {
		err = v.caller.CheckCall(g.method)
	}
	if err != nil {
		return nil, v.denied(err)
	}
	if err := v.conn.account.check(heldBytes); err != nil {
		return nil, err
	}
	return v, v.conn.account.take(openCalls, 1)
}

func (v *visit) leave() {
	v.forget()
	v.conn.account.add(openCalls, -1)
}

func (v *visit) denied(err error) error {
	v.server.complain("denied a call", v.conn.caller.String(), "caller", v.caller, "method", v.method, "from", v.conn.RemoteAddr(), "error", err)
	return err
}

// receive fills in a request, and judges it.
func (v *visit) receive(request any, decode func(any) error) error {
	v.forget()
	v.message = request.(proto.Message)
	if err := decode(&v.arrival); err != nil {
		return err
	}
	if v.refusal != nil || v.caller == nil {
		return v.refusal
	}
	if err := v.caller.CheckRequest(v.method, v.message); err != nil {
		return v.denied(err)
	}
	if v.caller.ConfinePreemption(v.message); !v.vouched {
		v.caller.ScopeRequestID(v.message)
	}
	return nil
}

// receiveOnly is receive for a call with one request.
func (v *visit) receiveOnly(ctx context.Context, request any, decode func(any) error) error {
	return v.receive(request, func(into any) error {
		v.conn.expect()
		defer v.conn.stopExpecting()
		select {
		case v.conn.turns <- struct{}{}:
			defer func() { <-v.conn.turns }()
			return decode(into)
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	})
}

func (g *gate) unary(handle grpc.MethodHandler) grpc.MethodHandler {
	return func(service any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (_ any, err error) {
		defer g.metrics.answered(time.Now(), &err)
		defer g.server.recoverPanic(g.method, &err)
		v, err := g.admit(ctx)
		if err != nil {
			return nil, err
		}
		defer v.leave()
		response, err := handle(service, ctx, func(request any) error { return v.receiveOnly(ctx, request, decode) }, intercept)
		if err != nil {
			return nil, v.fail(err)
		}
		v.forget()
		return v.answer(response, changesNothing(v.message))
	}
}

// changesNothing reports whether a request is a read or a dry run, which can be
// large and can still be refused once it has run.
func changesNothing(request proto.Message) bool {
	_, read := request.(interface{ GetStale() bool })
	dry, ok := request.(interface{ GetDryRun() bool })
	return read || ok && dry.GetDryRun()
}

// fail returns what the caller may be told of a failure.
func (v *visit) fail(failure error) error {
	if v.caller != nil {
		if err := v.caller.CheckFailure(v.method, failure); err != nil {
			return v.denied(err)
		}
	}
	return failure
}

func (v *visit) answer(response any, refusable bool) (*departure, error) {
	d := &departure{message: response.(proto.Message), conn: v.conn}
	if v.caller != nil {
		if err := v.caller.CheckResponse(d.message); err != nil {
			return nil, v.denied(err)
		}
	}
	if refusable {
		return d, v.conn.account.check(heldBytes)
	}
	return d, nil
}

func (g *gate) stream(desc grpc.StreamDesc) grpc.StreamHandler {
	return func(service any, stream grpc.ServerStream) (err error) {
		defer g.metrics.ended(&err)
		v, err := g.admit(stream.Context())
		if err != nil {
			return err
		}
		defer v.leave()
		if desc.ClientStreams {
			v.conn.expect()
			defer v.conn.stopExpecting()
		}
		return desc.Handler(service, gatedStream{stream, v, desc.ClientStreams})
	}
}

type gatedStream struct {
	grpc.ServerStream
	visit        *visit
	manyRequests bool
}

func (s gatedStream) RecvMsg(request any) error {
	if s.manyRequests {
		return s.visit.receive(request, s.ServerStream.RecvMsg)
	}
	return s.visit.receiveOnly(s.Context(), request, s.ServerStream.RecvMsg)
}

func (s gatedStream) SendMsg(response any) error {
	d, err := s.visit.answer(response, !s.manyRequests)
	if err != nil {
		return err
	}
	return s.ServerStream.SendMsg(d)
}
