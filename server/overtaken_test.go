package server

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Leading again, it would send that entry to a new member as if it were committed.
func TestDeposedLeaderDropsItsUncommittedEntryAfterASnapshot(t *testing.T) {
	t.Parallel()
	// It must lead for longer than its followers take to stop.
	c := startTrio(t, Config{ElectionTimeout: 2 * time.Second, TrailingEntries: minTrailingEntries})
	deposed, followers := c.roles()
	deposed.place("before")
	for _, m := range followers {
		m.shutDown()
	}
	expectReason(t, deposed.placeAll(t.Context(), "lost")(), v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN)
	uncommitted, term := deposed.raft.LastIndex(), deposed.raft.CurrentTerm()
	deposed.shutDown()

	for _, m := range followers {
		m.start()
	}
	followers[0].place("during")
	leader, _ := c.roles()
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
	expectGone("after a restart", deposed.data.log)

	leader.place("after")
	deposed.awaitPods("after", "before", "during")
	expectGone("after an append", deposed.data.log)
	deposed.shutDown()
	deposed.start()
	leader.place("later")
	deposed.awaitPods("after", "before", "during", "later")
}
