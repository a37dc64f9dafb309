// Package peers makes a member's gRPC calls to the others.
//
// A Pool has the connections, and forwards calls to the leader. A forwarded call keeps its
// caller's identity and deadline. If it fails, the error says whether it may have run:
// outcome.ErrNotDone means that it did not, and a write that got no answer is OUTCOME_UNKNOWN.
// A View asks the other members for their status, digest or state. It does so as the caller
// if that repeats the call being served, and otherwise as this member.
package peers

import (
	"context"
	"errors"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	backupfile "github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/certs"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/server/internal/listener"
	"github.com/schedd-project/schedd/server/internal/outcome"
)

const (
	// PingInterval is how long a connection may be silent before it is pinged, by either end.
	PingInterval = 20 * time.Second
	// PingTimeout is how long the answer may then take.
	PingTimeout = 10 * time.Second
	// ConnWindow is a connection's window for flow control, at both ends.
	ConnWindow = 16 << 20

	// leaderTrailer tells the caller of a forwarded call where to go next time.
	leaderTrailer = "schedd-leader"

	maxResponseBytes = 256 << 20
	answerWindow     = 1 << 20
	// logsWindow is what a reader of output who has stalled leaves here unread. It is the least that gRPC takes.
	logsWindow = 64 << 10
)

// A Pool has a gRPC connection to each member that has been needed.
type Pool struct {
	cluster     string
	dial        func(context.Context, string) (net.Conn, error)
	credentials credentials.TransportCredentials
	refusal     atomic.Pointer[certs.Refusal]

	mu    sync.Mutex
	conns map[connKey]*grpc.ClientConn // nil once closed
}

// A connKey has a window because gRPC gives all the streams of a connection the same.
type connKey struct {
	address string
	window  int32
}

// NewPool returns an empty one for a member of a cluster. tls may be nil.
func NewPool(cluster identity.ClusterID, dial func(context.Context, string) (net.Conn, error), tls *listener.TLS) *Pool {
	p := &Pool{cluster: cluster.String(), dial: dial, credentials: insecure.NewCredentials(), conns: map[connKey]*grpc.ClientConn{}}
	if tls != nil {
		p.credentials = tls.Credentials(p.noteHandshake)
	}
	return p
}

// Conn returns the connection to an address, without waiting for it to be made.
func (p *Pool) Conn(address string) (*grpc.ClientConn, error) {
	return p.conn(connKey{address, answerWindow})
}

func (p *Pool) conn(key connKey) (*grpc.ClientConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		return nil, outcome.ErrNotDone
	}
	if conn, ok := p.conns[key]; ok {
		return conn, nil
	}
	conn, err := grpc.NewClient("passthrough:///"+strings.ReplaceAll(key.address, "%", "%25"),
		grpc.WithTransportCredentials(p.credentials),
		grpc.WithContextDialer(p.dial),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 200 * time.Millisecond},
			MinConnectTimeout: listener.DialTimeout,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: PingInterval, Timeout: PingTimeout}),
		grpc.WithInitialWindowSize(key.window),
		grpc.WithInitialConnWindowSize(ConnWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
	)
	if err == nil {
		p.conns[key] = conn
	}
	return conn, err
}

func (p *Pool) noteHandshake(err error) {
	if refusal, ok := errors.AsType[*certs.Refusal](err); ok {
		p.refusal.Store(refusal)
	}
}

// Refusal returns that of the last handshake that failed because of a certificate, or nil.
func (p *Pool) Refusal() *certs.Refusal { return p.refusal.Load() }

// outgoing adds the headers for a call to another member. It names the caller when a member
// repeats the call that it is serving, and not for one of its own, such as the read before a resync.
func (p *Pool) outgoing(ctx context.Context, method string) context.Context {
	headers := append(make([]string, 0, 8), admission.ForwardedHeader, p.cluster)
	if call := admission.CallOf(ctx); call != nil && call.Method == method {
		headers = append(headers, admission.FromHeader, call.RemoteAddress())
		if call.Caller != nil {
			headers = append(headers, admission.CallerHeader, call.Caller.URI().String(), admission.CallerHeader, call.Caller.Certificate.ID)
		}
	}
	return metadata.AppendToOutgoingContext(ctx, headers...)
}

