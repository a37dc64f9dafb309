//go:build unix

package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Command is one run of schedctl.
type Command struct {
	tb      testing.TB
	process *process
	stdout  string // a file's path
	stderr  strings.Builder
}

// Schedctl starts a schedctl that is given every member, in an empty directory of
// its own. It ends with the test.
func (c *Cluster) Schedctl(binary string, args ...string) *Command {
	c.tb.Helper()
	var servers []string
	for _, m := range c.Members {
		servers = append(servers, m.listen)
	}
	flags := []string{"--servers", strings.Join(servers, ",")}
	if c.admin != "" {
		flags = append(flags, "--tls-cert", string(c.admin))
	}
	stdout, err := os.Create(filepath.Join(c.tb.TempDir(), "stdout"))
	if err != nil {
		c.tb.Fatal(err)
	}
	defer stdout.Close()
	run := &Command{tb: c.tb, stdout: stdout.Name()}
	cmd := exec.Command(binary, slices.Concat(flags, args)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.tb.TempDir(), environment(), stdout, &run.stderr
	if run.process, err = startProcess(cmd); err != nil {
		c.tb.Fatal(err)
	}
	c.tb.Cleanup(func() {
		_ = cmd.Process.Kill() // fails only if it has exited
		<-run.process.exited
	})
	return run
}

// Output returns its standard output so far.
func (c *Command) Output() string {
	c.tb.Helper()
	text, err := os.ReadFile(c.stdout)
	if err != nil {
		c.tb.Fatal(err)
	}
	return string(text)
}

// Wait returns its standard output once it has exited. The test fails unless it
// does so with status 0.
func (c *Command) Wait() string {
	c.tb.Helper()
	p := c.process
	defer time.AfterFunc(Patience, func() { _ = p.Process.Kill() }).Stop()
	if <-p.exited; p.err != nil {
		c.tb.Fatalf("%v: %v\n%s%s", p.Cmd, p.err, c.Output(), &c.stderr)
	}
	return c.Output()
}

// Stop is Wait after SIGTERM.
func (c *Command) Stop() string {
	c.tb.Helper()
	_ = c.process.Process.Signal(syscall.SIGTERM) // if it has exited, Wait says how
	return c.Wait()
}
