package client_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
)

var (
	// fastTests has the tests that are inside inFastTime.
	fastTests sync.Map
	// memoryListeners has theirs, by address. The ports are made up, and never opened.
	memoryListeners sync.Map
	memoryPorts     atomic.Int32
)

// inFastTime runs a test that waits for timeouts on a clock that skips the waits.
// A socket would stop that clock, so its fakes are on a network in memory.
func inFastTime(t *testing.T, test func(*testing.T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		fastTests.Store(t, true)
		// The clock stops with the test, and a slowConn that still sleeps would be taken for a leak.
		t.Cleanup(func() { time.Sleep(time.Second) })
		test(t)
	})
}

func isFast(t *testing.T) bool {
	_, fast := fastTests.Load(t)
	return fast
}

func listen(t *testing.T) (listener net.Listener) {
	t.Helper()
	if isFast(t) {
		listener = listenInMemory()
	} else {
		var err error
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// dial connects to an address from listen.
func dial(ctx context.Context, address string) (net.Conn, error) {
	listener, inMemory := memoryListeners.Load(address)
	if !inMemory {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	conn, err := listener.(*memoryListener).DialContext(ctx)
	if err != nil {
		return nil, syscall.ECONNREFUSED
	}
	return slowConn{conn}, nil
}

// A slowConn takes time to deliver, or a test that calls in a loop would hold the clock still.
type slowConn struct{ net.Conn }

func (c slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		time.Sleep(time.Millisecond)
	}
	return n, err
}

// A memoryListener completes connections before Accept is called, as the kernel does.
type memoryListener struct {
	*bufconn.Listener
	address net.Addr
	backlog chan net.Conn
}

func listenInMemory() *memoryListener {
	// No real listener of these tests has this host, so the two kinds cannot be confused.
	address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2), Port: int(memoryPorts.Add(1))}
	l := &memoryListener{bufconn.Listen(64 << 10), address, make(chan net.Conn, 128)}
	memoryListeners.Store(address.String(), l)
	go func() {
		defer close(l.backlog)
		for conn, err := l.Listener.Accept(); err == nil; conn, err = l.Listener.Accept() {
			l.backlog <- conn
		}
	}()
	return l
}

func (l *memoryListener) Addr() net.Addr { return l.address }

func (l *memoryListener) Accept() (net.Conn, error) {
	if conn, open := <-l.backlog; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
