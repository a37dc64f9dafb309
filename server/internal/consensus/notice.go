package consensus

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// noticeDelay gives the next entry time to come, which would tell of the commit at no cost.
const noticeDelay = 2 * time.Millisecond

// commitNotices tell followers that the last entry is committed. With no entry to follow it, Raft
// leaves that for 100 to 200 ms, and every watcher on a follower would be that much later.
type commitNotices struct {
	mu  sync.Mutex
	due map[raft.Server]*time.Timer
}

// noticeCommitLater follows a request that a follower has accepted.
func (t *transport) noticeCommitLater(to raft.Server, req *raft.AppendEntriesRequest) {
	if !slices.ContainsFunc(req.Entries, func(e *raft.Log) bool { return e.Type == raft.LogCommand }) {
		return
	}
	n := &t.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	if timer := n.due[to]; timer != nil {
		timer.Reset(noticeDelay)
		return
	}
	if n.due == nil {
		n.due = map[raft.Server]*time.Timer{}
	}
	n.due[to] = time.AfterFunc(noticeDelay, func() { t.noticeCommit(to) })
}

// noticeCommit sends the empty request that Raft would send later.
func (t *transport) noticeCommit(to raft.Server) {
	r, req := t.raft.Load(), t.headStart.following(to.ID)
	if r == nil {
		return
	}
	// The index is read before the term is checked, so it is not one that a later leader has committed.
	req.LeaderCommitIndex = r.CommitIndex()
	if req.LeaderCommitIndex == req.PrevLogEntry && r.LastIndex() == req.PrevLogEntry && t.checkLeads(req.Term) == nil {
		_ = t.appendOnce(to, &req, &raft.AppendEntriesResponse{}) // Raft repeats it
	}
}
