//go:build linux

package sim

import (
	"bytes"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// A conn is one end of a TCP connection. Writes never wait. The network's lock
// guards its fields.
type conn struct {
	host          *host
	peer          *conn
	local, remote net.Addr
	dialed        bool

	// arriving is what the peer has sent, in order.
	arriving []segment
	// changed wakes a Read.
	changed                     chan struct{}
	readDeadline, writeDeadline time.Time
	closed, broken              bool

	exchange exchange
}

// A segment is data, or else the error with which the stream ends.
type segment struct {
	at   time.Time
	data []byte
	end  error
}

func (c *conn) wake() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		n, until, err := c.receive(p)
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		if until.IsZero() {
			<-c.changed
			continue
		}
		timer := time.NewTimer(time.Until(until))
		select {
		case <-c.changed:
		case <-timer.C:
		}
		timer.Stop()
	}
}

// receive says when to try again if nothing has arrived, or zero for at the next change.
func (c *conn) receive(p []byte) (n int, retry time.Time, err error) {
	network := c.host.network
	network.mu.Lock()
	defer network.mu.Unlock()
	now := time.Now()
	if err := c.failure("read", c.readDeadline); err != nil {
		return 0, retry, err
	}
	if len(c.arriving) == 0 || !network.carries(c.peer.host.name, c.host.name) {
		return 0, c.readDeadline, nil
	}
	next := &c.arriving[0]
	switch {
	case next.at.After(now) && !c.readDeadline.IsZero() && c.readDeadline.Before(next.at):
		return 0, c.readDeadline, nil
	case next.at.After(now):
		return 0, next.at, nil
	case next.end != nil:
		return 0, retry, next.end
	}
	n = copy(p, next.data)
	if next.data = next.data[n:]; len(next.data) == 0 {
		c.arriving = c.arriving[1:]
	}
	c.exchange.answered = true
	return n, retry, nil
}

func (c *conn) failure(op string, deadline time.Time) error {
	switch {
	case c.closed:
		return netError(op, net.ErrClosed)
	case c.broken:
		return netError(op, syscall.ECONNRESET)
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return netError(op, os.ErrDeadlineExceeded)
	}
	return nil
}

func netError(op string, err error) error { return &net.OpError{Op: op, Net: "tcp", Err: err} }

func (c *conn) Write(p []byte) (int, error) {
	network := c.host.network
	network.mu.Lock()
	defer network.mu.Unlock()
	if err := c.failure("write", c.writeDeadline); err != nil || len(p) == 0 {
		return 0, err
	}
	delay := network.latency()
	switch network.fateOf(c, p) {
	case lost:
		return len(p), nil
	case broken:
		c.reset()
		return len(p), nil
	case late:
		delay += between(network.rng, 0, 2*time.Second)
	case overdue:
		delay += overdueBy
	}
	c.send(segment{at: time.Now().Add(delay), data: bytes.Clone(p)})
	return len(p), nil
}

func (c *conn) send(s segment) {
	if !c.peer.closed {
		c.peer.arriving = append(c.peer.arriving, s)
		c.peer.wake()
	}
}

// reset breaks this end at once, and the other when what was sent has arrived.
func (c *conn) reset() {
	c.broken = true
	c.wake()
	c.send(segment{at: time.Now().Add(c.host.network.latency()), end: netError("read", syscall.ECONNRESET)})
}

func (c *conn) Close() error {
	network := c.host.network
	network.mu.Lock()
	defer network.mu.Unlock()
	if !c.closed && !c.broken {
		c.send(segment{at: time.Now().Add(network.latency()), end: io.EOF})
	}
	c.closed, c.arriving = true, nil
	delete(network.conns, c)
	c.wake()
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetWriteDeadline(t)
	return c.SetReadDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	c.readDeadline = t
	c.wake()
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	c.writeDeadline = t
	return nil
}
