//go:build unix

package ui

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

func TestMain(m *testing.M) {
	// `go test ./...` hides all that a passing package prints, but not this.
	if findBrowser() == "" {
		if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
			fmt.Fprintln(terminal, "note:", noBrowser)
			terminal.Close()
		}
	}
	harness.Main(m)
}

// A schedctl is the flags that connect it to a cluster.
type schedctl struct {
	tb    testing.TB
	flags []string
}

func schedctlFor(tb testing.TB, cluster *harness.Cluster) schedctl {
	return schedctl{tb, []string{"--servers", strings.Join(cluster.Addresses(), ",")}}
}

func (s schedctl) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, harness.Program(s.tb, "cmd/schedctl"), append(args, s.flags...)...)
}

// run fails the test unless the command is understood. It may leave pods pending.
func (s schedctl) run(args ...string) {
	s.tb.Helper()
	cmd := s.command(s.tb.Context(), args...)
	if out, err := cmd.CombinedOutput(); err != nil && cmd.ProcessState.ExitCode() != 3 {
		s.tb.Fatalf("schedctl %q: %v\n%s", args, err, out)
	}
}

// apply applies a manifest, like run.
func (s schedctl) apply(manifest string, flags ...string) {
	s.tb.Helper()
	path := filepath.Join(s.tb.TempDir(), "manifest.yaml")
	if err := os.WriteFile(path, []byte(manifest), 0o600); err != nil {
		s.tb.Fatal(err)
	}
	s.run(append([]string{"apply", "-f", path}, flags...)...)
}

// A dashboard is a running `schedctl ui`.
type dashboard struct {
	url     string
	process *os.Process
	stop    func()
}

// ui starts the dashboard, which must exit cleanly when it is stopped or the test ends.
func (s schedctl) ui() dashboard {
	s.tb.Helper()
	cmd := s.command(context.Background(), "ui", "--listen", "127.0.0.1:0") // the test's would kill it
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		s.tb.Fatal(err)
	}
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGCONT) // a test may have suspended it
		_ = cmd.Process.Signal(syscall.SIGTERM) // Wait tells if it had gone
		if err := cmd.Wait(); err != nil {
			s.tb.Errorf("schedctl ui: %v\n%s", err, &stderr)
		}
	})
	s.tb.Cleanup(stop)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		s.tb.Fatalf("schedctl ui printed no URL: %v", err)
	}
	return dashboard{strings.TrimSpace(line), cmd.Process, stop}
}
