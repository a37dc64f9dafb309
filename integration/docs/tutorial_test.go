//go:build linux

package docs_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

const (
	endOfStep = "-- end of step --"

	// A script that fails shows the logs, and kills the members and agents of its process group.
	onFailure = `trap '[ $? = 0 ] || { trap "" PIPE; tail -n 20 *.log || true; kill -9 0; }' EXIT; trap 'exit 1' PIPE TERM` + "\n"
)

// A step is an sh block of the tutorial, and the output that the page shows after it.
type step struct {
	*block
	shown []string
}

// TestTutorial pastes the whole tutorial into one shell. Every command must succeed,
// print each line that the page shows, and leave nothing behind.
func TestTutorial(t *testing.T) {
	t.Parallel()
	var steps []step
	script := onFailure
	for _, b := range readPage(t, "docs/tutorial.md").blocks {
		switch b.language {
		case "sh":
			steps = append(steps, step{block: b})
			script += strings.Join(b.body, "\n") + "\necho '" + endOfStep + "'\n"
		case "text":
			steps[len(steps)-1].shown = b.body
		}
	}
	tmp := harness.TaskDir(t)
	if err := os.Chmod(tmp, 0o755); err != nil { // an agent refuses a directory that its tasks could replace
		t.Fatal(err)
	}
	outputs := strings.Split(paste(t, confine(t, script, tmp)), endOfStep)

	compared := 0
	for i, s := range steps {
		printed := strings.Split(outputs[i], "\n")
		for _, line := range s.shown {
			if line == "..." {
				continue
			}
			if compared++; !slices.ContainsFunc(printed, func(p string) bool { return steady(p) == steady(line) }) {
				t.Errorf("docs/tutorial.md:%d: the page shows %q, and the block printed:%s", s.line, line, outputs[i])
			}
		}
	}
	if compared == 0 {
		t.Error("the page shows no output")
	}
	if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
		t.Errorf("the files %v are left: %v", left, err)
	}
	harness.Eventually(t, "the supervisors to exit", func() error {
		if left := harness.Supervisors(tmp); len(left) > 0 {
			return fmt.Errorf("%v still run", left)
		}
		return nil
	})
}

// confine gives a script ports and a temporary directory of its own, and programs that are built already.
func confine(t *testing.T, script, tmp string) string {
	free := map[string]string{}
	script = pageAddress.ReplaceAllStringFunc(script, func(written string) string {
		if free[written] == "" {
			free[written] = harness.FreeAddress(t)
		}
		return free[written]
	})
	script = regexp.MustCompile(`\b\d{4}-\d{4}\b`).ReplaceAllStringFunc(script, func(string) string {
		_, port, _ := strings.Cut(harness.FreeAddress(t), ":")
		return port + "-" + port // the page's rule allows a node only one server
	})
	return strings.NewReplacer(
		"mktemp -d /tmp/", "mktemp -d '"+tmp+"'/",
		`go build -buildvcs=false -o "$WORK/bin/" ./cmd/... ./examples/web`,
		fmt.Sprintf(`mkdir "$WORK/bin"; ln -s '%[1]s/schedd' '%[1]s/schedctl' '%[2]s' "$WORK/bin/"`,
			harness.Binaries(t), harness.TaskProgram(t, "examples/web")),
	).Replace(script)
}

// paste runs a script up to its first failure, and returns its output.
func paste(t *testing.T, script string) string {
	sh := newShell(t, "")
	sh.env = append(sh.env, "PATH="+os.Getenv("PATH")) // the page must find its own programs
	sh = sh.with("curl", "CURL")

	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience) // the whole page can take longer than one command may
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = sh.dir, sh.env, harness.Patience
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

var (
	memberRow    = regexp.MustCompile(`^[abc] +\S+ +(\w+ +\w+) .*`)
	timeOrNumber = regexp.MustCompile(`^[\d/]+ [\d:]+ |:\d+$|\b\d+s$`)
)

// steady drops what differs between runs: who leads, times, ports, ages and the widths of columns.
func steady(line string) string {
	line = timeOrNumber.ReplaceAllString(memberRow.ReplaceAllString(line, "$1"), "")
	return strings.Join(strings.Fields(line), " ")
}
