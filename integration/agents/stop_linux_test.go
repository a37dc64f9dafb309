package agents

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/schedd-project/schedd/integration/agents/journal"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/agent/cgroup"
	"github.com/schedd-project/schedd/internal/proc"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestStoppedMeansEveryProcess(t *testing.T) {
	t.Parallel()
	t.Run("with cgroups", func(t *testing.T) {
		t.Parallel()
		s := startSite(t)
		a := s.newAgent("n1")
		if a.Cgroup == "" {
			t.Skip("this user can make no cgroup of version 2")
		}
		s.stopEveryProcess(a, true)
	})
	t.Run("without", func(t *testing.T) {
		t.Parallel()
		s := startSite(t)
		s.stopEveryProcess(s.newAgent("n1", "--cgroup", "none"), false)
	})
}

func (s *site) stopEveryProcess(a *harness.Agent, inCgroup bool) {
	const grace = 3 * time.Second
	s.start(a)
	s.apply(pod("forker", s.worker("-forks", "2")+", grace: "+grace.String()))
	parent, daemon := s.awaitFamily(1)
	memberships, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", daemon.Process))
	if strings.Contains(string(memberships), variable(daemon, "SCHEDD_TASK")) != inCgroup {
		s.t.Fatalf("the daemon has the cgroups:\n%s", memberships)
	}

	// Nobody is left to stop them gracefully, and the task must not come back beside them.
	proc.Signal(a.Supervisors, syscall.SIGKILL)
	nextParent, nextDaemon := s.awaitFamily(2)
	if runs(parent) || runs(daemon) {
		s.t.Fatalf("the task is back, and of the last one the parent runs: %t, and the daemon: %t", runs(parent), runs(daemon))
	}

	// What a command leaves behind goes before the command is restarted.
	s.signal(nextParent, syscall.SIGKILL)
	_, daemon = s.awaitFamily(3)
	if runs(nextDaemon) {
		s.t.Fatal("the command was restarted beside the daemon of its last run")
	}

	released := time.Now()
	s.schedctl("release", "forker")
	s.awaitNoTask("forker")
	if left := a.TaskProcesses(); len(left) > 0 {
		s.t.Errorf("the task is reported stopped, and has the processes %v", left)
	}
	if took := time.Since(released); took < grace || !s.wasTerminated(daemon) {
		s.t.Errorf("the daemon had %v of its grace of %v, and got SIGTERM: %t", took, grace, s.wasTerminated(daemon))
	}
	harness.Eventually(s.t, "all that the task had to go", func() error {
		dirs, _ := filepath.Glob(filepath.Join(a.DataDir, "tasks", "*"))
		cgroups, _ := filepath.Glob(filepath.Join(a.Cgroup, "*", variable(daemon, "SCHEDD_TASK")))
		if supervisors := a.Supervisors(); len(dirs)+len(cgroups)+len(supervisors) > 0 {
			return fmt.Errorf("there are still %v, %v and the supervisors %v", dirs, cgroups, supervisors)
		}
		return nil
	})
}

// awaitFamily returns the two workers of one run of the pod forker. Runs count from 1.
func (s *site) awaitFamily(run int) (parent, daemon journal.Entry) {
	s.t.Helper()
	parent, daemon = s.awaitStart("forker", 2*run-1), s.awaitStart("forker", 2*run)
	if parent.Version == "daemon" {
		return daemon, parent
	}
	return parent, daemon
}

func TestATaskWithAPortServesOnForASecondByDefault(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	s.startAgent("n1")
	s.apply(pod("server", s.server()))
	server := s.awaitReady("server")

	released := time.Now()
	s.schedctl("release", "server")
	s.awaitGone(server)
	if took := time.Since(released); took < time.Second {
		t.Errorf("it was gone after %v", took)
	}
}

func TestADevAgentLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	for name, gracefully := range map[string]bool{"SIGTERM": true, "SIGKILL": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// It takes no --cgroup, so the harness cannot find its own. This runs after all is killed.
			var own cgroup.Group
			t.Cleanup(func() { _ = own.Remove() })
			s := newSite(t)
			s.cluster = harness.NewCluster(t, 1)
			dev := s.cluster.Members[0]
			dev.Flags, dev.Env = []string{"--dev", "--agent", "--listen", dev.Address}, []string{"TMPDIR=" + s.dir}
			dev.Start()
			s.awaitOutput("dev", "get", "nodes")
			found, err := s.cluster.Client().GetNode(harness.Context(t), &v1.GetNodeRequest{Name: "dev"})
			if err != nil {
				t.Fatal(err)
			}
			top, _ := cgroup.Parent() // without one, the agent has none either
			own = top.Child("schedd-" + strings.ToLower(found.GetNode().GetAnnotations()["schedd/agent"][:8]))
			s.apply(pod("forker", s.worker("-forks", "2")+", grace: 1s"))
			parent, daemon := s.awaitFamily(1)

			if gracefully {
				dev.Stop()
				if runs(parent) || runs(daemon) || len(harness.Supervisors(s.dir)) > 0 {
					t.Error("it has exited before its work")
				}
				for _, path := range []string{variable(parent, "HOME"), string(own)} {
					if _, err := os.Stat(path); err == nil {
						t.Errorf("it has left %s", path)
					}
				}
				return
			}
			dev.Kill()
			s.awaitGone(parent, daemon)
			harness.Eventually(t, "its supervisor to exit", func() error {
				if left := harness.Supervisors(s.dir); len(left) > 0 {
					return fmt.Errorf("%v runs", left)
				}
				return nil
			})
		})
	}
}

func TestAKilledSupervisorLeavesNoChildThatDroppedItsVariables(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	a := s.startAgent("n1", "--cgroup", "none")
	// The harness goes by the variable too, so the worker is given a way to end.
	t.Cleanup(func() { s.write("end", "", 0o644) })
	hidden := append([]string{"sh", "-c", `env -i SCHEDD_POD=hidden "$@"; exit`, "sh"}, s.workerArgs("-until", "end")...)
	s.apply(pod("hidden", command(hidden...)))
	s.awaitStart("hidden", 1)

	proc.Signal(a.Supervisors, syscall.SIGKILL)
	s.awaitStart("hidden", 2)
	s.expectOverlap("hidden", false)
	s.schedctl("release", "hidden")
	s.awaitNoTask("hidden")
}
