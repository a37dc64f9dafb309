//go:build unix

package harness

import (
	"context"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
)

// A Network carries everything that members send each other, through a proxy in
// front of each. The harness's clients go around it, so they still reach a
// member that is cut off.
//
// A cut holds bytes back and reports nothing, as lost packets would.
type Network struct {
	tb      testing.TB
	running sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	direct  map[string]string // where a member listens, by its proxy's address
	pids    map[*Member]int
	cuts    map[route]bool
	wires   map[*wire]bool
	closed  bool
}

// A route is one direction of the connections that one member opens to another.
type route struct {
	dialer, listener *Member
	replies          bool
}

// A wire is one proxied connection.
type wire struct {
	dialer, listener *Member
	in, out          net.Conn
}

func newNetwork(tb testing.TB) *Network {
	tb.Helper()
	if runtime.GOOS != "linux" {
		tb.Skip("telling which process opened a connection needs Linux")
	}
	n := &Network{tb: tb, direct: map[string]string{}, pids: map[*Member]int{}, cuts: map[route]bool{}, wires: map[*wire]bool{}}
	n.changed = sync.NewCond(&n.mu)
	tb.Cleanup(func() {
		n.update(func() {
			n.closed = true
			for w := range n.wires {
				n.hangUp(w)
			}
		})
		n.running.Wait()
	})
	return n
}

// Cut stops all bytes from one member to another, whichever of them connected.
func (n *Network) Cut(from, to *Member) {
	n.update(func() { n.cuts[route{from, to, false}], n.cuts[route{to, from, true}] = true, true })
}

// Block stops the connections that one member opens to another, as a firewall
// would. Those opened the other way still work.
func (n *Network) Block(dialer, listener *Member) {
	n.update(func() { n.cuts[route{dialer, listener, false}], n.cuts[route{dialer, listener, true}] = true, true })
}

// Split cuts a member off from some others, both ways.
func (n *Network) Split(m *Member, from ...*Member) {
	for _, other := range from {
		n.Cut(m, other)
		n.Cut(other, m)
	}
}

// Heal ends every cut. What was held back arrives late.
func (n *Network) Heal() { n.update(func() { clear(n.cuts) }) }

// Reset ends every cut by closing the connections that it affects. What was held
// back is lost.
func (n *Network) Reset() {
	n.update(func() {
		for w := range n.wires {
			if n.cuts[route{w.dialer, w.listener, false}] || n.cuts[route{w.dialer, w.listener, true}] {
				n.hangUp(w)
			}
		}
		clear(n.cuts)
	})
}

func (n *Network) update(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.changed.Broadcast()
}

// hangUp needs the lock.
func (n *Network) hangUp(w *wire) {
	delete(n.wires, w)
	_, _ = w.in.Close(), w.out.Close()
}

// attach starts the proxy of a new member.
func (n *Network) attach(m *Member) {
	n.tb.Helper()
	listener, err := net.Listen("tcp", m.Address)
	if err != nil {
		n.tb.Fatal(err)
	}
	n.tb.Cleanup(func() { _ = listener.Close() })
	n.update(func() { n.direct[m.Address] = m.listen })
	n.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.running.Go(func() { n.carry(conn, m) })
		}
	})
}

// started notes a member's new process. n may be nil.
func (n *Network) started(m *Member, pid int) {
	if n != nil {
		n.update(func() { n.pids[m] = pid })
	}
}

// bypass adds the option that takes a client around the proxies. n may be nil.
func (n *Network) bypass(opts []client.Option) []client.Option {
	if n == nil {
		return opts
	}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		n.mu.Lock()
		address = n.direct[address]
		n.mu.Unlock()
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	return append(slices.Clone(opts), client.WithDialOptions(grpc.WithContextDialer(dial)))
}

// carry serves one connection. It hangs up on one that it cannot trace to a
// member, which might otherwise slip through a cut.
func (n *Network) carry(in net.Conn, listener *Member) {
	defer in.Close()
	out, err := net.Dial("tcp", listener.listen)
	if err != nil {
		return
	}
	defer out.Close()
	w := &wire{dialer: n.dialerOf(in), listener: listener, in: in, out: out}
	n.update(func() {
		if w.dialer != nil && !n.closed {
			n.wires[w] = true
		} else {
			n.hangUp(w)
		}
	})
	n.running.Go(func() { n.pump(w, in, out, true) })
	n.pump(w, out, in, false)
}

// pump copies one direction of a wire. The end of the stream waits out a cut too.
func (n *Network) pump(w *wire, to, from net.Conn, replies bool) {
	defer n.update(func() { n.hangUp(w) })
	buffer := make([]byte, 32<<10)
	for {
		size, readErr := from.Read(buffer)
		n.mu.Lock()
		for n.wires[w] && n.cuts[route{w.dialer, w.listener, replies}] {
			n.changed.Wait()
		}
		n.mu.Unlock()
		if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}
