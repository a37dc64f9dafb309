//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// process is a child server that logs to a file.
type process struct {
	name    string
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

func startProcess(binDir, workDir, name string, args ...string) (*process, error) {
	p := &process{name: name, logPath: filepath.Join(workDir, name+".log"), exited: make(chan struct{})}
	logFile, err := os.Create(p.logPath)
	if err != nil {
		return nil, err
	}
	defer logFile.Close()
	p.cmd = exec.Command(filepath.Join(binDir, name), args...)
	// A bare environment keeps proxies and any real cluster's settings away from the child.
	p.cmd.Env = []string{"HOME=" + workDir}
	p.cmd.Stdout, p.cmd.Stderr = logFile, logFile
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // await reports an exit, with the log
		close(p.exited)
	}()
	return p, nil
}

// stop kills the process, whose state is disposable. It accepts nil.
func (p *process) stop() {
	if p != nil {
		_ = p.cmd.Process.Kill() // fails only if it has exited
		<-p.exited
	}
}

// await polls check until it succeeds, the process exits or two minutes pass.
func (p *process) await(ctx context.Context, check func() error) error {
	deadline := time.After(2 * time.Minute)
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.exited:
			return fmt.Errorf("%s exited; its log ends:\n%s", p.name, p.logTail())
		case <-deadline:
			return fmt.Errorf("waiting for %s: %w; its log ends:\n%s", p.name, err, p.logTail())
		case <-time.After(25 * time.Millisecond):
		}
	}
}

func (p *process) logTail() []byte {
	data, _ := os.ReadFile(p.logPath)
	return data[max(0, len(data)-2000):]
}

// usage returns the CPU time spent so far and the current resident memory.
func (p *process) usage() (cpu time.Duration, rssMiB int, err error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		return 0, 0, err
	}
	// Fields are numbered as in proc(5); field 3 follows the parenthesised command name.
	fields := strings.Fields(string(data[strings.LastIndexByte(string(data), ')')+1:]))
	field := func(n int) int {
		v, _ := strconv.Atoi(fields[n-3])
		return v
	}
	const tick = 10 * time.Millisecond
	return time.Duration(field(14)+field(15)) * tick, field(24) * os.Getpagesize() >> 20, nil
}

// freePorts returns n distinct loopback ports that were free a moment ago.
func freePorts(n int) ([]string, error) {
	var ports []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		ports = append(ports, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
