//go:build unix

// Package docs_test holds the manual to what the real binaries do.
//
// Every `console` block of a page under docs/ is an example, and runs on an empty
// cluster of its own. A line that starts with "$ " is a shell command. The lines
// after it are its stdout and stderr, and then "[exit N]" unless N is 0. Ages are all 0s.
//
// A block whose first line is a comment with a file name, such as "# zk.yaml", is
// a file for all later examples of its page.
//
// Other blocks have a test for their page, and commands that cannot be run here
// are held against the programs' help.
//
// To write the real output into the pages:
//
//	go test ./integration/docs -update
package docs_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/testing/testrun"
)

var update = flag.Bool("update", false, "write the output of the examples into the pages")

func TestMain(m *testing.M) {
	testrun.Overlap(8)
	harness.Main(m)
}

func TestExamples(t *testing.T) {
	t.Parallel()
	if len(readPage(t, "docs/rules.md").examples()) == 0 {
		t.Error("docs/rules.md has no examples")
	}
	for _, p := range manual(t) {
		if examples := p.examples(); len(examples) > 0 {
			t.Run(strings.TrimPrefix(p.path, "docs/"), func(t *testing.T) { checkPage(t, p, examples) })
		}
	}
}

func checkPage(t *testing.T, p *page, examples []example) {
	t.Parallel()
	before := p.String()
	t.Cleanup(func() { // once the examples have ended
		if after := p.String(); after != before {
			if err := os.WriteFile(filepath.Join(root, p.path), []byte(after), 0o644); err != nil {
				t.Error(err)
			}
		}
	})
	for _, e := range examples {
		t.Run(e.section, func(t *testing.T) {
			t.Parallel()
			got := e.transcript(t)
			if *update {
				e.body = got
			} else if diff := cmp.Diff(e.body, got); diff != "" {
				t.Errorf("%s:%d: the output differs; if it is right, run with -update (-page +real):\n%s", p.path, e.line, diff)
			}
		})
	}
}

// transcript runs the example's commands and returns them with their output.
func (e example) transcript(t *testing.T) (lines []string) {
	if len(e.body) == 0 || !strings.HasPrefix(e.body[0], prompt) {
		t.Fatalf("line %d: a console block must start with %q and a command", e.line, prompt)
	}
	sh := newShell(t, harness.StartCluster(t, 1).Addresses()[0])
	for name, text := range e.files {
		if err := os.WriteFile(filepath.Join(sh.dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, line := range e.body {
		command, ok := strings.CutPrefix(line, prompt)
		if !ok {
			continue
		}
		output, status := sh.run(command)
		lines = append(lines, line)
		for printed := range strings.Lines(withoutDelay(output)) {
			lines = append(lines, strings.TrimSuffix(printed, "\n"))
		}
		if status != 0 {
			lines = append(lines, fmt.Sprintf("[exit %d]", status))
		}
	}
	return lines
}

var (
	ageHeading = regexp.MustCompile(`^(NAME.* )AGE\b`)
	ageCell    = regexp.MustCompile(`^[0-9]+s *`)
)

// withoutDelay gives the rows of tables the age that they would have on a machine that takes no time.
func withoutDelay(output string) string {
	lines, column := strings.Split(output, "\n"), 0
	for i, line := range lines {
		if heading := ageHeading.FindStringSubmatch(line); heading != nil {
			column = len(heading[1])
		} else if cells := []rune(line); column > 0 && len(cells) > column {
			rest := ageCell.ReplaceAllString(string(cells[column:]), "0s    ")
			lines[i] = strings.TrimRight(string(cells[:column])+rest, " ")
		}
	}
	return strings.Join(lines, "\n")
}

// A shell runs commands in an empty directory, with schedd and schedctl on the
// path and set to one address.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, address string) shell {
	return shell{t: t, dir: t.TempDir(), env: append(os.Environ(),
		"PATH="+harness.Binaries(t)+string(os.PathListSeparator)+os.Getenv("PATH"),
		"TMPDIR="+t.TempDir(),
		"SCHEDD_LISTEN="+address,
		"SCHEDD_SERVERS="+address,
		"GORACE=atexit_sleep_ms=0",
	)}
}

func (sh shell) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(harness.Context(sh.t), "sh", "-c", line)
	cmd.Dir, cmd.Env, cmd.WaitDelay = sh.dir, sh.env, 10*time.Second
	return cmd
}

func (sh shell) run(line string) (output string, status int) {
	sh.t.Helper()
	cmd := sh.command(line)
	printed, err := cmd.CombinedOutput()
	if exit := new(exec.ExitError); err != nil && (!errors.As(err, &exit) || !exit.Exited()) {
		sh.t.Fatalf("%s: %v\n%s", line, err, printed)
	}
	return string(printed), cmd.ProcessState.ExitCode()
}
