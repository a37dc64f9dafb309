// Package memnet is a TCP network in memory, for tests under testing/synctest, whose
// clock stands still while a goroutine waits on a real socket.
//
// It delivers at once and loses nothing, and a write never waits. Its errors are those of TCP.
package memnet

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/schedd-project/schedd/internal/machine"
)

// A Network has only IP addresses. Make it inside the bubble that uses it.
type Network struct {
	mu        sync.Mutex
	listeners map[netip.AddrPort]*listener
	lastPort  uint16
}

// New returns a network with no listeners.
func New() *Network { return &Network{listeners: map[netip.AddrPort]*listener{}, lastPort: 20000} }

// Machine returns the real one, with this network in place of its own.
func (n *Network) Machine() machine.Machine {
	m := machine.Real()
	m.Listen, m.Dial, m.OpenFiles = n.Listen, n.Dial, 0
	return m
}

// FreeAddress returns one that the network has not given out before.
func (n *Network) FreeAddress() string { return n.freeAddress().String() }

func (n *Network) freeAddress() netip.AddrPort {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lastPort++
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), n.lastPort)
}

func opError(op string, err error) error { return &net.OpError{Op: op, Net: "tcp", Err: err} }

// Listen takes a free address in place of one with port 0.
func (n *Network) Listen(address string) (net.Listener, error) {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, opError("listen", err)
	}
	if at.Port() == 0 {
		at = n.freeAddress()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[at] != nil {
		return nil, opError("listen", syscall.EADDRINUSE)
	}
	n.listeners[at] = &listener{network: n, at: at, backlog: make(chan net.Conn, 128)}
	return n.listeners[at], nil
}

// Dial does not wait for the connection to be accepted.
func (n *Network) Dial(_ context.Context, address string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, opError("dial", err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[to]
	if l == nil || len(l.backlog) == cap(l.backlog) {
		return nil, opError("dial", syscall.ECONNREFUSED)
	}
	mu, from := new(sync.Mutex), &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}
	near := &conn{local: from, remote: l.Addr(), changed: sync.NewCond(mu)}
	near.peer = &conn{local: l.Addr(), remote: from, changed: sync.NewCond(mu), peer: near}
	l.backlog <- near.peer
	return near, nil
}

type listener struct {
	network *Network
	at      netip.AddrPort
	backlog chan net.Conn
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.at) }

func (l *listener) Accept() (net.Conn, error) {
	if c, open := <-l.backlog; open {
		return c, nil
	}
	return nil, opError("accept", net.ErrClosed)
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.network.listeners[l.at] == l {
		delete(l.network.listeners, l.at)
		close(l.backlog)
		for c := range l.backlog {
			_ = c.Close()
		}
	}
	return nil
}

// A conn is one end of a connection. Both ends share the lock of changed.
type conn struct {
	local, remote net.Addr
	peer          *conn

	changed  *sync.Cond
	arrived  bytes.Buffer
	deadline time.Time // for reads
	closed   bool
}

func (c *conn) Read(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		switch {
		case c.closed:
			return 0, opError("read", net.ErrClosed)
		case !c.deadline.IsZero() && !time.Now().Before(c.deadline):
			return 0, opError("read", os.ErrDeadlineExceeded)
		case c.arrived.Len() > 0 || len(p) == 0:
			return c.arrived.Read(p)
		case c.peer.closed:
			return 0, io.EOF
		case c.deadline.IsZero():
			c.changed.Wait()
		default:
			timer := time.AfterFunc(time.Until(c.deadline), func() { c.update(func() {}) })
			c.changed.Wait()
			timer.Stop()
		}
	}
}

// update makes a change, and wakes the readers at both ends.
func (c *conn) update(change func()) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	change()
	c.changed.Broadcast()
	c.peer.changed.Broadcast()
}

func (c *conn) Write(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	switch {
	case c.closed:
		return 0, opError("write", net.ErrClosed)
	case c.peer.closed:
		return 0, opError("write", syscall.EPIPE)
	}
	c.peer.changed.Broadcast()
	return c.peer.arrived.Write(p)
}

func (c *conn) Close() error {
	c.update(func() { c.closed = true })
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.update(func() { c.deadline = t })
	return nil
}

func (c *conn) SetDeadline(t time.Time) error  { return c.SetReadDeadline(t) }
func (*conn) SetWriteDeadline(time.Time) error { return nil }
func (c *conn) LocalAddr() net.Addr            { return c.local }
func (c *conn) RemoteAddr() net.Addr           { return c.remote }
