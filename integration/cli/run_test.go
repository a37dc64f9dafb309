//go:build unix

package cli_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// stubborn is a command with a child, both of which ignore SIGTERM.
const stubborn = `trap '' TERM; sleep 600 & echo started; wait`

// gated is a command that logs its start and its end, and runs until the test has
// opened its gate or all gates. Appends are atomic, so the log has the true order.
const gated = `echo "start $SCHEDD_NODE $SCHEDD_POD" >>log
until [ -e open ] || [ -e "$SCHEDD_POD.open" ]; do sleep 0.1; done
sleep 0.1
echo "end $SCHEDD_NODE $SCHEDD_POD" >>log`

// A tally sums up the log of gated commands.
type tally struct {
	started []string // pods
	most    int
	mostOn  map[string]int
}

func (s *site) tally() tally {
	log, _ := os.ReadFile(filepath.Join(s.dir, "log")) // it is missing until a command starts
	t, running, runningOn := tally{mostOn: map[string]int{}}, 0, map[string]int{}
	for line := range strings.Lines(string(log)) {
		words, step := strings.Fields(line), -1
		if words[0] == "start" {
			t.started, step = append(t.started, words[2]), 1
		}
		running += step
		runningOn[words[1]] += step
		t.most, t.mostOn[words[1]] = max(t.most, running), max(t.mostOn[words[1]], runningOn[words[1]])
	}
	return t
}

func (s *site) awaitStarts(n int) []string {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprintf("%d commands to start", n), func() error {
		if started := s.tally().started; len(started) < n {
			return fmt.Errorf("only %d have", len(started))
		}
		return nil
	})
	return s.tally().started
}

func (s *site) touch(name string) {
	s.t.Helper()
	if err := os.WriteFile(filepath.Join(s.dir, name), nil, 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func TestFortyRunsKeepTheLimitAcrossALeaderKill(t *testing.T) {
	s := newSite(t, 3)
	s.schedctl("node", "add", "n1", "n2", "n3")
	runs := make([]*process, 40)
	for i := range runs {
		runs[i] = s.start("schedctl", "run", "--label", "job=build", "--max", "2", "--ttl", "60s", "--", "sh", "-c", gated)
	}
	first := s.awaitStarts(6)
	s.awaitPods(6, 34)

	// The leader dies while some commands release, some start and some run on.
	leader := s.Leader()
	for _, pod := range first[:4] {
		s.touch(pod + ".open")
	}
	s.awaitStarts(7)
	leader.Kill()
	s.touch(first[4] + ".open")
	s.awaitStarts(11)
	s.touch("open")

	for _, run := range runs {
		run.finish(0)
	}
	got := s.tally()
	if len(got.started) != 40 || got.most != 6 || fmt.Sprint(got.mostOn) != "map[n1:2 n2:2 n3:2]" {
		t.Errorf("%d commands ran, at most %d at once and by node %v; want 40, 6 and 2 each", len(got.started), got.most, got.mostOn)
	}
	s.awaitPods(0, 0)
}

func TestAKilledRunTakesItsCommandAlongAndFreesItsSlot(t *testing.T) {
	s := newSite(t, 3)
	s.schedctl("node", "add", "n1", "--capacity", "slots=1")
	victim := s.start("schedctl", "run", "--request", "slots=1", "--ttl", "6s", "--", "sh", "-c", stubborn)
	victim.expect("^started$")
	next := s.start("schedctl", "run", "--request", "slots=1", "--", "echo", "my turn")
	next.expect("^Waiting for room")

	victim.signal(syscall.SIGKILL)
	victim.finish(-1)
	next.expect("^my turn$")
	next.finish(0)
}

func TestRunOutlastsItsTTL(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1")
	s.start("schedctl", "run", "--ttl", "5s", "--", "sleep", "6").finish(0)
}

func TestRunStopsItsCommand(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cause func(*site)
		says  string
	}{
		"released": {func(s *site) { s.schedctl("release", "-l", "*") }, "was released, so the command was stopped"},
		"evicted": {func(s *site) { s.schedctl("place", "urgent", "--conflict", "*", "--priority", "1", "--preempt") },
			"was evicted from n1 for urgent, so the command was stopped"},
		"moved": {func(s *site) { s.schedctl("node", "add", "n2"); s.schedctl("node", "drain", "n1", "--force", "--wait") },
			"was moved from n1 to n2, so the command was stopped"},
		"lapsed": {func(s *site) { s.Members[0].Kill() }, "could not be renewed within its ttl of 5s, so the command was stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.schedctl("node", "add", "n1")
			run := s.start("schedctl", "run", "--ttl", "5s", "--", "sh", "-c", stubborn)
			run.expect("^started$")
			c.cause(s)
			run.expect(c.says)
			run.finish(1)
		})
	}
}

