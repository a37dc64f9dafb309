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
	uncommitted := deposed.raft.LastIndex()
	deposed.shutDown()

	for _, m := range followers {
		m.start()
	}
	followers[0].place("during")
	leader, _ := c.roles()
	leader.compactAway()
	deposed.start()
	leader.place("after")
	deposed.awaitPods("after", "before", "during")
	leader.place("later")
	deposed.awaitPods("after", "before", "during", "later")
	if entry := new(raft.Log); deposed.data.log.GetLog(uncommitted, entry) == nil {
		t.Errorf("its log still holds entry %d of term %d, which was never committed", entry.Index, entry.Term)
	}

	deposed.shutDown()
	deposed.start()
	leader.place("restarted")
	deposed.awaitPods("after", "before", "during", "later", "restarted")
}
