// Package listener shares one TCP port between gRPC and Raft, and secures connections with TLS.
//
// In plain text a Raft connection starts with a marker byte. Under TLS it asks for the
// protocol certs.Raft, and is sent the marker. Every other connection is for gRPC. Each is
// handed on with its handshake done, and one that stays silent holds up no other.
//
// JSON over HTTP has a port of its own, since HTTP clients ask for the same protocol as gRPC's do.
package listener

import (
	"cmp"
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/net/netutil"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/machine"
	"github.com/schedd-project/schedd/internal/wait"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

const (
	// raftMarker opens a Raft connection in plain text. HTTP/2 opens with 'P'.
	raftMarker = 0x01
	tlsMarker  = 0x16

	// DialTimeout starts a dial that gets no answer afresh, rather than leave it to TCP's backoff.
	DialTimeout = 2 * time.Second
	// HandshakeTimeout bounds how long a new connection may take to say who it is.
	HandshakeTimeout = 5 * time.Second
	// CloseTimeout is how long the callers of a stopping member get to take their answers and hang up.
	CloseTimeout = time.Second
	// MaxHeaderBytes bounds the headers of a call, over gRPC and HTTP.
	MaxHeaderBytes = 16 << 10

	// MaxHandshakes is the default for Options.Handshakes.
	MaxHandshakes = 4096

	maxHTTPConns = 128
)

var (
	errPlainMember = errors.New("it is a member without TLS; give every member a certificate")
	errPlainClient = errors.New("it is in plain text, and this member takes only TLS")
	errNoTLS       = errors.New("it uses TLS, and this member has no --tls-cert")
)

// Options say where and how to listen.
type Options struct {
	Address string
	// APIAddress is that of the port for JSON over HTTP, or empty for none.
	APIAddress string
	// HTTPAddress is that of the port for monitoring, or empty for none. HTTPTLS serves it with TLS.
	HTTPAddress string
	HTTPTLS     bool
	// Handshakes is how many connections to one port may have yet to say who they are.
	Handshakes int
	Machine    machine.Machine
	TLS        *TLS
	Metrics    *telemetry.Metrics
	Warnings   *telemetry.Warnings
}

// A Port is a member's listeners.
type Port struct {
	// HTTP is the port for monitoring, or nil.
	HTTP net.Listener

	tcp        net.Listener
	grpc, raft *subListener
	// apiTCP is the port for JSON, and api has its admitted connections. Both may be nil.
	apiTCP net.Listener
	api    *subListener
	// plain has the gRPC connections that are to be told to use TLS.
	plain      *subListener
	tls        *TLS
	handshakes int
	refused    prometheus.Counter
	warnings   *telemetry.Warnings
}

// Listen binds the ports. Connections wait until Serve is called.
func Listen(o Options) (*Port, error) {
	tcp, err := listenTCP(o.Machine, o.Address, "--listen")
	if err != nil {
		return nil, err
	}
	at := tcp.Addr()
	p := &Port{
		tcp: tcp, grpc: newSubListener(at), raft: newSubListener(at), plain: newSubListener(at), tls: o.TLS, handshakes: cmp.Or(o.Handshakes, MaxHandshakes),
		refused: o.Metrics.Counter("refused_connections_total", "Connections that were turned away."), warnings: o.Warnings,
	}
	if o.APIAddress != "" {
		if p.apiTCP, err = listenTCP(o.Machine, o.APIAddress, "--api-listen"); err != nil {
			return nil, errors.Join(err, p.Close())
		}
		p.api = newSubListener(p.apiTCP.Addr())
	}
	if o.HTTPAddress == "" {
		return p, nil
	}
	if p.HTTP, err = listenTCP(o.Machine, o.HTTPAddress, "--http-listen"); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	if p.HTTP = netutil.LimitListener(p.HTTP, maxHTTPConns); o.HTTPTLS {
		p.HTTP = tls.NewListener(p.HTTP, o.TLS.PublicConfig())
	}
	return p, nil
}

func listenTCP(m machine.Machine, address, flag string) (net.Listener, error) {
	tcp, err := m.Listen(address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop the other schedd or choose another port with %s", address, flag)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return tcp, nil
}

// Addr returns the HOST:PORT that gRPC and Raft share.
func (p *Port) Addr() string { return p.tcp.Addr().String() }

// GRPC returns the listener for gRPC's connections. It fails only by being closed.
func (p *Port) GRPC() net.Listener { return p.grpc }

// API returns the listener for JSON over HTTP, or nil. It fails only by being closed.
func (p *Port) API() net.Listener {
	if p.api == nil {
		return nil
	}
	return p.api
}

// Raft returns the listener for Raft's connections.
func (p *Port) Raft() net.Listener { return p.raft }

// Close frees the ports, and leaves open the connections that were handed on.
func (p *Port) Close() (err error) {
	for _, port := range []net.Listener{p.tcp, p.apiTCP, p.HTTP} {
		if port != nil {
			err = errors.Join(err, port.Close())
		}
	}
	return err
}

// Checks get each connection before its protocol's listener does, and may refuse it.
type Checks struct {
	Raft func(net.Conn) error
	// Caller admits a connection for gRPC or JSON, and returns the one to hand on. peer is nil without TLS.
	Caller func(conn net.Conn, peer *access.Identity) (net.Conn, error)
}

// Serve hands each connection to its protocol, until the port is closed.
func (p *Port) Serve(checks Checks) {
	var handshakes sync.WaitGroup
	defer handshakes.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	refuser := newPlainRefuser()
	defer refuser.Stop()
	handshakes.Go(func() { _ = refuser.Serve(p.plain) }) // it fails only by being closed

	if p.apiTCP != nil {
		handshakes.Go(func() {
			p.acceptAll(ctx, p.apiTCP, &handshakes, func(conn net.Conn) error { return p.dispatchAPI(ctx, checks, conn) })
		})
	}
	p.acceptAll(ctx, p.tcp, &handshakes, func(conn net.Conn) error { return p.dispatch(ctx, checks, conn) })
}

// acceptAll gives dispatch each connection of a port, and HandshakeTimeout to hand it on.
func (p *Port) acceptAll(ctx context.Context, port net.Listener, handshakes *sync.WaitGroup, dispatch func(net.Conn) error) {
	pending := pendingHandshakes{limit: p.handshakes}
	for {
		conn, err := port.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			p.warnings.Warn("cannot accept a connection", "", "error", err)
			time.Sleep(50 * time.Millisecond) // it is probably out of descriptors
			continue
		}
		remove := pending.add(conn)
		// Off the loop, so that a silent connection holds up no other.
		handshakes.Go(func() {
			defer remove()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			err := conn.SetDeadline(time.Now().Add(HandshakeTimeout))
			if err == nil {
				err = dispatch(conn)
			}
			if err != nil {
				_ = conn.Close()
				p.noteRefusal(conn, err)
			}
		})
	}
}

// noteRefusal passes over connections that went away or said nothing, as those
// of load balancers do.
func (p *Port) noteRefusal(conn net.Conn, err error) {
	network, isNetwork := errors.AsType[*net.OpError](err)
	if isNetwork && network.Op != "remote error" ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, context.Canceled) {
		return
	}
	p.refused.Inc()
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	p.warnings.Warn("refused a connection", host+" "+err.Error(), "from", conn.RemoteAddr(), "error", err)
}

