package client

import (
	"context"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/certs"
)

const (
	maxResponseBytes = 256 << 20
	streamWindow     = 1 << 20
	connWindow       = 16 << 20

	// probeInterval is how long a member may be silent during a call before it
	// is asked for a sign of life.
	probeInterval = 500 * time.Millisecond

	maxRedialPause = time.Second
)

// A link is a gRPC channel to one member. It reconnects by itself.
type link struct {
	*grpc.ClientConn
	address string
	answers atomic.Uint64 // counts signs of life
	probing atomic.Bool   // one probe serves all calls
	dropped atomic.Bool   // the client closed it, cutting off any calls
	// dialed is when it last began to connect.
	dialed atomic.Pointer[time.Time]
	// holds counts the calls and streams on it that would not resume by themselves.
	holds atomic.Int32
	// refusal is why the latest attempt failed in its TLS handshake, if the next would too.
	refusal atomic.Pointer[certs.Refusal]

	// Connections are numbered from 1. Calls may use only the one that is verified.
	connections, verifiedConnection atomic.Uint64
	check                           *clusterCheck // the latest; guarded by members.mu
}

func newLink(address string, o options) (*link, error) {
	l := &link{address: address}
	l.dialed.Store(new(time.Now()))
	security := insecure.NewCredentials()
	if o.tls != nil {
		security = o.tls.Credentials(l.handshaken)
	}
	firstRedial := 50 * time.Millisecond
	if o.oneConnection {
		firstRedial = maxRedialPause // thousands are dialing
	}
	opts := []grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(l.dial),
		grpc.WithStatsHandler(callFilter{l}),
		grpc.WithPerRPCCredentials(callFilter{l}),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes), grpc.ForceCodecV2(newCodec())),
		// To size its windows, gRPC would follow every answer with a ping.
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		// By default gRPC would ignore a restarted member for up to two minutes.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstRedial, Multiplier: 1.6, Jitter: 0.2, MaxDelay: maxRedialPause},
			MinConnectTimeout: 10 * time.Second,
		}),
		// For streams. Unary calls notice a dead member sooner, through hangs.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second, Timeout: 20 * time.Second}),
	}
	if o.oneConnection {
		opts = append(opts, grpc.WithIdleTimeout(idleTimeout))
	}
	// With passthrough the name is resolved on each dial, so a member can move.
	target := url.URL{Scheme: "passthrough", Path: "/" + address}
	var err error
	l.ClientConn, err = grpc.NewClient(target.String(), append(opts, o.dial...)...)
	return l, err
}

// dial forgets a refusal once the member that made it is gone.
func (l *link) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		l.refusal.Store(nil)
	}
	return conn, err
}

// ready reports whether the member has completed a handshake on a connection
// that is still open. If there is none, it starts one.
func (l *link) ready() bool {
	state := l.GetState()
	if state == connectivity.Idle {
		l.dialed.Store(new(time.Now()))
		l.Connect()
	}
	return state == connectivity.Ready
}

// verified reports whether calls may use the latest connection, if there has been one.
func (l *link) verified() bool { return l.verifiedConnection.Load() == l.connections.Load() }

// down reports whether an attempt to connect has failed, and none has succeeded since.
func (l *link) down() bool { return l.GetState() == connectivity.TransientFailure }

// hold makes the link busy until release is called.
func (l *link) hold() (release func()) {
	l.holds.Add(1)
	return func() { l.holds.Add(-1) }
}

// busy reports whether dropping the link would cut somebody off.
func (l *link) busy() bool { return l.holds.Load() > 0 }

// refused reports whether the link is down because of a certificate.
func (l *link) refused() bool { return l.refusal.Load() != nil && l.down() }

// awaitReady returns once the link is connected or dropped, or ctx ends, or the
// link's state has changed and it is hopeless to wait.
func (l *link) awaitReady(ctx context.Context, hopeless func() bool) {
	for {
		state := l.GetState()
		if l.ready() || state == connectivity.Shutdown || hopeless() || !l.WaitForStateChange(ctx, state) {
			return
		}
	}
}

// hangs reports whether the member, silent since answers had the given value,
// also leaves a probe unanswered for as long as patience. A timeout on a call
// could not tell a hung member from a large request.
//
// The probe is bound to no call, or calls with short deadlines would never find
// out. Dropping the link ends it.
func (l *link) hangs(since uint64, patience time.Duration) bool {
	if l.answers.Load() != since || !l.probing.CompareAndSwap(false, true) {
		return false
	}
	defer l.probing.Store(false)
	// Even an error, such as Unimplemented, shows that somebody is there.
	if status.Code(l.probe(patience)) != codes.DeadlineExceeded {
		l.answers.Add(1)
	}
	return l.answers.Load() == since
}

func (l *link) probe(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_, err := grpc_health_v1.NewHealthClient(l).Check(ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.WaitForReady(false))
	return err
}

// trouble says why there is no connection.
func (l *link) trouble() string {
	if refusal := l.refusal.Load(); refusal != nil {
		return refusal.Error()
	}
	// gRPC reveals its last dial error only by failing a call, which in this
	// state it does at once and without I/O.
	if l.down() {
		if err := l.probe(100 * time.Millisecond); err != nil {
			return apierror.DialCause(status.Convert(err).Message())
		}
	}
	return "no answer"
}

func (l *link) drop() {
	l.dropped.Store(true)
	_ = l.Close() // fails only if already closed
}
