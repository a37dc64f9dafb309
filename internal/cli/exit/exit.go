// Package exit says how a command ends: with which status, and what it tells the user.
//
// A command returns an [*Error] and never prints it. Any other error exits with [Failed].
package exit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/located"
)

// Exit statuses.
const (
	Done     = 0
	Failed   = 1
	Usage    = 2
	Unplaced = 3
)

// An Error knows its exit status and what to tell the user.
type Error struct {
	Status   int
	Problems []string // a line each, printed after "error: "
	Advice   []string // the lines after them

	reason Reason // or empty, and then the status decides
	// refused says that the reason is the server's answer, and not schedctl's own finding.
	refused    bool
	violations []Violation
}

// ErrUnplaced ends a command that has already said which pods have no place.
var ErrUnplaced = &Error{Status: Unplaced}

// UnplacedIf returns ErrUnplaced or nil.
func UnplacedIf(unplaced bool) error {
	if unplaced {
		return ErrUnplaced
	}
	return nil
}

// Errorf returns an error with one problem.
func Errorf(status int, format string, args ...any) *Error {
	return &Error{Status: status, Problems: []string{fmt.Sprintf(format, args...)}}
}

// Failf is Errorf for a command that was understood, and failed.
func Failf(format string, args ...any) *Error { return Errorf(Failed, format, args...) }

// Usagef is Errorf for a mistake in the arguments or the input.
func Usagef(format string, args ...any) *Error { return Errorf(Usage, format, args...) }

// BadInput returns the usage error for err, with a violation for each problem if it is a located.Errors.
func BadInput(err error) *Error {
	problems, ok := errors.AsType[located.Errors](err)
	if !ok {
		problems = located.Errors{{Text: err.Error()}}
	}
	f := &Error{Status: Usage}
	for _, problem := range problems {
		f.AddViolation("", problem)
	}
	return f
}

// Join adds the problems of one error to those of another. Either may be nil.
func Join(first, second error) error {
	if first == nil || second == nil {
		return cmp.Or(first, second)
	}
	all, more := From(first), From(second)
	all.Problems, all.violations = append(all.Problems, more.Problems...), append(all.violations, more.violations...)
	return all
}

// From returns the Error in err, which the caller may add to, or else makes one of it.
func From(err error) *Error {
	if f, ok := errors.AsType[*Error](err); ok {
		return f
	}
	return Failf("%v", err)
}

func (e *Error) Error() string { return strings.Join(e.Problems, "; ") }

// Advise adds a line that says what to do, and returns e.
func (e *Error) Advise(format string, args ...any) *Error {
	e.Advice = append(e.Advice, fmt.Sprintf(format, args...))
	return e
}

// WithHelp advises reading the help of cmd.
func (e *Error) WithHelp(cmd *cobra.Command) *Error {
	return e.Advise("See '%s --help'.", cmd.CommandPath())
}

// Interruptible returns a context that SIGINT and SIGTERM end, instead of the process.
func Interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

// UntilStopped runs a command for which being told to stop is the normal end.
func UntilStopped(ctx context.Context, run func(context.Context) error) error {
	ctx, stop := Interruptible(ctx)
	defer stop()
	if err := run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}
