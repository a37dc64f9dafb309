package server

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/machine"
	"github.com/schedd-project/schedd/internal/wait"
)

const (
	// raftMarker opens a Raft connection in plain text. HTTP/2 opens with 'P'.
	raftMarker = 0x01
	tlsMarker  = 0x16

	// greetingTimeout bounds how long a new connection may take to say who it is,
	// and maxGreeting how many do so at once.
	greetingTimeout = 5 * time.Second
	maxGreeting     = 4096
)

var (
	errPlainMember = errors.New("it is a member without TLS; give every member a certificate")
	errPlainClient = errors.New("it is in plain text, and this member takes only TLS")
	errNoTLS       = errors.New("it uses TLS, and this member has no --tls-cert")
)

// A port shares one TCP listener between gRPC and Raft.
//
// In plain text a Raft connection starts with raftMarker. Under TLS it asks for
// the protocol certs.Raft, and is sent the marker. Both go on with exchangeGreetings.
type port struct {
	listener   net.Listener
	grpc, raft *branch
	// refused has the gRPC connections that are to be told to use TLS.
	refused *branch
	// http is a port of its own, or nil.
	http net.Listener
}

func listen(cfg Config) (*port, error) {
	listener, err := listenTCP(cfg.machine, cfg.Listen, "--listen")
	if err != nil {
		return nil, err
	}
	at := listener.Addr()
	p := &port{listener: listener, grpc: newBranch(at), raft: newBranch(at), refused: newBranch(at)}
	if p.http, err = listenHTTP(cfg); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return p, nil
}

func listenTCP(m machine.Machine, address, flag string) (net.Listener, error) {
	listener, err := m.Listen(address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop the other schedd or choose another port with %s", address, flag)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return listener, nil
}

func (p *port) close() error {
	if p.http == nil {
		return p.listener.Close()
	}
	return errors.Join(p.listener.Close(), p.http.Close())
}

// servePort sorts connections until the port is closed.
func (s *Server) servePort() {
	var greeting sync.WaitGroup
	defer greeting.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	refuser := newPlainRefuser()
	defer refuser.Stop()
	greeting.Go(func() { _ = refuser.Serve(s.port.refused) }) // a branch fails only by being closed

	var waiting lobby
	for {
		conn, err := s.port.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.complain("cannot accept a connection", "", "error", err)
			time.Sleep(50 * time.Millisecond) // it is probably out of descriptors
			continue
		}
		leave := waiting.enter(conn)
		// Off the loop, so that a silent connection holds up no other.
		greeting.Go(func() {
			defer leave()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			if err := s.sort(ctx, conn); err != nil {
				_ = conn.Close()
				s.noteRefusal(conn, err)
			}
		})
	}
}

// noteRefusal passes over connections that went away or said nothing, as those
// of load balancers do.
func (s *Server) noteRefusal(conn net.Conn, err error) {
	network, isNetwork := errors.AsType[*net.OpError](err)
	if isNetwork && network.Op != "remote error" ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, context.Canceled) {
		return
	}
	s.metrics.refusedOnPort.Inc()
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	s.complain("refused a connection", host+" "+err.Error(), "from", conn.RemoteAddr(), "error", err)
}

func (s *Server) sort(ctx context.Context, conn net.Conn) error {
	if err := conn.SetDeadline(time.Now().Add(greetingTimeout)); err != nil {
		return err
	}
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil {
		return err
	}
	whole := &peekedConn{Conn: conn, peeked: first}
	switch secured := s.cfg.security != nil; {
	case secured && first[0] == tlsMarker:
		return s.sortSecured(ctx, whole)
	case secured && first[0] == raftMarker:
		return errPlainMember
	case secured:
		s.noteRefusal(conn, errPlainClient)
		return s.refusePlain(ctx, whole)
	case first[0] == raftMarker:
		return s.deliverRaft(conn)
	case first[0] == tlsMarker:
		// It goes on to gRPC, whose greeting shows the other end what is wrong.
		s.noteRefusal(conn, errNoTLS)
	}
	return s.deliverGRPC(whole, nil)
}

func (s *Server) sortSecured(ctx context.Context, raw net.Conn) error {
	conn, err := s.cfg.security.Accept(ctx, raw)
	if err != nil {
		return err
	}
	if conn.Protocol() != certs.Raft {
		err = s.deliverGRPC(conn, new(conn.Peer()))
	} else if _, err = conn.Write([]byte{raftMarker}); err == nil {
		err = s.deliverRaft(conn)
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

func (s *Server) deliverRaft(conn net.Conn) error {
	theirs, err := exchangeGreetings(conn, s.data.roster, "")
	// If this cluster has grown, it is rather the greeter who is left over from an older one.
	if errors.Is(err, errOtherCluster) && len(s.members()) == 1 {
		s.data.roster.noticeEarlierSelf(theirs)
	}
	if err != nil {
		return err
	}
	return s.port.raft.deliver(conn)
}

func (s *Server) deliverGRPC(conn net.Conn, caller *access.Identity) error {
	counted, err := newClientConn(conn, caller, s.budget)
	if err != nil {
		return err
	}
	if err = s.port.grpc.deliver(counted); err != nil {
		_ = counted.Close()
	}
	return err
}

// refusePlain returns once the client has left, so that it stays in the lobby.
func (s *Server) refusePlain(ctx context.Context, conn net.Conn) error {
	ctx, left := context.WithCancel(ctx)
	defer left()
	if err := s.port.refused.deliver(&trackedConn{Conn: conn, forget: left}); err != nil {
		return err
	}
	wait.Sleep(ctx, greetingTimeout)
	return conn.Close()
}

// A lobby holds the connections that have not yet said who they are. When it is
// full the oldest must go, so silent ones cannot keep the others out.
type lobby struct {
	mu    sync.Mutex
	conns list.List
}

func (l *lobby) enter(conn net.Conn) (leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns.Len() == maxGreeting {
		_ = l.conns.Remove(l.conns.Front()).(net.Conn).Close()
	}
	entry := l.conns.PushBack(conn)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.conns.Remove(entry)
	}
}
