package consensus

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"
)

// Raft backs off by the number of failures that it sees, to over ten seconds.
func TestReplicationWaitsForAMemberToReturn(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, Compaction{}, "a", "b", "c")
		leader, followers := c.roles()
		follower := raft.ServerID(followers[0].name)
		attempts := 0
		send := func() error {
			if attempts++; attempts < 4 {
				return errNotConnected
			}
			return nil
		}
		must(t, leader.transport.sendOnceConnected(follower, leader.raft.CurrentTerm(), send))
		attempts = 0
		if err := leader.transport.sendOnceConnected(follower, leader.raft.CurrentTerm()-1, send); !errors.Is(err, errNotConnected) {
			t.Errorf("for a term that is over: %v", err)
		}
		attempts = 0
		if err := leader.transport.sendOnceConnected("removed", leader.raft.CurrentTerm(), send); !errors.Is(err, errNotConnected) {
			t.Errorf("for a member that is gone: %v", err)
		}
	})
}

func TestALoneMemberLeadsWithoutWaitingForATimeout(t *testing.T) {
	simulate(t, func(t *testing.T) {
		m := startCluster(t, Compaction{}, "a")[0]
		must(t, m.LeadIfAlone())
		if synctest.Wait(); !m.Leads() {
			t.Error("it does not lead")
		}
	})
}
