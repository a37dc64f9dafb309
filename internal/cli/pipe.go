package cli

import (
	"os"
	"os/signal"
	"syscall"
)

// outliveReaders makes a write to a closed pipe fail instead of ending the process.
// It is for commands that keep something alive, and print only notes. It is never
// undone, so that the last message cannot change the exit status either.
func outliveReaders() {
	// Caught and not ignored, since a child would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}
