package consensus

import (
	"errors"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/server/internal/outcome"
)

// repeatedAppend is what a leader sends when it has not seen the answer to the
// entries that follow prev. The follower must have them all.
func (m *member) repeatedAppend(prev, entries uint64) *raft.AppendEntriesRequest {
	term := m.raft.CurrentTerm()
	request := &raft.AppendEntriesRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(m.name), Addr: []byte(m.founders[m.name])},
		Term:      term, PrevLogEntry: prev, PrevLogTerm: term,
	}
	for i := range entries {
		// Of an entry that it has, a follower compares nothing else.
		request.Entries = append(request.Entries, &raft.Log{Index: prev + 1 + i, Term: term})
	}
	return request
}

func (m *member) accepts(from *member, request *raft.AppendEntriesRequest) bool {
	m.t.Helper()
	var response raft.AppendEntriesResponse
	id := raft.ServerID(m.name)
	must(m.t, from.transport.NetworkTransport.AppendEntries(id, from.transport.target(id, raft.ServerAddress(m.founders[m.name])), request, &response))
	return response.Success
}

// A follower that refused would be sent a snapshot, and refuse what follows that too, for ever.
func TestFollowerTakesARepeatedAppendAfterItsSnapshot(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, Compaction{TrailingEntries: 1024, Bytes: 1}, "a", "b", "c") // every entry is large
		leader, followers := c.roles()
		follower, pods := followers[0], names("p", 4*entriesPerRPC)
		leader.place(pods...)
		last := leader.raft.LastIndex()
		follower.awaitPods(pods...)
		must(t, follower.TakeSnapshot())

		if !follower.accepts(leader, leader.repeatedAppend(last-entriesPerRPC, entriesPerRPC)) {
			t.Errorf("the %d entries up to %d were refused", entriesPerRPC, last)
		}
	})
}

func TestFollowerTakesARepeatedAppendAfterASnapshotThatItWasSent(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, Compaction{TrailingEntries: MinTrailingEntries}, "a", "b", "c")
		leader, followers := c.roles()
		laggard := followers[0]
		laggard.shutDown()
		leader.place("a", "b")
		leader.compactAway()
		leader.place("c", "d")
		laggard.start()
		laggard.awaitPods("a", "b", "c", "d")
		sent := laggard.SnapshotIndex()
		if err := laggard.Dir.Log.GetLog(sent, new(raft.Log)); sent == 0 || err == nil {
			t.Fatalf("it was sent no snapshot: its newest is at %d", sent)
		}

		if !laggard.accepts(leader, leader.repeatedAppend(sent, 2)) {
			t.Errorf("the entries after its snapshot at %d were refused", sent)
		}
		must(t, laggard.TakeSnapshot())
		if !laggard.accepts(leader, leader.repeatedAppend(sent, 2)) {
			t.Errorf("the entries after %d were refused once it had a snapshot of its own", sent)
		}
		leader.place("e")
		laggard.awaitPods("a", "b", "c", "d", "e")
	})
}

// Leading again, it would send that entry to a new member as if it were committed.
func TestDeposedLeaderDropsItsUncommittedEntryAfterASnapshot(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, Compaction{TrailingEntries: MinTrailingEntries}, "a", "b", "c")
		deposed, followers := c.roles()
		deposed.place("before")
		for _, m := range followers {
			m.shutDown()
		}
		if err := deposed.tryPlace("lost"); err == nil || errors.Is(err, outcome.ErrNotDone) {
			t.Fatalf("got %v, want an unknown outcome", err)
		}
		uncommitted, term := deposed.raft.LastIndex(), deposed.raft.CurrentTerm()
		deposed.shutDown()

		for _, m := range followers {
			m.start()
		}
		leader, _ := c.roles()
		leader.place("during")
		leader.compactAway()
		deposed.start()
		deposed.awaitPods("before", "during")
		expectGone := func(when string, log raft.LogStore) {
			t.Helper()
			var entry raft.Log
			if log.GetLog(uncommitted, &entry) == nil && entry.Term == term {
				t.Errorf("%s, it has entry %d of term %d, which was never committed", when, entry.Index, entry.Term)
			}
		}
		eventually(t, "it has caught up", func() bool { return deposed.raft.LastIndex() == leader.raft.LastIndex() })
		eventually(t, "the snapshot is installed", func() bool { return deposed.transport.eligibility.unfit() == nil })
		expectGone("after the snapshot", deposed.transport.inbox.log)
		deposed.shutDown()
		deposed.start()
		expectGone("after a restart", deposed.Dir.Log)

		leader.place("after")
		deposed.awaitPods("after", "before", "during")
		expectGone("after an append", deposed.Dir.Log)
		deposed.shutDown()
		deposed.start()
		leader.place("later")
		deposed.awaitPods("after", "before", "during", "later")
	})
}
