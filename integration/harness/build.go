//go:build unix

package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/schedd-project/schedd/internal/failpoint"
)

// binDir holds the binaries of this test process. Main sets it.
var binDir string

var (
	buildSchedd   = sync.OnceValue(func() error { return build("schedd") })
	buildSchedctl = sync.OnceValue(func() error { return build("schedctl") })

	buildFailpoints = sync.OnceValue(func() error {
		return goBuild("schedd", filepath.Join(binDir, failpointsBinary), "-tags=failpoints")
	})
)

const failpointsBinary = "schedd-failpoints"

// Main runs the tests and removes the binaries they built. Call it from TestMain.
func Main(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "schedd-bin-"); err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		os.Exit(1)
	}
	code := m.Run()
	_ = os.RemoveAll(binDir) // a leftover in the temporary directory fails no test
	os.Exit(code)
}

// Binaries returns a directory that holds schedd and schedctl. They are built
// once per test process.
func Binaries(tb testing.TB) (dir string) {
	tb.Helper()
	for _, built := range []func() error{buildSchedd, buildSchedctl} {
		if err := built(); err != nil {
			tb.Fatal(err)
		}
	}
	return binDir
}

// UseFailpoints has every member run a schedd in which the failpoints work, and
// which lacks the named safeguard, if any.
func (c *Cluster) UseFailpoints(removed string) {
	c.tb.Helper()
	if err := buildFailpoints(); err != nil {
		c.tb.Fatal(err)
	}
	c.forAllMembers(func(m *Member) {
		m.Binary = filepath.Join(binDir, failpointsBinary)
		m.Env = []string{failpoint.RemoveVariable + "=" + removed, failpoint.CrashFileVariable + "=" + m.CrashFile()}
	})
}

// CrashFile is where to write the step at which a member with failpoints is to die.
func (m *Member) CrashFile() string { return m.DataDir + ".crash" }

func build(name string) error {
	if binDir == "" {
		return fmt.Errorf("build %s: call harness.Main from TestMain", name)
	}
	return goBuild(name, filepath.Join(binDir, name))
}

func goBuild(name, binary string, flags ...string) error {
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	if err := dependOn(root); err != nil {
		return fmt.Errorf("list the sources: %w", err)
	}
	// Linking is quicker without DWARF, which stack traces do not need.
	cmd := exec.Command("go", slices.Concat(
		[]string{"build", "-buildvcs=false", "-ldflags=-w", fmt.Sprintf("-race=%t", raceEnabled()), "-o", binary}, flags, []string{"./cmd/" + name})...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	return nil
}

func moduleRoot() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: go env GOMOD: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod))), nil
}

// dependOn opens every directory of the module. The go command reuses a test's
// result until something it imports or opens changes, and would otherwise report
// an old pass for a new server.
func dependOn(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
