package supervisor

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/schedd-project/schedd/internal/proc"
)

// becomeSupervisor makes this process the parent of any of its descendants that loses its own. So
// no fork takes a process out of the tree, and the task has ended when no child is left.
func becomeSupervisor() error {
	_ = os.WriteFile("/proc/self/comm", []byte(Name), 0) // only for ps and top
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

func childAttributes(user *syscall.Credential) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Credential: user, Pdeathsig: syscall.SIGKILL}
}

// groups is empty, since the tree has every process.
type groups struct{}

func (groups) add(int)   {}
func (groups) any() bool { return false }

func (c *children) terminate() {
	// Finding descendants means reading about every process of the machine.
	if !proc.Signal(c.plan.Cgroup.Processes, syscall.SIGTERM) {
		proc.Signal(proc.Descendants, syscall.SIGTERM)
	}
}

func (c *children) kill() (found bool) { return proc.Signal(proc.Descendants, syscall.SIGKILL) }
