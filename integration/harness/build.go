//go:build unix

package harness

import (
	"cmp"
	"encoding/json"
	"errors"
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
)

// binDir holds the binaries of this test process. Main sets it.
var binDir string

var (
	buildSchedd   = sync.OnceValue(func() error { return build("schedd") })
	buildSchedctl = sync.OnceValue(func() error { return build("schedctl") })
)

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

// A Patch replaces one piece of a file, which is named from the module's root.
type Patch struct{ File, Piece, Replacement string }

// Patched builds a schedd with patches applied in order, and returns its path, for
// Member.Binary. No file is touched. The test fails unless each piece is there exactly once.
func Patched(tb testing.TB, patches ...Patch) string {
	tb.Helper()
	binary, err := buildPatched(tb.TempDir(), patches)
	if err != nil {
		tb.Fatal(err)
	}
	return binary
}

func buildPatched(dir string, patches []Patch) (binary string, err error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	patched := map[string]string{}
	for i, p := range patches {
		original := filepath.Join(root, p.File)
		source, err := os.ReadFile(cmp.Or(patched[original], original))
		if err != nil {
			return "", err
		}
		if n := strings.Count(string(source), p.Piece); n != 1 {
			return "", fmt.Errorf("the patch no longer applies: %s has this %d times, want once:\n%s", p.File, n, p.Piece)
		}
		patched[original] = filepath.Join(dir, fmt.Sprintf("patched-%d.go", i))
		if err := os.WriteFile(patched[original], []byte(strings.Replace(string(source), p.Piece, p.Replacement, 1)), 0o600); err != nil {
			return "", err
		}
	}
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "schedd")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": patched})
	if err := errors.Join(err, os.WriteFile(overlay, replacements, 0o600)); err != nil {
		return "", err
	}
	return binary, goBuild("schedd", binary, "-overlay", overlay)
}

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
