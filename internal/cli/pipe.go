package cli

import (
	"os"
	"os/signal"
	"syscall"
)

// brokenPipes is never read. It is shared, since it stays registered after its command.
var brokenPipes = make(chan os.Signal, 1)

// outliveReaders makes a write to a closed pipe fail instead of ending the process.
// It is for commands that keep something alive, and print only notes. It is never
// undone, so that the last message cannot change the exit status either.
func outliveReaders() {
	// Caught and not ignored, since a child would inherit that.
	signal.Notify(brokenPipes, syscall.SIGPIPE)
}
