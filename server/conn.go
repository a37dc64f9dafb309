package server

import (
	"context"
	"errors"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/schedd-project/schedd/internal/access"
)

// receiversPerConn is how many unary requests a connection receives at once.
// Flow control holds the others to a stream's window, so a burst of large
// requests takes turns instead of using up the budget with none complete.
const receiversPerConn = 8

// A clientConn is a gRPC connection. It knows who is calling, and counts the
// bytes that gRPC holds for it, which gRPC does not tell.
type clientConn struct {
	net.Conn
	caller  *access.Identity // nil without TLS
	account *account
	turns   chan struct{}

	mu sync.Mutex
	// receiving is how many calls wait for a request. arriving is what has been
	// read and not decoded since there were none; the framing in it goes then too.
	receiving int
	arriving  int64
	unsent    int64
	closed    bool
}

func newClientConn(conn net.Conn, caller *access.Identity, b *budget) (*clientConn, error) {
	account, err := b.connect(caller)
	if err != nil {
		return nil, err
	}
	return &clientConn{Conn: conn, caller: caller, account: account, turns: make(chan struct{}, receiversPerConn)}, nil
}

// connOf returns the connection that a call came on.
func connOf(ctx context.Context) *clientConn {
	p, _ := peer.FromContext(ctx)
	return p.AuthInfo.(*clientConn)
}

// AuthType makes a clientConn a credentials.AuthInfo, which gRPC gives to each call.
func (c *clientConn) AuthType() string { return "schedd" }

// Read fails, which ends the connection, at twice the limit of bytes. New calls
// are refused long before, but a request cannot be refused while it arrives.
func (c *clientConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.receiving == 0 || c.closed || err != nil {
		return n, err
	}
	c.arriving += int64(n)
	own, all := c.account.add(heldBytes, int64(n))
	if c.arriving > streamWindow {
		if err := c.account.judge(heldBytes, own/2, all/2); err != nil {
			return 0, err
		}
	}
	return n, nil
}

// expect says that a call waits for a request, until it calls stopExpecting.
func (c *clientConn) expect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.receiving++
}

func (c *clientConn) stopExpecting() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.receiving--; c.receiving == 0 {
		c.release(&c.arriving, c.arriving)
	}
}

// arrived says that a request of n bytes has left gRPC's buffers.
func (c *clientConn) arrived(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(&c.arriving, int64(n))
}

// queued counts an answer of n bytes, until it is sent or dropped.
func (c *clientConn) queued(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.unsent += int64(n)
		c.account.add(heldBytes, int64(n))
	}
}

func (c *clientConn) sent(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(&c.unsent, int64(n))
}

// release takes up to n from a count and from the account. The caller holds mu.
func (c *clientConn) release(count *int64, n int64) {
	if n = min(n, *count); n > 0 {
		*count -= n
		c.account.add(heldBytes, -n)
	}
}

func (c *clientConn) Close() error {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		c.release(&c.arriving, c.arriving)
		c.release(&c.unsent, c.unsent)
		c.account.disconnect()
	}
	c.mu.Unlock()
	return c.Conn.Close()
}

// portCredentials pass on what the port has found out. It has done any handshake.
type portCredentials struct{}

func (portCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return conn, conn.(*clientConn), nil
}

func (portCredentials) ClientHandshake(context.Context, string, net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return nil, nil, errors.ErrUnsupported
}

func (portCredentials) Info() credentials.ProtocolInfo            { return credentials.ProtocolInfo{} }
func (c portCredentials) Clone() credentials.TransportCredentials { return c }
func (portCredentials) OverrideServerName(string) error           { return errors.ErrUnsupported }
