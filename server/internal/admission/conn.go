package admission

import (
	"net"
	"sync"

	"github.com/schedd-project/schedd/internal/access"
)

// RequestWindow is what a transport may let a caller send of a request before its turn to be read.
const RequestWindow = 64 << 10

// receiversPerConn is how many unary requests a connection receives at once.
// Flow control holds the others to RequestWindow, so a burst of large
// requests takes turns instead of reaching the limit of bytes with none complete.
const receiversPerConn = 8

// A Conn is a client's connection. It knows who is calling, and counts the bytes that
// the transport buffers for it, which the transport does not tell.
type Conn struct {
	net.Conn
	peer    *access.Identity // nil without TLS
	denied  bool             // the peer's certificate was on the deny list from the start
	address string           // RemoteAddr, spelt once for all the calls that are forwarded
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

// Read fails, which ends the connection, at twice the limit of bytes. New calls
// are refused long before, but a request cannot be refused while it arrives.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.receiving == 0 || c.closed || err != nil {
		return n, err
	}
	c.arriving += int64(n)
	own, all := c.account.add(BufferedBytes, int64(n))
	if c.arriving > RequestWindow {
		if err := c.account.checkUse(BufferedBytes, own/2, all/2); err != nil {
			return 0, err
		}
	}
	return n, nil
}

// expect says that a call waits for a request, until it calls stopExpecting.
func (c *Conn) expect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.receiving++
}

func (c *Conn) stopExpecting() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.receiving--; c.receiving == 0 {
		c.release(&c.arriving, c.arriving)
	}
}

// arrived says that a request of n bytes has left the transport's buffers.
func (c *Conn) arrived(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(&c.arriving, int64(n))
}

// Queued counts an answer of n bytes, until it is sent or dropped.
func (c *Conn) Queued(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.unsent += int64(n)
		c.account.add(BufferedBytes, int64(n))
	}
}

// Sent gives back what Queued has counted.
func (c *Conn) Sent(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(&c.unsent, int64(n))
}

// release takes up to n from a count and from the account. The caller holds mu.
func (c *Conn) release(count *int64, n int64) {
	if n = min(n, *count); n > 0 {
		*count -= n
		c.account.add(BufferedBytes, -n)
	}
}

// Close gives back all that the connection counts for.
func (c *Conn) Close() error {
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
