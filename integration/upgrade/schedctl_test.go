//go:build unix

package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

// The other way round is the end of TestUpgradeUnderLoad.
func TestTodaysSchedctlOnReleasedMembers(t *testing.T) {
	t.Parallel()
	r := startReleased(t)
	r.awaitHealthy(releasedLevel)
	r.checkSchedctl(r.today.schedctl)
}

const (
	appliedPod = "applied"
	manifest   = `
- {kind: Namespace, name: team, labels: {tier: gold}}
- {kind: Node, name: ssd-1, labels: {disk: ssd}}
- {kind: Pod, name: ` + appliedPod + `, spec: {nodes: disk=ssd}}
- {kind: Group, name: cache, replicas: 2, spec: {nodes: disk=ssd}}
`
)

// checkSchedctl runs the everyday commands on a healthy cluster.
func (r *mixedCluster) checkSchedctl(binary string) {
	r.t.Helper()
	// expect runs a command whose output must match each pattern, and returns the output.
	expect := func(args []string, patterns ...string) string {
		r.t.Helper()
		output := r.Schedctl(binary, args...).Wait()
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
				r.t.Errorf("schedctl %s printed no %q:\n%s", strings.Join(args, " "), pattern, output)
			}
		}
		return output
	}
	dir := r.t.TempDir()
	file, backup := filepath.Join(dir, "objects.yaml"), filepath.Join(dir, "saved.backup")
	if err := os.WriteFile(file, []byte(manifest), 0o600); err != nil {
		r.t.Fatal(err)
	}

	expect([]string{"cluster", "status"}, `^a .* Healthy`, `^b .* Healthy`, `^c .* Healthy`, ` Leader `)
	expect([]string{"apply", "-f", file}, appliedPod+` .*ssd-1`, `cache`)
	expect([]string{"get", "namespaces"}, `^team +tier=gold`)
	expect([]string{"snapshot", "save", backup})

	watch := r.Schedctl(binary, "watch", "--node", "ssd-1")
	r.awaitOutput(watch, `(?s)`+appliedPod+`.*synced`)
	expect([]string{"place", "unsaved", "--nodes", "disk=ssd"}, `unsaved .*ssd-1`)
	r.awaitOutput(watch, `(?s)synced.*unsaved`)
	saved := []string{`^` + appliedPod + ` .*ssd-1`, `^cache-0 .*ssd-1`, `^cache-1 .*ssd-1`}
	expect([]string{"get", "pods"}, append(saved, `^unsaved .*ssd-1`)...)

	expect([]string{"snapshot", "restore", backup})
	r.awaitOutput(watch, `(?s)unsaved.*resync.*synced`)
	watch.Stop()
	if pods := expect([]string{"get", "pods"}, saved...); strings.Contains(pods, "unsaved") {
		r.t.Errorf("a pod from after the backup outlived the restore:\n%s", pods)
	}
	expect([]string{"cluster", "resume"})
}

func (r *mixedCluster) awaitOutput(command *harness.Command, pattern string) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprintf("schedctl to print %q", pattern), func() error {
		if output := command.Output(); !regexp.MustCompile(pattern).MatchString(output) {
			return fmt.Errorf("it has printed:\n%s", output)
		}
		return nil
	})
}