func TestRunPassesOnSignalsAndLeavesNothing(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "--capacity", "slots=1")
	run := s.start("schedctl", "run", "--request", "slots=1", "--", "sh", "-c",
		`trap 'echo got USR1' USR1; trap 'exit 9' TERM; echo started; while :; do sleep 0.1; done`)
	run.expect("^started$")
	run.signal(syscall.SIGUSR1)
	run.expect("^got USR1$")

	waiter := s.start("schedctl", "run", "--request", "slots=1", "--ttl", "1h", "--", "true")
	waiter.expect("^Waiting for room")
	waiter.signal(syscall.SIGTERM)
	waiter.finish(128 + int(syscall.SIGTERM))
	run.signal(syscall.SIGTERM)
	run.finish(9)

	s.start("schedctl", "run", "--", "sh", "-c", "sleep 600 &").finish(0)
	if pods := s.schedctl("get", "pods"); !strings.HasPrefix(pods, "No pods") {
		t.Errorf("pods are left:\n%s", pods)
	}
}

// slowToDie logs like gated, and takes a while to act on SIGTERM. It is a child of the command,
// which dies at once, so a run that waited only for that would give its slot away too early.
const slowToDie = `(
trap 'sleep 0.4; echo "end $SCHEDD_NODE $SCHEDD_POD" >>log; exit' TERM
echo "start $SCHEDD_NODE $SCHEDD_POD" >>log
until [ -e open ]; do sleep 0.1; done
trap '' TERM
echo "end $SCHEDD_NODE $SCHEDD_POD" >>log
) & wait`

func TestFortyRunsWithPreemptionNeverShareASlot(t *testing.T) {
	s := newSite(t, 3)
	s.schedctl("node", "add", "n1", "n2", "n3", "n4", "--capacity", "slots=1")
	// Each wave outranks the last, and some of its runs outrank others that have yet to start.
	var runs []*process
	c := s.Client()
	for wave := range 5 {
		for i := range 8 {
			runs = append(runs, s.start("schedctl", "run", "--request", "slots=1", "--ttl", "100s",
				"--priority", fmt.Sprint(2*wave+i/4), "--preempt", "--", "sh", "-c", slowToDie))
		}
		harness.Eventually(t, "the wave's highest four to run", func() error {
			pods, err := c.AllPods(harness.Context(t), &v1.ListPodsRequest{})
			started, running := s.tally().started, 0
			for _, pod := range pods.GetPods() {
				if int(pod.Spec.Priority) == 2*wave+1 && slices.Contains(started, pod.Name) {
					running++
				}
			}
			if running < 4 {
				return cmp.Or(err, fmt.Errorf("only %d do", running))
			}
			return nil
		})
	}
	s.touch("open")

	evicted := 0
	for _, run := range runs {
		for open := true; open; {
			_, open = run.next()
		}
		status := 0
		if strings.Contains(run.output(), ", so the command was stopped") {
			status, evicted = 1, evicted+1
		}
		run.finish(status)
	}
	if got := s.tally(); fmt.Sprint(got.mostOn) != "map[n1:1 n2:1 n3:1 n4:1]" || evicted < 16 {
		t.Errorf("at most %v ran at once, and %d were evicted; want 1 on each node, and at least 16", got.mostOn, evicted)
	}
	s.awaitPods(0, 0)
	if tasks := s.schedctl("get", "tasks"); !strings.HasPrefix(tasks, "No tasks") {
		t.Errorf("tasks are left:\n%s", tasks)
	}
}

