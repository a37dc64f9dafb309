//go:build unix

package harness

import (
	"os/exec"
	"runtime"
)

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
