//go:build unix

package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Member is one schedd. It keeps its address, data and log across restarts.
type Member struct {
	Name    string
	Address string
	DataDir string

	tb      testing.TB
	args    []string
	logPath string
	process *process // nil while stopped
	paused  bool
}

// A process is one run of a member.
type process struct {
	*exec.Cmd
	exited chan struct{}
	err    error // from Wait; set before exited closes
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	p := &process{Cmd: cmd, exited: make(chan struct{})}
	cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	go func() {
		// The child dies with this thread, so keep it until the child is gone.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
		close(p.exited)
	}()
	return p, <-started
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Start starts the member, or starts it again, and waits until it listens.
func (m *Member) Start() {
	m.tb.Helper()
	if m.process != nil {
		m.tb.Fatalf("start member %s: it is running", m.Name)
	}
	log, err := os.OpenFile(m.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		m.tb.Fatal(err)
	}
	defer log.Close()
	earlier := len(m.Log())

	cmd := exec.Command(filepath.Join(binDir, "schedd"), m.args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SCHEDD_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	p, err := startProcess(cmd)
	if err != nil {
		m.tb.Fatalf("start member %s: %v", m.Name, err)
	}
	m.process = p
	Eventually(m.tb, "member "+m.Name+" to listen", func() error {
		if p.hasExited() {
			m.process = nil
			m.tb.Fatalf("member %s exited at start: %v", m.Name, p.err)
		}
		if !strings.Contains(m.Log()[earlier:], "listening") {
			return errors.New("its log does not say so")
		}
		return nil
	})
}

// Kill ends the member with SIGKILL and waits until it is gone.
func (m *Member) Kill() {
	m.tb.Helper()
	m.signal(syscall.SIGKILL)
	<-m.process.exited
	m.process, m.paused = nil, false
}

// Stop ends the member with SIGTERM, and fails the test unless it exits cleanly.
func (m *Member) Stop() {
	m.tb.Helper()
	m.signal(syscall.SIGTERM)
	p := m.process
	select {
	case <-p.exited:
	case <-time.After(Patience):
		m.tb.Fatalf("member %s is still running %v after SIGTERM", m.Name, Patience)
	}
	m.process = nil
	if p.err != nil {
		m.tb.Fatalf("member %s after SIGTERM: %v", m.Name, p.err)
	}
}

// Pause freezes the member with SIGSTOP. Its port still accepts connections.
func (m *Member) Pause() {
	m.tb.Helper()
	m.signal(syscall.SIGSTOP)
	m.paused = true
}

// Resume undoes Pause.
func (m *Member) Resume() {
	m.tb.Helper()
	m.signal(syscall.SIGCONT)
	m.paused = false
}

func (m *Member) signal(s syscall.Signal) {
	m.tb.Helper()
	if m.process == nil {
		m.tb.Fatalf("signal member %s: it is not running", m.Name)
	}
	if err := m.process.Process.Signal(s); err != nil {
		m.tb.Fatalf("signal member %s: %v", m.Name, err)
	}
}

// Log returns all that the member has printed, over all its runs.
func (m *Member) Log() string {
	m.tb.Helper()
	text, err := os.ReadFile(m.logPath)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		m.tb.Errorf("read the log of member %s: %v", m.Name, err)
	}
	return string(text)
}

// Client returns a client that is given only this member. It closes with the test.
func (m *Member) Client(opts ...client.Option) *client.Client {
	m.tb.Helper()
	return NewClient(m.tb, []string{m.Address}, opts...)
}

// Status returns the member's report on itself.
func (m *Member) Status() *v1.Member {
	m.tb.Helper()
	view, err := m.view(Patience)
	if err != nil {
		m.tb.Fatal(err)
	}
	i := slices.IndexFunc(view.GetMembers(), func(e *v1.Member) bool { return e.GetName() == m.Name })
	if i < 0 {
		m.tb.Fatalf("member %s is missing from its own status: %v", m.Name, view)
	}
	return view.GetMembers()[i]
}

// view returns the cluster as this member sees it.
func (m *Member) view(timeout time.Duration) (*v1.StatusResponse, error) {
	c, err := client.New([]string{m.Address})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(m.tb.Context(), timeout)
	defer cancel()
	view, err := c.Status(ctx, &v1.StatusRequest{Local: true})
	if err != nil {
		return nil, fmt.Errorf("status of member %s: %w", m.Name, err)
	}
	return view, nil
}

// finish ends the member and fails the test if it misbehaved.
func (m *Member) finish() {
	if p := m.process; p != nil {
		if p.hasExited() {
			m.tb.Errorf("member %s exited unasked: %v", m.Name, p.err)
		}
		_ = p.Process.Kill() // fails only if it has exited
		<-p.exited
	}
	if _, report, found := strings.Cut(m.Log(), "WARNING: DATA RACE"); found {
		report, _, _ = strings.Cut(report, "==================")
		m.tb.Errorf("member %s has a data race:%s", m.Name, report)
	}
}
