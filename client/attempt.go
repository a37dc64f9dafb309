package client

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// leaderTrailer holds the leader's address in a response that was forwarded.
const leaderTrailer = "schedd-leader"

// A verdict is what an attempt means for its call.
type verdict int

const (
	served    verdict = iota // it succeeded
	refused                  // no effect, and a retry would get the same
	faulted                  // may have had an effect, and a retry would not help
	unsent                   // never left this process
	deferred                 // no effect: there is no leader, or it is overloaded
	lost                     // may have had an effect, or may yet; a retry can find out
	abandoned                // the same, because the client cut it off
)

// attempt sends the request once. The error is nil if it was served.
func (c *call) attempt(ctx context.Context, l *link) (verdict, *Error) {
	var (
		remote          peer.Peer // stays unset unless a stream was opened
		header, trailer metadata.MD
	)
	opts := []grpc.CallOption{grpc.Peer(&remote), grpc.Header(&header), grpc.Trailer(&trailer)}
	defer l.hold()()
	stop := c.watch(ctx, l)
	err := c.exchange(ctx, l, opts)
	stop()

	retried := c.deferral != nil || c.loss != nil
	var leader string
	if named := trailer.Get(leaderTrailer); len(named) > 0 {
		leader = named[0]
	} else if err == nil && c.route == toLeader {
		leader = l.address
	}
	if err == nil {
		l.answers.Add(1)
		c.members.served(l, leader, retried)
		return served, nil
	}

	e, fromSchedd := decode(err)
	if e.Code == codes.DeadlineExceeded && c.route == toLeader {
		c.members.timedOut(l)
	}
	switch {
	case fromSchedd:
		l.answers.Add(1)
		v := judgeReason(e.Reason)
		if v == refused && leader != "" {
			c.members.served(l, leader, retried)
		}
		if v == lost {
			// The call's own error will say what the member's does, once.
			e.Message = l.address + " could not confirm it"
		}
		return v, e
	case remote.Addr == nil && interrupted(e.Code):
		return unsent, e
	case remote.Addr == nil:
		return refused, e
	case l.dropped.Load():
		e.Message = "gave up waiting for " + l.address
		return abandoned, e
	case interrupted(e.Code):
		e.Message = l.address + " did not answer: " + e.Message
		return lost, e
	}
	return judgeForeign(e, c.message, header != nil), e
}

// watch checks that the member is alive until stop is called. Most attempts end
// before the first check, and so never cost a goroutine.
func (c *call) watch(ctx context.Context, l *link) (stop func()) {
	members, patience, atStart := c.members, c.patience, l.answers.Load()
	watching, cancel := context.WithCancel(context.Background())
	first, later := probeInterval, probeInterval
	if members.assigned != nil {
		// While the leader is slow, thousands of such clients are waiting.
		first, later = patience/2, patience
	}
	timer := time.AfterFunc(first, func() {
		for since := atStart; ; {
			members.replaceIfHung(l, since, patience)
			if since = l.answers.Load(); !wait.Sleep(watching, later) {
				return
			}
		}
	})
	return func() {
		cancel()
		if timer.Stop() && expired(ctx) {
			// Too late for this call, but it spares the next ones.
			go members.replaceIfHung(l, atStart, patience)
		}
	}
}

// interrupted reports whether gRPC gives this code to a call that lost its
// connection or its context.
func interrupted(code codes.Code) bool {
	return code == codes.Unavailable || code == codes.Canceled || code == codes.DeadlineExceeded
}

func judgeReason(reason v1.ErrorReason) verdict {
	switch reason {
	case v1.ErrorReason_ERROR_REASON_NO_LEADER, v1.ErrorReason_ERROR_REASON_OVERLOADED:
		return deferred
	case v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN:
		return lost
	case v1.ErrorReason_ERROR_REASON_INTERNAL:
		return faulted
	default:
		return refused
	}
}

// judgeForeign judges an error from gRPC itself or from a proxy, and gives it a
// reason where one fits. It is a refusal only if it precedes any handler.
func judgeForeign(e *Error, request proto.Message, responseBegan bool) verdict {
	switch e.Code {
	case codes.Unimplemented:
		e.Reason = v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED
		return refused
	case codes.Unauthenticated, codes.PermissionDenied:
		return refused
	case codes.ResourceExhausted:
		// gRPC words it the same for an oversized response, which follows the write.
		if !responseBegan && strings.Contains(e.Message, "larger than max") {
			e.Code, e.Reason = codes.InvalidArgument, v1.ErrorReason_ERROR_REASON_TOO_LARGE
			e.Message = "the request is too large; split it (" + e.Message + ")"
			return refused
		}
	case codes.Internal:
		// gRPC opens the stream before it finds that a string is not UTF-8.
		if _, err := proto.Marshal(request); err != nil {
			e.Code, e.Reason = codes.InvalidArgument, v1.ErrorReason_ERROR_REASON_INVALID
			e.Message = "the request cannot be encoded: " + err.Error()
			return refused
		}
	}
	return faulted
}
