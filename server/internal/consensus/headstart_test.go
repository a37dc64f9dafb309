package consensus

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

func appendRequest(term, from, to uint64) *raft.AppendEntriesRequest {
	req := &raft.AppendEntriesRequest{Term: term, PrevLogEntry: from - 1, PrevLogTerm: term}
	for index := from; index <= to; index++ {
		req.Entries = append(req.Entries, &raft.Log{Term: term, Index: index})
	}
	return req
}

func TestHeadStartStandsOnlyForTheSameAcceptedRequest(t *testing.T) {
	next := appendRequest(3, 8, 8)
	for name, tc := range map[string]struct {
		to             raft.ServerID
		offered, asked *raft.AppendEntriesRequest
		refuses        bool
		err            error
		sent, answered bool
	}{
		"the next entry":            {to: "b", offered: next, asked: next, sent: true, answered: true},
		"refused":                   {to: "b", offered: next, asked: next, refuses: true, sent: true},
		"cut off":                   {to: "b", offered: next, asked: next, err: errors.New("reset"), sent: true},
		"Raft asks for more":        {to: "b", offered: next, asked: appendRequest(3, 8, 9), sent: true},
		"Raft asks for none":        {to: "b", offered: next, asked: appendRequest(3, 8, 7), sent: true},
		"Raft asks for another":     {to: "b", offered: next, asked: appendRequest(3, 9, 9), sent: true},
		"Raft asks in a later term": {to: "b", offered: next, asked: appendRequest(4, 8, 8), sent: true},
		"the follower is behind":    {to: "b", offered: appendRequest(3, 9, 9), asked: appendRequest(3, 9, 9)},
		"the term has changed":      {to: "b", offered: appendRequest(4, 8, 8), asked: appendRequest(4, 8, 8)},
		"another member":            {to: "c", offered: next, asked: next},
	} {
		t.Run(name, func(t *testing.T) {
			var h headStart
			var sent *raft.AppendEntriesRequest
			h.accepted("b", appendRequest(3, 6, 7))
			h.offer(tc.offered.Entries, 7, []raft.Server{{ID: tc.to}}, func(_ raft.Server, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
				sent, resp.Success = req, !tc.refuses
				return tc.err
			})
			var resp raft.AppendEntriesResponse
			answered := h.answer(tc.to, tc.asked, &resp)
			h.sending.Wait()
			if (sent != nil) != tc.sent || answered != tc.answered || resp.Success != tc.answered {
				t.Fatalf("sent %v, answered %t with %v", sent, answered, resp)
			}
			if sent != nil && (sent.Term != 3 || sent.PrevLogEntry != 7 || sent.PrevLogTerm != 3 || sent.LeaderCommitIndex != 7) {
				t.Errorf("sent %+v", sent)
			}
		})
	}
}

func TestFollowersAppendBesideTheLeaderAndNothingCommitsWithoutIt(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, Compaction{}, "a", "b", "c")
		leader, followers := c.roles()
		last := leader.raft.LastIndex()
		eventually(t, "both followers have answered", func() bool {
			return !slices.ContainsFunc(followers, func(f *member) bool {
				return leader.transport.headStart.lastAccepted(raft.ServerID(f.Dir.Roster.Self)) != logEnd{leader.Term(), last}
			})
		})

		// This keeps the leader's append from returning.
		appending, finishAppend := context.WithCancel(t.Context())
		leader.transport.log.took = func(time.Duration, bool) { <-appending.Done() }
		placed := make(chan error, 1)
		go func() { placed <- leader.tryPlace("early") }()
		eventually(t, "the followers have the entry", func() bool {
			return followers[0].raft.LastIndex() > last && followers[1].raft.LastIndex() > last
		})
		synctest.Wait()
		for _, m := range c {
			if committed := m.raft.CommitIndex(); committed > last {
				t.Errorf("%s has committed %d, which the leader has not appended", m.name, committed)
			}
		}
		finishAppend()
		must(t, <-placed)
		leader.awaitPods("early")
	})
}
