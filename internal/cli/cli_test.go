package cli

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/testing/surface"
)

// The commands are tested against clusters in integration/cli.

func unconnectedRoot() *cobra.Command {
	out := output.New(io.Discard, io.Discard)
	return newRoot(out, session.New(out, nil, nil))
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	invocation := regexp.MustCompile(`schedctl ([^|>)\n]*)`)
	word := regexp.MustCompile(`'[^']*'|\S+`)
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		examples := invocation.FindAllStringSubmatch(cmd.Example, -1)
		if len(examples) == 0 {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, example := range examples {
			found, args, err := unconnectedRoot().Find(word.FindAllString(example[1], -1))
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err != nil || found.Hidden || found.HasSubCommands() {
				t.Errorf("%q is not a command that works: %v", example[0], err)
			}
		}
		for _, sub := range cmd.Commands() {
			if !sub.Hidden {
				visit(sub)
			}
		}
	}
	visit(unconnectedRoot())
}

func TestEveryCommandReportsABadFlagAsJSON(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, rest := range []string{"-o json --nope", "--nope -o json", "---nope -o json", "--nope=1 -Z --output=yaml", "--timeout soon -ojson", "-o json --timeout"} {
			args := strings.Fields(cmd.CommandPath() + " " + rest)[1:]
			var stdout, stderr strings.Builder
			status := Run(t.Context(), args, Env{Stdout: &stdout, Stderr: &stderr})
			var report struct{ Error exit.Report }
			err := json.Unmarshal([]byte(stderr.String()), &report)
			if err != nil || status != exit.Usage || report.Error.Reason != exit.Invalid || report.Error.Message == "" || stdout.Len() > 0 {
				t.Errorf("%v: status %d, stdout %q, stderr %q", args, status, &stdout, &stderr)
			}
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(unconnectedRoot())
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestLostOutputIsAFailure(t *testing.T) {
	var stderr strings.Builder
	status := Run(t.Context(), []string{"version"}, Env{Stdout: fullDisk{}, Stderr: &stderr})
	if status != exit.Failed || !strings.Contains(stderr.String(), "no space left") {
		t.Errorf("status %d and %q, want a failure that says why", status, stderr.String())
	}
}

func TestReleasedCommands(t *testing.T) {
	var entries []string
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		entries = append(entries, surface.Command(cmd.CommandPath(), cmd.LocalFlags())...)
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	root := unconnectedRoot()
	root.InitDefaultHelpCmd()
	visit(root)
	surface.Check(t, "testdata/released.txt", entries)
}
