// Package workload has the commands that change pods, groups and nodes.
//
// A command names the pods that lost their nodes to its change, on stderr if it then fails.
// One that changes a group returns once the scheduler has finished with that group.
package workload

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/cli/session"
)

// Commands returns this section of the help.
func Commands(conn *session.Session) []*cobra.Command {
	return []*cobra.Command{newApply(conn), newDiff(conn), newPlace(conn), newRun(conn), newReport(conn), newRelease(conn), newScale(conn), newRollout(conn),
		newDelete(conn), newNode(conn)}
}

// brokenPipes is never read. It is shared, since it stays registered after its command.
var brokenPipes = make(chan os.Signal, 1)

// outliveReaders makes a write to a closed pipe fail instead of ending the process.
// It is for commands that keep something alive, and print only notes. It is never
// undone, so that the last message cannot change the exit status either.
func outliveReaders() {
	// Caught and not ignored, since a child would inherit that.
	signal.Notify(brokenPipes, syscall.SIGPIPE)
}
