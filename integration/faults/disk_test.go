//go:build linux

package faults

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/schedd-project/schedd/integration/harness"
)

const (
	stateFile, logFile, journalFile = "state.db", "raft.db", "raft.journal"

	exitFailed = 1
)

// diskSteps inflict one disk fault each. A third overlap with a fault of the network.
func (s *suite) diskSteps() (steps []func()) {
	for _, f := range []fault{{"slow-disk", slowDisks}, {"full-disk", fillDisk}} {
		steps = append(steps, func() { s.inflictForAWhile(s.cluster.Leader(), s.perhapsWith(f, networkFaults)...) })
	}
	return append(steps, s.failStateSync, s.failLogSync)
}

// slowDisks makes syncs take up to more than an election timeout, on the victim or on all.
func slowDisks(s *suite, victim *harness.Member) (undo func()) {
	slow := pick(s, [][]*harness.Member{{victim}, s.cluster.Members})
	for _, m := range slow {
		m.Disk.SlowSyncs(between(s.rng, 20*time.Millisecond, 400*time.Millisecond))
	}
	return func() {
		for _, m := range slow {
			m.Disk.Heal()
		}
	}
}

func fillDisk(s *suite, victim *harness.Member) (undo func()) {
	victim.Disk.FailWrites(pick(s, []string{harness.AnyFile, stateFile, logFile, journalFile}))
	return victim.Disk.Heal
}

// failStateSync makes a member give up its state file, and rebuild it as it runs.
func (s *suite) failStateSync() {
	rebuilds := func(m *harness.Member) int { return strings.Count(m.Log(), "the state can be trusted again") }
	before := map[*harness.Member]int{}
	for _, m := range s.cluster.Members {
		before[m] = rebuilds(m)
	}
	m := s.failSync("failed-state-sync", stateFile)
	harness.Eventually(s.t, "member "+m.Name+" to rebuild its state", func() error {
		if rebuilds(m) == before[m] {
			return errors.New("its log does not say so")
		}
		return nil
	})
}

// failLogSync makes a member exit, and starts it again as a supervisor would.
func (s *suite) failLogSync() {
	m := s.failSync("failed-log-sync", pick(s, []string{journalFile, logFile}))
	err := m.Wait()
	lines := strings.Split(strings.TrimSpace(m.Log()), "\n")
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != exitFailed || !strings.Contains(lines[len(lines)-1], "check the disk") {
		s.t.Fatalf("member %s ended with %v, want exit status %d and a last line about its disk", m.Name, err, exitFailed)
	}
	m.Start()
}

// failSync returns a member on which a sync of the file has failed.
func (s *suite) failSync(kind, file string) *harness.Member {
	leader := s.cluster.Leader()
	m := s.victim(leader)
	s.note(kind, fmt.Sprintf("%s of member %s, with %s leading", file, m.Name, leader.Name))
	failing := m.Disk.FailSync(file, 1)
	if s.rng.IntN(3) == 0 {
		s.inflictForAWhile(leader, pick(s, networkFaults))
	}
	harness.Eventually(s.t, "member "+m.Name+" to sync "+file, func() error {
		if !failing.Fired() {
			return errors.New("it has not")
		}
		return nil
	})
	return m
}
