package listener

import (
	"bytes"
	"io"
	"net"
	"sync"
	"time"
)

// A subListener is a net.Listener for one protocol's share of the connections.
type subListener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newSubListener(addr net.Addr) *subListener {
	return &subListener{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *subListener) deliver(conn net.Conn) error {
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	select {
	case l.conns <- conn:
		return nil
	case <-l.closed:
		return net.ErrClosed
	}
}

func (l *subListener) deliverOrClose(conn net.Conn) error {
	err := l.deliver(conn)
	if err != nil {
		_ = conn.Close()
	}
	return err
}

func (l *subListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *subListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *subListener) Addr() net.Addr { return l.addr }

// A peekedConn gives back what was read to tell its protocol.
type peekedConn struct {
	net.Conn
	whole io.Reader // what was read, and then the rest
}

// peek returns the first n bytes of a connection, and the connection as if they were unread.
func peek(conn net.Conn, n int) (first []byte, whole net.Conn, err error) {
	first = make([]byte, n)
	if _, err := io.ReadFull(conn, first); err != nil {
		return nil, nil, err
	}
	return first, &peekedConn{conn, io.MultiReader(bytes.NewReader(first), conn)}, nil
}

func (c *peekedConn) Read(p []byte) (int, error) { return c.whole.Read(p) }

// OnClose returns a connection that calls closed after each Close.
func OnClose(conn net.Conn, closed func()) net.Conn { return &trackedConn{conn, closed} }

type trackedConn struct {
	net.Conn
	closed func()
}

func (c *trackedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
