//go:build !failpoints

package failpoint

// Crash marks a step at which a test kills the process.
func Crash(string) {}

// Removed marks a safeguard that a test takes out, to show that the suites notice.
func Removed(string) bool { return false }