func (p *Port) dispatch(ctx context.Context, checks Checks, conn net.Conn) error {
	first, whole, err := peek(conn, 1)
	if err != nil {
		return err
	}
	if whole, err = p.refuseHTTP1(first[0], whole); err != nil {
		return err
	}
	switch secured := p.tls != nil; {
	case secured && first[0] == tlsMarker:
		return p.dispatchTLS(ctx, checks, whole)
	case secured && first[0] == raftMarker:
		return errPlainMember
	case secured:
		p.noteRefusal(conn, errPlainClient)
		return p.refusePlain(ctx, whole)
	case first[0] == raftMarker:
		return p.deliverRaft(checks, conn)
	case first[0] == tlsMarker:
		// It goes on to gRPC, whose greeting shows the other end what is wrong.
		p.noteRefusal(conn, errNoTLS)
	}
	return p.deliverGRPC(checks, whole, nil)
}

func (p *Port) dispatchTLS(ctx context.Context, checks Checks, raw net.Conn) error {
	conn, err := p.tls.Accept(ctx, raw)
	if err != nil {
		return err
	}
	switch conn.Protocol() {
	case certs.Raft:
		if _, err = conn.Write([]byte{raftMarker}); err == nil {
			err = p.deliverRaft(checks, conn)
		}
	case certs.GRPC:
		err = p.deliverGRPC(checks, conn, new(conn.Peer()))
	default:
		err = p.deliverUnnamed(checks, conn)
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

// deliverUnnamed is for a client that agreed on no protocol, as one that speaks only HTTP/1 does.
func (p *Port) deliverUnnamed(checks Checks, conn *certs.Conn) error {
	first, whole, err := peek(conn, 1)
	if err == nil {
		whole, err = p.refuseHTTP1(first[0], whole)
	}
	if err != nil {
		return err
	}
	return p.deliverGRPC(checks, whole, new(conn.Peer()))
}

func (p *Port) deliverRaft(checks Checks, conn net.Conn) error {
	if err := checks.Raft(conn); err != nil {
		return err
	}
	return p.raft.deliver(conn)
}

func (p *Port) deliverGRPC(checks Checks, conn net.Conn, caller *access.Identity) error {
	counted, err := checks.Caller(conn, caller)
	if err != nil {
		return err
	}
	return p.grpc.deliverOrClose(counted)
}

// refusePlain returns once the client has left, so that it still counts as a pending handshake.
func (p *Port) refusePlain(ctx context.Context, conn net.Conn) error {
	ctx, left := context.WithCancel(ctx)
	defer left()
	if err := p.plain.deliver(OnClose(conn, left)); err != nil {
		return err
	}
	wait.Sleep(ctx, HandshakeTimeout)
	return conn.Close()
}

// pendingHandshakes are the connections that have not yet said who they are. When there
// are too many the oldest must go, so silent ones cannot keep the others out.
type pendingHandshakes struct {
	limit int

	mu    sync.Mutex
	conns list.List
}

func (l *pendingHandshakes) add(conn net.Conn) (remove func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns.Len() == l.limit {
		_ = l.conns.Remove(l.conns.Front()).(net.Conn).Close()
	}
	entry := l.conns.PushBack(conn)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.conns.Remove(entry)
	}
}
