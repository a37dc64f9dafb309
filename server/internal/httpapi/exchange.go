package httpapi

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/httperror"
	"github.com/schedd-project/schedd/server/internal/outcome"
)

const (
	// stallTimeout is how long a caller may send nothing of its request, or leave a piece of its
	// answer unread. HTTP/1.1 has no ping by which to tell a slow caller from a lost one.
	stallTimeout = time.Minute
	pieceBytes   = 64 << 10
)

// An exchange is one HTTP request and its response.
type exchange struct {
	conn    *admission.Conn
	body    *body
	w       http.ResponseWriter
	control *http.ResponseController
}

func newExchange(w http.ResponseWriter, r *http.Request, conn *admission.Conn) *exchange {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	return &exchange{conn: conn, body: newBody(r, conn), w: w, control: http.NewResponseController(w)}
}

// encode returns a message as one line, between a prefix and a suffix.
func encode(prefix string, message proto.Message, suffix string) ([]byte, error) {
	text, err := protojson.Marshal(message)
	line := bytes.NewBufferString(prefix)
	if err == nil {
		line.Grow(len(text) + len(suffix) + 1)
		err = json.Compact(line, text) // protojson varies its spacing from build to build
	}
	if err != nil {
		return nil, outcome.Internal(err)
	}
	line.WriteString(suffix + "\n")
	return line.Bytes(), nil
}

// answer sends the only answer of a call.
func (x *exchange) answer(response proto.Message) error {
	line, err := encode("", response, "")
	if err == nil {
		x.respond(http.StatusOK, line)
	}
	return err
}

// fail sends an error in place of any answer.
func (x *exchange) fail(err error) {
	failure := httperror.From(err)
	if failure.Status == http.StatusMethodNotAllowed {
		x.w.Header().Set("Allow", http.MethodPost)
	}
	if !x.body.finished {
		// Without this, the server would wait for the rest of the request before it answered.
		_ = x.control.EnableFullDuplex() // HTTP/1 has it
		x.w.Header().Set("Connection", "close")
		defer x.body.discard()
	}
	x.respond(failure.Status, failure.Line())
}

func (x *exchange) respond(httpStatus int, line []byte) {
	x.w.Header().Set("Content-Type", jsonType)
	x.w.Header().Set("Content-Length", strconv.Itoa(len(line)))
	x.w.WriteHeader(httpStatus)
	_ = x.write(line) // there is nobody left to tell
}

// write sends a line at once. It counts against the caller until the network has taken it.
func (x *exchange) write(line []byte) (err error) {
	x.conn.Queued(len(line))
	defer x.conn.Sent(len(line))
	for piece := range slices.Chunk(line, pieceBytes) {
		if err = x.conn.SetWriteDeadline(time.Now().Add(stallTimeout)); err == nil {
			_, err = x.w.Write(piece)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		err = x.control.Flush()
	}
	if err != nil {
		return status.Errorf(codes.Canceled, "the caller has left or stopped reading: %v", err)
	}
	return nil
}
