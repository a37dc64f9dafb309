package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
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
	request := newRequest(args.(proto.Message))
	c := call{
		request: request,
		members: f.members,
		exchange: func(ctx context.Context, l *link, own []grpc.CallOption) error {
			return l.Invoke(ctx, method, request.message, reply, append(own, opts...)...)
		},
		patience: f.members.patienceFor(ctx),
	}
	return c.run(ctx)
}

// NewStream opens a stream on the best connected member.
func (f failover) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	for pause := pause(0); !expired(ctx); pause.take(ctx) {
		l, err := f.members.pick(ctx, toLeader, nil)
		if err != nil {
			return nil, new(call).giveUp(ctx, err)
		}
		if l != nil && !expired(ctx) {
			release := sync.OnceFunc(l.hold())
			stream, err := l.NewStream(ctx, desc, method, append(slices.Clip(opts), grpc.OnFinish(func(error) { release() }))...)
			if err != nil {
				release()
			}
			if !errors.Is(err, errUnverified) {
				return stream, err
			}
		}
	}
	return nil, new(call).giveUp(ctx, nil)
}

// A call is one request, and what its attempts have shown so far.
type call struct {
	request
	members *members
	// exchange sends the request once, and takes the answer.
	exchange func(context.Context, *link, []grpc.CallOption) error
	patience time.Duration

	deferral *Error // the last NO_LEADER or OVERLOADED, if no loss came after it
	loss     *Error // from the last attempt that may have had an effect
}

// run tries each connected member in turn, and pauses between rounds.
func (c *call) run(ctx context.Context) error {
	var tried []*link
	var pause pause
	lastChance := lastChance(ctx)
	for !expired(ctx) {
		if c.writes && c.loss == nil && c.deferral != nil && !lastChance.IsZero() && time.Now().After(lastChance) {
			<-ctx.Done()
			break
		}
		l, err := c.members.pick(ctx, c.route, tried)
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
		pause.take(ctx)
		tried = nil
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
		// The refusal is of this attempt alone. The lost one may have committed, if
		// this one never reached the table of request ids, or may still be on its
		// way to a state that accepts it.
		if c.writes && c.loss != nil {
			return c.unknown(codes.Unavailable, c.loss.Message+"; a retry was refused, which does not settle that attempt: "+e.Message)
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
		c.loss, c.deferral = e, nil
	case abandoned:
		c.loss, c.deferral = e, nil
		c.patience = min(2*c.patience, lastPatience)
	}
	if c.unrepeatable && c.loss != nil {
		return c.unknown(c.loss.Code, c.loss.Message)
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
	case errors.Is(cause, ErrMixedClusters):
		f.code = codes.FailedPrecondition
	case expired(ctx):
		// The deadline can pass a moment before the context says so.
		if ended = ctx.Err(); ended == nil {
			ended = context.DeadlineExceeded
		}
		f.code, f.matches = status.FromContextError(ended).Code(), []error{ended}
	}

	switch {
	case c.writes && c.loss != nil:
		return c.unknown(f.code, c.loss.Message+c.whyUnsettled(cause), f.matches...)
	case cause != nil:
		f.message, f.matches = cause.Error(), append(f.matches, cause)
	case c.deferral != nil:
		return &Error{Code: f.code, Reason: c.deferral.Reason, Message: fmt.Sprintf("%v: %s", ended, c.deferral.Message), cause: ended}
	case c.loss != nil:
		f.message = c.loss.Message
	default:
		f.message = fmt.Sprint(ended)
	}
	return f
}

// whyUnsettled says why retries did not settle a lost write. It does not quote members,
// whose "the request was not run" is true of the retry alone.
func (c *call) whyUnsettled(cause error) string {
	switch {
	case cause != nil:
		return "; now " + cause.Error()
	case c.deferral == nil:
		return ""
	case c.deferral.Reason == v1.ErrorReason_ERROR_REASON_OVERLOADED:
		return "; retries found the leader overloaded"
	default:
		return "; retries found no leader"
	}
}

func (c *call) unknown(code codes.Code, why string, matches ...error) error {
	message := ErrOutcomeUnknown.Error()
	if c.id != "" {
		message += fmt.Sprintf(" (request id %q)", c.id)
	}
	return &failure{
		code:      code,
		message:   message + ": " + why,
		requestID: c.id,
		matches:   append(matches, ErrOutcomeUnknown),
	}
}
