package server

import (
	"testing"

	"github.com/hashicorp/raft"
)

// repeatedAppend is what a leader sends when it has not seen the answer to the
// entries that follow prev. The follower must have them all.
func (m *member) repeatedAppend(prev, entries uint64) *raft.AppendEntriesRequest {
	term := m.raft.CurrentTerm()
	request := &raft.AppendEntriesRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(m.config.Name), Addr: []byte(m.Addr())},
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
	to := raft.Server{ID: raft.ServerID(m.config.Name), Address: raft.ServerAddress(m.Addr())}
	must(m.t, from.transport.appendOnce(to, request, &response))
	return response.Success
}

// A follower that refused would be sent a snapshot, and refuse what follows that too, for ever.
func TestFollowerTakesARepeatedAppendAfterItsSnapshot(t *testing.T) {
	t.Parallel()
	config := steady
	config.snapshotBytes = 1 // every entry is large
	c := startTrio(t, config)
	leader, followers := c.roles()
	follower, pods := followers[0], names("p", 4*entriesPerRPC)
	leader.place(pods...)
	last := leader.raft.LastIndex()
	follower.awaitPods(pods...)
	must(t, follower.takeSnapshot())

	if !follower.accepts(leader, leader.repeatedAppend(last-entriesPerRPC, entriesPerRPC)) {
		t.Errorf("the %d entries up to %d were refused", entriesPerRPC, last)
	}
}

func TestFollowerTakesARepeatedAppendAfterASnapshotThatItWasSent(t *testing.T) {
	t.Parallel()
	config := steady
	config.TrailingEntries = minTrailingEntries
	c := startTrio(t, config)
	leader, followers := c.roles()
	laggard := followers[0]
	laggard.shutDown()
	leader.place("a", "b")
	leader.compactAway()
	leader.place("c", "d")
	laggard.start()
	laggard.awaitPods("a", "b", "c", "d")
	sent := laggard.snapshotIndex()
	if err := laggard.data.log.GetLog(sent, new(raft.Log)); sent == 0 || err == nil {
		t.Fatalf("it was sent no snapshot: its newest is at %d", sent)
	}

	if !laggard.accepts(leader, leader.repeatedAppend(sent, 2)) {
		t.Errorf("the entries after its snapshot at %d were refused", sent)
	}
	must(t, laggard.takeSnapshot())
	if !laggard.accepts(leader, leader.repeatedAppend(sent, 2)) {
		t.Errorf("the entries after %d were refused once it had a snapshot of its own", sent)
	}
	leader.place("e")
	laggard.awaitPods("a", "b", "c", "d", "e")
}
