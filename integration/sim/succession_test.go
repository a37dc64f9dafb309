//go:build linux

package sim

import (
	"testing"
	"time"

	"github.com/schedd-project/schedd/server"
)

func (s *script) termOf(m *member) uint64 {
	s.t.Helper()
	view, err := m.status()
	s.must(err)
	return view.GetTerm()
}

// Raft's own timers would take at least one election timeout for the first, and often two or three for the second.
func TestALostLeaderIsReplacedInOneElection(t *testing.T) {
	for name, c := range map[string]struct {
		lose   func(*member)
		within time.Duration
	}{
		"killed": {(*member).kill, server.DefaultElectionTimeout},
		"silent": {(*member).cutPower, 2 * server.DefaultElectionTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			runScript(t, 0, func(s *script) {
				for round := range 8 {
					leader := s.awaitLeader(s.members...)
					others, term := s.others(leader), s.termOf(leader)
					if round%2 == 1 {
						// Whichever notices first, only one of the two can win.
						mend := s.network.block(link{leader.name, others[0].name})
						s.place(leader)
						mend()
					}
					c.lose(leader)
					lost := time.Now()
					for presentLeader(others) == nil && time.Since(lost) < patience {
						time.Sleep(time.Millisecond)
					}
					took := time.Since(lost)
					if now := s.termOf(s.awaitLeader(others...)); took >= c.within || now != term+1 {
						s.t.Errorf("round %d took %v, and went from term %d to %d", round, took, term, now)
					}
					s.startAll()
					s.awaitRecovery()
				}
			})
		})
	}
}

func TestOneFollowerThatIsRefusedByTheLeaderStartsNoElection(t *testing.T) {
	runScript(t, 0, func(s *script) {
		term := s.termOf(s.leader)
		for range 3 {
			mend := s.network.block(link{s.leader.name, s.second.name}, link{s.second.name, s.leader.name})
			time.Sleep(4 * server.DefaultElectionTimeout)
			mend()
			s.awaitRecovery()
		}
		if now := s.termOf(s.second); now != term {
			s.t.Errorf("the term went from %d to %d", term, now)
		}
	})
}
