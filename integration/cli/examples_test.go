//go:build unix

package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

func example(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../../examples", path))
	if err == nil {
		_, err = os.Stat(path) // ties the go command's cached result to the file
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCIFarm(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("apply", "-f", example(t, "ci-farm/hosts.yaml"))
	builds := make([]*process, 11)
	for i := range builds {
		builds[i] = s.start(example(t, "ci-farm/build.sh"), "sh", "-c", gated)
	}
	s.awaitStarts(8)
	s.awaitPods(8, 3)
	s.touch("open")
	for _, build := range builds {
		build.finish(0)
	}
	if got := s.tally(); len(got.started) != len(builds) || fmt.Sprint(got.mostOn) != "map[big-1:4 small-1:2 small-2:2]" {
		t.Errorf("%d builds ran, by host at most %v at once", len(got.started), got.mostOn)
	}
}

func TestNodeLoop(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("the example needs bash")
	}
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1", "--ttl", "1m")
	s.schedctl("node", "add", "n2")
	s.schedctl("apply", "-f", example(t, "node-loop/agents.yaml"))

	const worker = `trap 'echo "$0 is down"; exit' TERM; echo "$0 is up"; while kill -0 $PPID; do sleep 0.1; done`
	loop := s.start(example(t, "node-loop/loop.sh"), "n1", "sh", "-c", worker)
	expectNext := func(want string) {
		t.Helper()
		if got := loop.expect(" is (up|down)$"); got != want {
			t.Fatalf("got %q, want %q:\n%s", got, want, loop.output())
		}
	}
	expectNext("shipper-0 is up")
	s.schedctl("place", "elsewhere", "--node", "n2")
	s.schedctl("place", "job", "--node", "n1")
	expectNext("job is up")
	s.schedctl("place", "job", "--node", "n1", "--label", "v=2", "--replaces", "job")
	expectNext("job is down")
	expectNext("job is up")

	s.Members[0].Kill()
	s.Members[0].Start()
	s.schedctl("delete", "group", "shipper")
	expectNext("shipper-0 is down")

	loop.signal(syscall.SIGTERM)
	expectNext("job is down")
	loop.finish(0)
}
