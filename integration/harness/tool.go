//go:build unix

package harness

import (
	"cmp"
	"os"
	"os/exec"
	"testing"
)

// Tool returns the path of a program that is not ours, which a variable may name. Without
// the program the test is skipped, unless the variable is set.
func Tool(tb testing.TB, name, variable string) string {
	tb.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv(variable), name))
	if err != nil && os.Getenv(variable) == "" {
		tb.Skipf("install %s, or name it in $%s", name, variable)
	}
	if err != nil {
		tb.Fatalf("$%s: %v", variable, err)
	}
	return path
}
