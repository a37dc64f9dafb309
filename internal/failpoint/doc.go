// Package failpoint marks the points in the source at which tests break schedd on
// purpose. The marks do nothing, and are compiled away, unless the build has the
// tag "failpoints". No release has it.
package failpoint

// The environment variables that steer a build with the tag.
const (
	// CrashFileVariable names a file. The process dies at the step that the file
	// names at that moment, and removes the file first.
	CrashFileVariable = "FAILPOINT_CRASH_FILE"
	// RemoveVariable names the one safeguard to leave out.
	RemoveVariable = "FAILPOINT_REMOVE"
)
