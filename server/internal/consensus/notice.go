package consensus

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// noticeDelay gives the next entry time to come, which would tell of the commit at no cost.
	noticeDelay = 2 * time.Millisecond
	// The delay doubles while the entry waits for a slower disk. After this one Raft's own notice is as soon.
	lastNoticeDelay = 64 * time.Millisecond
)

// commitNotices tell followers that the last entry is committed. With no entry to follow it, Raft
// leaves that for 100 to 200 ms, and every watcher on a follower would be that much later.
type commitNotices struct {
	mu  sync.Mutex
	due map[raft.Server]*notice
}

type notice struct {
	timer *time.Timer
	delay time.Duration
}

// noticeCommitLater follows a request that a follower has accepted.
func (t *transport) noticeCommitLater(to raft.Server, req *raft.AppendEntriesRequest) {
	if !slices.ContainsFunc(req.Entries, func(e *raft.Log) bool { return e.Type == raft.LogCommand }) {
		return
	}
	n := &t.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	if due := n.due[to]; due != nil {
		due.delay = noticeDelay
		due.timer.Reset(due.delay)
		return
	}
	if n.due == nil {
		n.due = map[raft.Server]*notice{}
	}
	n.due[to] = &notice{timer: time.AfterFunc(noticeDelay, func() { t.noticeCommit(to) }), delay: noticeDelay}
}

// postpone follows a notice that came before the commit.
func (n *commitNotices) postpone(to raft.Server) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if due := n.due[to]; due.delay < lastNoticeDelay {
		due.delay *= 2
		due.timer.Reset(due.delay)
	}
}

// noticeCommit sends the empty request that Raft would send later.
func (t *transport) noticeCommit(to raft.Server) {
	r, req := t.raft.Load(), t.headStart.following(to.ID)
	if r == nil {
		return
	}
	// The index is read before the term is checked, so it is not one that a later leader has committed.
	req.LeaderCommitIndex = r.CommitIndex()
	switch {
	case req.LeaderCommitIndex < req.PrevLogEntry:
		t.notices.postpone(to)
	case req.LeaderCommitIndex == req.PrevLogEntry && r.LastIndex() == req.PrevLogEntry && t.checkLeads(req.Term) == nil:
		_ = t.appendOnce(to, &req, &raft.AppendEntriesResponse{}) // Raft repeats it
	}
}
