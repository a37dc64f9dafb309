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
