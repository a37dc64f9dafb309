//go:build unix

package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

// startUnread starts schedctl with its output going to a pipe that has no reader.
func (s *site) startUnread(args ...string) *exec.Cmd {
	s.t.Helper()
	output, input, err := os.Pipe()
	if err != nil {
		s.t.Fatal(err)
	}
	defer input.Close()
	cmd := s.command("schedctl", args...)
	cmd.Stdout, cmd.Stderr = input, input
	if err := errors.Join(output.Close(), cmd.Start()); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended it, or the test has waited
	return cmd
}

func TestRunOutlivesTheReaderOfItsNotes(t *testing.T) {
	s := newSite(t, 1)
	// With no node it says that it waits. The command must still die of its own output.
	run := s.startUnread("run", "--", "sh", "-c", "echo unread; exit 7")
	s.awaitPods(0, 1)
	s.schedctl("node", "add", "n1")
	if err := run.Wait(); run.ProcessState.ExitCode() != 128+int(syscall.SIGPIPE) {
		t.Fatalf("got %v, want the status of a command that SIGPIPE killed", err)
	}
	s.awaitPods(0, 0)
}

func TestHeartbeatOutlivesTheReaderOfItsNotes(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "--ttl", "1s")
	awaitNode := func(state string) {
		harness.Eventually(t, "the node to be "+state, func() error {
			if table := s.schedctl("get", "nodes"); !strings.Contains(table, state) {
				return errors.New(table)
			}
			return nil
		})
	}
	awaitNode("Lost")
	heartbeat := s.startUnread("node", "heartbeat", "n1")
	awaitNode("Ready")
	s.schedctl("delete", "node", "n1")
	if err := heartbeat.Wait(); heartbeat.ProcessState.ExitCode() != 1 {
		t.Errorf("got %v, want status 1", err)
	}
}

func TestWatchEndsWithItsReader(t *testing.T) {
	watch := newSite(t, 1).startUnread("watch")
	if err := watch.Wait(); watch.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGPIPE {
		t.Errorf("got %v, want death by SIGPIPE", err)
	}
}
