// Package flags has the flags and arguments that commands share, and the usage errors for them.
//
// A flag is never ignored or half understood: an empty value that would widen a command is
// refused, and so is a second value that would replace the first.
package flags

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/suggest"
)

// Error turns what pflag refuses into a usage error.
func Error(cmd *cobra.Command, err error) error {
	if f, ok := errors.AsType[*exit.Error](err); ok {
		return f
	}
	// The flags after a misspelt command belong to the command that was meant.
	if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
		return UnknownCommand(cmd, cmd.Flags().Arg(0))
	}
	hint := ""
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				names = append(names, f.Name)
			}
		})
		if name, ok := suggest.Closest(unknown.GetSpecifiedName(), names); ok {
			hint = " (did you mean --" + name + "?)"
		}
	}
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		switch number, ok := errors.AsType[*strconv.NumError](err); {
		case ok && number.Func == "ParseInt":
			err = fmt.Errorf("--%s %q: want a whole number of at most nine digits", bad.GetFlag().Name, bad.GetValue())
		case ok && number.Func == "ParseUint":
			err = fmt.Errorf("--%s %q: want a whole number of 0 or more", bad.GetFlag().Name, bad.GetValue())
		case bad.GetFlag().Value.Type() == "duration":
			err = fmt.Errorf("--%s %q: want a number and a unit, such as %s", bad.GetFlag().Name, bad.GetValue(), durationLike(bad.GetValue()))
		default:
			err = fmt.Errorf("--%s %q: %w", bad.GetFlag().Name, bad.GetValue(), bad.Unwrap())
		}
	}
	return exit.Usagef("%v%s", err, hint).WithHelp(cmd)
}

// durationLike returns a duration that text may have meant.
func durationLike(text string) string {
	if _, err := time.ParseDuration(text + "s"); err == nil && strings.Trim(text, "0123456789.") == "" {
		return text + "s"
	}
	return "30s, 5m, 1h or 2d"
}

// A checkedValue is a flag that looks at each value before taking it.
type checkedValue struct {
	pflag.Value
	check func(text string) error
}

func (v checkedValue) Set(text string) error {
	if err := v.check(text); err != nil {
		return err
	}
	return v.Value.Set(text)
}

// RefuseBlank guards the flags for which an empty value, usually an unset shell
// variable, would widen the command: to every pod, or to any uid.
func RefuseBlank(set *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag := set.Lookup(name)
		flag.DefValue = "" // or help would show a wrapped list's as []
		flag.Value = checkedValue{flag.Value, func(text string) error {
			if strings.TrimSpace(text) != "" {
				return nil
			}
			if placeholder, _ := pflag.UnquoteUsage(flag); placeholder == "selector" {
				return exit.Usagef("--%s is empty; to select everything, say '*'", name)
			}
			return exit.Usagef("--%s is empty; give it a value or leave it out", name)
		}}
	}
}

// RefuseRepeats guards the flags whose second value would silently replace the
// first, where the user may have meant both.
func RefuseRepeats(set *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag, first := set.Lookup(name), ""
		flag.Value = checkedValue{flag.Value, func(text string) error {
			if flag.Changed && text != first {
				return exit.Usagef("--%s takes one value, but was given %q and %q", name, first, text)
			}
			first = text
			return nil
		}}
	}
}

// AddSelector adds -l.
func AddSelector(cmd *cobra.Command, selector *string, usage string) {
	cmd.Flags().StringVarP(selector, "selector", "l", "", usage)
	RefuseRepeats(cmd.Flags(), "selector")
}

// AddStale adds --stale.
func AddStale(cmd *cobra.Command, stale *bool) {
	cmd.Flags().BoolVar(stale, "stale", false, "take one member's word, which may be behind but needs no leader")
}

// Complete sets the shell's completion of a flag's value.
func Complete(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete)) // fails only for a flag that was never defined
}

// FileNames leaves the completion to the shell, which offers files.
var FileNames = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)

// Write is the flags of every command that changes something.
type Write struct {
	DryRun    bool
	RequestID string
}

// AddTo adds --dry-run and --request-id.
func (w *Write) AddTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&w.DryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().StringVar(&w.RequestID, "request-id", "", "an `id` that makes a repeat of this command return its first answer")
	RefuseBlank(cmd.Flags(), "request-id")
}

// ID returns the id of the command's nth request, counted from 0. An empty id
// leaves the choice to the client.
func (w *Write) ID(n int) string {
	if w.RequestID == "" || n == 0 {
		return w.RequestID
	}
	return fmt.Sprintf("%s/%d", w.RequestID, n+1)
}

// Pace is the flags of the commands that move pods, which say how their tasks are treated.
type Pace struct{ Keep, IgnoreBudgets bool }

// AddTo adds --keep and --ignore-budgets.
func (p *Pace) AddTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&p.Keep, "keep", false, "for data that must be copied: keep each task, even a bare or sticky pod's, until its successor is ready")
	cmd.Flags().BoolVar(&p.IgnoreBudgets, "ignore-budgets", false, "stop tasks at once, however few stay ready")
}

// Check refuses the two together.
func (p *Pace) Check() error {
	if p.Keep && p.IgnoreBudgets {
		return exit.Usagef("give --keep or --ignore-budgets, not both: one keeps tasks running, and the other stops them at once")
	}
	return nil
}
