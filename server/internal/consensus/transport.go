package consensus

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/wait"
	"github.com/schedd-project/schedd/server/internal/identity"
)

const (
	// RPCTimeout bounds an exchange between two members.
	RPCTimeout = 10 * time.Second

	// pooledConns are for entries, heartbeats and notices of a commit.
	pooledConns = 3
	redialPause = 50 * time.Millisecond
)

// errNotConnected marks an RPC of which nothing was sent.
var errNotConnected = errors.New("cannot connect")

// errDeposed stops a request that was made for a term that has ended.
var errDeposed = errors.New("this member no longer leads")

// A transport is Raft's, made quicker to notice that a member is back, and to
// replicate. It holds back what the member is not eligible to send.
type transport struct {
	*raft.NetworkTransport
	streams     *streams
	log         *retryingLog
	eligibility *eligibility
	raft        atomic.Pointer[raft.Raft]
	inbox       inbox
	headStart   headStart
	notices     commitNotices
}

func newTransport(o Options) *transport {
	s := &streams{options: o, open: map[net.Conn]identity.ID{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	t := &transport{streams: s, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  s,
		Logger:  o.RaftLog,
		MaxPool: pooledConns,
		Timeout: RPCTimeout,
		// With one entry in flight there is nothing to pipeline.
		MaxRPCsInFlight:         1,
		MsgpackUseNewTimeFormat: true,
	})}
	t.log = &retryingLog{Log: o.Dir.Log, stopped: s.ctx.Done(), took: func(write time.Duration, forElection bool) {
		if r := t.raft.Load(); r != nil && !failpoint.Removed("paced-elections") {
			paceElections(r, o.ElectionTimeout, write, forElection)
		}
	}}
	t.eligibility = &eligibility{
		self: raft.ServerID(o.Dir.Roster.Self), log: t.log, dir: o.Dir,
		started: time.Now(), stuckAfter: stuckWriteRounds * o.ElectionTimeout, candidates: map[raft.ServerID]logEnd{},
	}
	t.inbox = inbox{
		dir: o.Dir, eligibility: t.eligibility, logger: o.Log, hangUp: s.closeAccepted,
		rpcs: make(chan raft.RPC), heartbeats: make(chan raft.RPC, 1), hearing: wait.NewSignal(),
	}
	return t
}

// attach begins to pass RPCs to r, which has log.
func (t *transport) attach(r *raft.Raft, log raft.LogStore) {
	t.raft.Store(r)
	t.inbox.raft, t.inbox.log = r, log
	if !failpoint.Removed("own-heartbeat-answers") {
		t.NetworkTransport.SetHeartbeatHandler(t.inbox.heartbeat)
	}
	ctx := t.streams.ctx
	t.relay(t.NetworkTransport.Consumer(), func(rpc raft.RPC) { rpc.RespChan <- t.inbox.serve(ctx, rpc) })
	// Heartbeats have been answered already, and depend on no other RPC.
	t.relay(t.inbox.heartbeats, func(rpc raft.RPC) { t.inbox.ask(ctx, rpc) })
	t.streams.handlers.Go(func() { t.watchLeader(ctx) })
}

// relay starts a goroutine that handles RPCs one at a time, until the transport is closed.
func (t *transport) relay(rpcs <-chan raft.RPC, handle func(raft.RPC)) {
	t.streams.handlers.Go(func() {
		for {
			select {
			case rpc := <-rpcs:
				handle(rpc)
			case <-t.streams.ctx.Done():
				return
			}
		}
	})
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox.rpcs }

// SetHeartbeatHandler declines Raft's own; see inbox.heartbeat.
func (t *transport) SetHeartbeatHandler(handler func(raft.RPC)) {
	if failpoint.Removed("no-heartbeat-fast-path") {
		// Later than attach, which sets the inbox's.
		time.AfterFunc(time.Millisecond, func() { t.NetworkTransport.SetHeartbeatHandler(handler) })
	}
}

// checkLeads is for a request that has been made, and is about to be sent. A deposed
// leader goes on reading its log while the next one's entries replace its own, so a
// request could join two histories. A leader that is unfit falls silent, and is replaced.
func (t *transport) checkLeads(term uint64) error {
	if r := t.raft.Load(); r != nil && r.CurrentTerm() != term {
		return errDeposed
	}
	return t.eligibility.unfitFor(term)
}

