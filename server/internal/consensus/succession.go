package consensus

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/wait"
	"github.com/schedd-project/schedd/server/internal/identity"
)

// Raft looks for a silent leader only every one to two election timeouts, and a follower that has
// not looked yet refuses the others' pre-votes. So an election waits for the slowest of a majority,
// and for one more round if that one's log is short. This file starts it without those waits.
//
// It only makes Raft forget a leader, asks for pre-votes, and tells Raft to stand. None of that
// can make an election unsafe, and Raft's own timers take over if it comes to nothing.
const (
	// looksPerTimeout is how often a follower looks for its leader. Raft sends five to ten heartbeats in that time.
	looksPerTimeout = 4
	// asksPerTimeout is how often it asks a voter that still believes in that leader.
	asksPerTimeout = 25
)

// A contact is one message from a leader.
type contact struct {
	leader raft.ServerID
	term   uint64
	at     time.Time
	// backedAnother says that this member has since granted a pre-vote.
	backedAnother atomic.Bool
}

// watchLeader replaces each leader whose process is gone or that falls silent, until ctx ends.
func (t *transport) watchLeader(ctx context.Context) {
	timeout := t.streams.options.ElectionTimeout
	interval := timeout / looksPerTimeout
	// Silence counts only if two looks find it. After a stall of its own, a member has heartbeats yet to read.
	var silent, replaced *contact
	for next := time.Now(); wait.Sleep(ctx, time.Until(next)); {
		next = time.Now().Add(interval)
		switch last := t.inbox.heard.Load(); {
		case last == nil || last == replaced || !t.isLatest(last):
			t.inbox.hearing.Wait(ctx)
		case time.Since(last.at) < interval:
			next = last.at.Add(interval)
		case last == silent || t.portIsClosed(ctx, last.leader, next):
			replaced = last
			t.succeed(ctx, last)
		case time.Since(last.at) >= timeout:
			silent = last
		}
	}
}

// isLatest reports whether no leader or candidate has been heard of since a contact.
func (t *transport) isLatest(c *contact) bool {
	return t.inbox.heard.Load() == c && t.inbox.raft.CurrentTerm() == c.term
}

// portIsClosed reports whether a member's machine answers that nothing listens. One that is
// only slow still has its connections accepted.
func (t *transport) portIsClosed(ctx context.Context, id raft.ServerID, deadline time.Time) bool {
	members := t.inbox.raft.GetConfiguration().Configuration().Servers
	at := slices.IndexFunc(members, func(m raft.Server) bool { return m.ID == id })
	if at < 0 {
		return false
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	o := t.streams.options
	conn, err := o.Dial(ctx, o.Dir.Roster.AddressOf(identity.ID(id), string(members[at].Address)))
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// succeed gives up on a leader, and stands for election once a majority has done so too.
func (t *transport) succeed(ctx context.Context, last *contact) {
	if !t.isLatest(last) || !t.forgetLeader(ctx, last.term) || !t.canvass(ctx, last) {
		return
	}
	// Of two that have each other's pre-votes, at least one knows that it gave its own. If both
	// stood now, they would split the vote, so they take turns in the order of their ids.
	if last.backedAnother.Load() {
		turn := 1
		for _, m := range t.inbox.raft.GetConfiguration().Configuration().Servers {
			if m.ID < t.eligibility.self && m.ID != last.leader {
				turn++
			}
		}
		wait.Sleep(ctx, time.Duration(turn)*t.streams.options.ElectionTimeout/looksPerTimeout)
	}
	if t.isLatest(last) {
		t.standNow()
	}
}

// forgetLeader hands Raft a heartbeat that names no leader. It then grants pre-votes, until it hears from one again.
func (t *transport) forgetLeader(ctx context.Context, term uint64) bool {
	nobody := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}
	return appended(t.inbox.ask(ctx, raft.RPC{Command: &raft.AppendEntriesRequest{RPCHeader: nobody, Term: term}}))
}

// canvass reports whether a majority would vote for this member. It asks for one election timeout,
// or until it has backed another.
func (t *transport) canvass(ctx context.Context, last *contact) bool {
	r, self, timeout := t.inbox.raft, t.eligibility.self, t.streams.options.ElectionTimeout
	voters := slices.DeleteFunc(slices.Clone(r.GetConfiguration().Configuration().Servers), func(m raft.Server) bool { return m.Suffrage != raft.Voter })
	var end raft.Log
	if !slices.ContainsFunc(voters, func(m raft.Server) bool { return m.ID == self }) ||
		t.eligibility.unfit() != nil || t.log.Incomplete() || t.inbox.log.GetLog(r.LastIndex(), &end) != nil {
		return false
	}
	request := &raft.RequestPreVoteRequest{RPCHeader: t.header(), Term: last.term + 1, LastLogIndex: end.Index, LastLogTerm: end.Term}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answers, asking := make(chan bool, len(voters)), 0
	for _, voter := range voters {
		if voter.ID == self || voter.ID == last.leader {
			continue
		}
		asking++
		t.streams.handlers.Go(func() { answers <- t.askUntilGranted(ctx, voter, request, last) })
	}
	lacking := len(voters) / 2 // its own makes the majority
	for ; lacking > 0 && asking >= lacking; asking-- {
		select {
		case granted := <-answers:
			if granted {
				lacking--
			}
		case <-ctx.Done():
			return false
		}
	}
	return lacking == 0
}

func (t *transport) askUntilGranted(ctx context.Context, voter raft.Server, request *raft.RequestPreVoteRequest, last *contact) bool {
	for t.isLatest(last) && !last.backedAnother.Load() {
		var answer raft.RequestPreVoteResponse
		if t.RequestPreVote(voter.ID, voter.Address, request, &answer) == nil && answer.Granted {
			return true
		}
		if !wait.Sleep(ctx, t.streams.options.ElectionTimeout/asksPerTimeout) {
			break
		}
	}
	return false
}
