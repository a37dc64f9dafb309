package listener

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/certs"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/httperror"
)

var errHTTP1 = errors.New("it speaks HTTP/1, and this port is for gRPC; JSON over HTTP is at --api-listen")

// dispatchAPI hands on a connection to the port for JSON.
func (p *Port) dispatchAPI(ctx context.Context, checks Checks, raw net.Conn) error {
	first, whole, err := peek(raw, 1)
	switch secured := p.tls != nil; {
	case err != nil:
		return err
	case !secured && first[0] == tlsMarker:
		// The client cannot read this, but its library then says that the other end is not TLS.
		return p.refuseHTTP(whole, errNoTLS, httperror.New(http.StatusBadRequest, v1.ErrorReason_ERROR_REASON_INVALID,
			"this member has no certificate; call it with http://"))
	case !secured:
		return p.deliverAPI(checks, whole, nil)
	case first[0] != tlsMarker:
		return p.refuseHTTP(whole, errPlainClient, httperror.New(http.StatusUnauthorized, v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED,
			"this member takes only TLS connections with a client certificate; call it with https://, and give curl --cacert, --cert and --key"))
	}

	conn, err := p.tls.AcceptHTTP(ctx, whole)
	if anonymous, ok := errors.AsType[*certs.Anonymous](err); ok {
		return p.refuseHTTP(anonymous.Conn, err, httperror.New(http.StatusUnauthorized, v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED,
			"the connection has no client certificate; give curl --cert and --key, with files from 'schedctl tls issue'"))
	}
	if err != nil {
		// Closing with the request unread would reset the connection, and lose the alert that says why.
		p.noteRefusal(raw, err)
		return discardAll(raw)
	}
	if err = p.deliverAPI(checks, conn, new(conn.Peer())); err != nil {
		_ = conn.Close()
	}
	return err
}

func (p *Port) deliverAPI(checks Checks, conn net.Conn, caller *access.Identity) error {
	counted, err := checks.Caller(conn, caller)
	if err != nil {
		return p.refuseHTTP(conn, err, httperror.From(err))
	}
	return p.api.deliverOrClose(counted)
}

// refuseHTTP1 tells a client of HTTP/1 at the port for gRPC where to go. It returns any other
// connection as it was.
func (p *Port) refuseHTTP1(first byte, conn net.Conn) (net.Conn, error) {
	if first < 'A' || first > 'Z' {
		return conn, nil
	}
	// HTTP/2 opens with PRI, and HTTP/1 with a method such as POST.
	opening, conn, err := peek(conn, len("PRI"))
	if err != nil || string(opening) == "PRI" {
		return conn, err
	}
	advice := "start the member with --api-listen HOST:PORT to have JSON over HTTP there"
	if p.apiTCP != nil {
		_, port, _ := net.SplitHostPort(p.apiTCP.Addr().String())
		advice = "JSON over HTTP is on port " + port
	}
	return nil, p.refuseHTTP(conn, errHTTP1, httperror.New(http.StatusMisdirectedRequest, v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED,
		"this port is for gRPC; %s", advice))
}

// refuseHTTP logs a cause, and gives the answer to whatever the client asks. It returns once the
// client has left, so that it still counts as a pending handshake, and always with an error.
func (p *Port) refuseHTTP(conn net.Conn, cause error, answer *httperror.Error) error {
	p.noteRefusal(conn, cause)
	// A client drops an answer that comes before its request.
	if _, _, err := peek(conn, 1); err != nil {
		return discardAll(conn)
	}
	_ = answer.WriteLast(conn) // the client may have left
	return discardAll(conn)
}

// discardAll reads until the client leaves or the handshake's time is up. It returns an
// error that is not logged.
func discardAll(conn net.Conn) error {
	_, _ = io.Copy(io.Discard, conn)
	return io.EOF
}
