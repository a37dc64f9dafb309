//go:build unix

package cli_test

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"google.golang.org/grpc/test/bufconn"
)

// A network connects hosts in memory. Unlike a socket, it lets synctest see that a
// reader waits.
type network struct {
	mu        sync.Mutex
	listeners map[string]*bufconn.Listener // by address
}

// A host is one program's access to the network.
type host struct {
	network *network

	mu    sync.Mutex
	conns []net.Conn
	down  bool
}

func (h *host) listen(address string) (net.Listener, error) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	l := listener{bufconn.Listen(64 << 10), h, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))}
	h.network.listeners[address] = l.Listener
	return l, nil
}

func (h *host) dial(ctx context.Context, address string) (net.Conn, error) {
	h.network.mu.Lock()
	l := h.network.listeners[address]
	h.network.mu.Unlock()
	if l != nil {
		if conn, err := l.DialContext(ctx); err == nil {
			return h.keep(conn), nil
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
}

// keep remembers conn for disconnect.
func (h *host) keep(conn net.Conn) net.Conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.conns = append(h.conns, conn); h.down {
		_ = conn.Close()
	}
	return conn
}

// disconnect closes the host's connections, and any that it makes later, as the death of
// its process would.
func (h *host) disconnect() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.down = true
	for _, conn := range h.conns {
		_ = conn.Close()
	}
}

type listener struct {
	*bufconn.Listener
	host    *host
	address net.Addr
}

func (l listener) Addr() net.Addr { return l.address }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, net.ErrClosed
	}
	return l.host.keep(conn), nil
}
