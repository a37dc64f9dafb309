package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	rpcTimeout = 10 * time.Second
	// A dial that gets no answer is started afresh rather than left to TCP's backoff.
	dialTimeout = 2 * time.Second
	pooledConns = 2
	redialPause = 50 * time.Millisecond
)

// errNotConnected marks an RPC of which nothing was sent.
var errNotConnected = errors.New("cannot connect")

// A transport is Raft's, made quicker to notice that a member is back, and to
// replicate.
type transport struct {
	*raft.NetworkTransport
	streams   *streams
	raft      atomic.Pointer[raft.Raft]
	headStart headStart
	inbox     inbox
}

func newTransport(cfg Config, data *dataDir, incoming *branch, logger *raftLogger) *transport {
	s := &streams{incoming: incoming, advertise: cfg.Advertise, roster: data.roster, dial: cfg.dial, security: cfg.security, open: map[net.Conn]memberID{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	t := &transport{streams: s, inbox: inbox{data, make(chan raft.RPC)}, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  s,
		Logger:  logger,
		MaxPool: pooledConns,
		Timeout: rpcTimeout,
		// With one entry in flight there is nothing to pipeline.
		MaxRPCsInFlight:         1,
		MsgpackUseNewTimeFormat: true,
	})}
	s.handlers.Go(func() { t.inbox.relay(s.ctx, t.NetworkTransport.Consumer()) })
	return t
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox.rpcs }

// target is what Raft's transport dials and pools by, in place of an address.
func (t *transport) target(id raft.ServerID, stored raft.ServerAddress) raft.ServerAddress {
	return dialTarget(memberID(id), t.streams.roster.addressOf(memberID(id), stored))
}

// dialTarget names the member that must answer at an address, or with no id any.
func dialTarget(id memberID, address string) raft.ServerAddress {
	return raft.ServerAddress(string(id) + "@" + address)
}

func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	send := func() error { return t.appendOnce(raft.Server{ID: id, Address: to}, req, resp) }
	if heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0; heartbeat {
		return send()
	}
	if !t.headStart.answer(id, req, resp) {
		if err := t.onceConnected(id, req.Term, send); err != nil {
			return err
		}
	}
	if resp.Success {
		t.headStart.accepted(id, req)
	}
	return nil
}

func (t *transport) appendOnce(to raft.Server, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	return t.NetworkTransport.AppendEntries(to.ID, t.target(to.ID, to.Address), req, resp)
}

func (t *transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	return t.onceConnected(id, req.Term, func() error { return t.NetworkTransport.InstallSnapshot(id, t.target(id, to), req, resp, data) })
}

// onceConnected keeps dialing a member for as long as this one leads it in term. If
// Raft saw the failures it would back off for up to ten seconds, during which a
// restarted member gets no entries and so cannot help to commit any.
func (t *transport) onceConnected(id raft.ServerID, term uint64, send func() error) error {
	for {
		err := send()
		if !errors.Is(err, errNotConnected) || !sleep(t.streams.ctx, redialPause) {
			return err
		}
		r := t.raft.Load()
		if r == nil || r.State() != raft.Leader || r.CurrentTerm() != term ||
			!slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(m raft.Server) bool { return m.ID == id }) {
			return err
		}
	}
}

func (t *transport) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return pastDeadConns(func() error { return t.NetworkTransport.RequestVote(id, t.target(id, to), req, resp) })
}

func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return pastDeadConns(func() error { return t.NetworkTransport.RequestPreVote(id, t.target(id, to), req, resp) })
}

func (t *transport) TimeoutNow(id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return t.NetworkTransport.TimeoutNow(id, t.target(id, to), req, resp)
}

// pastDeadConns retries on pooled connections to a member that has restarted
// since they were last used. Each would otherwise cost a round of the election.
func pastDeadConns(send func() error) error {
	err := send()
	for range pooledConns {
		if err == nil || errors.Is(err, errNotConnected) || errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		err = send()
	}
	return err
}

// streams is a raft.StreamLayer. Unlike Raft's own, it takes host names, checks
// who is at the other end, and leaves no connection open when it is closed.
type streams struct {
	incoming  *branch
	advertise string
	roster    *roster
	dial      dialFunc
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
	return s.track(conn, "", 1)
}

// Dial takes a dialTarget.
func (s *streams) Dial(target raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	id, address, _ := strings.Cut(string(target), "@")
	ctx, cancel := context.WithTimeout(s.ctx, dialTimeout)
	defer cancel()
	conn, err := s.dial(ctx, address)
	if err == nil {
		conn, err = s.security.openRaft(s.ctx, conn, address)
	}
	if err == nil {
		conn, err = s.track(conn, memberID(id), 0)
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

// track registers a connection and the number of Raft's goroutines that serve it.
func (s *streams) track(conn net.Conn, dialed memberID, handlers int) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		_ = conn.Close()
		return nil, net.ErrClosed
	}
	s.open[conn] = dialed
	s.handlers.Add(handlers)
	return &trackedConn{Conn: conn, forget: sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, conn)
		s.handlers.Add(-handlers)
	})}, nil
}

// keepOnly closes the connections that were made to others than the members. Raft
// would keep them in its pool for good.
func (s *streams) keepOnly(members seats) {
	var former []net.Conn
	s.mu.Lock()
	for conn, dialed := range s.open {
		if dialed != "" && !members.has(dialed) {
			former = append(former, conn)
			delete(s.open, conn)
		}
	}
	s.mu.Unlock()
	for _, conn := range former {
		_ = conn.Close() // with TLS this may wait, so not under the lock
	}
}

// Close waits for Raft's handlers, which it does not do itself: one that is
// handling a heartbeat panics if the log is closed under it.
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
