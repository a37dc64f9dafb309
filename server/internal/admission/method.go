package admission

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/outcome"
)

// The headers that a member adds to its calls to another.
const (
	// ForwardedHeader marks a call from a member, and has its cluster id.
	ForwardedHeader = "schedd-forwarded"
	// CallerHeader has the identity of the caller for whom a member forwards a call, and as a
	// second value the id of its certificate.
	CallerHeader = "schedd-caller"
	// FromHeader has that caller's address, for the log. It is binary because the zone of an
	// IPv6 address may have characters that would fail the call in a text header.
	FromHeader = "schedd-from-bin"
)

// An Origin is what a transport knows of a call before it reads the request.
type Origin struct {
	Conn *Conn
	// Forwarded, Caller and From are the values of those headers.
	Forwarded, Caller, From []string
}

// caller returns on whose behalf a call is made, and whether that is a member's
// word. Without TLS there is no caller.
func (o Origin) caller() (caller *access.Identity, vouched bool, err error) {
	peer := o.Conn.peer
	if peer != nil && !peer.IsMember() && len(o.Caller)+len(o.Forwarded) > 0 {
		return peer, false, apierror.New(v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED,
			"%v may not send the headers %s and %s, which are for members", peer, CallerHeader, ForwardedHeader)
	}
	if peer == nil || len(o.Caller) == 0 {
		return peer, false, nil
	}
	id, err := access.Parse(o.Caller[0])
	if err != nil {
		return peer, false, apierror.New(v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED, "the forwarded caller is not understood: %v", err)
	}
	if len(o.Caller) > 1 { // a member of the first feature level sends none
		id.Certificate.ID = o.Caller[1]
	}
	return &id, true, nil
}

// A Method admits those of its calls that are allowed and affordable, and counts all.
// A handler that panics costs only its own call.
type Method struct {
	controller *Controller
	name       string
	byCode     *prometheus.CounterVec
	ok         prometheus.Counter // spares a call that succeeds from looking up its labels
	seconds    func() prometheus.Observer
}

// Unary runs a call that has one request and one answer.
func (m *Method) Unary(ctx context.Context, from Origin, handle func(*Call) (proto.Message, error)) (_ proto.Message, err error) {
	defer func(start time.Time) { m.seconds().Observe(time.Since(start).Seconds()) }(time.Now())
	defer m.finish(&err)
	c, err := m.admit(ctx, from)
	if err != nil {
		return nil, err
	}
	defer c.end()
	response, err := handle(c)
	if err != nil {
		return nil, c.checkFailure(err)
	}
	c.releaseRequest()
	if err := c.checkAnswer(response, changesNothing(c.request)); err != nil {
		return nil, err
	}
	return response, nil
}

// changesNothing reports whether a request is a read or a dry run, which can be
// large and can still be refused once it has run.
func changesNothing(request proto.Message) bool {
	_, read := request.(interface{ GetStale() bool })
	dry, ok := request.(interface{ GetDryRun() bool })
	return read || ok && dry.GetDryRun()
}

// Stream runs a call that has many requests, or else many answers. It also ends the call
// at EndStreams.
func (m *Method) Stream(ctx context.Context, from Origin, manyRequests bool, handle func(*Call) error) (err error) {
	defer m.finish(&err)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.controller.streaming, cancel)()
	c, err := m.admit(ctx, from)
	if err != nil {
		return err
	}
	defer c.end()
	if c.manyRequests = manyRequests; manyRequests {
		c.conn.expect()
		defer c.conn.stopExpecting()
	}
	if err = handle(c); err != nil && m.controller.streaming.Err() != nil {
		if failure, _ := apierror.Decode(err); failure.Reason != v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN {
			return outcome.NoLeader(m.controller.Member, "is stopping")
		}
	}
	return err
}

func (m *Method) admit(ctx context.Context, from Origin) (*Call, error) {
	c := &Call{Context: ctx, Method: m.name, controller: m.controller, conn: from.Conn, forwarded: len(from.Forwarded) > 0, forwardedFrom: from.From}
	if err := c.identify(from); err != nil {
		return nil, err
	}
	// A member of another cluster has called an address that has changed hands.
	if c.forwarded && from.Forwarded[0] != m.controller.Cluster {
		return nil, outcome.NoLeader(m.controller.Member, "belongs to another cluster")
	}
	if err := c.conn.account.check(BufferedBytes); err != nil {
		return nil, err
	}
	return c, c.conn.account.take(OpenCalls, 1)
}

// finish must be deferred, as it recovers from a panic.
func (m *Method) finish(err *error) {
	if p := recover(); p != nil {
		m.controller.Log.Error("panic in a handler", "method", m.name, "panic", p, "stack", string(debug.Stack()))
		*err = outcome.Internal(fmt.Errorf("panic: %v", p))
	}
	if *err == nil {
		m.ok.Inc()
	} else {
		m.byCode.WithLabelValues(status.Code(*err).String()).Inc()
	}
}
