package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Exit statuses.
const (
	exitDone     = 0
	exitFailed   = 1
	exitUsage    = 2
	exitUnplaced = 3
)

// A failure is an error that knows its exit status and what to tell the user.
// Any other error exits with exitFailed.
type failure struct {
	status   int
	problems []string       // a line each, printed after "error: "
	advice   []string       // the lines after them
	reason   v1.ErrorReason // of a refusal by the server
}

// errUnplaced ends a command that has already said which pods have no place.
var errUnplaced = &failure{status: exitUnplaced}

func failf(status int, format string, args ...any) *failure {
	return &failure{status: status, problems: []string{fmt.Sprintf(format, args...)}}
}

func usagef(format string, args ...any) *failure { return failf(exitUsage, format, args...) }

func asFailure(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	return failf(exitFailed, "%v", err)
}

func (f *failure) Error() string { return strings.Join(f.problems, "; ") }

func (f *failure) advise(format string, args ...any) *failure {
	f.advice = append(f.advice, fmt.Sprintf(format, args...))
	return f
}

func (f *failure) withHelp(cmd *cobra.Command) *failure {
	return f.advise("See '%s --help'.", cmd.CommandPath())
}

// report prints err and returns the exit status that it calls for.
func (a *app) report(err error) int {
	if err == nil {
		return exitDone
	}
	f := asFailure(err)
	for _, problem := range distinct(f.problems) {
		a.notef("error: %s", problem)
	}
	for _, line := range f.advice {
		a.notef("%s", line)
	}
	return f.status
}
