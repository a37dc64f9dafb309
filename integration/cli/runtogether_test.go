//go:build unix

package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

// saving is a command that goes on after SIGTERM until the test has opened the gate.
const saving = `trap 'echo saving; until [ -e open ]; do sleep 0.05; done; echo "end $SCHEDD_NODE $SCHEDD_POD" >>log; exit' TERM
echo "start $SCHEDD_NODE $SCHEDD_POD" >>log; echo "started on $SCHEDD_NODES"
until [ -e finish ]; do sleep 0.05; done 2>/dev/null
echo "end $SCHEDD_NODE $SCHEDD_POD" >>log`

func (s *site) runSet(count int, script string, flags ...string) *process {
	s.t.Helper()
	return s.start("schedctl", slices.Concat([]string{"run", "set", "--count", fmt.Sprint(count), "--together", "--request", "slots=1"},
		flags, []string{"--", "sh", "-c", script})...)
}

func (p *process) expectTimes(n int, pattern string) (lines []string) {
	p.t.Helper()
	for range n {
		lines = append(lines, p.expect(pattern))
	}
	slices.Sort(lines)
	return lines
}

func (s *site) expectNothingLeft() {
	s.t.Helper()
	harness.Eventually(s.t, "no pod or task to be left", func() error {
		if left := s.schedctl("get", "pods") + s.schedctl("get", "tasks"); strings.Contains(left, "set-") {
			return fmt.Errorf("these are:\n%s", left)
		}
		return nil
	})
}

func TestASetOfCommandsStartsOnlyWhenAllHaveAPlace(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "n2", "--capacity", "slots=1")
	run := s.runSet(3, `touch ran; echo "command $SCHEDD_INDEX/$SCHEDD_COUNT on $SCHEDD_NODE of $SCHEDD_NODES"`)
	run.expect("^Waiting for room for 3 pods")
	s.awaitPods(0, 3)
	if _, err := os.Stat(filepath.Join(s.dir, "ran")); err == nil {
		t.Error("a command ran before all had a place")
	}
	s.schedctl("node", "add", "n3", "--capacity", "slots=1")
	want := []string{"command 0/3 on n1 of n1,n2,n3", "command 1/3 on n2 of n1,n2,n3", "command 2/3 on n3 of n1,n2,n3"}
	if got := run.expectTimes(3, "^command"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	run.finish(0)
	s.expectNothingLeft()
}

func TestASetOfCommandsIsStoppedAsOne(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flag   string
		cause  func(*site)
		says   string
		status int
	}{
		"failed":   {"--requeue", func(s *site) { s.touch("fail1") }, "command 1 on n2 ended with status 7, so the others were stopped", 7},
		"released": {"--requeue", func(s *site) { s.schedctl("release", "-l", ".name~*-1") }, "-1 was released, so the commands were stopped", 1},
		"evicted": {"--priority=0", func(s *site) {
			s.schedctl("place", "urgent", "--node", "n2", "--request", "slots=1", "--priority", "1", "--preempt")
		}, "for urgent, so the commands were stopped", 1},
		"lost": {"--priority=0", func(s *site) { s.schedctl("node", "add", "n2", "--capacity", "slots=1", "--ttl", "1s") },
			"node n2 of pod .*-1 was lost, so the commands were stopped", 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.schedctl("node", "add", "n1", "n2", "n3", "--capacity", "slots=1")
			// They ignore SIGTERM, so only SIGKILL lets run finish.
			run := s.runSet(2, `trap '' TERM; echo started; until [ -e fail$SCHEDD_INDEX ]; do sleep 0.05; done; exit 7`, "--grace", "200ms", c.flag)
			run.expectTimes(2, "^started$")
			c.cause(s)
			run.expect(c.says)
			run.finish(c.status)
			s.expectNothingLeft()
		})
	}
}

func TestASetOfCommandsAllGetASignalAndOnlyTheFirstGetsInput(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "--capacity", "slots=3")
	run := s.runSet(3, `trap 'echo got INT; exit 0' INT; echo started; while :; do sleep 0.05; done`)
	run.expectTimes(3, "^started$")
	run.signal(syscall.SIGINT)
	run.expectTimes(3, "^got INT$")
	run.finish(0)

	reading := s.command("schedctl", "run", "--count", "2", "--together", "--", "sh", "-c", `sed "s/^/$SCHEDD_INDEX read /"`)
	reading.Stdin = strings.NewReader("this\n")
	if output, err := reading.CombinedOutput(); err != nil || string(output) != "0 read this\n" {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestARequeuedRunKeepsItsRoomInTheGraceAndItsAgeInTheQueue(t *testing.T) {
	t.Parallel()
	for _, count := range []int{1, 2} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			s := newSite(t, 1)
			s.schedctl("node", "add", "n1", "--capacity", fmt.Sprint("slots=", count))
			run := s.runSet(count, saving, "--requeue", "--grace", "10m")
			run.expectTimes(count, "^started")
			// It would take the room first, were the run to join the back of the line.
			younger := s.start("schedctl", "run", "--request", fmt.Sprint("slots=", count), "--", "true")
			younger.expect("^Waiting for room")

			urgent := s.start("schedctl", "run", "--request", "slots=1", "--priority", "1", "--preempt", "--", "sh", "-c",
				`echo "start $SCHEDD_NODE $SCHEDD_POD" >>log; echo started; until [ -e done ]; do sleep 0.05; done; echo "end $SCHEDD_NODE $SCHEDD_POD" >>log`)
			urgent.expect("^Waiting to start on n1")
			run.expectTimes(count, "^saving$")
			s.touch("open")
			urgent.expect("^started$")
			run.expect("^Requeued: pod .* was evicted from n1 for run-")
			run.expect("^Waiting for room")
			s.awaitPods(1, count+1)

			s.touch("done")
			urgent.finish(0)
			run.expectTimes(count, "^started")
			s.awaitPods(count, 1)
			s.touch("finish")
			run.finish(0)
			younger.finish(0)
			if got := s.tally(); got.most != count || len(got.started) != 2*count+1 {
				t.Errorf("%d commands ran, at most %d at once", len(got.started), got.most)
			}
			s.expectNothingLeft()
		})
	}
}

