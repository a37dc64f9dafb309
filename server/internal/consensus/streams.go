package consensus

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/server/internal/listener"
)

// streams is a raft.StreamLayer. Unlike Raft's own, it takes host names, checks
// who is at the other end, and leaves no connection open when it is closed.
type streams struct {
	options Options
	ctx     context.Context // ends on Close
	cancel  context.CancelFunc
	// handlers counts accepted connections that Raft has not finished with, and the inbox.
	handlers sync.WaitGroup

	mu   sync.Mutex
	open map[net.Conn]identity.ID // with the member that was dialed, if one was
}

func (s *streams) Accept() (net.Conn, error) {
	conn, err := s.options.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return s.track(conn, "")
}

// Dial takes an identity.Target.
func (s *streams) Dial(target raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	id, address, _ := strings.Cut(string(target), "@")
	return s.dial(identity.ID(id), address)
}

func (s *streams) dial(id identity.ID, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, listener.DialTimeout)
	defer cancel()
	conn, err := s.options.Dial(ctx, address)
	if err == nil {
		conn, err = s.options.TLS.OpenRaft(s.ctx, conn, address)
	}
	if err == nil {
		conn, err = s.track(conn, id)
	}
	if err == nil {
		if err = s.greet(conn, id); err != nil {
			_ = conn.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotConnected, err)
	}
	return conn, nil
}

// greet leaves its deadline set. Raft sets another before each RPC.
func (s *streams) greet(conn net.Conn, want identity.ID) error {
	if err := conn.SetDeadline(time.Now().Add(listener.HandshakeTimeout)); err != nil {
		return err
	}
	return s.options.Dir.Roster.Greet(conn, want)
}

// track registers a connection. Close waits for those that were dialed to no member in
// particular: all that were accepted, as each has a handler of Raft's, and brief greetings.
func (s *streams) track(conn net.Conn, dialed identity.ID) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		_ = conn.Close()
		return nil, net.ErrClosed
	}
	s.open[conn] = dialed
	if dialed == "" {
		s.handlers.Add(1)
	}
	return listener.OnClose(conn, sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, conn)
		if dialed == "" {
			s.handlers.Done()
		}
	})), nil
}

func (s *streams) closeAccepted() { s.closeIf(func(dialed identity.ID) bool { return dialed == "" }) }

func (s *streams) closeIf(unwanted func(dialed identity.ID) bool) {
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
	err := s.options.Listener.Close()
	s.handlers.Wait()
	return err
}

func (s *streams) Addr() net.Addr { return advertised(s.options.Advertise) }

type advertised string

func (advertised) Network() string  { return "tcp" }
func (a advertised) String() string { return string(a) }
