package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// The pause between rounds of attempts doubles from the first to the last.
	firstPause = 10 * time.Millisecond
	lastPause  = 500 * time.Millisecond

	// How long a member may take to answer a probe. It doubles with each attempt
	// that is abandoned, so that a call gets through on a very slow network.
	firstPatience = 2 * time.Second
	lastPatience  = 30 * time.Second
)

// failover is the connection under the generated clients: a whole cluster.
type failover struct {
	members *members
}

var _ grpc.ClientConnInterface = failover{}

// Invoke makes a unary call, in as many attempts as it takes.
func (f failover) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	c := call{
		request:  newRequest(args.(proto.Message)),
		members:  f.members,
		method:   method,
		reply:    reply.(proto.Message),
		opts:     opts,
		patience: firstPatience,
	}
	return c.run(ctx)
}

// NewStream opens a stream on the best connected member.
func (f failover) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	l, err := f.members.pick(ctx, false, nil)
	if err != nil {
		return nil, new(call).giveUp(ctx, err)
	}
	return l.NewStream(ctx, desc, method, opts...)
}

// A call is one request, and what its attempts have shown so far.
type call struct {
	request
	members  *members
	method   string
	reply    proto.Message
	opts     []grpc.CallOption
	patience time.Duration

	deferral  *Error // the last NO_LEADER or OVERLOADED
	loss      *Error // from the last attempt that may have had an effect
	straggler bool   // an attempt may still be on its way to the leader
}

// run tries each connected member in turn, and pauses between rounds.
func (c *call) run(ctx context.Context) error {
	var tried []*link
	pause := firstPause
	lastChance := lastChance(ctx)
	for !expired(ctx) {
		if c.writes && c.deferral != nil && !lastChance.IsZero() && time.Now().After(lastChance) {
			<-ctx.Done()
			break
		}
		l, err := c.members.pick(ctx, c.local, tried)
		if err != nil {
			return c.giveUp(ctx, err)
		}
		if l != nil {
			v, e := c.attempt(ctx, l)
			if v == served {
				return nil
			}
			if err := c.record(v, e); err != nil {
				return err
			}
			// Every member leads to the same full queue, so that ends the round.
			if e.Reason != v1.ErrorReason_ERROR_REASON_OVERLOADED {
				tried = append(tried, l)
				continue
			}
		}
		sleep(ctx, pause/2+rand.N(pause/2))
		pause, tried = min(2*pause, lastPause), nil
	}
	return c.giveUp(ctx, nil)
}

// lastChance returns when to stop repeating a write that members turn away, or
// zero for never. The deadline would cut a later attempt off, and so turn a clear
// refusal into an unknown outcome.
func lastChance(ctx context.Context) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	return deadline.Add(-min(time.Until(deadline)/10, 250*time.Millisecond))
}

// record notes a failed attempt, and returns the call's error if it is the last.
func (c *call) record(v verdict, e *Error) error {
	switch v {
	case refused:
		// Had an earlier attempt committed, the request id would have brought its
		// answer instead. But a hung member may wake and deliver its copy later,
		// to a state that accepts it.
		if c.writes && c.straggler {
			return c.unknown(e.Code, "a member that stopped responding may yet run it, though a retry was refused: "+e.Message)
		}
		return e
	case faulted:
		if c.writes {
			return c.unknown(e.Code, e.Message)
		}
		return e
	case deferred:
		c.deferral = e
	case lost:
		c.loss = e
	case abandoned:
		c.loss, c.straggler = e, true
		c.patience = min(2*c.patience, lastPatience)
	}
	return nil
}

// giveUp returns the error of a call that ran out of time or, if cause is set,
// of connections.
func (c *call) giveUp(ctx context.Context, cause error) error {
	f := &failure{code: codes.Unavailable}
	var ended error
	switch {
	case errors.Is(cause, errClosed):
		f.code = codes.Canceled
	case expired(ctx):
		// The deadline can pass a moment before the context says so.
		if ended = ctx.Err(); ended == nil {
			ended = context.DeadlineExceeded
		}
		f.code, f.matches = status.FromContextError(ended).Code(), []error{ended}
	}

	switch {
	case cause != nil:
		f.message = cause.Error()
	case c.deferral != nil:
		f.message = fmt.Sprintf("%v: %s", ended, c.deferral.Message)
	case c.loss != nil:
		f.message = c.loss.Message
	default:
		f.message = fmt.Sprint(ended)
	}

	switch {
	case c.writes && c.loss != nil:
		return c.unknown(f.code, f.message, f.matches...)
	case cause != nil:
		f.matches = append(f.matches, cause)
	case c.deferral != nil:
		return &Error{Code: f.code, Reason: c.deferral.Reason, Message: f.message, cause: ended}
	}
	return f
}

func (c *call) unknown(code codes.Code, why string, matches ...error) error {
	return &failure{
		code:      code,
		message:   fmt.Sprintf("%v (request id %q): %s", ErrOutcomeUnknown, c.id, why),
		requestID: c.id,
		matches:   append(matches, ErrOutcomeUnknown),
	}
}

// expired reports whether ctx has ended or is past its deadline.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
