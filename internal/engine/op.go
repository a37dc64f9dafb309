// Package engine turns a request and a state into facts and a response.
//
// A Preparer validates and compiles a request without a state, so callers can do that in
// parallel. A Batch then runs prepared requests in order inside one transaction, and proposes
// its facts for Raft to carry. A LeaderState is what one leader remembers
// between batches. Like package placement, the engine does no I/O, reads no clock and
// starts no goroutine, and the caller holds the state's lock.
//
// The work is done by the packages below, which only the engine imports. Each may import
// those that are listed before it:
//
//	meter      how much work anything may do
//	view       stored objects as messages and warnings
//	request    checking and compiling requests
//	retry      remembered answers
//	lease      deadlines
//	disrupt    the gate through which a placed pod leaves its node or changes, and its budgets
//	search     gangs, victims, drains and better nodes
//	reconcile  the controllers, which do whatever follows from a change
//	query      the reads
//	write      the writes
//	plan       audit, rebalance, simulate and diff, on a copy of the state
package engine

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/plan"
	"github.com/schedd-project/schedd/internal/engine/query"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/write"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/podwire"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Limits on one request. It must fit one log entry, and others wait while it runs.
const (
	MaxObjects      = meter.MaxObjects
	MaxRequestBytes = request.MaxBytes
	MaxExplainPods  = query.MaxExplainPods

	maxRequestIDBytes = 128
)

// An Op is a valid, compiled request. It never changes, so it can be run again
// if its batch is lost.
type Op struct {
	// One of these three is set.
	query query.Op
	write write.Op
	plan  plan.Op

	request       proto.Message
	audience      explain.Audience
	bytes         int
	stale, dryRun bool
	turns         meter.Turns
}

func (o *Op) reads() bool { return o.query.Run != nil || o.plan != nil }

// Writes reports whether running the op a second time could do harm.
func (o *Op) Writes() bool {
	return o.write.Run != nil && !o.dryRun && !o.write.Renewal && !o.write.Repeatable
}

// Renewal reports whether the op is a Renew or a Heartbeat, whose answer can wait.
func (o *Op) Renewal() bool { return o.write.Renewal }

// CopiesState reports whether Complete builds a copy of the whole state for the op.
func (o *Op) CopiesState() bool { return o.plan != nil }

// Bytes returns the encoded size of the request.
func (o *Op) Bytes() int { return o.bytes }

// Stale reports whether the caller accepts an answer from any member's state.
func (o *Op) Stale() bool { return o.stale }

// For returns the op of a caller who may read only the pods of some namespaces. Its
// answer names no other pod, nor the rules of one.
func (o *Op) For(audience explain.Audience) *Op {
	addressed := *o
	addressed.audience = audience
	return &addressed
}

// A Preparer turns requests into ops, and remembers the pod specs that it has
// compiled lately. The zero value is ready, and it is safe for concurrent use.
type Preparer struct{ specs request.SpecCache }

// Specs returns the cache with which to decode requests and encode responses, so that a
// spec which the Preparer knows costs neither.
func (p *Preparer) Specs() *podwire.Cache { return &p.specs.Wire }

// Prepare is Preparer.Prepare for a single request.
func Prepare(message proto.Message) (*Op, error) { return new(Preparer).Prepare(message) }

// Prepare validates and compiles any unary request but Status. It does
// not change the request, but keeps parts of it. Errors are *apierror.Error.
func (p *Preparer) Prepare(message proto.Message) (*Op, error) {
	op := &Op{request: message, bytes: proto.Size(p.specs.Wire.Pack(message))}
	if err := request.CheckSize(message, op.bytes); err != nil {
		return nil, err
	}
	c := &request.Compiler{Cache: &p.specs}
	var known bool
	if op.write, known = write.Prepare(c, message); !known {
		op.query, known = query.Prepare(c, message)
	}
	if !known {
		op.plan, known = plan.Prepare(c, message)
	}
	if !known {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED,
			"%s is no request of the scheduler", message.ProtoReflect().Descriptor().Name())
	}
	if r, ok := message.(interface{ GetStale() bool }); ok {
		op.stale = r.GetStale()
	}
	if r, ok := message.(interface{ GetDryRun() bool }); ok {
		op.dryRun = r.GetDryRun()
	}
	if r, ok := message.(interface{ GetRequestId() string }); ok && !op.dryRun {
		if op.write.ID = r.GetRequestId(); len(op.write.ID) > maxRequestIDBytes {
			c.Field("requestId").Fail("has %d bytes; the most is %d", len(op.write.ID), maxRequestIDBytes)
		}
	}
	op.write.Fingerprint, op.turns.Quick = c.Fingerprint(message), isQuick(op)
	if err := c.Err(); err != nil {
		return nil, err
	}
	return op, nil
}

// A snapshot stands in for the response of a plan until Complete.
type snapshot struct {
	proto.Message
	state *placement.Frozen
}

// Read answers an op that does not write, from the state as it is. The error may be an *Unfinished.
func Read(s *placement.State, o *Op) (proto.Message, error) { return o.read(s, nil) }

func (o *Op) read(s *placement.State, m *reconcile.Memory) (response proto.Message, err error) {
	switch {
	case o.plan != nil:
		return snapshot{state: s.Freeze()}, nil
	case o.query.Run != nil:
		stopped := o.takeTurn(s.Work, func() { response, err = o.query.Run(explain.Explainer{State: s, Audience: o.audience}, m) })
		return orNone(response, cmp.Or(stopped, err))
	default:
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_INTERNAL, "only the leader can run this request")
	}
}

// Complete turns what Run or Read returned into the response. It needs no lock,
// and may take seconds. If ctx ends first, it returns ctx's error.
func (o *Op) Complete(ctx context.Context, response proto.Message) (proto.Message, error) {
	if taken, ok := response.(snapshot); ok {
		return orNone(o.plan(ctx, explain.Explainer{State: taken.state.Thaw(), Audience: o.audience}))
	}
	return response, nil
}

// orNone drops a response that comes with an error. It may be half made, or a nil pointer.
func orNone(response proto.Message, err error) (proto.Message, error) {
	if err != nil {
		return nil, err
	}
	return response, nil
}
