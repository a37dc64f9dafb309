package server

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/machine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// forwardedHeader marks a call from another member, and holds its cluster id.
	forwardedHeader = "schedd-forwarded"
	// leaderTrailer tells the caller of a forwarded call where to go next time.
	leaderTrailer = "schedd-leader"

	maxResponseBytes = 256 << 20
	answerWindow     = 1 << 20
)

func forwarded(ctx context.Context) bool {
	return len(metadata.ValueFromIncomingContext(ctx, forwardedHeader)) > 0
}

// peers holds a gRPC connection to each member that has been needed.
type peers struct {
	cluster  string
	machine  machine.Machine
	security *security
	// refusal is from the last handshake that failed because of a certificate.
	refusal atomic.Pointer[certs.Refusal]

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn // nil once closed
}

func newPeers(cluster clusterID, cfg Config) *peers {
	return &peers{cluster: cluster.String(), machine: cfg.machine, security: cfg.security, conns: map[string]*grpc.ClientConn{}}
}

func (p *peers) conn(address string) (*grpc.ClientConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		return nil, errNotDone
	}
	if conn, ok := p.conns[address]; ok {
		return conn, nil
	}
	conn, err := grpc.NewClient("passthrough:///"+strings.ReplaceAll(address, "%", "%25"), append(p.security.dialOptions(p.handshaken),
		grpc.WithContextDialer(p.machine.Dial),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 200 * time.Millisecond},
			MinConnectTimeout: dialTimeout,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingTimeout}),
		grpc.WithInitialWindowSize(answerWindow),
		grpc.WithInitialConnWindowSize(connWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
	)...)
	if err == nil {
		p.conns[address] = conn
	}
	return conn, err
}

func (p *peers) handshaken(err error) {
	if refusal, ok := errors.AsType[*certs.Refusal](err); ok {
		p.refusal.Store(refusal)
	}
}

// mark adds the header by which a member knows a call from another.
func (p *peers) mark(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, forwardedHeader, p.cluster)
}

// foreign reports whether a call is from a member of another cluster.
func (p *peers) foreign(ctx context.Context) bool {
	from := metadata.ValueFromIncomingContext(ctx, forwardedHeader)
	return len(from) > 0 && from[0] != p.cluster
}

// forward repeats the incoming call at the leader, with the same deadline.
func (p *peers) forward(ctx context.Context, leader *leaderView, method string, writes bool, request, response proto.Message) error {
	conn, err := p.conn(leader.address)
	if err != nil {
		return errNotDone
	}
	// Keepalive would take many seconds to notice a leader that went silent.
	attempt, cancel := context.WithCancel(p.mark(ctx))
	defer cancel()
	defer context.AfterFunc(leader.expired, cancel)()

	// Invoke takes the same steps, but hides whether it got as far as sending.
	stream, err := conn.NewStream(attempt, &grpc.StreamDesc{}, method)
	if err != nil {
		return errNotDone
	}
	if err = stream.SendMsg(request); err == nil {
		err = stream.RecvMsg(response)
	}

	switch failure, fromSchedd := apierror.Decode(err); {
	case failure.Reason == v1.ErrorReason_ERROR_REASON_NO_LEADER:
		return errNotDone
	case err == nil || fromSchedd:
		_ = grpc.SetTrailer(ctx, metadata.Pairs(leaderTrailer, leader.address)) // only a hint
		return err
	case ctx.Err() != nil:
		return callerGone(ctx, writes)
	case writes:
		return outcomeUnknown("no answer from the leader, " + leader.name + ": " + failure.Message)
	case failure.Code == codes.ResourceExhausted:
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE, "the answer is too large to forward; ask for less: %s", failure.Message)
	case failure.Code == codes.Unavailable, failure.Code == codes.Canceled:
		return errNotDone
	}
	return err
}

// keepOnly closes the connections to all other addresses.
func (p *peers) keepOnly(addresses []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for address, conn := range p.conns {
		if !slices.Contains(addresses, address) {
			_ = conn.Close() // fails only if already closed
			delete(p.conns, address)
		}
	}
}

func (p *peers) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, conn := range p.conns {
		errs = append(errs, conn.Close())
	}
	p.conns = nil
	return errors.Join(errs...)
}