// mayWin reports whether the votes that the member is given in a term may count.
func (t *transport) mayWin(term uint64, own logEnd) bool {
	r := t.raft.Load()
	if r == nil {
		return false
	}
	t.eligibility.standFor(term, r.LastContact())
	return t.eligibility.unfitFor(term) == nil && t.eligibility.mayHelpElect(own, r.GetConfiguration().Configuration())
}

// target is what Raft's transport dials and pools by, in place of an address.
func (t *transport) target(id raft.ServerID, stored raft.ServerAddress) raft.ServerAddress {
	return raft.ServerAddress(identity.Target(identity.ID(id), t.streams.options.Dir.Roster.AddressOf(identity.ID(id), string(stored))))
}

func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if err := t.checkLeads(req.Term); err != nil {
		return err
	}
	send := func() error { return t.appendOnce(raft.Server{ID: id, Address: to}, req, resp) }
	if heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0; heartbeat {
		return send()
	}
	if !t.headStart.answer(id, req, resp) {
		if err := t.sendOnceConnected(id, req.Term, send); err != nil {
			return err
		}
	}
	if resp.Success {
		t.headStart.accepted(id, req)
		t.noticeCommitLater(raft.Server{ID: id, Address: to}, req)
	}
	return nil
}

func (t *transport) appendOnce(to raft.Server, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	return t.NetworkTransport.AppendEntries(to.ID, t.target(to.ID, to.Address), req, resp)
}

func (t *transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	if err := cmp.Or(t.checkLeads(req.Term), t.eligibility.unfit()); err != nil {
		return err
	}
	return t.sendOnceConnected(id, req.Term, func() error { return t.NetworkTransport.InstallSnapshot(id, t.target(id, to), req, resp, data) })
}

// sendOnceConnected keeps dialing a member for as long as this one leads it in term. If
// Raft saw the failures it would back off for up to ten seconds, during which a
// restarted member gets no entries and so cannot help to commit any.
func (t *transport) sendOnceConnected(id raft.ServerID, term uint64, send func() error) error {
	for {
		err := send()
		if !errors.Is(err, errNotConnected) || !wait.Sleep(t.streams.ctx, redialPause) {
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
	err := retryPastDeadConns(func() error { return t.NetworkTransport.RequestVote(id, t.target(id, to), req, resp) })
	resp.Granted = resp.Granted && t.mayWin(req.Term, logEnd{req.LastLogTerm, req.LastLogIndex})
	return err
}

// RequestPreVote asks even if the member cannot win, since others may wait to hear from it.
func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	err := retryPastDeadConns(func() error { return t.NetworkTransport.RequestPreVote(id, t.target(id, to), req, resp) })
	resp.Granted = resp.Granted && t.mayWin(req.Term, logEnd{req.LastLogTerm, req.LastLogIndex})
	return err
}

// askToStand makes a member begin an election at once.
func (t *transport) askToStand(m identity.Member) error {
	id := raft.ServerID(m.ID)
	return t.TimeoutNow(id, t.target(id, raft.ServerAddress(m.Configured)), t.timeoutNow(), &raft.TimeoutNowResponse{})
}

// standNow is askToStand for this member. It does not wait, since Raft may be waiting for its disk.
func (t *transport) standNow() {
	t.streams.handlers.Go(func() {
		if t.inbox.raft.State() == raft.Follower {
			t.inbox.ask(t.streams.ctx, raft.RPC{Command: t.timeoutNow()})
		}
	})
}

func (t *transport) timeoutNow() *raft.TimeoutNowRequest {
	return &raft.TimeoutNowRequest{RPCHeader: t.header()}
}

// header is that of a request from this member.
func (t *transport) header() raft.RPCHeader {
	self := t.eligibility.self
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(self), Addr: t.EncodePeer(self, t.LocalAddr())}
}

// retryPastDeadConns retries on pooled connections to a member that has restarted
// since they were last used. Each would otherwise cost a round of the election.
func retryPastDeadConns(send func() error) error {
	err := send()
	for range pooledConns {
		if err == nil || errors.Is(err, errNotConnected) || errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		err = send()
	}
	return err
}
