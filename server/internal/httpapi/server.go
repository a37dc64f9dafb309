// Package httpapi serves a member's API as JSON over HTTP/1.1.
//
// Like grpcapi it is an adapter: every call goes through its admission.Method, and then to the
// same handler. A call is a POST to the method's gRPC path, with the request in protobuf JSON.
//
// A stream of answers has a line for each, {"result": ...}, and then either {"end": {}} or
// {"error": ...}. One that stops with neither was cut, which HTTP clients often hide.
//
// Members never call each other this way, so no call here counts as forwarded.
package httpapi

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/listener"
	"github.com/schedd-project/schedd/server/internal/services"
)

// idleTimeout is how long a connection is kept between calls.
const idleTimeout = 5 * time.Minute

// A Server is an HTTP server that can serve no call without admitting it.
type Server struct {
	hosts Hosts
	calls map[string]call // by path
	http  *http.Server
	conns sync.WaitGroup
}

// A call is one method of a service. It returns an error unless it has answered.
type call struct {
	manyRequests bool
	serve        func(context.Context, *exchange) error
}

type connKey struct{}

// New returns a Server of the given services.
func New(controller *admission.Controller, served []services.Service, hosts Hosts) *Server {
	s := &Server{hosts: hosts, calls: map[string]call{}}
	for _, service := range served {
		prefix := "/" + service.ServiceName + "/"
		for _, m := range service.Methods {
			s.calls[prefix+m.MethodName] = unary(controller.Method(service.ServiceName, m.MethodName), service, m.Handler)
		}
		for _, m := range service.Streams {
			s.calls[prefix+m.StreamName] = streaming(controller.Method(service.ServiceName, m.StreamName), service, m)
		}
	}
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.serveHTTP), DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout: listener.HandshakeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: listener.MaxHeaderBytes,
		ErrorLog: slog.NewLogLogger(controller.Log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ConnState: s.countConn,
	}
	return s
}

func (s *Server) countConn(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.conns.Add(1)
	case http.StateClosed:
		s.conns.Done()
	default:
	}
}

// Serve serves until Stop. The listener must yield admitted connections, and fail only by being closed.
func (s *Server) Serve(conns net.Listener) { _ = s.http.Serve(conns) }

// Stop waits for every handler. Admission must have ended the streams.
func (s *Server) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), listener.CloseTimeout)
	defer cancel()
	_ = s.http.Shutdown(ctx) // it fails if callers remain, who are then cut off
	_ = s.http.Close()
	s.conns.Wait()
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	x := newExchange(w, r, r.Context().Value(connKey{}).(*admission.Conn))
	if err := s.run(x, r); err != nil {
		x.fail(err)
	}
}

func (s *Server) run(x *exchange, r *http.Request) error {
	if err := s.hosts.refuseBrowsers(r); err != nil {
		return err
	}
	c, err := s.find(r.URL.Path)
	if err != nil {
		return err
	}
	if err := checkRequest(r, c.manyRequests); err != nil {
		return err
	}
	ctx, cancel, err := withTimeout(r)
	if err != nil {
		return err
	}
	defer cancel()
	return c.serve(ctx, x)
}

func unary(method *admission.Method, service services.Service, handle grpc.MethodHandler) call {
	return call{serve: func(ctx context.Context, x *exchange) error {
		response, err := method.Unary(ctx, admission.Origin{Conn: x.conn}, func(call *admission.Call) (proto.Message, error) {
			receive := func(request any) error { return x.body.receive(call, request.(proto.Message), x.body.all) }
			response, err := handle(service.Implementation, call, receive, service.Intercept)
			message, _ := response.(proto.Message) // after an error there may be none
			return message, err
		})
		if err != nil {
			return err
		}
		return x.answer(response)
	}}
}

func streaming(method *admission.Method, service services.Service, desc grpc.StreamDesc) call {
	return call{manyRequests: desc.ClientStreams, serve: func(ctx context.Context, x *exchange) error {
		s := &stream{exchange: x, desc: desc}
		return s.finish(method.Stream(ctx, admission.Origin{Conn: x.conn}, desc.ClientStreams, func(call *admission.Call) error {
			s.call = call
			return desc.Handler(service.Implementation, s)
		}))
	}}
}
