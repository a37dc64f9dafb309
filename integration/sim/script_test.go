//go:build linux

package sim

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A script is a cluster on which a test brings about one sequence of faults.
type script struct {
	*cluster
	// leader leads at first.
	leader, second, third *member
	acknowledged          []string
}

// slowClock is an election timeout with which a leader outlasts a fault of its followers.
const slowClock = 10 * time.Second

// runScript runs a test, and then checks that the cluster recovers, and that every member
// has each pod that was acknowledged.
func runScript(t *testing.T, leaderTimeout time.Duration, test func(*script)) {
	t.Helper()
	t.Parallel()
	simulate(t, newRNG(*seed, 0), 64, func(c *cluster) {
		s := &script{cluster: c, leader: c.members[0], second: c.members[1], third: c.members[2]}
		s.leader.config.ElectionTimeout = leaderTimeout
		for _, m := range c.members {
			m.drive.worstCase.Store(true)
		}
		c.startAll()
		c.awaitRecovery()
		c.transfer(s.leader)
		s.place(s.leader)
		c.awaitRecovery()

		test(s)

		c.startAll()
		c.awaitRecovery()
		s.place(c.awaitLeader(c.members...))
		c.awaitRecovery()
		for _, m := range c.members {
			s.checkHasAll(m)
		}
	})
}

func (s *script) try(at *member, name string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), timeout)
	defer cancel()
	_, err := v1.NewSchedulerServiceClient(at.conn).Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: name}}})
	return err
}

// place has one more pod acknowledged.
func (s *script) place(at *member) {
	s.t.Helper()
	name := fmt.Sprint("acknowledged-", len(s.acknowledged))
	s.eventually("member "+at.name+" to take a pod", func() error { return s.try(at, name, slowClock) })
	s.acknowledged = append(s.acknowledged, name)
}

// leaveBehind stops a member so that only a snapshot can bring it up to date. Logs are
// compacted in the background, and a slow leader would otherwise still send it entries.
func (s *script) leaveBehind(behind *member) {
	s.t.Helper()
	behind.stop()
	s.withLog(behind, func(_ raft.LogStore, last raft.Log) {
		s.network.filter(func(m message) fate {
			if m.to == behind.name && m.kind == appendEntries && m.request.PrevLogEntry <= last.Index {
				return broken
			}
			return delivered
		})
	})
}

// placeUntilCompacted takes the log past all that another member has.
func (s *script) placeUntilCompacted(at *member) {
	s.t.Helper()
	for range at.config.SnapshotEntries + at.config.TrailingEntries {
		s.place(at)
	}
}

func (s *script) checkHasAll(m *member) {
	s.t.Helper()
	answer, err := v1.NewSchedulerServiceClient(m.conn).ListPods(s.t.Context(), &v1.ListPodsRequest{Stale: true})
	s.must(err)
	for _, name := range s.acknowledged {
		if !slices.ContainsFunc(answer.GetPods(), func(p *v1.Pod) bool { return p.GetName() == name }) {
			s.t.Fatalf("member %s has lost %s", m.name, name)
		}
	}
}

// isolateWithUncommittedEntry cuts the leader off with an entry that no other member has.
func (s *script) isolateWithUncommittedEntry() (mend func()) {
	unfilter := s.network.filter(func(m message) fate {
		if m.from == s.leader.name || m.to == s.leader.name {
			return broken
		}
		return delivered
	})
	if err := s.try(s.leader, "never-committed", 100*time.Millisecond); err == nil {
		s.t.Fatal("a leader that is cut off acknowledged a pod")
	}
	return unfilter
}

// An event is something that a test waits for. Any goroutine may make it happen.
type event struct{ happened atomic.Bool }

// happen returns true the first time.
func (e *event) happen() (first bool) { return !e.happened.Swap(true) }

func (s *script) await(what string, e *event) {
	s.t.Helper()
	s.eventually(what, func() error {
		if !e.happened.Load() {
			return errors.New("it has not happened")
		}
		return nil
	})
}

// failOnce fails the first step of a drive's that is chosen.
func failOnce(m *member, cause error, chosen func(step) bool) *event {
	failed := &event{}
	m.drive.faults.add(func(s step) error {
		if chosen(s) && failed.happen() {
			return cause
		}
		return nil
	})
	return failed
}

// withLog opens the log of a member that was stopped.
func (s *script) withLog(m *member, use func(log raft.LogStore, last raft.Log)) {
	s.t.Helper()
	log, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(m.config.DataDir, logFile), MsgpackUseNewTimeFormat: true})
	s.must(err)
	defer log.Close()
	var last raft.Log
	index, err := log.LastIndex()
	s.must(errors.Join(err, log.GetLog(index, &last)))
	use(log, last)
}
