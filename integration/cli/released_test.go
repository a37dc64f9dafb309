//go:build unix

package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

// The last release knows no dry run of Scale, and must not take one for the call itself.
func TestTheLastReleaseRefusesWhatItWouldMisread(t *testing.T) {
	t.Parallel()
	s := &site{Cluster: harness.NewCluster(t, 1), t: t, bin: harness.Binaries(t), dir: t.TempDir()}
	s.UseBinary(filepath.Join(harness.Released(t), "schedd"))
	s.Start()
	s.schedctl("node", "add", "n1")
	apply := s.command("schedctl", "apply", "-f", "-")
	apply.Stdin = strings.NewReader("{kind: Group, name: web, replicas: 2}")
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	scale := s.start("schedctl", "scale", "web", "0", "--dry-run", "-o", "json")
	scale.expect(`"reason":"NOT_SUPPORTED"`)
	scale.finish(2)
	s.awaitPods(2, 0)
	if table := s.schedctl("get", "pods"); strings.Contains(table, "AGE") {
		t.Errorf("pods that have no time have an age:\n%s", table)
	}
}

func TestCallsThatTheLastReleaseLacksAdviseAnUpgrade(t *testing.T) {
	t.Parallel()
	s := &site{Cluster: harness.NewCluster(t, 1), t: t, bin: harness.Binaries(t), dir: t.TempDir()}
	s.UseBinary(filepath.Join(harness.Released(t), "schedd"))
	s.Start()
	const id = "admin:bob:2030-01-31:5f0c1d9e7a3b4c6d8e2f1a0b9c8d7e6f"
	for _, line := range []string{"whoami", "tls deny " + id, "tls allow " + id, "tls denied", "diff -f -"} {
		cmd := s.command("schedctl", strings.Fields(line)...)
		cmd.Stdin = strings.NewReader("{kind: Group, name: web, replicas: 2}")
		output, _ := cmd.CombinedOutput()
		if said := string(output); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(said, "a version of schedd that has no ") || !strings.Contains(said, "Upgrade every member") {
			t.Errorf("%s: %v: %s", line, cmd.ProcessState, said)
		}
	}
}
