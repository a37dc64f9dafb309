package admission

import (
	"cmp"
	"context"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// MaxReceiveBytes is the most that a transport reads of one request. The margin lets the engine,
// which says more, refuse most that are too large.
const MaxReceiveBytes = engine.MaxRequestBytes + 4<<20

// Two bytes on the wire can decode to a whole struct, so a request is limited
// by its parts too: nested messages, and the items of lists and maps.
const (
	maxRequestParts = 1_000_000
	bytesPerPart    = 128
)

// A Call is one that has been admitted. It is the context of its handler, so that
// whatever serves or forwards it can find it with CallOf.
type Call struct {
	context.Context
	// Method is the full name, as in /schedd.v1.SchedulerService/Place.
	Method string
	// Caller is on whose behalf the call is made, or nil without TLS.
	Caller *access.Identity

	controller *Controller
	conn       *Conn
	// forwarded says that a member made the call, and vouched that it did so for Caller.
	forwarded, vouched bool
	// forwardedFrom is the Origin's From. It means nothing unless the call was forwarded.
	forwardedFrom []string
	manyRequests  bool
	request       proto.Message
	// charged is what request has taken from the connection's account.
	charged int64
}

type callKey struct{}

// Value adds the call to the values of its context.
func (c *Call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// CallOf returns the call that ctx is serving, or nil if the work is the member's own.
func CallOf(ctx context.Context) *Call {
	c, _ := ctx.Value(callKey{}).(*Call)
	return c
}

// Forwarded reports whether the call came from another member. c may be nil.
func (c *Call) Forwarded() bool { return c != nil && c.forwarded }

// identify sets Caller, and returns nil if that may call the method at all.
func (c *Call) identify(from Origin) (err error) {
	if c.Caller, c.vouched, err = from.caller(); err == nil && c.Caller != nil {
		err = cmp.Or(c.checkDenyList(), c.Caller.CheckCall(c.Method))
	}
	if err != nil {
		return c.denied(err)
	}
	return nil
}

// Within admits a forwarded call that a member has sent inside this one, which pays for it. caller
// and from stand for CallerHeader and FromHeader. The result is valid for as long as c is.
func (c *Call) Within(method string, caller []string, from string, request proto.Message) (*Call, error) {
	inner := &Call{Context: c, Method: method, controller: c.controller, conn: c.conn, forwarded: true, forwardedFrom: []string{from}, request: request}
	if err := inner.identify(Origin{Conn: c.conn, Caller: caller}); err != nil {
		return nil, err
	}
	return inner, inner.checkRequest()
}

// Receive runs read, which must call Charge and then fill in request. It returns nil if
// the caller may send that request, which it has then confined to the caller's rights.
func (c *Call) Receive(request proto.Message, read func() error) error {
	c.releaseRequest()
	c.request = request
	if err := c.readInTurn(read); err != nil {
		return err
	}
	return c.checkRequest()
}

func (c *Call) checkRequest() error {
	if c.Caller == nil {
		return nil
	}
	if err := c.Caller.CheckRequest(c.Method, c.request); err != nil {
		return c.denied(err)
	}
	if c.Caller.ConfinePreemption(c.request); !c.vouched {
		c.Caller.ScopeRequestID(c.request)
	}
	return nil
}

func (c *Call) readInTurn(read func() error) error {
	if c.manyRequests {
		return read() // it would keep a turn for as long as its caller liked
	}
	c.conn.expect()
	defer c.conn.stopExpecting()
	select {
	case c.conn.turns <- struct{}{}:
		defer func() { <-c.conn.turns }()
		return read()
	case <-c.Done():
		return status.FromContextError(c.Err()).Err()
	}
}

// Charge counts a request that has arrived, until the next one or the end of the call.
// After an error the request must not be decoded.
func (c *Call) Charge(bytes, parts int) error {
	c.conn.arrived(bytes)
	if parts > maxRequestParts {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
			"the request has %d objects, rules, labels and other parts, and the most is %d; split it", parts, maxRequestParts)
	}
	weight := int64(bytes + parts*bytesPerPart)
	if err := c.conn.account.take(BufferedBytes, weight); err != nil {
		return err
	}
	c.charged += weight
	return nil
}

func (c *Call) releaseRequest() {
	c.conn.account.add(BufferedBytes, -c.charged)
	c.charged = 0
}

// CheckAnswer returns nil if a stream may send an answer.
func (c *Call) CheckAnswer(response proto.Message) error {
	return c.checkAnswer(response, !c.manyRequests)
}

// checkAnswer also refuses a caller who has not read its earlier answers, or whose certificate
// has been denied meanwhile, if refusable.
func (c *Call) checkAnswer(response proto.Message, refusable bool) error {
	if c.Caller != nil {
		if err := c.Caller.CheckResponse(response); err != nil {
			return c.denied(err)
		}
	}
	if refusable {
		return cmp.Or(c.checkDenyList(), c.conn.account.check(BufferedBytes))
	}
	return nil
}

// checkFailure returns what the caller may be told of a failure.
func (c *Call) checkFailure(failure error) error {
	if c.Caller != nil {
		if err := c.Caller.CheckFailure(c.Method, failure); err != nil {
			return c.denied(err)
		}
	}
	return failure
}

func (c *Call) denied(err error) error {
	c.controller.Warnings.Warn("denied a call", c.conn.peer.String(), "caller", c.Caller, "method", c.Method, "from", c.conn.RemoteAddr(), "error", err)
	return err
}

func (c *Call) end() {
	c.releaseRequest()
	c.conn.account.add(OpenCalls, -1)
}
