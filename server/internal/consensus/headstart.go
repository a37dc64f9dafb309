package consensus

import (
	"sync"

	"github.com/hashicorp/raft"
)

// A headStart sends the leader's new entries to its followers while it is still
// syncing them itself. Raft would do one after the other, so a call would wait for two
// syncs in place of one. docs/internals/write-path.md has what that costs.
//
// Raft sees nothing of it. It still sends the entries only once they are in its own
// log, and the transport then answers with what the follower said to the earlier
// copy. So no entry counts towards a commit any sooner than it is durable, and to
// a follower the copy is an ordinary request from the leader of that term. If the
// leader's own write fails it steps down, and never gives that index to another
// entry in the same term.
type headStart struct {
	mu        sync.Mutex
	followers map[raft.ServerID]*followerEnd
	sending   sync.WaitGroup
}

// A followerEnd is the last entry that a follower has accepted from Raft.
type followerEnd struct {
	// next is how the request that follows it starts.
	next raft.AppendEntriesRequest
	// early is that request, if it has been sent.
	early *earlyAppend
}

type earlyAppend struct {
	request raft.AppendEntriesRequest
	// done is closed once response is set. That has no Success if the call failed.
	done     chan struct{}
	response raft.AppendEntriesResponse
}

type appendFunc func(raft.Server, *raft.AppendEntriesRequest, *raft.AppendEntriesResponse) error

// accepted notes a request of Raft's own that a follower has taken. The term of a
// copy comes only from here, so it is one in which this member was elected.
func (h *headStart) accepted(id raft.ServerID, req *raft.AppendEntriesRequest) {
	if len(req.Entries) == 0 {
		return
	}
	last := req.Entries[len(req.Entries)-1]
	end := &followerEnd{next: *req}
	end.next.Entries, end.next.PrevLogEntry, end.next.PrevLogTerm = nil, last.Index, last.Term
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.followers == nil {
		h.followers = map[raft.ServerID]*followerEnd{}
	}
	h.followers[id] = end
}

// lastAccepted returns the last entry that a follower has accepted, or zeros.
func (h *headStart) lastAccepted(id raft.ServerID) logEnd {
	h.mu.Lock()
	defer h.mu.Unlock()
	if end := h.followers[id]; end != nil {
		return logEnd{end.next.PrevLogTerm, end.next.PrevLogEntry}
	}
	return logEnd{}
}

// following returns an empty request that follows the last entry which a follower has accepted. There must be one.
func (h *headStart) following(id raft.ServerID) raft.AppendEntriesRequest {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.followers[id].next
}

// offer sends entries to each of the members that has all before them. It does not wait.
func (h *headStart) offer(entries []*raft.Log, committed uint64, members []raft.Server, send appendFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, member := range members {
		end := h.followers[member.ID]
		if end == nil || end.early != nil || end.next.Term != entries[0].Term || end.next.PrevLogEntry+1 != entries[0].Index {
			continue
		}
		early := &earlyAppend{request: end.next, done: make(chan struct{})}
		early.request.Entries, early.request.LeaderCommitIndex = entries, committed
		end.early = early
		h.sending.Go(func() {
			defer close(early.done)
			if err := send(member, &early.request, &early.response); err != nil {
				early.response.Success = false
			}
		})
	}
}

// answer fills in resp and returns true if the follower has taken a copy of req.
// A term and an index identify an entry.
func (h *headStart) answer(id raft.ServerID, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) bool {
	var early *earlyAppend
	h.mu.Lock()
	if end := h.followers[id]; end != nil {
		early = end.early
	}
	h.mu.Unlock()
	if early == nil || early.request.Term != req.Term || early.request.PrevLogEntry != req.PrevLogEntry || len(early.request.Entries) != len(req.Entries) {
		return false
	}
	if <-early.done; early.response.Success {
		*resp = early.response
	}
	return early.response.Success
}

// An eagerLog gives the transport its head start on what the leader appends.
type eagerLog struct {
	raft.LogStore
	transport *transport
}

func (l eagerLog) StoreLogs(entries []*raft.Log) error {
	if t, r := l.transport, l.transport.raft.Load(); r != nil && r.State() == raft.Leader && len(entries) > 0 {
		t.headStart.offer(entries, r.CommitIndex(), r.GetConfiguration().Configuration().Servers, t.appendOnce)
	}
	return l.LogStore.StoreLogs(entries)
}
