package client

import (
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var (
	// ErrOutcomeUnknown matches the error of a write that may or may not have
	// happened: some attempt may have reached a leader, and no answer settled it.
	ErrOutcomeUnknown = errors.New("the write may or may not have happened")

	// ErrUnreachable matches the error of a call that had no effect and ended
	// because no member could be connected to.
	ErrUnreachable = errors.New("no member is reachable")

	errClosed = errors.New("the client is closed")
)

// outage reports whether err means that no member of the client's cluster is connected.
func outage(err error) bool {
	return errors.Is(err, ErrUnreachable) || errors.Is(err, ErrMixedClusters)
}

// RequestID returns the request id of the write whose outcome err reports as
// unknown, and "" for any other error. Sending the same request with this id
// returns the first answer if the write happened, and runs it if not.
func RequestID(err error) string {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.requestID
	}
	return ""
}

// An Error is a refusal: the call had no effect. That says nothing of an earlier
// call with the same request id.
//
// The client retries NO_LEADER and OVERLOADED, so it returns those reasons only
// once the context has ended, and with the context's code.
type Error struct {
	// Code is the gRPC status code.
	Code codes.Code
	// Reason is what programs branch on. It is unspecified if the refusal did
	// not come from schedd, or has a reason that this version does not know.
	Reason v1.ErrorReason
	// Message is for people.
	Message string
	// Violations lists the fields at fault, if any.
	Violations []Violation

	cause error
}

// A Violation is one bad field of a request.
type Violation struct {
	// Field is a path in JSON names, such as pods[2].spec.limits[0].max.
	Field string
	// Description says what is wrong with it.
	Description string

	_ struct{} // literals must name their fields, so that more can be added
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Unwrap returns the context's error if the context ended the call.
func (e *Error) Unwrap() error { return e.cause }

// GRPCStatus returns the refusal as a status, with its reason and violations.
func (e *Error) GRPCStatus() *status.Status {
	var details []protoadapt.MessageV1
	if e.Reason != v1.ErrorReason_ERROR_REASON_UNSPECIFIED {
		details = append(details, apierror.Info(e.Reason))
	}
	if len(e.Violations) > 0 {
		bad := &errdetails.BadRequest{}
		for _, v := range e.Violations {
			bad.FieldViolations = append(bad.FieldViolations,
				&errdetails.BadRequest_FieldViolation{Field: v.Field, Description: v.Description})
		}
		details = append(details, bad)
	}
	plain := status.New(e.Code, e.Message)
	if detailed, err := plain.WithDetails(details...); err == nil {
		return detailed
	}
	return plain
}

// decode reads a gRPC error, and reports whether schedd itself wrote it.
func decode(err error) (_ *Error, fromSchedd bool) {
	read, fromSchedd := apierror.Decode(err)
	e := &Error{Code: read.Code, Reason: read.Reason, Message: read.Message}
	for _, v := range read.Violations {
		e.Violations = append(e.Violations, Violation{Field: v.Field, Description: v.Description})
	}
	return e, fromSchedd
}

// A failure is any error but a refusal. It never wraps an *Error, which would
// claim that the call had no effect.
type failure struct {
	code      codes.Code
	message   string
	requestID string  // set if the outcome is unknown
	matches   []error // for errors.Is
}

func (f *failure) Error() string              { return f.message }
func (f *failure) Unwrap() []error            { return f.matches }
func (f *failure) GRPCStatus() *status.Status { return status.New(f.code, f.message) }
