package httpapi

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/services"
	"github.com/schedd-project/schedd/server/internal/telemetry"
	"github.com/schedd-project/schedd/server/internal/watch"
)

type watchStream = grpc.ServerStreamingServer[v1.WatchResponse]

type watchService struct {
	v1.UnimplementedSchedulerServiceServer
	watch func(watchStream) error
}

func (s watchService) Watch(_ *v1.WatchRequest, stream watchStream) error { return s.watch(stream) }

// A oneConn is a listener with one connection.
type oneConn struct {
	net.Listener
	conns chan net.Conn
}

func (l oneConn) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l oneConn) Close() error {
	close(l.conns)
	return nil
}

// openWatch calls a handler over a connection that buffers nothing.
func openWatch(t *testing.T, handler func(watchStream) error) (response *http.Response, heldBytes func() float64) {
	t.Helper()
	metrics := telemetry.NewMetrics()
	controller := admission.New(admission.Options{Log: slog.Default(), Metrics: metrics})
	s := New(controller, []services.Service{{ServiceDesc: &v1.SchedulerService_ServiceDesc, Implementation: watchService{watch: handler}}}, Hosts{})
	near, far := net.Pipe()
	admitted, err := controller.Connect(far, nil)
	if err != nil {
		t.Fatal(err)
	}
	port := oneConn{conns: make(chan net.Conn, 1)}
	port.conns <- admitted
	go s.Serve(port)
	t.Cleanup(s.Stop)

	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil }}}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost"+v1.SchedulerService_Watch_FullMethodName, strings.NewReader("{}"))
	request.Header.Set("Content-Type", jsonType)
	if response, err = client.Do(request); err != nil {
		t.Fatal(err)
	}
	return response, func() float64 {
		families, _ := metrics.Registry.Gather()
		for _, family := range families {
			if family.GetName() == "schedd_held_bytes" {
				return family.GetMetric()[0].GetGauge().GetValue()
			}
		}
		return -1
	}
}

func TestAnUnreadAnswerIsCountedAndThenCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		response, heldBytes := openWatch(t, func(stream watchStream) error {
			return stream.Send(&v1.WatchResponse{Events: []*v1.Event{{EvictedFor: &v1.PodRef{Name: strings.Repeat("x", 1<<20)}}}})
		})
		defer response.Body.Close()
		// One that reads slowly is left alone.
		for range 4 {
			time.Sleep(stallTimeout - time.Second)
			if _, err := io.CopyN(io.Discard, response.Body, 2*pieceBytes); err != nil || heldBytes() < 1<<20 {
				t.Fatalf("got %v, with %v bytes held", err, heldBytes())
			}
		}
		time.Sleep(stallTimeout + time.Second)
		if _, err := io.ReadAll(response.Body); err == nil || heldBytes() != 0 {
			t.Errorf("got %v, with %v bytes held", err, heldBytes())
		}
	})
}

func TestAWatcherIsToldToResync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		response, _ := openWatch(t, func(stream watchStream) error {
			_ = stream.Send(&v1.WatchResponse{Revision: 7})
			stream.SetTrailer(metadata.Pairs(watch.ResyncTrailer, "true"))
			return outcome.NoLeader("a", "is in doubt")
		})
		defer response.Body.Close()
		const want = `{"result":{"revision":"7"}}
{"error":{"reason":"NO_LEADER","message":"member a is in doubt; the request was not run","resync":true}}
`
		if got, err := io.ReadAll(response.Body); err != nil || string(got) != want {
			t.Errorf("got %s(%v)", got, err)
		}
	})
}
