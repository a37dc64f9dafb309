// Package client is the Go client of a schedd cluster.
//
// A [Client] has every method of the gRPC API. Given any of the members, it
// learns the others, finds the leader, rides out elections, leaves members that
// stop responding, and waits while the cluster is overloaded. It keeps trying
// until the call's context ends, so give every call a deadline. It never changes
// a request.
//
// Retries are safe: each write carries a request id, the caller's or a random
// one, and the cluster does not run a recent id twice.
//
// # Errors
//
// An error is at most one of these:
//
//   - An [*Error]: the call was refused, and had no effect.
//   - [ErrUnreachable]: no member could be connected to, and the call had no
//     effect.
//   - [ErrMixedClusters]: the given addresses lead to different clusters, and the
//     call had no effect.
//   - [ErrOutcomeUnknown]: the write may have happened. Send the same request
//     with the error's [RequestID] to find out.
//
// Once an attempt of a write is lost, only a success settles it. A refusal of the
// retry is reported as unknown, since the lost attempt may yet be accepted.
//
// Only a write can be unknown: a request that has a request id field and is not
// a dry run, a change of members or of the leader, or a restore. Any other error,
// such as a read that timed out, had no effect, except that a Renew, Heartbeat
// or Report may have counted.
//
// [google.golang.org/grpc/status.Code] works on every error. When the context
// ended the call, the code is DeadlineExceeded or Canceled, and the error also
// matches the context's with [errors.Is].
//
// # Which member answers
//
// Calls go straight to the leader once a member has named it, and through any
// other member while the leader's own address cannot be reached. The first call
// also asks for the list of members, so the client outlives those it was given.
// Status and stale reads are about the member that answers, so they go only to
// the given members. A program that runs on thousands of machines should spare the
// leader, with [WithOneConnection].
//
// Before the first call, the given addresses that answer must agree on their
// cluster. After that, each new connection is used only once its member has named
// that cluster. The client moves to another, as after a recovery, when a member of
// its cluster names that one and no other known address answers as the old.
//
// # TLS
//
// Connections are plain text unless [WithTLS] or [WithTLSFromEnv] is given. A call
// that the certificate's role does not allow is refused with PERMISSION_DENIED,
// and any plain call to a cluster with TLS with UNAUTHENTICATED.
//
// # Over time
//
// [Client.Follow] is a watch that moves between members. Watch itself is one
// stream, which is not moved or retried, and whose errors are plain gRPC errors.
// [Client.KeepPod] and [Client.KeepNode] send renewals and heartbeats.
// [Client.Hold] is for whoever runs a pod's work, and [Client.FollowEndpoints] for
// whoever sends it requests.
package client

import (
	"time"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/internal/certs"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Client calls a cluster. It is safe for concurrent use, and one is enough for
// a process.
type Client struct {
	v1.SchedulerServiceClient
	v1.ClusterServiceClient

	members *members
}

// An Option configures [New].
type Option func(*options)

type options struct {
	connectTimeout time.Duration
	oneConnection  bool
	dial           []grpc.DialOption
	files          *certs.Files
	tls            *certs.Source // opened from files
}

// WithConnectTimeout makes a call give up once it has had no connection to any
// member for d. It does not limit the wait for a leader. Without it, or if d is
// not positive, a call waits for a connection until its context ends.
func WithConnectTimeout(d time.Duration) Option {
	return func(o *options) { o.connectTimeout = d }
}

// WithDialOptions adds options to every connection. They come after the client's
// own, so transport credentials given here replace those.
// Interceptors see each attempt of a call, and the client's own health checks
// and Status calls.
func WithDialOptions(opts ...grpc.DialOption) Option {
	return func(o *options) { o.dial = append(o.dial, opts...) }
}

// New returns a client of the cluster that has members at the given addresses, each
// HOST:PORT. It reads any TLS files, and the first call connects. That call waits
// up to 2 s for the list of members. With one given address, Status always goes
// there, whichever cluster that is in.
func New(servers []string, opts ...Option) (*Client, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	if err := o.openTLS(); err != nil {
		return nil, err
	}
	members, err := newMembers(servers, o)
	if err != nil {
		return nil, err
	}
	conn := failover{members}
	return &Client{
		SchedulerServiceClient: v1.NewSchedulerServiceClient(conn),
		ClusterServiceClient:   v1.NewClusterServiceClient(conn),
		members:                members,
	}, nil
}

// Close closes the connections. Calls in progress and later calls fail with the
// code Canceled. Closing again does nothing.
func (c *Client) Close() error {
	c.members.close()
	return nil
}
