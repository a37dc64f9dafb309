package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/httperror"
	"github.com/schedd-project/schedd/server/internal/listener"
)

// A body has the requests of a call. It is read only within admission.Call.Receive, so that
// the bytes count against their caller as they arrive.
type body struct {
	source io.Reader
	length int64 // -1 if the caller did not say
	conn   *admission.Conn
	values *json.Decoder // splits a stream of requests

	call *admission.Call
	// allowed is how many more bytes the present request may have.
	allowed int64
	// finished says that the connection is fit for another call.
	finished bool
}

func newBody(r *http.Request, conn *admission.Conn) *body {
	b := &body{source: r.Body, length: r.ContentLength, conn: conn, finished: r.ContentLength == 0}
	b.values = json.NewDecoder(b)
	return b
}

func tooLarge() error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE, "the request has more than %d MiB of JSON; split it", admission.MaxReceiveBytes>>20)
}

// receive fills in a request from the text that read returns.
func (b *body) receive(call *admission.Call, request proto.Message, read func() ([]byte, error)) error {
	return call.Receive(request, func() error {
		b.call, b.allowed = call, admission.MaxReceiveBytes
		stopWatching := context.AfterFunc(call, func() { _ = b.conn.SetReadDeadline(time.Now()) })
		text, err := read()
		if !stopWatching() {
			b.finished = false // net/http takes the deadline for a broken connection
			// It also ends the call after a failed read, whose own error says more.
			if err == nil || errors.Is(err, io.EOF) || errors.Is(call.Err(), context.DeadlineExceeded) {
				err = status.FromContextError(call.Err()).Err()
			}
		}
		if err != nil {
			return err
		}
		return decode(text, request, call.Charge)
	})
}

// all returns the whole body.
func (b *body) all() ([]byte, error) {
	if b.length > admission.MaxReceiveBytes {
		return nil, tooLarge()
	}
	return io.ReadAll(b)
}

// next returns one JSON value of the body, or io.EOF after the last.
func (b *body) next() ([]byte, error) {
	var value json.RawMessage
	err := b.values.Decode(&value)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, apierror.New(invalid, "the body must have a JSON object on each line, and after byte %d it does not: %v", b.values.InputOffset(), err)
	}
	return value, err
}

// Read returns io.EOF, or an error that is fit for the caller.
func (b *body) Read(p []byte) (int, error) {
	if b.finished {
		return 0, io.EOF // a deadline would now end net/http's own read, and with it the call
	}
	_ = b.conn.SetReadDeadline(time.Now().Add(stallTimeout)) // it fails only if the read will
	if err := b.call.Err(); err != nil {                     // whose deadline that may have replaced
		return 0, status.FromContextError(err).Err()
	}
	n, err := b.source.Read(p)
	if b.allowed -= int64(n); b.allowed < 0 {
		return 0, tooLarge()
	}
	switch _, refused := errors.AsType[*apierror.Error](err); {
	case errors.Is(err, io.EOF):
		b.finished = true
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = httperror.New(http.StatusRequestTimeout, invalid, "no more of the request came for %v; check its Content-Length", stallTimeout)
	case err != nil && !refused:
		err = apierror.New(invalid, "the request was cut short: %v", err)
	}
	return n, err
}

// discard lets a caller that has been refused finish sending. Many read nothing until
// they have, and would see a broken connection in place of the answer.
func (b *body) discard() {
	_ = b.conn.SetReadDeadline(time.Now().Add(listener.HandshakeTimeout))
	_, _ = io.Copy(io.Discard, b.source)
}
