package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	// raftMarker opens a Raft connection. HTTP/2 opens with 'P' and TLS with 0x16.
	raftMarker = 0x01
	// greetingTimeout bounds how long a new connection may say nothing.
	greetingTimeout = 5 * time.Second
)

// A port shares one TCP listener between gRPC and Raft.
//
// A Raft connection starts with raftMarker, and goes on with exchangeGreetings.
type port struct {
	listener   net.Listener
	grpc, raft *branch
}

func listen(address string) (*port, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop the other schedd or choose another port with --listen", address)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return &port{listener: listener, grpc: newBranch(listener.Addr()), raft: newBranch(listener.Addr())}, nil
}

// serve sorts connections until the listener is closed.
func (p *port) serve(roster *roster, warn func(msg string, args ...any)) {
	var greeting sync.WaitGroup
	defer greeting.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		conn, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			warn("cannot accept a connection", "error", err)
			time.Sleep(50 * time.Millisecond) // it is probably out of descriptors
			continue
		}
		// Off the loop, so that a silent connection holds up no other.
		greeting.Go(func() {
			stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
			defer stop()
			if err := p.sort(conn, roster); err != nil {
				_ = conn.Close()
				if errors.Is(err, errOtherCluster) || errors.Is(err, errReplaced) {
					warn("refused a connection", "from", conn.RemoteAddr(), "error", err)
				}
			}
		})
	}
}

func (p *port) sort(conn net.Conn, roster *roster) error {
	if err := conn.SetDeadline(time.Now().Add(greetingTimeout)); err != nil {
		return err
	}
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil {
		return err
	}
	if first[0] != raftMarker {
		return p.grpc.deliver(&peekedConn{Conn: conn, peeked: first})
	}
	if _, err := exchangeGreetings(conn, roster); err != nil {
		return err
	}
	return p.raft.deliver(conn)
}

// A branch is a net.Listener for one protocol's share of the connections.
type branch struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newBranch(addr net.Addr) *branch {
	return &branch{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (b *branch) deliver(conn net.Conn) error {
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	select {
	case b.conns <- conn:
		return nil
	case <-b.closed:
		return net.ErrClosed
	}
}

func (b *branch) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

func (b *branch) Close() error {
	b.once.Do(func() { close(b.closed) })
	return nil
}

func (b *branch) Addr() net.Addr { return b.addr }

// A peekedConn gives back what was read to sort it.
type peekedConn struct {
	net.Conn
	peeked []byte
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if len(c.peeked) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.peeked)
	c.peeked = c.peeked[n:]
	return n, nil
}
