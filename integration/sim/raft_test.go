//go:build linux

package sim

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// While a new leader's first write is slow, Raft makes a request that ends before it.
// After enough broken connections, it sends that with a commit index from later on.
func TestRequestCommitsNothingBeyondItself(t *testing.T) {
	runScript(t, 0, func(s *script) {
		var elected, overreached event
		var lastBroken atomic.Pointer[time.Time]
		mend := s.isolateWithUncommittedEntry()
		s.network.filter(func(m message) fate {
			r := m.request
			if m.to != s.leader.name || m.kind != appendEntries || overreached.happened.Load() {
				return delivered
			}
			if len(r.Entries) == 0 && r.LeaderCommitIndex > r.PrevLogEntry && overreached.happen() {
				return delivered
			}
			lastBroken.Store(new(time.Now()))
			return broken
		})
		for _, m := range s.others(s.leader) {
			m.drive.faults.add(func(at step) error {
				if at.file == journalFile && at.sync && elected.happen() {
					mend()
					// Raft idles for up to 200 ms, begins a request, and backs off for twice as long as
					// last time. So 600 ms of silence is within a back-off of 640.
					lastBroken.Store(new(time.Now()))
					for at.ctx.Err() == nil && time.Since(*lastBroken.Load()) < 600*time.Millisecond {
						wait.Sleep(at.ctx, 10*time.Millisecond)
					}
				}
				return nil
			})
		}
		s.await("a request with a commit index beyond its end", &overreached)
		s.place(s.awaitLeader(s.others(s.leader)...))
	})
}

// Were the term to change at once, the decision would be logged in it, and that log
// would then win an election against the one that has a committed entry.
func TestHeartbeatOfALaterTermDuringADecision(t *testing.T) {
	runScript(t, slowClock, func(s *script) {
		var deciding, heard event
		held, release := context.WithCancel(s.t.Context())
		defer release()
		s.leader.decisions.add(func(context.Context) {
			if deciding.happen() {
				<-held.Done()
			}
		})
		var calls sync.WaitGroup
		defer calls.Wait()
		calls.Go(func() { _ = s.try(s.leader, "never-committed", patience) })
		s.await("the decision to begin", &deciding)

		only := func(passes func(message) bool) (undo func()) {
			return s.network.filter(func(m message) fate {
				if passes(m) {
					return delivered
				}
				return broken
			})
		}
		apart := func(m message, from *member) bool { return m.from != from.name && m.to != from.name }
		undo := only(func(m message) bool { return apart(m, s.leader) })
		next := s.awaitLeader(s.others(s.leader)...)
		s.place(next)

		// Of the term after that, a single heartbeat gets anywhere.
		last := s.others(s.leader, next)[0]
		undo()
		undo = only(func(m message) bool {
			if m.from == last.name && m.to == s.leader.name {
				return m.kind == heartbeat && heard.happen()
			}
			return apart(m, s.leader) && (m.from != last.name || m.kind != appendEntries)
		})
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
			defer cancel()
			_, _ = v1.NewClusterServiceClient(next.conn).TransferLeadership(ctx, &v1.TransferLeadershipRequest{To: last.name})
		})
		s.await("the heartbeat", &heard)
		time.Sleep(10 * time.Millisecond)
		last.kill()
		release()
		time.Sleep(100 * time.Millisecond)
		undo()
		s.place(next)
	})
}

func TestSlowFollowersCauseNoElection(t *testing.T) {
	runScript(t, 0, func(s *script) {
		before, err := s.leader.status()
		s.must(err)
		for _, m := range s.others(s.leader) {
			defer m.drive.faults.add(slowSyncs(func() time.Duration { return 700 * time.Millisecond }))()
		}
		for range 20 {
			s.place(s.leader)
		}
		if after, err := s.leader.status(); err != nil || after.GetTerm() != before.GetTerm() {
			s.t.Errorf("the term went from %d to %d (%v)", before.GetTerm(), after.GetTerm(), err)
		}
	})
}

// The writes of one election take several times the timeout.
func TestSlowDisksStillElectALeader(t *testing.T) {
	runScript(t, 0, func(s *script) {
		for _, m := range s.members {
			defer m.drive.faults.add(slowSyncs(func() time.Duration { return 300 * time.Millisecond }))()
		}
		s.leader.kill()
		s.place(s.second)
	})
}

func TestLeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	runScript(t, 0, func(s *script) {
		defer s.leader.drive.faults.add(slowSyncs(func() time.Duration { return 2 * patience }))()
		s.place(s.second)
		s.leader.kill()
	})
}

func TestFollowerThatCannotAppendAfterCuttingItsLog(t *testing.T) {
	runScript(t, 0, func(s *script) {
		mend := s.isolateWithUncommittedEntry()
		next := s.awaitLeader(s.others(s.leader)...)
		s.place(next)
		failed := failOnce(s.leader, syscall.ENOSPC, func(at step) bool { return at.file == journalFile && !at.sync })
		mend()
		s.await("the append to fail", failed)
	})
}

func TestMembershipThatWasNotStoredDoesNotCount(t *testing.T) {
	runScript(t, 0, func(s *script) {
		mend := s.network.filter(func(m message) fate {
			if m.carries(raft.LogConfiguration) {
				return broken
			}
			return delivered
		})
		// Raft logs this just before it writes the entry.
		changes := func() int { return s.log.count("raft: updating configuration") }
		before := changes()
		failed := failOnce(s.leader, syscall.ENOSPC, func(at step) bool { return at.file == journalFile && !at.sync && changes() > before })
		ctx, cancel := context.WithTimeout(s.t.Context(), 80*time.Millisecond)
		defer cancel()
		_, _ = v1.NewClusterServiceClient(s.leader.conn).RemoveMember(ctx, &v1.RemoveMemberRequest{Name: s.third.name})
		s.await("the write to fail", failed)

		rejoin := s.isolate(s.leader)
		s.place(s.awaitLeader(s.others(s.leader)...))
		s.network.reset(s.leader.name)
		rejoin()
		mend()
	})
}

