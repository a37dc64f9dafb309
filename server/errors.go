package server

import (
	"context"
	"errors"

	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// errNotDone means that an attempt had no effect and never will, so the request
// may be tried again. It becomes NO_LEADER if the member gives up on that.
var errNotDone = errors.New("not done")

var errOverloaded = apierror.New(v1.ErrorReason_ERROR_REASON_OVERLOADED,
	"the leader has too many requests queued and did not run this one; retry after a pause")

func noLeader(member, situation string) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_NO_LEADER, "member %s %s; the request was not run", member, situation)
}

func outcomeUnknown(cause string) *apierror.Error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN,
		"the write was not confirmed and may or may not have happened (%s); retry with the same request id", cause)
}

// callerGone is the answer when ctx ends while a request may be running.
func callerGone(ctx context.Context, writes bool) error {
	plain := status.FromContextError(ctx.Err())
	if !writes {
		return plain.Err()
	}
	err := outcomeUnknown(ctx.Err().Error())
	err.Code = plain.Code()
	return err
}

func internalError(cause error) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_INTERNAL, "a fault in the server: %v; its log has the details", cause)
}
