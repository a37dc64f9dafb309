package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/access"
)

// What a connection is for, as ALPN names it.
const (
	GRPC = "h2"
	Raft = "schedd-raft"
	HTTP = "http/1.1"
)

// A Refusal is a failed handshake that would fail again, unless the files of one
// end change.
type Refusal struct{ message string }

func (r *Refusal) Error() string { return r.message }

func refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

// A Conn is a connection whose other end has shown a valid certificate.
type Conn struct {
	*tls.Conn
	source *Source
	peer   holder
	usage  x509.ExtKeyUsage // that the other end's certificate must allow
	peeked []byte
	opened time.Time

	// These belong to Sweep once the handshake is done.
	trusted *trust
	expires time.Time
}

// Peer returns who is at the other end.
func (c *Conn) Peer() access.Identity { return c.peer.Identity }

// Protocol returns GRPC, Raft or HTTP, or "" if the client did not say.
func (c *Conn) Protocol() string { return c.ConnectionState().NegotiatedProtocol }

func (c *Conn) Read(p []byte) (int, error) {
	if len(c.peeked) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.peeked)
	c.peeked = c.peeked[n:]
	return n, nil
}

// Close closes the connection at once. TLS would first send close_notify, which
// can take seconds and which neither gRPC nor Raft needs.
func (c *Conn) Close() error {
	c.source.forget(c)
	return c.NetConn().Close()
}

// Accept runs a member's side of the handshake. After an error the caller closes raw.
func (s *Source) Accept(ctx context.Context, raw net.Conn) (*Conn, error) {
	return s.accept(ctx, raw, tls.RequireAndVerifyClientCert, GRPC, Raft)
}

// AcceptHTTP is Accept for the port that serves JSON. For a client that shows no certificate,
// the error is an *Anonymous.
func (s *Source) AcceptHTTP(ctx context.Context, raw net.Conn) (*Conn, error) {
	return s.accept(ctx, raw, tls.VerifyClientCertIfGiven, HTTP)
}

// Anonymous refuses a client that showed no certificate. HTTP clients report an alert poorly
// or not at all, so the handshake is finished.
type Anonymous struct {
	// Conn is only for telling the client what it lacks.
	Conn net.Conn
}

func (*Anonymous) Error() string { return "it has no client certificate" }

func (s *Source) accept(ctx context.Context, raw net.Conn, auth tls.ClientAuthType, protocols ...string) (*Conn, error) {
	m := s.current.Load()
	c := &Conn{source: s, usage: x509.ExtKeyUsageClientAuth, trusted: m.trusted}
	c.Conn = tls.Server(raw, &tls.Config{
		MinVersion:   tls.VersionTLS13,
		NextProtos:   protocols,
		Certificates: []tls.Certificate{m.pair},
		// The library checks the chain too, since its alerts tell the client why.
		ClientAuth: auth,
		ClientCAs:  m.trusted.pool,
		// A resumed session would outlive a change of the bundle.
		SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 {
				return nil // refused below
			}
			err := c.verifyPeer(state.PeerCertificates)
			if err == nil && state.NegotiatedProtocol == Raft && !c.peer.IsMember() {
				err = fmt.Errorf("is that of %v, and only members speak Raft", c.Peer())
			}
			// Other callers get as far as a call, whose refusal can say why. An alert cannot.
			if err == nil && state.NegotiatedProtocol == Raft {
				err = s.checkList(c.peer)
			}
			if err != nil {
				return refuse("its certificate %v", err)
			}
			return nil
		},
	})
	err := c.HandshakeContext(ctx)
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		if why := c.verifyPeer(bad.UnverifiedCertificates); why != nil {
			err = refuse("the certificate of %q %v", bad.UnverifiedCertificates[0].Subject.CommonName, why)
		}
	}
	if err != nil {
		return nil, err
	}
	if len(c.ConnectionState().PeerCertificates) == 0 {
		return nil, &Anonymous{c.Conn}
	}
	s.track(c)
	return c, nil
}

func (c *Conn) verifyPeer(chain []*x509.Certificate) (err error) {
	c.peer, err = verify(chain, c.trusted, c.usage, time.Now())
	c.expires = c.peer.Certificate.Expires
	return err
}

// Connect runs a client's side of the handshake with the member at an address,
// with what the files hold now. After an error the caller closes raw.
func (s *Source) Connect(ctx context.Context, raw net.Conn, address, protocol string) (*Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = address
	}
	var stale error
	if s.host == "" { // a member reloads by the clock, and reports what it finds
		_, stale = s.Reload()
	}
	m := s.current.Load()
	if err := checkDates(m.self.chain[0], time.Now()); err != nil {
		if stale != nil {
			return nil, refuse("%v", stale)
		}
		return nil, refuse("the certificate %s %v", s.files.Cert, err)
	}

	c := &Conn{source: s, usage: x509.ExtKeyUsageServerAuth, trusted: m.trusted}
	c.Conn = tls.Client(raw, &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{protocol},
		ServerName: host,
		RootCAs:    m.trusted.pool,
		// Given a list, the library sends nothing to a member with other authorities.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &m.pair, nil },
		VerifyConnection:     func(state tls.ConnectionState) error { return c.verifyMember(state.PeerCertificates, host) },
	})
	if err = c.HandshakeContext(ctx); err == nil {
		err = c.awaitVerdict(ctx)
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		if why := c.verifyMember(bad.UnverifiedCertificates, host); why != nil {
			err = why
		}
	}
	if err != nil {
		return nil, s.explain(err)
	}
	s.track(c)
	return c, nil
}

func (c *Conn) verifyMember(chain []*x509.Certificate, host string) error {
	err := c.verifyPeer(chain)
	if err == nil {
		err = cmp.Or(checkHost(chain[0], host), c.source.checkList(c.peer))
	}
	if err != nil {
		return refuse("the member's certificate %v", err)
	}
	return nil
}

// awaitVerdict waits for the member's first byte. In TLS 1.3 a client finishes
// before its certificate is judged, and a refusal would otherwise show only as a
// broken connection. A member speaks first in both protocols.
func (c *Conn) awaitVerdict(ctx context.Context) error {
	stop := context.AfterFunc(ctx, func() { _ = c.NetConn().Close() })
	c.peeked = make([]byte, 1)
	_, err := io.ReadFull(c.Conn, c.peeked)
	if !stop() {
		return ctx.Err()
	}
	return err
}

// explain makes a Refusal of an error that the member's configuration caused.
func (s *Source) explain(err error) error {
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return refuse("the member does not use TLS; give it a certificate, or connect without one")
	}
	alert, ok := errors.AsType[*net.OpError](err)
	if !ok || alert.Op != "remote error" {
		return err
	}
	why := strings.TrimPrefix(alert.Err.Error(), "tls: ")
	if why == "no application protocol" {
		return refuse("the port is not for gRPC; give the member's --listen address, and not its --api-listen")
	}
	return refuse("the member refused the certificate %s (%s); its log says more", s.files.Cert, why)
}

// PublicConfig serves with a member's current certificate, and asks clients for none.
func (s *Source) PublicConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS13,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &s.current.Load().pair, nil },
	}
}
