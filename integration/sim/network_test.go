//go:build linux

package sim

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/schedd-project/schedd/internal/wait"
)

// A network connects hosts by streams that behave as TCP's do: across a cut, data
// waits and is not lost.
type network struct {
	mu        sync.Mutex
	rng       *rand.Rand
	listeners map[string]*listener
	// names has the host that an address belongs to, listening or not.
	names map[string]string
	conns map[*conn]bool
	// cuts and blocks count the faults that stand on a link.
	cuts, blocks map[link]int
	filters      hooks[filter]
}

// A link is one direction between two hosts.
type link struct{ from, to string }

func newNetwork(rng *rand.Rand) *network {
	return &network{
		rng: rng, listeners: map[string]*listener{}, names: map[string]string{}, conns: map[*conn]bool{},
		cuts: map[link]int{}, blocks: map[link]int{},
	}
}

func (n *network) latency() time.Duration {
	return between(n.rng, 100*time.Microsecond, time.Millisecond)
}

// anyone stands for every host in a link.
const anyone = "*"

func (n *network) carries(from, to string) bool {
	return len(n.cuts) == 0 || n.cuts[link{from, to}]+n.cuts[link{from, anyone}]+n.cuts[link{anyone, to}] == 0
}

// cut holds up what is sent over some links.
func (n *network) cut(links ...link) (mend func()) { return n.impose(n.cuts, links) }

// block breaks the connections that were dialed over some links, and lets no more be
// made, as a firewall would.
func (n *network) block(links ...link) (mend func()) {
	mend = n.impose(n.blocks, links)
	n.resetIf(func(c *conn) bool { return c.dialed && n.blocks[link{c.host.name, c.peer.host.name}] > 0 })
	return mend
}

func (n *network) impose(faults map[link]int, links []link) (mend func()) {
	add := func(count int) {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, l := range links {
			if faults[l] += count; faults[l] == 0 {
				delete(faults, l)
			}
		}
		for c := range n.conns {
			c.wake()
		}
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// reset breaks a host's connections, and drops what they have yet to deliver.
func (n *network) reset(name string) {
	n.resetIf(func(c *conn) bool { return c.host.name == name || c.peer.host.name == name })
}

func (n *network) resetIf(chosen func(*conn) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if chosen(c) {
			c.reset()
		}
	}
}

// A host is the network as one process has it.
type host struct {
	network *network
	name    string
	dead    bool
}

// kill does to a process's sockets what the kernel would.
func (h *host) kill() {
	n := h.network
	n.mu.Lock()
	h.dead = true
	for address, l := range n.listeners {
		if l.host == h {
			delete(n.listeners, address)
		}
	}
	n.mu.Unlock()
	n.resetIf(func(c *conn) bool { return c.host == h })
}

func (h *host) listen(address string) (net.Listener, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if h.dead || n.listeners[address] != nil {
		return nil, netError("listen", syscall.EADDRINUSE)
	}
	l := &listener{host: h, address: tcpAddr(address), backlog: make(chan *conn, 4096), closed: make(chan struct{})}
	n.listeners[address], n.names[address] = l, h.name
	return l, nil
}

func tcpAddr(address string) net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))
}

func (h *host) dial(ctx context.Context, address string) (net.Conn, error) {
	const resend = time.Second // as Linux does with a SYN
	for pause := time.Millisecond; wait.Sleep(ctx, pause); pause = resend {
		if c, err := h.connect(address); c != nil || err != nil {
			return c, err
		}
	}
	return nil, netError("dial", ctx.Err())
}

// connect returns nothing if there is no answer.
func (h *host) connect(address string) (net.Conn, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l, name := n.listeners[address], n.names[address]
	switch {
	case !h.dead && (!n.carries(h.name, name) || !n.carries(name, h.name)):
		return nil, nil //nolint:nilnil // silence is neither
	case h.dead || l == nil || n.blocks[link{h.name, name}] > 0 || len(l.backlog) == cap(l.backlog):
		return nil, netError("dial", syscall.ECONNREFUSED)
	}
	source := tcpAddr("127.0.0.1:1")
	near := &conn{host: h, local: source, remote: l.address, dialed: true, changed: make(chan struct{}, 1)}
	far := &conn{host: l.host, local: l.address, remote: source, changed: make(chan struct{}, 1), peer: near}
	near.peer, n.conns[near], n.conns[far] = far, true, true
	l.backlog <- far
	return near, nil
}

type listener struct {
	host    *host
	address net.Addr
	backlog chan *conn
	closed  chan struct{}
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.backlog:
		return c, nil
	case <-l.closed:
		return nil, netError("accept", net.ErrClosed)
	}
}

func (l *listener) Close() error {
	n := l.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[l.address.String()] == l {
		delete(n.listeners, l.address.String())
	}
	close(l.closed)
	for {
		select {
		case c := <-l.backlog:
			c.reset()
			delete(n.conns, c)
		default:
			return nil
		}
	}
}
