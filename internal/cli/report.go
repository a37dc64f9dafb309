package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
)

// report prints err and returns the exit status that it calls for.
func report(out *output.Printer, err error) int {
	f := exit.From(err)
	if out.Format != output.Text && len(f.Problems) > 0 {
		out.NoteJSON(f.Report())
		return f.Status
	}
	for _, problem := range object.Distinct(f.Problems) {
		out.Notef("error: %s", problem)
	}
	for _, line := range f.Advice {
		out.Notef("%s", line)
	}
	return f.Status
}

// findFormat reads --output alone from args. A bad flag ends the usual parsing, and its
// error must be in the format that was asked for even if that comes later.
func findFormat(root *cobra.Command, args []string, format *output.Format) {
	cmd, rest, _ := root.Find(args) // it fails only for a root that takes no arguments
	// Even a lenient parse ends at a flag that has no name.
	rest = slices.DeleteFunc(slices.Clone(rest), func(arg string) bool { return strings.HasPrefix(arg, "---") || strings.HasPrefix(arg, "--=") })
	set := cmd.Flags()
	set.ParseErrorsAllowlist.UnknownFlags = true
	_ = set.ParseAll(rest, func(flag *pflag.Flag, value string) error { // the first error is already in hand
		if flag.Name == "output" {
			_ = format.Set(value)
		}
		return nil
	})
}
