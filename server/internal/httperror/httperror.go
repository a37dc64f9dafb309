// Package httperror is the one place where a failure becomes an HTTP status and a body of JSON.
package httperror

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Error is a failure as HTTP callers see it.
type Error struct {
	Status int `json:"-"`
	// Reason is an ErrorReason without its prefix. A failure that has none, such as a
	// read that ran out of time, gives the name of its gRPC code.
	Reason  string  `json:"reason"`
	Message string  `json:"message"`
	Fields  []Field `json:"fields,omitempty"`
	// Resync tells a watcher that what it has been sent may be wrong.
	Resync bool `json:"resync,omitempty"`

	cause error
}

// A Field is one of a request that is at fault.
type Field struct {
	Field       string `json:"field"`
	Description string `json:"description"`
}

var byCode = map[codes.Code]int{
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.AlreadyExists:      http.StatusConflict,
	codes.FailedPrecondition: http.StatusConflict,
	codes.ResourceExhausted:  http.StatusTooManyRequests,
	codes.Unimplemented:      http.StatusNotImplemented,
	codes.Unavailable:        http.StatusServiceUnavailable,
	codes.Canceled:           http.StatusServiceUnavailable,
	codes.DeadlineExceeded:   http.StatusGatewayTimeout,
}

// byReason has the reasons for which HTTP has a better status than that of their code.
var byReason = map[v1.ErrorReason]int{
	v1.ErrorReason_ERROR_REASON_TOO_LARGE: http.StatusRequestEntityTooLarge,
	// Clients and proxies take 503 to mean that nothing was done.
	v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN: http.StatusGatewayTimeout,
}

// From returns what a caller is told of any failure.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	failure, _ := apierror.Decode(err)
	e := &Error{
		Status: cmp.Or(byReason[failure.Reason], byCode[failure.Code], http.StatusInternalServerError),
		Reason: apierror.Info(failure.Reason).Reason, Message: failure.Message, cause: err,
	}
	if failure.Reason == v1.ErrorReason_ERROR_REASON_UNSPECIFIED {
		e.Reason = code.Code(failure.Code).String()
	}
	for _, v := range failure.Violations {
		e.Fields = append(e.Fields, Field(v))
	}
	return e
}

// New returns a failure that only HTTP has, with the status that HTTP has for it.
func New(httpStatus int, reason v1.ErrorReason, format string, args ...any) *Error {
	e := From(apierror.New(reason, format, args...))
	e.Status = httpStatus
	return e
}

func (e *Error) Error() string { return e.Message }

// GRPCStatus gives the error a code, by which calls are counted.
func (e *Error) GRPCStatus() *status.Status { return status.Convert(e.cause) }

// Line returns the body of an answer, which is also the last line of a stream that fails.
func (e *Error) Line() []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // messages quote selectors, and people read them as they come
	_ = encoder.Encode(struct {  // strings cannot fail to encode
		Error *Error `json:"error"`
	}{e})
	return line.Bytes()
}

// WriteLast writes a whole answer to a connection that no HTTP server has, and that will be closed.
func (e *Error) WriteLast(conn io.Writer) error {
	body := e.Line()
	response := http.Response{
		StatusCode: e.Status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header:        http.Header{"Content-Type": {"application/json"}, "X-Content-Type-Options": {"nosniff"}},
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
	return response.Write(conn)
}
