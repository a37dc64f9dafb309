//go:build unix

package child

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A terminal is this process's controlling terminal, which only its foreground
// group may read. A nil terminal is the lack of one.
type terminal struct {
	file *os.File
	own  group
	lent bool
}

func openTerminal() *terminal {
	own, err := unix.Getpgid(0)
	if err != nil {
		return nil
	}
	file, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	return &terminal{file: file, own: group(own)}
}

func (t *terminal) fd() int { return int(t.file.Fd()) }

// foreground returns 0 if there is no such group.
func (t *terminal) foreground() group {
	if t == nil {
		return 0
	}
	id, _ := unix.IoctlGetInt(t.fd(), unix.TIOCGPGRP)
	return group(id)
}

// offer starts the command in the foreground if it is being used interactively.
// In a pipeline another program may need the terminal, so there the command gets
// it only once it is stopped for trying to use it.
func (t *terminal) offer(attributes *syscall.SysProcAttr) {
	if t != nil && t.foreground() == t.own && term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout) {
		attributes.Foreground, attributes.Ctty, t.lent = true, t.fd(), true
	}
}

// handTo continues g in the foreground. While this process is itself in the
// background it cannot, and returns when to try again: a shell's fg sends no
// signal to a job that is running.
func (t *terminal) handTo(g group) (retry <-chan time.Time) {
	switch {
	case t == nil:
	case t.foreground() == g || t.foreground() == t.own && t.setForeground(g) == nil:
		t.lent = true
		g.signal(syscall.SIGCONT)
	default:
		return time.After(200 * time.Millisecond)
	}
	return nil
}

func (t *terminal) setForeground(g group) error {
	return unix.IoctlSetPointerInt(t.fd(), unix.TIOCSPGRP, int(g))
}

func (t *terminal) close() {
	if t == nil {
		return
	}
	if t.lent {
		_ = t.setForeground(t.own) // it fails once the terminal has hung up
	}
	_ = t.file.Close()
}