func TestRunReportsHowItsCommandEnds(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1")
	watch := s.start("schedctl", "watch")
	watch.expect(" synced$")
	for status, end := range map[int]string{0: "succeeded on n1 generation=1 outgoing=true exit-code=0", 7: "failed on n1 generation=1 outgoing=true exit-code=7"} {
		run := s.start("schedctl", "run", "--", "sh", "-c", fmt.Sprintf("until [ -e open%d ]; do sleep 0.05; done; exit %[1]d", status))
		watch.expect(` task run-\w+ starting on n1 `)
		watch.expect(` task run-\w+ ready on n1 `)
		s.touch(fmt.Sprint("open", status))
		watch.expect(` task run-\w+ ` + end)
		run.finish(status)
	}
}

func TestRunThatLosesItsPlaceBeforeItStartsTakesAnother(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "--capacity", "slots=1")
	preemptSlow := func(args ...string) *process {
		s.schedctl("place", "slow", "--request", "slots=1")
		s.schedctl("report", "slow", "ready")
		return s.start("schedctl", append([]string{"run", "--request", "slots=1", "--priority", "1", "--preempt"}, args...)...)
	}

	run := preemptSlow("--", "sh", "-c", "echo my turn on $SCHEDD_NODE")
	run.expect("^Waiting to start on n1: .*slow")
	s.schedctl("release", "slow")
	s.schedctl("node", "add", "n2", "--capacity", "slots=1")
	s.start("schedctl", "node", "drain", "n1", "--force").finish(3)
	s.schedctl("report", "slow", "stopped")
	run.expect("^my turn on n2$")
	run.finish(0)

	impatient := preemptSlow("--timeout", "5s", "--", "true")
	impatient.expect("not allowed to start within 5s, so the command was not run: .*slow")
	impatient.finish(3)
}

func TestRunOutlastsARestoreUntilTheClusterIsResumed(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1")
	s.schedctl("snapshot", "save", "empty.backup")
	// It prints the second line after more than its ttl, so renewals have been answered by then.
	run := s.start("schedctl", "run", "--ttl", "4s", "--", "sh", "-c",
		"echo started; until [ -e open ]; do sleep 0.1; done; sleep 5; echo alive; sleep 600")
	run.expect("^started$")
	s.schedctl("snapshot", "restore", "empty.backup", "--no-save")
	s.touch("open")
	run.expect("^alive$")

	// A release is meant, even in a pause.
	other := s.start("schedctl", "run", "--label", "a=b", "--", "sh", "-c", "echo started; sleep 600")
	other.expect("^started$")
	s.schedctl("release", "-l", "a=b", "--stopped")
	other.finish(1)

	s.schedctl("cluster", "resume")
	run.expect("was released, so the command was stopped")
	run.finish(1)
}

func TestRunAgainstTheLastRelease(t *testing.T) {
	t.Parallel()
	s := &site{Cluster: harness.NewCluster(t, 1), t: t, bin: harness.Binaries(t), dir: t.TempDir()}
	s.UseBinary(filepath.Join(harness.Released(t), "schedd"))
	s.Start()
	s.schedctl("node", "add", "n1")
	s.start("schedctl", "run", "--", "sh", "-c", "exit 7").finish(7)
	s.awaitPods(0, 0)

	run := s.start("schedctl", "run", "--", "sh", "-c", "echo started; sleep 600")
	run.expect("^started$")
	s.schedctl("release", "-l", "*")
	run.expect("was released, so the command was stopped")
	run.finish(1)
}
