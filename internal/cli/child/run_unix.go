//go:build unix

package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/schedd-project/schedd/internal/proc"
)

// Supported says whether this system has process groups.
const Supported = true

// signalStatus plus a signal's number is a shell's status for a death by it.
const signalStatus = 128

var fatalSignals = []syscall.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
}

// Notify sends the signals that Run passes on to c.
func Notify(c chan<- os.Signal) {
	for _, s := range fatalSignals {
		// Left ignored, as under nohup, it is ignored by the command too.
		if !signal.Ignored(s) {
			signal.Notify(c, s)
		}
	}
	signal.Notify(c, syscall.SIGWINCH)
}

// StatusAfter returns the exit status of a process that s has killed, and whether
// s kills a process that does not handle it.
func StatusAfter(s os.Signal) (status int, fatal bool) {
	number, _ := s.(syscall.Signal)
	return signalStatus + int(number), slices.Contains(fatalSignals, number)
}

// Run runs the command and returns its exit status as a shell would. If ctx ends
// first, it stops the command and returns ctx's cause.
//
// Neither the command nor the caller can be suspended from the terminal
// meanwhile: a suspended caller could not stop the command in time.
func Run(ctx context.Context, c Command) (status int, err error) {
	// Linux sends the death signal when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	suspensions := make(chan os.Signal, 1)
	signal.Notify(suspensions, syscall.SIGTSTP, syscall.SIGTTIN)
	defer signal.Stop(suspensions)

	guard, err := startGuard()
	if err != nil {
		c.Warn(fmt.Sprintf("the command may live on if schedctl is killed: %v", err))
	}
	defer guard.dismiss()
	tty := openTerminal()
	defer tty.close()

	cmd := exec.Command(c.Argv[0], c.Argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = c.Env, os.Stdout, os.Stderr
	if !c.NoInput {
		cmd.Stdin = os.Stdin
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	if !c.OneOfMany {
		tty.offer(cmd.SysProcAttr)
	}
	if err := start(cmd); err != nil {
		return 0, fmt.Errorf("%w: %w", ErrCannotStart, err)
	}
	defer cmd.Process.Release() //nolint:errcheck // it fails only on Windows
	g := group(cmd.Process.Pid)
	guard.watch(g)
	if c.Started != nil {
		c.Started()
	}

	changes := g.changes()
	defer func() {
		g.stop(c.Grace)
		for range changes {
			continue
		}
	}()
	var retry <-chan time.Time // while the command waits for the terminal
	for {
		select {
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		case s := <-c.Signals:
			g.signal(s.(syscall.Signal))
			if _, fatal := StatusAfter(s); fatal {
				g.signal(syscall.SIGCONT) // or a stopped command would not act on it
			}
		case s := <-suspensions:
			if s == syscall.SIGTSTP {
				c.Warn(cannotSuspend)
			}
		case <-retry:
			retry = tty.handTo(g)
		case change, ok := <-changes:
			switch {
			case !ok:
				return 0, errors.New("lost track of the command's process")
			case change.Exited(), change.Signaled():
				if status = change.ExitStatus(); change.Signaled() {
					status = signalStatus + int(change.Signal())
				}
				if c.Ended != nil {
					c.Ended(status)
				}
				return status, nil
			case change.StopSignal() == syscall.SIGTTIN || change.StopSignal() == syscall.SIGTTOU:
				retry = tty.handTo(g)
			case tty.foreground() == g:
				c.Warn(cannotSuspend)
				g.signal(syscall.SIGCONT)
			}
		}
	}
}

// starting is held while a command starts. ignoring says that one has before.
var starting struct {
	sync.Mutex
	ignoring bool
}

// start starts a command, and then ignores SIGTTOU, which lets a process in the background take
// the terminal back. No command may inherit that. A signal that is handled is not inherited.
func start(cmd *exec.Cmd) error {
	starting.Lock()
	defer starting.Unlock()
	if starting.ignoring {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGTTOU)
	}
	defer signal.Ignore(syscall.SIGTTOU)
	starting.ignoring = true
	return cmd.Start()
}

const cannotSuspend = "a command that holds a lease cannot be suspended"

// A group is a process group, known by the id of its leader.
type group int

// signal reports whether the group had a process to signal.
func (g group) signal(s syscall.Signal) bool { return syscall.Kill(-int(g), s) == nil }

// changes reports each stop of the leader, and then its end. It uses wait4 because
// os/exec does not tell of stops.
func (g group) changes() <-chan syscall.WaitStatus {
	changes := make(chan syscall.WaitStatus, 1)
	go func() {
		defer close(changes)
		for {
			var status syscall.WaitStatus
			_, err := syscall.Wait4(int(g), &status, syscall.WUNTRACED, nil)
			if errors.Is(err, syscall.EINTR) {
				continue
			}
			if err != nil {
				return
			}
			if changes <- status; status.Exited() || status.Signaled() {
				return
			}
		}
	}()
	return changes
}

// stop ends whatever is left of the group, and waits for that.
func (g group) stop(grace time.Duration) {
	const poll = 10 * time.Millisecond
	if !g.signal(syscall.SIGTERM) {
		return
	}
	g.signal(syscall.SIGCONT)
	for deadline := time.Now().Add(grace); time.Until(deadline) > poll; time.Sleep(poll) {
		if !g.signal(0) {
			return
		}
	}
	// A process that is killed holds its memory and devices until the kernel is done with it.
	for g.signal(syscall.SIGKILL) && !g.onlyZombies() {
		time.Sleep(poll)
	}
}

// onlyZombies reports whether all that is left of the group has ended. In a container whose first
// process reaps nothing, such processes take signals for ever. Other systems reap them at once.
func (g group) onlyZombies() bool { return runtime.GOOS == "linux" && proc.InGroup(int(g)) == nil }
