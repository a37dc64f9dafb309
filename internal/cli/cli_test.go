package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
)

// The commands are tested against real clusters in integration/cli.

func run(t *testing.T, args []string, stdout, stderr io.Writer) (status int) {
	env := ProcessEnv()
	env.Stdout, env.Stderr, env.LookupEnv = stdout, stderr, func(string) (string, bool) { return "", false }
	return Run(t.Context(), args, env)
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
			found, args, err := new(app).rootCommand().Find(word.FindAllString(example[1], -1))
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
	visit(new(app).rootCommand())
}

func TestUnknownOutcomeSaysWhatToDo(t *testing.T) {
	var stderr strings.Builder
	a := &app{stdout: bufio.NewWriter(io.Discard), stderr: &stderr}
	status := a.report(a.callFailure(fmt.Errorf("%w: the leader changed", client.ErrOutcomeUnknown), unlocated))
	for _, want := range []string{"the leader changed", "may have been applied", "safe to run the command again"} {
		if status != exitFailed || !strings.Contains(stderr.String(), want) {
			t.Errorf("status %d and %q, want status %d and %q", status, stderr.String(), exitFailed, want)
		}
	}
}

func TestABusyDaemonIsNotTakenForNone(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0") // the kernel accepts, and nobody answers
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()

	const timeout = 2 * connectTimeout
	start := time.Now()
	status := run(t, []string{"get", "pods", "-s", busy.Addr().String(), "--timeout", timeout.String()}, io.Discard, io.Discard)
	if waited := time.Since(start); status != exitFailed || waited < timeout {
		t.Errorf("status %d after %v, want a failure after all of %v", status, waited, timeout)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestLostOutputIsAFailure(t *testing.T) {
	var stderr strings.Builder
	status := run(t, []string{"version"}, fullDisk{}, &stderr)
	if status != exitFailed || !strings.Contains(stderr.String(), "no space left") {
		t.Errorf("status %d and %q, want a failure that says why", status, stderr.String())
	}
}

func TestParsePairLists(t *testing.T) {
	for list, want := range map[string]map[string]string{
		`a=1,b=2`:             {"a": "1", "b": "2"},
		`a=1, b=`:             {"a": "1", "b": ""},
		`a=x=y`:               {"a": "x=y"},
		`a="1,b=2",c="\"q\""`: {"a": "1,b=2", "c": `"q"`},
		`a=5",b=6"`:           {"a": `5"`, "b": `6"`},
		``:                    nil,
		`a`:                   nil,
		`a=1,,b=2`:            nil,
		`a=1,a=2`:             nil,
		`a="1,b=2`:            nil,
		`a="1"2`:              nil,
	} {
		got, err := parsePairLists("--label", []string{list})
		if diff := cmp.Diff(want, got); diff != "" || (err != nil) != (want == nil) {
			t.Errorf("%s: error %v, (-want +got):\n%s", list, err, diff)
		}
		if want == nil {
			continue
		}
		if again, err := parsePairLists("--label", []string{joinPairs(want)}); !cmp.Equal(want, again) {
			t.Errorf("%s is shown as %s, which reads back as %v, %v", list, joinPairs(want), again, err)
		}
	}
}

func TestCompareNames(t *testing.T) {
	ordered := []string{"", "9", "10", "n", "n-1", "n01", "n1", "n1-2", "n1-10", "n2", "n10", "n99999999999999999999", "na"}
	for i, a := range ordered {
		for j, b := range ordered {
			if got := compareNames(a, b); (got < 0) != (i < j) || (got == 0) != (i == j) {
				t.Errorf("compareNames(%q, %q) = %d", a, b, got)
			}
		}
	}
}
