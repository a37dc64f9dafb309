package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
	"google.golang.org/grpc/status"
)

const (
	maxHTTPConns = 128
	httpTimeout  = 10 * time.Second

	// readyTimeout is how long a member may take to show that it is ready, and
	// readyLife how long the result stands, so that probes cannot flood the log.
	readyTimeout = 2 * time.Second
	readyLife    = 250 * time.Millisecond
)

// validateHTTP checks the address for metrics and health checks.
func (c Config) validateHTTP() error {
	if c.HTTPTLS && (c.HTTPListen == "" || !c.TLS.enabled()) {
		return errors.New("--http-tls needs --http-listen and --tls-cert")
	}
	if c.HTTPListen == "" {
		return nil
	}
	a, err := parseAddress(c.HTTPListen)
	switch {
	case err != nil:
	case a.port != 0 && c.HTTPListen == c.Listen:
		err = errors.New("that is the address of --listen; HTTP needs a port of its own")
	case !a.loopback() && !c.HTTPTLS && !c.Insecure:
		err = errors.New("not a loopback address; add --http-tls to serve HTTPS with the member's certificate, or --insecure for plain HTTP")
	default:
		return nil
	}
	return fmt.Errorf("--http-listen %q: %w", c.HTTPListen, err)
}

// listenHTTP returns nil if no HTTP is asked for.
func listenHTTP(cfg Config) (net.Listener, error) {
	if cfg.HTTPListen == "" {
		return nil, nil
	}
	listener, err := listenTCP(cfg.machine, cfg.HTTPListen, "--http-listen")
	if err != nil {
		return nil, err
	}
	if listener = netutil.LimitListener(listener, maxHTTPConns); cfg.HTTPTLS {
		listener = tls.NewListener(listener, cfg.security.PublicConfig())
	}
	return listener, nil
}

// HTTPAddr returns the HOST:PORT of the metrics and health checks, or "" if there are none.
func (s *Server) HTTPAddr() string {
	if s.port.http == nil {
		return ""
	}
	return s.port.http.Addr().String()
}

// serveHTTP serves until the port is closed.
func (s *Server) serveHTTP(ctx context.Context) {
	if s.port.http == nil {
		return
	}
	var census sync.WaitGroup
	defer census.Wait()
	census.Go(func() { s.takeCensus(ctx) })
	s.addGauges()

	ready := readiness{check: func() error { return s.checkReady(ctx) }}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", probe(s.fault))
	mux.Handle("GET /readyz", probe(ready.err))
	server := &http.Server{
		Handler: mux, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(s.cfg.Logger.Handler(), slog.LevelDebug),
	}
	defer server.Close()
	s.cfg.Logger.Info("serving metrics and health checks", "address", s.HTTPAddr(), "tls", s.cfg.HTTPTLS)
	if err := server.Serve(s.port.http); !errors.Is(err, net.ErrClosed) {
		s.cfg.Logger.Error("cannot serve HTTP", "error", err)
	}
}

// A probe answers 200 and "ok", or 503 and the reason.
type probe func() error

func (p probe) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if err := p(); err != nil {
		http.Error(w, status.Convert(err).Message(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// checkReady commits an entry through the leader, and waits to have all before
// it. Nothing less notices a stall on a follower, or in an idle cluster.
func (s *Server) checkReady(ctx context.Context) error {
	if err := s.fault(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if err := s.catchUp(ctx); err != nil {
		return fmt.Errorf("a read was not confirmed and caught up with in %v: %s", readyTimeout, status.Convert(err).Message())
	}
	return nil
}

// readiness shares one check among the probes that come at about the same time.
type readiness struct {
	check func() error

	mu     sync.Mutex
	at     time.Time
	result error
}

func (r *readiness) err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) > readyLife {
		r.result = r.check()
		r.at = time.Now()
	}
	return r.result
}
