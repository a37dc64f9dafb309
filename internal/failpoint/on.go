//go:build failpoints

package failpoint

import "os"

var crashFile, removed = os.Getenv(CrashFileVariable), os.Getenv(RemoveVariable)

// Crash kills the process if the crash file names this step.
func Crash(step string) {
	if want, _ := os.ReadFile(crashFile); string(want) == step {
		_ = os.Remove(crashFile)
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
		select {}
	}
}

// Removed reports whether this is the safeguard to leave out.
func Removed(safeguard string) bool { return safeguard == removed }
