package listener

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

const (
	// reloadInterval is how often the TLS files are read, and connections checked.
	reloadInterval = time.Second
	// plainStreams is how many calls of a client that lacks TLS are refused at once.
	plainStreams = 8
)

// TLS is how a member secures its connections. Nil stands for plain text.
type TLS struct {
	*certs.Source
	unusable atomic.Pointer[string]
}

// Unusable returns why the files as they are now cannot be used, or nil.
func (t *TLS) Unusable() *string { return t.unusable.Load() }

// Expired returns an error once nobody would accept the member's certificate.
func (t *TLS) Expired() error {
	if t == nil {
		return nil
	}
	if _, until := t.Validity(); time.Now().After(until) {
		return fmt.Errorf("its certificate expired at %s; issue a new one", until.Format(time.RFC3339))
	}
	return nil
}

// OpenRaft says that a new connection to an address is for Raft, or closes it.
func (t *TLS) OpenRaft(ctx context.Context, raw net.Conn, address string) (_ net.Conn, err error) {
	conn := raw
	defer func() {
		if err != nil {
			_ = conn.Close()
		}
	}()
	if err := raw.SetDeadline(time.Now().Add(HandshakeTimeout)); err != nil {
		return nil, err
	}
	if t == nil {
		_, err = conn.Write([]byte{raftMarker})
		return conn, err
	}
	secured, err := t.Connect(ctx, raw, address, certs.Raft)
	if err != nil {
		return nil, err
	}
	conn = secured
	_, err = io.CopyN(io.Discard, conn, 1) // the marker
	return conn, err
}

// Monitor keeps up with the files, and ends the connections, and so
// the watches, of those who would no longer be let in.
func (t *TLS) Monitor(ctx context.Context, log *slog.Logger, warnings *telemetry.Warnings) {
	for t != nil && wait.Sleep(ctx, reloadInterval) {
		changed, err := t.Reload()
		if err != nil {
			t.unusable.Store(new(err.Error()))
		} else {
			t.unusable.Store(nil)
		}
		if changed {
			_, until := t.Validity()
			log.Info("reloaded the TLS files", "expires", until)
		}
		for _, why := range t.Sweep(time.Now()) {
			warnings.Warn("closed a connection", why.Error(), "error", why)
		}
	}
}

// newPlainRefuser returns a server, with no services, that tells clients in plain
// text what they lack. A closed connection would leave them to guess, and retry.
func newPlainRefuser() *grpc.Server {
	return grpc.NewServer(
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
			return apierror.New(v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED, "this member takes only TLS connections with a client certificate")
		}),
		grpc.MaxConcurrentStreams(plainStreams),
		grpc.MaxHeaderListSize(MaxHeaderBytes),
		// They are asked to leave before the port cuts them off.
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: HandshakeTimeout / 2}),
	)
}
