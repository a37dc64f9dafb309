//go:build unix

package examples

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/access"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// python returns a command that sees only the standard library, and leaves no files.
func python(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(harness.Context(t), harness.Tool(t, "python3", "PYTHON"), append([]string{"-B", "-S", "-u"}, args...)...)
	cmd.Dir = "../../examples/python"
	return cmd
}

// startWithJSON returns each member's URL.
func startWithJSON(t *testing.T, cluster *harness.Cluster, scheme string) (urls []string) {
	for _, m := range cluster.Members {
		address := harness.FreeAddress(t)
		m.Flags, urls = append(m.Flags, "--api-listen", address), append(urls, scheme+"://"+address)
	}
	cluster.Start()
	return urls
}

func TestPythonClient(t *testing.T) {
	t.Parallel()
	want := regexp.MustCompile(`^build-2 waits: .*slots.*
build-1 runs on builder
build-1 has succeeded
build-2 runs on builder
build-2 has succeeded
a bad name is refused: INVALID in pods\[0\]\.name
$`)
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			// The first member that it tries is down.
			cmd, cluster := python(t, "client.py", scheme+"://"+harness.FreeAddress(t)), harness.NewCluster(t, 1)
			var flags []string
			if scheme == "https" {
				cluster.UseTLS()
				flags = []string{"--cert", cluster.CertificateFor(access.Identity{Role: access.Admin, Name: "alice"})}
			}
			cmd.Args = append(append(cmd.Args, startWithJSON(t, cluster, scheme)...), flags...)
			if output, err := cmd.CombinedOutput(); err != nil || !want.Match(output) {
				t.Fatalf("got %v and:\n%s", err, output)
			}
			left, err := cluster.Client().ListPods(harness.Context(t), &v1.ListPodsRequest{})
			if err != nil || len(left.Pods) > 0 {
				t.Errorf("the builds are still there: %v (%v)", left, err)
			}
		})
	}
}

func TestThePythonClientSaysWhichArgumentIsWrong(t *testing.T) {
	t.Parallel()
	address, missing := harness.FreeAddress(t), filepath.Join(t.TempDir(), "alice.crt")
	for want, args := range map[string][]string{
		address + " must begin with http://": {"client.py", address},
		"there is no file " + missing:        {"client.py", "https://" + address, "--cert", missing},
	} {
		if output, err := python(t, args...).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("want %q, got %v and:\n%s", want, err, output)
		}
	}
}

func TestAPythonWatchOutlastsItsMember(t *testing.T) {
	t.Parallel()
	cmd := python(t, "-c", `
import client, sys
for message in client.Client(sys.argv[1:]).watch():
    if message.get("resync") or "events" in message:
        print("resync" if message.get("resync") else "change", *(event["pod"]["name"] for event in message.get("events", [])))`)
	cluster := harness.NewCluster(t, 3)
	cmd.Args, cmd.Stderr = append(cmd.Args, startWithJSON(t, cluster, "http")...), t.Output()
	c := cluster.Client()
	place := func(name string) {
		mustSucceed(t)(c.Place(harness.Context(t), &v1.PlaceRequest{Pods: []*v1.Pod{{Name: name}}}))
	}
	place("first")
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	lines := bufio.NewScanner(output)
	expect := func(want string) {
		t.Helper()
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("got %q, want %q", lines.Text(), want)
		}
	}
	expect("resync first")
	cluster.Members[0].Kill()
	place("second")
	expect("change second")
}
