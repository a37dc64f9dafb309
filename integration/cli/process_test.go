//go:build unix

package cli_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/schedd-project/schedd/integration/harness"
)

// A site is a cluster and the environment in which programs find it.
type site struct {
	*harness.Cluster
	t   *testing.T
	bin string
	dir string
}

func newSite(t *testing.T, members int) *site {
	t.Parallel()
	return &site{Cluster: harness.StartCluster(t, members), t: t, bin: harness.Binaries(t), dir: t.TempDir()}
}

func (s *site) command(program string, args ...string) *exec.Cmd {
	if program == "schedctl" {
		program = filepath.Join(s.bin, program)
	}
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	// SIGTERM lets a script take its children along.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Dir, cmd.WaitDelay = s.dir, 10*time.Second
	cmd.Env = append(os.Environ(),
		"PATH="+s.bin+string(os.PathListSeparator)+os.Getenv("PATH"), "TMPDIR="+s.dir,
		"SCHEDD_SERVERS="+strings.Join(s.Addresses(), ","), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// schedctl runs a command that must succeed, and returns its output.
func (s *site) schedctl(args ...string) string {
	s.t.Helper()
	output, err := s.command("schedctl", args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("schedctl %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

// awaitPods waits until so many pods are placed and so many pending.
func (s *site) awaitPods(placed, pending int) {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprintf("%d placed and %d pending pods", placed, pending), func() error {
		if table := s.schedctl("get", "pods"); strings.Count(table, " Placed ") != placed || strings.Count(table, " Pending ") != pending {
			return errors.New(table)
		}
		return nil
	})
}

// A process is a program in the background, which ends with the test.
type process struct {
	*exec.Cmd
	t     *testing.T
	lines chan string // of stdout and stderr
	seen  []string
}

func (s *site) start(program string, args ...string) *process {
	s.t.Helper()
	cmd := s.command(program, args...)
	output, input, err := os.Pipe()
	if err != nil {
		s.t.Fatal(err)
	}
	defer input.Close()
	cmd.Stdout, cmd.Stderr = input, input
	return startReading(s.t, cmd, output)
}

func startReading(t *testing.T, cmd *exec.Cmd, output io.ReadCloser) *process {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &process{Cmd: cmd, t: t, lines: make(chan string, 10_000)}
	go func() {
		defer close(p.lines)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			p.lines <- lines.Text()
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has ended it, or finish has waited
		_ = output.Close()
	})
	return p
}

// next returns the next line, or false once no process holds the output open.
func (p *process) next() (line string, ok bool) {
	p.t.Helper()
	select {
	case line, ok = <-p.lines:
		p.seen = append(p.seen, line)
	case <-time.After(harness.Patience):
		p.t.Fatalf("%s has gone silent after:\n%s", p, p.output())
	}
	return line, ok
}

func (p *process) output() string { return strings.Join(p.seen, "\n") }

// expect skips to the next line that matches.
func (p *process) expect(pattern string) string {
	p.t.Helper()
	for want := regexp.MustCompile(pattern); ; {
		line, ok := p.next()
		if !ok {
			p.t.Fatalf("%s ended without printing %s:\n%s", p, pattern, p.output())
		}
		if want.MatchString(line) {
			return line
		}
	}
}

// finish waits for the program and for every descendant, since they all hold its
// output open, and checks its exit status. That is -1 after a signal.
func (p *process) finish(status int) {
	p.t.Helper()
	for open := true; open; {
		_, open = p.next()
	}
	if err := p.Wait(); p.ProcessState.ExitCode() != status {
		p.t.Fatalf("%s: %v, want status %d:\n%s", p, err, status, p.output())
	}
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	if err := p.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}