// Forward repeats the incoming call at the leader, with the same deadline. It returns
// outcome.ErrNotDone if the call had no effect there.
func (p *Pool) Forward(ctx context.Context, leader *consensus.Leader, method string, writes bool, request, response proto.Message) error {
	conn, err := p.Conn(leader.Address)
	if err != nil {
		return outcome.ErrNotDone
	}
	// Keepalive would take many seconds to notice a leader that went silent.
	attempt, cancel := context.WithCancel(p.outgoing(ctx, method))
	defer cancel()
	defer context.AfterFunc(leader.Expired, cancel)()

	// Invoke takes the same steps, but hides whether it got as far as sending.
	stream, err := conn.NewStream(attempt, &grpc.StreamDesc{}, method)
	if err != nil {
		return outcome.ErrNotDone
	}
	if err = stream.SendMsg(request); err == nil {
		err = stream.RecvMsg(response)
	}

	switch failure, fromSchedd := apierror.Decode(err); {
	case failure.Reason == v1.ErrorReason_ERROR_REASON_NO_LEADER:
		return outcome.ErrNotDone
	case err == nil || fromSchedd:
		NameLeader(ctx, leader)
		return err
	case failure.Code == codes.Unimplemented:
		return apierror.New(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED,
			"the leader, %s, runs a version that has no %s; upgrade every member", leader.Name, path.Base(method))
	case ctx.Err() != nil:
		return outcome.CallerGone(ctx, writes)
	case writes:
		return outcome.Unknown("no answer from the leader, " + leader.Name + ": " + failure.Message)
	case failure.Code == codes.ResourceExhausted:
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE, "the answer is too large to forward; ask for less: %s", failure.Message)
	case failure.Code == codes.Unavailable, failure.Code == codes.Canceled:
		return outcome.ErrNotDone
	}
	return err
}

// NameLeader tells the caller of the call that ctx is serving which leader answered it.
func NameLeader(ctx context.Context, leader *consensus.Leader) {
	_ = grpc.SetTrailer(ctx, metadata.Pairs(leaderTrailer, leader.Address)) // only a hint
}

// ForwardRestore is Forward for a backup that is to be restored.
func (p *Pool) ForwardRestore(ctx context.Context, leader *consensus.Leader, file backupfile.File) (*v1.RestoreSnapshotResponse, error) {
	conn, err := p.Conn(leader.Address)
	if err != nil {
		return nil, outcome.ErrNotDone
	}
	attempt, cancel := context.WithCancel(p.outgoing(ctx, v1.ClusterService_RestoreSnapshot_FullMethodName))
	defer cancel()
	defer context.AfterFunc(leader.Expired, cancel)()
	stream, err := v1.NewClusterServiceClient(conn).RestoreSnapshot(attempt)
	if err != nil {
		return nil, outcome.ErrNotDone
	}
	// The answer has the cause of any failure, if only that the file is cut short.
	_ = backupfile.EachPart(file, func(_ int64, data []byte) error { return stream.Send(&v1.RestoreSnapshotRequest{Data: data}) })
	response, err := stream.CloseAndRecv()
	switch failure, fromSchedd := apierror.Decode(err); {
	case failure.Reason == v1.ErrorReason_ERROR_REASON_NO_LEADER:
		return nil, outcome.ErrNotDone
	case err != nil && !fromSchedd:
		return nil, outcome.Unconfirmed("no answer from the leader, " + leader.Name + ": " + failure.Message)
	}
	return response, err
}

// ForwardLogs repeats the incoming call at another member. Output has a connection of its own, so
// that it never queues ahead of a write.
func (p *Pool) ForwardLogs(ctx context.Context, address string, r *v1.LogsRequest) (grpc.ServerStreamingClient[v1.LogsResponse], error) {
	conn, err := p.conn(connKey{address, logsWindow})
	if err != nil {
		return nil, err
	}
	// The connection may still be backing off from a member that has just come back.
	return v1.NewSchedulerServiceClient(conn).Logs(p.outgoing(ctx, v1.SchedulerService_Logs_FullMethodName), r, grpc.WaitForReady(true))
}

// KeepOnly closes the connections to all other addresses.
func (p *Pool) KeepOnly(addresses []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, conn := range p.conns {
		if !slices.Contains(addresses, key.address) {
			_ = conn.Close() // fails only if already closed
			delete(p.conns, key)
		}
	}
}

// Close ends every call, and refuses later ones.
func (p *Pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, conn := range p.conns {
		errs = append(errs, conn.Close())
	}
	p.conns = nil
	return errors.Join(errs...)
}
