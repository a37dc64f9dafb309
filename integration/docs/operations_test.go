//go:build unix

package docs_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// TestOperations types the sh blocks of the operations page, from "Three members"
// on. It does what their comments say, and changes nothing but the ports.
func TestOperations(t *testing.T) {
	t.Parallel()
	// After each section: the members, which must all vote and be healthy, and the pods.
	outcomes := []struct{ section, members, pods string }{
		{"three-members", "a b c", "first"},
		{"add-a-member", "a b c d", "first"},
		{"remove-a-member", "a b c", "first"},
		{"replace-a-member", "a b c", "first"},
		{"change-an-address", "a b c", "first"},
		{"back-up", "a b c", "first second"},
		{"restore", "a b c", "first second"},
		{"recover-from-a-lost-majority", "a b c", "first second"},
		{"upgrade", "a b c", "first second"},
	}
	blocks := slices.DeleteFunc(readPage(t, "docs/operations.md").blocks, func(b *block) bool {
		return b.language != "sh" || b.section == "one-member"
	})
	if len(blocks) != len(outcomes) {
		t.Fatalf("the page has %d sh blocks, and the test %d outcomes", len(blocks), len(outcomes))
	}
	o := &operator{shell: newShell(t, ""), addresses: map[string]string{}, daemons: map[string]*daemon{}}
	for i, b := range blocks {
		want := outcomes[i]
		if b.section != want.section {
			t.Fatalf("line %d is under %q, want %q", b.line, b.section, want.section)
		}
		for _, line := range b.body {
			o.follow(line)
		}
		if members := o.settle(); members != want.members {
			t.Fatalf("after %q the members are %s, want %s", b.section, members, want.members)
		}
		if pods := o.must("schedctl get pods | awk 'NR > 1 { print $1 }'"); strings.Join(strings.Fields(pods), " ") != want.pods {
			t.Fatalf("after %q the pods are %s, want %s", b.section, pods, want.pods)
		}
	}
}

var (
	pageAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	assignment  = regexp.MustCompile(`^(export )?[A-Z_]+=`)
	daemonLine  = regexp.MustCompile(`^(schedd --name (\w+) .*) &$`)
	stopComment = regexp.MustCompile(`^# Stop (\w+)\.$`)
	lossComment = regexp.MustCompile(`^# (\w+) is lost, with its disk\.$`)
	exitComment = regexp.MustCompile(`^# (\w+) says that it was removed, and exits\.$`)
)

// An operator is one terminal session.
type operator struct {
	shell
	variables string            // the assignments so far
	addresses map[string]string // free ones, by the page's
	daemons   map[string]*daemon
}

type daemon struct {
	*exec.Cmd
	logPath string
}

func (d *daemon) log() string {
	text, _ := os.ReadFile(d.logPath) // what is missing fails the check that wanted it
	return string(text)
}

func (o *operator) follow(line string) {
	o.t.Helper()
	line = pageAddress.ReplaceAllStringFunc(line, func(written string) string {
		if o.addresses[written] == "" {
			o.addresses[written] = harness.FreeAddress(o.t)
		}
		return o.addresses[written]
	})
	var match []string
	is := func(pattern *regexp.Regexp) bool {
		match = pattern.FindStringSubmatch(line)
		return match != nil
	}
	switch {
	case line == "":
	case is(assignment):
		o.variables += line + "\n"
	case is(daemonLine):
		o.start(match[2], match[1])
	case is(stopComment):
		o.end(match[1], syscall.SIGTERM, 0)
	case is(lossComment):
		o.end(match[1], syscall.SIGKILL, -1)
		o.must("rm -r data/" + match[1])
	case is(exitComment):
		const justChecks, notMember = 0, 3
		if log := o.end(match[1], justChecks, notMember); !strings.Contains(log, "was removed from the cluster") {
			o.t.Fatalf("%s\n%s", line, log)
		}
	case strings.HasPrefix(line, "# Wait until "):
		o.settle()
	case strings.HasPrefix(line, "#"):
		o.t.Fatalf("the test does not know how to do this: %s", line)
	case line == "schedctl cluster status":
		o.settle() // it waits only seconds for a leader, which a busy machine can miss
		fallthrough
	default:
		o.must(line)
	}
}

func (o *operator) must(line string) string {
	o.t.Helper()
	output, status := o.run(o.variables + line)
	if status != 0 {
		o.t.Fatalf("%s: exit status %d\n%s", line, status, output)
	}
	return output
}

func (o *operator) start(name, line string) {
	o.t.Helper()
	// The whole page can take longer than one command may.
	d := &daemon{exec.CommandContext(o.t.Context(), "sh", "-c", o.variables+"exec "+line), filepath.Join(o.t.TempDir(), "log")}
	log, err := os.Create(d.logPath)
	if err != nil {
		o.t.Fatal(err)
	}
	defer log.Close()
	d.Dir, d.Env, d.Stderr = o.dir, o.env, log
	if err := d.Start(); err != nil {
		o.t.Fatal(err)
	}
	o.daemons[name] = d
	o.t.Cleanup(func() {
		_ = d.Wait() // the end of the test has killed it, if nothing else did
		if o.t.Failed() || strings.Contains(d.log(), "DATA RACE") {
			o.t.Errorf("%s\n%s", line, d.log())
		}
	})
	harness.Eventually(o.t, name+" to listen", func() error {
		if !strings.Contains(d.log(), "listening") {
			return errors.New("its log does not say so")
		}
		return nil
	})
}

// end signals a daemon, waits for it to exit with a status, and returns its log.
func (o *operator) end(name string, signal syscall.Signal, status int) string {
	o.t.Helper()
	d := o.daemons[name]
	delete(o.daemons, name)
	if err := d.Process.Signal(signal); err != nil {
		o.t.Fatal(err)
	}
	defer time.AfterFunc(harness.Patience, func() { _ = d.Process.Kill() }).Stop()
	if err := d.Wait(); d.ProcessState.ExitCode() != status {
		o.t.Fatalf("%s ended with %v, want status %d", name, err, status)
	}
	return d.log()
}

// settle waits until all members vote, are healthy and have caught up, and
// returns their names.
func (o *operator) settle() string {
	o.t.Helper()
	var names []string
	harness.Eventually(o.t, "the cluster to settle", func() error {
		output, _ := o.run(o.variables + "schedctl cluster status -o json")
		status := &v1.StatusResponse{}
		if protojson.Unmarshal([]byte(output), status) != nil || status.Paused || len(status.Members) != len(o.daemons) {
			return errors.New(output)
		}
		names = nil
		for _, m := range status.Members {
			if names = append(names, m.Name); !m.Voter || !m.Reachable || m.Problem != "" || m.Lag > 0 {
				return fmt.Errorf("a member is %v", m)
			}
		}
		return nil
	})
	return strings.Join(names, " ")
}
