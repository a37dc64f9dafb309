package server

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/machine"
)

// streams is a raft.StreamLayer. Unlike Raft's own, it takes host names, checks
// who is at the other end, and leaves no connection open when it is closed.
type streams struct {
	incoming  *branch
	advertise string
	roster    *roster
	machine   machine.Machine
	security  *security
	ctx       context.Context // ends on Close
	cancel    context.CancelFunc
	// handlers counts accepted connections that Raft has not finished with, and the inbox.
	handlers sync.WaitGroup

	mu   sync.Mutex
	open map[net.Conn]memberID // with the member that was dialed, if one was
}

func (s *streams) Accept() (net.Conn, error) {
	conn, err := s.incoming.Accept()
	if err != nil {
		return nil, err
	}
	return s.track(conn, "", true)
}

// Dial takes a dialTarget.
func (s *streams) Dial(target raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	id, address, _ := strings.Cut(string(target), "@")
	ctx, cancel := context.WithTimeout(s.ctx, dialTimeout)
	defer cancel()
	conn, err := s.machine.Dial(ctx, address)
	if err == nil {
		conn, err = s.security.openRaft(s.ctx, conn, address)
	}
	if err == nil {
		conn, err = s.track(conn, memberID(id), false)
	}
	if err == nil {
		if err = s.greet(conn, memberID(id)); err != nil {
			_ = conn.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotConnected, err)
	}
	return conn, nil
}

// greet leaves its deadline set. Raft sets another before each RPC.
func (s *streams) greet(conn net.Conn, want memberID) error {
	if err := conn.SetDeadline(time.Now().Add(greetingTimeout)); err != nil {
		return err
	}
	return greetMember(conn, s.roster, want)
}

// track registers a connection. One that was accepted has a handler of Raft's.
func (s *streams) track(conn net.Conn, dialed memberID, accepted bool) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		_ = conn.Close()
		return nil, net.ErrClosed
	}
	s.open[conn] = dialed
	if accepted {
		s.handlers.Add(1)
	}
	return &trackedConn{Conn: conn, forget: sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, conn)
		if accepted {
			s.handlers.Done()
		}
	})}, nil
}

// keepOnly closes the connections that were made to others than the members. Raft
// would keep them in its pool for good.
func (s *streams) keepOnly(members seats) {
	s.closeIf(func(dialed memberID) bool { return dialed != "" && !members.has(dialed) })
}

func (s *streams) closeAccepted() { s.closeIf(func(dialed memberID) bool { return dialed == "" }) }

func (s *streams) closeIf(unwanted func(dialed memberID) bool) {
	var closing []net.Conn
	s.mu.Lock()
	for conn, dialed := range s.open {
		if unwanted(dialed) {
			closing = append(closing, conn)
			delete(s.open, conn)
		}
	}
	s.mu.Unlock()
	for _, conn := range closing {
		_ = conn.Close() // with TLS this may wait, so not under the lock
	}
}

// Close waits for Raft's handlers, which it does not do itself, and for the inbox.
func (s *streams) Close() error {
	s.mu.Lock()
	s.cancel()
	for conn := range s.open {
		_ = conn.Close()
	}
	s.mu.Unlock()
	err := s.incoming.Close()
	s.handlers.Wait()
	return err
}

func (s *streams) Addr() net.Addr { return advertised(s.advertise) }

type advertised string

func (advertised) Network() string  { return "tcp" }
func (a advertised) String() string { return string(a) }

type trackedConn struct {
	net.Conn
	forget func()
}

func (c *trackedConn) Close() error {
	defer c.forget()
	return c.Conn.Close()
}
