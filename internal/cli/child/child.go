// Package child runs a command that must not outlive its parent's right to run it.
//
// The command gets the parent's own standard streams and a process group of its
// own. When Run returns, nothing of that group is left, and it is killed if the
// parent dies. A process that leaves the group, as a daemon does, escapes both.
package child

import (
	"errors"
	"os"
	"time"
)

// ErrCannotStart matches the error of a command that never ran.
var ErrCannotStart = errors.New("cannot start the command")

// A Command is what Run runs.
type Command struct {
	// Argv is the program, which is looked up in $PATH, and its arguments.
	Argv []string
	// Env is its whole environment.
	Env []string
	// OneOfMany says that others run beside it. It then gets the terminal only if it asks, so that
	// Ctrl-C reaches the parent, which can pass it on to all.
	OneOfMany bool
	// NoInput gives it an empty standard input.
	NoInput bool
	// Signals, from Notify, are passed on to its process group.
	Signals <-chan os.Signal
	// Grace is how long the group has between SIGTERM and SIGKILL.
	Grace time.Duration
	// Started, if set, is called once the command has. It must not block.
	Started func()
	// Ended, if set, is called if it ends by itself, before the rest of its group is stopped. It must not block.
	Ended func(status int)
	// Warn tells the user of something that does not end the command.
	Warn func(message string)
}
