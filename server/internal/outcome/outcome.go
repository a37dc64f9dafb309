// Package outcome has the errors that say what became of a call.
//
// A caller must be able to tell a write that certainly had no effect from one that may
// have had. Within a member the first is ErrNotDone, and the only error after which a
// request may be run again. Callers see it as NO_LEADER, and the second as OUTCOME_UNKNOWN.
package outcome

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
)

// ErrNotDone means that an attempt had no effect and never will, so the request
// may be tried again. It becomes NO_LEADER if the member gives up on that.
var ErrNotDone = errors.New("not done")

// RetryPause keeps an ErrNotDone that repeats, as during a handover, from spinning.
const RetryPause = 10 * time.Millisecond

// NoLeader says that the request was not run, and that another member may run it.
func NoLeader(member, situation string) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_NO_LEADER, "member %s %s; the request was not run", member, situation)
}

// NewlyDenied is the answer on a connection that was made before its certificate was known to be
// denied. It is not final, since the caller's files may by now hold another for the next connection.
func NewlyDenied(member, certificate string) error {
	return NoLeader(member, "has put the certificate "+certificate+" on the deny list, and this connection is about to be closed")
}

// Unknown is the answer to a write that may have happened.
func Unknown(cause string) *apierror.Error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN,
		"the write was not confirmed and may or may not have happened (%s); retry with the same request id", cause)
}

// Unconfirmed is Unknown for a change to the cluster, which has no request id.
func Unconfirmed(cause string) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN, "the change was not confirmed and may or may not have happened (%s)", cause)
}

// CallerGone is the answer when ctx ends while a request may be running.
func CallerGone(ctx context.Context, writes bool) error {
	plain := status.FromContextError(ctx.Err())
	if !writes {
		return plain.Err()
	}
	err := Unknown(ctx.Err().Error())
	err.Code = plain.Code()
	return err
}

// Internal is the answer when the member itself is at fault.
func Internal(cause error) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_INTERNAL, "a fault in the server: %v; its log has the details", cause)
}

// Refused is the answer to a request that does not fit the cluster's membership.
func Refused(format string, args ...any) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_MEMBERSHIP, format, args...)
}

// Unfit sends the caller to another member, because of a fault in this one.
func Unfit(member string, fault error) error {
	return NoLeader(member, "serves nothing at present, since "+fault.Error())
}

// Unreadable is the answer when the member's state could not be read.
func Unreadable(member string, cause error) error {
	if _, untrusted := errors.AsType[*raftfsm.Fault](cause); untrusted {
		return Unfit(member, cause)
	}
	return Internal(cause)
}
