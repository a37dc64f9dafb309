package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/server/internal/listener"
)

const (
	httpTimeout = 10 * time.Second

	// readyTimeout is how long a member may take to show that it is ready, and
	// readyLife how long the result stands, so that probes cannot flood the log.
	readyTimeout = 2 * time.Second
	readyLife    = 250 * time.Millisecond
)

// Serve serves metrics and probes over HTTP, until port is closed and ctx has ended.
func (m *Monitor) Serve(ctx context.Context, port net.Listener, secured bool) {
	var counting sync.WaitGroup
	defer counting.Wait()
	counting.Go(func() { m.countObjects(ctx) })
	counting.Go(func() { m.countNamespaces(ctx) })
	m.addGauges()

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.Metrics.Registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", probe(m.Health.Fault))
	mux.Handle("GET /readyz", shared(func() error { return m.checkReady(ctx) }))
	server := &http.Server{
		Handler: mux, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, MaxHeaderBytes: listener.MaxHeaderBytes,
		ErrorLog: slog.NewLogLogger(m.Log.Handler(), slog.LevelDebug),
	}
	defer server.Close()
	m.Log.Info("serving metrics and health checks", "address", port.Addr().String(), "tls", secured)
	if err := server.Serve(port); !errors.Is(err, net.ErrClosed) {
		m.Log.Error("cannot serve HTTP", "error", err)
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
func (m *Monitor) checkReady(ctx context.Context) error {
	if err := m.Health.Fault(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if err := m.CatchUp(ctx); err != nil {
		return fmt.Errorf("a read was not confirmed and caught up with in %v: %s", readyTimeout, status.Convert(err).Message())
	}
	return nil
}

// shared runs one check for all the probes that come at about the same time.
func shared(check probe) probe {
	var mu sync.Mutex
	var at time.Time
	var result error
	return func() error {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(at) > readyLife {
			result = check()
			at = time.Now()
		}
		return result
	}
}