func TestARunIsRequeuedUnlessASignalAskedItToEnd(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "--capacity", "slots=1")
	run := s.runSet(1, `trap 'echo got it' USR1 INT; echo started; while :; do sleep 0.05; done`, "--requeue")
	evictAfter := func(signal syscall.Signal) {
		run.expect("^started$")
		run.signal(signal)
		run.expect("^got it$")
		s.schedctl("place", "urgent", "--request", "slots=1", "--priority", "1", "--preempt")
	}
	evictAfter(syscall.SIGUSR1)
	run.expect("^Requeued")
	s.schedctl("release", "urgent")
	evictAfter(syscall.SIGINT)
	run.finish(1)
	s.expectNothingLeft()
}

func TestARequeuedSetLeavesALostNode(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "n2", "n3", "--capacity", "slots=1")
	s.touch("open")
	run := s.runSet(2, saving, "--requeue")
	run.expectTimes(2, "^started on n1,n2$")
	s.schedctl("node", "add", "n2", "--capacity", "slots=1", "--ttl", "1s")
	run.expect("^Requeued: node n2 .* was lost")
	run.expectTimes(2, "^started on (n1,n3|n3,n1)$")
	s.touch("finish")
	run.finish(0)
	s.expectNothingLeft()
}

func TestARunEndsAtItsTimeLimitAndKeepsItsRoomInTheGrace(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "--capacity", "slots=2")
	run := s.runSet(2, saving, "--requeue", "--time-limit", "6s", "--grace", "10m")
	run.expectTimes(2, "^started")
	next := s.start("schedctl", "run", "--request", "slots=1", "--", "sh", "-c", gated)
	run.expectTimes(2, "^saving$")
	next.expect("^Waiting for room")
	s.touch("open")
	run.expect("the time limit of 6s ran out, so the commands were stopped")
	run.finish(124)
	next.finish(0)
	if got := s.tally(); got.most != 2 {
		t.Errorf("%d commands ran at once in two slots", got.most)
	}
	s.expectNothingLeft()
}

func TestARunIsNotBackfilledIfItsGraceWouldDelayAStart(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "--capacity", "slots=2")
	s.schedctl("place", "busy", "--request", "slots=1", "--time-limit", "1h")
	s.start("schedctl", "place", "large", "--request", "slots=2", "--priority", "1").finish(3)
	run := []string{"run", "--request", "slots=1", "--no-queue", "--time-limit", "30m", "--grace"}
	slow := s.start("schedctl", append(run, "40m", "--", "true")...)
	slow.expect("is held for large")
	slow.finish(3)
	s.start("schedctl", append(run, "10m", "--", "true")...).finish(0)
}

func TestTheTimeLimitOfARunLeavesOutTheWaitForItsVictim(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "--capacity", "slots=1")
	victim := s.runSet(1, `trap '' TERM; echo started; while :; do sleep 0.05; done`, "--grace", "7s")
	victim.expect("^started$")
	urgent := s.start("schedctl", "run", "--request", "slots=1", "--priority", "1", "--preempt", "--time-limit", "5s", "--grace", "1s", "--", "echo", "ran")
	urgent.expect("^Waiting to start on n1")
	urgent.expect("^ran$")
	urgent.finish(0)
	victim.finish(1)
	s.expectNothingLeft()
}

func TestAWaitingRunTellsItsPlaceInLine(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "n2", "--capacity", "slots=1")
	s.schedctl("place", "busy", "--count", "2", "--request", "slots=1", "--time-limit", "1h")
	s.start("schedctl", "place", "first", "--request", "slots=2").finish(3)
	run := s.runSet(2, "true")
	run.expect(`^Waiting: 2nd in line, holds room on n1, n2, starts by \d{4}-`)
	s.schedctl("release", "first")
	run.expect("^Waiting: 1st in line")
	s.schedctl("release", "busy-0", "busy-1")
	run.finish(0)
}
