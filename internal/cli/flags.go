package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/schedd-project/schedd/internal/suggest"
)

// flagError turns what pflag refuses into a usage error.
func flagError(cmd *cobra.Command, err error) error {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	// The flags after a misspelt command belong to the command that was meant.
	if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
		return unknownCommand(cmd, cmd.Flags().Arg(0))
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
	return usagef("%v%s", err, hint).withHelp(cmd)
}

// durationLike returns a duration that text may have meant.
func durationLike(text string) string {
	if _, err := time.ParseDuration(text + "s"); err == nil && strings.Trim(text, "0123456789.") == "" {
		return text + "s"
	}
	return "30s, 5m or 1h"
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

// refuseBlank guards the flags for which an empty value, usually an unset shell
// variable, would widen the command: to every pod, or to any uid.
func refuseBlank(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag := flags.Lookup(name)
		flag.DefValue = "" // or help would show a wrapped list's as []
		flag.Value = checkedValue{flag.Value, func(text string) error {
			if strings.TrimSpace(text) != "" {
				return nil
			}
			if kind, _ := pflag.UnquoteUsage(flag); kind == "selector" {
				return usagef("--%s is empty; to select everything, say '*'", name)
			}
			return usagef("--%s is empty; give it a value or leave it out", name)
		}}
	}
}

// refuseRepeats guards the flags whose second value would silently replace the
// first, where the user may have meant both.
func refuseRepeats(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag, first := flags.Lookup(name), ""
		flag.Value = checkedValue{flag.Value, func(text string) error {
			if flag.Changed && text != first {
				return usagef("--%s takes one value, but was given %q and %q", name, first, text)
			}
			first = text
			return nil
		}}
	}
}

func (a *app) addFilesFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVarP(files, "filename", "f", nil, "a manifest `file`, a directory of them, or - for stdin; can be repeated")
	refuseBlank(cmd.Flags(), "filename")
	completeFlag(cmd, "filename", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
	cmd.Flags().StringArrayVar(&a.envFiles, "env-file", nil, "a `file` of variables for Compose files, in place of .env; can be repeated")
	refuseBlank(cmd.Flags(), "env-file")
	completeFlag(cmd, "env-file", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
	cmd.Flags().Var(&a.instances, "instances", "the instances to make of fleet templates: a `count`, names as in a,b, or web=3 for web@.service alone; can be repeated")
}

func addSelectorFlag(cmd *cobra.Command, selector *string, usage string) {
	cmd.Flags().StringVarP(selector, "selector", "l", "", usage)
	refuseRepeats(cmd.Flags(), "selector")
}

func addStaleFlag(cmd *cobra.Command, stale *bool) {
	cmd.Flags().BoolVar(stale, "stale", false, "take one member's word, which may be behind but needs no leader")
}

// writeFlags are the flags of every command that changes something.
type writeFlags struct {
	dryRun    bool
	requestID string
}

func (w *writeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&w.dryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().StringVar(&w.requestID, "request-id", "", "an `id` that makes a repeat of this command return its first answer")
	refuseBlank(cmd.Flags(), "request-id")
}

// id returns the id of the command's nth request, counted from 0. An empty id
// leaves the choice to the client.
func (w *writeFlags) id(n int) string {
	if w.requestID == "" || n == 0 {
		return w.requestID
	}
	return fmt.Sprintf("%s/%d", w.requestID, n+1)
}

// suffix ends each line of results.
func (w *writeFlags) suffix() string {
	if w.dryRun {
		return " (dry run)"
	}
	return ""
}
