//go:build linux

package faults

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"time"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const exitRemoved = 3

// transfer makes a member the leader.
func (s *suite) transfer(to *harness.Member) {
	s.t.Helper()
	harness.Eventually(s.t, "member "+to.Name+" to take over", func() error {
		ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
		defer cancel()
		_, err := s.client.TransferLeadership(ctx, &v1.TransferLeadershipRequest{To: to.Name})
		return err
	})
}

// join adds a member, with a fault while it catches up.
func (s *suite) join() {
	leader := s.cluster.Leader()
	m := s.cluster.Add("--join", strings.Join(s.cluster.Addresses(), ","))
	s.noteMembers()
	s.note("join", "member "+m.Name)
	m.Start()
	s.inflictForAWhile(leader, s.anyFault())
	harness.Eventually(s.t, "member "+m.Name+" to vote", func() error {
		if !m.Status().GetVoter() {
			return errors.New("it does not")
		}
		return nil
	})
}

// remove removes a running member, with a fault among the others as it begins.
// Its callers stay with it to the end.
func (s *suite) remove() {
	leader := s.cluster.Leader()
	m := s.victim(leader)
	req := &v1.RemoveMemberRequest{Name: m.Name, Id: m.Status().GetId()}
	s.note("remove", "member "+m.Name+", with "+leader.Name+" leading")
	s.cluster.Drop(m)

	ctx, removed := harness.Context(s.t), make(chan error, 1)
	go func() {
		for ; ; time.Sleep(50 * time.Millisecond) {
			// It is refused while the fault leaves no majority without the member.
			_, err := s.client.RemoveMember(ctx, req)
			failure, _ := apierror.Decode(err)
			if err == nil || ctx.Err() != nil || failure.Reason == v1.ErrorReason_ERROR_REASON_INTERNAL {
				removed <- err
				return
			}
		}
	}()
	time.Sleep(between(s.rng, 0, 20*time.Millisecond))
	s.inflictForAWhile(leader, s.anyFault())
	if err := <-removed; err != nil {
		s.t.Fatalf("remove member %s: %v", m.Name, err)
	}
	if exit, ok := errors.AsType[*exec.ExitError](m.Wait()); !ok || exit.ExitCode() != exitRemoved {
		s.t.Fatalf("member %s ended with %v, want exit status %d:\n%s", m.Name, exit, exitRemoved, m.Log())
	}
	s.noteMembers()
}

// replace takes the cluster through four members or through two.
func (s *suite) replace() {
	steps := pick(s, [][]func(){{s.join, s.remove}, {s.remove, s.join}})
	steps[0]()
	s.awaitProgress()
	steps[1]()
}
