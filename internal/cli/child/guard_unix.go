//go:build unix

package child

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// guardScript learns a process group from its input, and kills it when the input
// ends. The kernel closes the pipe however the parent dies.
const guardScript = `read -r group || exit; read -r _; kill -s KILL -- "-$group"`

// A guard is a process that kills a group if this process dies. Linux's death
// signal alone would miss the command's own children, and other systems lack it.
// A nil guard does nothing.
type guard struct {
	cmd   *exec.Cmd
	input io.Writer
}

func startGuard() (*guard, error) {
	cmd := exec.Command("/bin/sh", "-c", guardScript, "schedctl-guard")
	// In a group of its own, it survives whatever kills the parent's.
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &guard{cmd, input}, nil
}

func (g *guard) watch(target group) {
	if g != nil {
		fmt.Fprintln(g.input, int(target))
	}
}

// dismiss ends the guard before its input, so that it kills nothing: by now the
// group's id may be another's.
func (g *guard) dismiss() {
	if g != nil {
		_ = g.cmd.Process.Kill()
		_ = g.cmd.Wait() // it reports the kill
	}
}