const neverCommitted = "never committed"

// compactPastLeader leaves the first leader stopped, with entries that were never committed,
// and the others with a snapshot in place of those that it needs.
func (s *script) compactPastLeader(uncommitted uint64) {
	mend := s.isolateWithUncommittedEntry()
	s.leaveBehind(s.leader)
	s.leader.config.SnapshotEntries = 0 // a snapshot of its own would soon delete them anyway
	s.withLog(s.leader, func(log raft.LogStore, last raft.Log) {
		for i := range uncommitted {
			s.must(log.StoreLog(&raft.Log{Index: last.Index + 1 + i, Term: last.Term, Type: raft.LogNoop, Data: []byte(neverCommitted)}))
		}
	})
	s.placeUntilCompacted(s.awaitLeader(s.others(s.leader)...))
	mend()
}

// checkAllCommitted stops the first leader to read its log. As a leader it would
// send what is there to any member that is as far behind.
func (s *script) checkAllCommitted() {
	s.awaitRecovery()
	s.leader.stop()
	s.withLog(s.leader, func(log raft.LogStore, last raft.Log) {
		for index := range last.Index + 1 {
			if entry := (raft.Log{}); log.GetLog(index, &entry) == nil && string(entry.Data) == neverCommitted {
				s.t.Fatalf("entry %d was never committed, and is still in the log", index)
			}
		}
	})
}

func TestUncommittedEntriesReachPastASnapshot(t *testing.T) {
	runScript(t, 0, func(s *script) {
		s.compactPastLeader(200)
		s.leader.start()
		s.checkAllCommitted()
	})
}

func TestSnapshotThatFailsToLoad(t *testing.T) {
	runScript(t, 0, func(s *script) {
		s.compactPastLeader(55)
		failed := failOnce(s.leader, syscall.ENOSPC, func(at step) bool { return at.file == stateFile+".tmp" })
		s.leader.start()
		s.await("the new state file to fail", failed)
		s.checkAllCommitted()
	})
}

func TestPowerCutAfterASnapshotIsStored(t *testing.T) {
	runScript(t, 0, func(s *script) {
		s.compactPastLeader(55)
		var loading event
		s.leader.drive.faults.add(func(at step) error {
			if at.file == stateFile+".tmp" && loading.happen() {
				<-at.ctx.Done()
			}
			return nil
		})
		s.leader.start()
		s.await("the snapshot to be loaded", &loading)
		s.leader.cutPower()
		s.leader.start()
		s.checkAllCommitted()
	})
}

// A snapshot can arrive after the entries that follow it, when its sender has given up
// on a slow connection and sent another.
func TestSnapshotThatArrivesLate(t *testing.T) {
	runScript(t, 0, func(s *script) {
		s.leaveBehind(s.third)
		s.placeUntilCompacted(s.leader)
		var sent event
		s.network.filter(func(m message) fate {
			if m.kind == installSnapshot && sent.happen() {
				return overdue
			}
			return delivered
		})
		s.third.start()
		s.await("the first snapshot", &sent)
		arrival := time.Now().Add(overdueBy)
		s.awaitRecovery()
		s.place(s.leader)
		time.Sleep(time.Until(arrival) + time.Second)
		s.checkHasAll(s.third)
	})
}

func TestSenderOfASnapshotFallsSilent(t *testing.T) {
	runScript(t, 0, func(s *script) {
		s.leaveBehind(s.third)
		// Raft sends a request and the start of its snapshot together, up to its buffer's size.
		_, err := s.client.Place(s.t.Context(), &v1.PlaceRequest{Pods: []*v1.Pod{
			{Name: "large-1", Spec: &v1.PodSpec{Annotations: map[string]string{"text": strings.Repeat("1", 200<<10)}}},
			{Name: "large-2", Spec: &v1.PodSpec{Annotations: map[string]string{"text": strings.Repeat("2", 200<<10)}}},
		}})
		s.must(err)
		s.placeUntilCompacted(s.leader)
		var begun event
		var snapshots atomic.Int64
		s.network.filter(func(m message) fate {
			if m.kind != installSnapshot || m.from != s.leader.name {
				return delivered
			}
			if begun.happen(); snapshots.Add(1) == 1 {
				return truncated
			}
			return broken
		})
		s.third.start()
		s.await("the snapshot to begin", &begun)
		time.Sleep(time.Second) // of simulated time, so that the cut does not take the first part too
		s.leader.cutPower()
		s.place(s.second)
	})
}

// Raft's own transfer would be left blocked by the second try.
func TestTransfersThatTimeOutLeaveNoTrace(t *testing.T) {
	runScript(t, 0, func(s *script) {
		mend := s.network.filter(func(m message) fate {
			if m.to == s.third.name && m.kind == appendEntries {
				return lost
			}
			return delivered
		})
		s.place(s.leader)
		if _, err := v1.NewClusterServiceClient(s.leader.conn).TransferLeadership(s.t.Context(), &v1.TransferLeadershipRequest{To: s.third.name}); err == nil {
			s.t.Fatal("a member that lacks entries took over")
		}
		s.place(s.leader)
		mend()
		s.transfer(s.second)
		s.transfer(s.leader)
		s.place(s.leader)
		if s.leader.exits.Load() > 0 {
			s.t.Error("the member had to be started again")
		}
	})
}
