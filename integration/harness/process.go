//go:build unix

package harness

import (
	"errors"
	"os/exec"
	"runtime"
)

// A process is one run of a member.
type process struct {
	*exec.Cmd
	exited chan struct{}
	err    error // from Wait; set before exited closes
}

func startProcess(cmd *exec.Cmd) (*process, error) { return startOnDisk(cmd, nil) }

// startOnDisk starts a process whose syncs and writes go through disk, unless that is nil.
func startOnDisk(cmd *exec.Cmd, disk *Disk) (*process, error) {
	p := &process{Cmd: cmd, exited: make(chan struct{})}
	cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	go func() {
		defer close(p.exited)
		// The child dies with this thread, so keep it until the child is gone. It is
		// never unlocked: no other goroutine may run under the disk's filter.
		runtime.LockOSThread()
		if disk != nil {
			stop, err := intercept(disk)
			if err != nil {
				started <- err
				return
			}
			defer func() {
				if err := stop(); err != nil {
					p.err = errors.Join(p.err, err)
				}
			}()
		}
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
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
