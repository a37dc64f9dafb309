//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/integration/workload"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A directed fault aims at a window that random ones almost never hit. It uses
// only what an operator could, and makes its own calls while the callers are
// suspended. On a busy machine it can miss, and then shows nothing.
type directed struct {
	name    string
	inflict func(*suite)
}

var (
	overtakenDecision = directed{"overtaken-decision", overtakeADecision}
	slowClock         = directed{"slow-clock", readAtADeposedLeader}
	coldRead          = directed{"cold-read", readDuringReplay}

	directedFaults = []directed{overtakenDecision, slowClock, coldRead}
)

// overtakeADecision holds the leader up between seeing that it leads and giving
// Raft its decision on the last slot. Meanwhile another member leads, gives that
// slot away, and hands leadership back. Only the fence can stop the decision now.
func overtakeADecision(s *suite) {
	leader := s.cluster.Leader()
	other := pick(s, s.cluster.Others(leader))
	d := s.load.TestCaller()
	s.leaveOneSlot(d)

	var calls sync.WaitGroup
	defer calls.Wait()
	// The state lock serves its waiters in order, so the decision comes after these
	// reads, and before the other leader's entries are applied.
	reads := s.keepBusy(leader, &calls)
	<-reads
	calls.Go(func() {
		d.Place(s.within(harness.Patience), s.plain(leader))
	})
	<-reads
	<-reads

	s.transfer(other)
	d.Place(s.within(time.Second), s.plain(other))
	s.transfer(leader)
}

// leaveOneSlot fills a namespace and releases one pod.
func (s *suite) leaveOneSlot(d workload.TestCaller) {
	harness.Eventually(s.t, "the slots to run out", func() error {
		if placed, answered := d.Place(s.within(5*time.Second), s.client); !answered || placed {
			return errors.New("no pod has been denied")
		}
		return nil
	})
	s.releaseOne(s.client, d)
}

func (s *suite) releaseOne(api v1.SchedulerServiceClient, d workload.TestCaller) {
	if pods := s.list(api, d); len(pods) > 0 {
		s.callUntilAnswered("a release", func(ctx context.Context) bool { return d.Release(ctx, api, pods[0]) })
	}
}

// extraNodes is how many more nodes there are, which no contender can use. They make
// an explanation slow.
const extraNodes = 300

// keepBusy sends a member about a second's worth of stale reads at once. The
// channel gets a value as each is answered.
func (s *suite) keepBusy(m *harness.Member, calls *sync.WaitGroup) <-chan struct{} {
	req := &v1.ExplainRequest{Stale: true, MaxVerdicts: proto.Int32(0)}
	for i := range 100 {
		req.Pods = append(req.Pods, &v1.Pod{Name: fmt.Sprint("idle-", i), Spec: workload.Contender})
	}
	ctx, api := harness.Context(s.t), s.plain(m)
	read := func() time.Duration {
		began := time.Now()
		if _, err := api.Explain(ctx, req); err != nil {
			s.t.Errorf("a stale read from member %s: %v", m.Name, err)
		}
		return time.Since(began)
	}
	count := min(max(8, int(time.Second/min(read(), read(), read()))), 1000)
	answered := make(chan struct{}, count)
	for range count {
		calls.Go(func() {
			read()
			answered <- struct{}{}
		})
	}
	return answered
}

// readAtADeposedLeader cuts off a leader whose timeouts are forty times too long,
// as if its clock were slow, so that it still takes itself for the leader after
// the others have moved on. Only the barrier can stop it from answering a read.
func readAtADeposedLeader(s *suite) {
	slow := pick(s, s.cluster.Members)
	others, d, usual := s.cluster.Others(slow), s.load.TestCaller(), slow.Flags
	restart := func(flags []string) {
		slow.Kill()
		slow.Flags = flags
		slow.Start()
	}
	restart(append(slices.Clone(usual), "--election-timeout", "10s"))
	s.transfer(slow)
	s.list(s.plain(slow), d)

	s.cluster.Network.Split(slow, others...)
	s.change(s.plain(s.cluster.LeaderAmong(others)), d)
	d.List(s.within(300*time.Millisecond), s.plain(slow))

	s.mendNetwork()
	restart(usual)
}

// readDuringReplay kills every member just after a write, which is then in their
// logs and not yet in their state files, and has reads waiting for the next leader.
// Only the barrier that starts a term can keep those behind the replay.
func readDuringReplay(s *suite) {
	d := s.load.TestCaller()
	s.change(s.client, d)
	killAll(s, nil)()

	var calls sync.WaitGroup
	for _, m := range s.cluster.Members {
		calls.Go(func() {
			for range 100 {
				if _, answered := d.List(s.within(time.Second), s.plain(m)); answered {
					return
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	calls.Wait()
}

// change releases a pod, if there is one, and places another.
func (s *suite) change(api v1.SchedulerServiceClient, d workload.TestCaller) {
	s.releaseOne(api, d)
	d.Place(s.within(time.Second), api)
}

func (s *suite) list(api v1.SchedulerServiceClient, d workload.TestCaller) (names []string) {
	s.callUntilAnswered("a list", func(ctx context.Context) (answered bool) {
		names, answered = d.List(ctx, api)
		return answered
	})
	return names
}

// callUntilAnswered makes a call until it is answered. It must be one that may be repeated.
func (s *suite) callUntilAnswered(what string, call func(context.Context) (answered bool)) {
	s.t.Helper()
	harness.Eventually(s.t, "an answer to "+what, func() error {
		if !call(s.within(5 * time.Second)) {
			return errors.New("there was none")
		}
		return nil
	})
}

// within returns the context of one call. Any goroutine may use it.
func (s *suite) within(timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), timeout)
	s.t.Cleanup(cancel)
	return ctx
}
