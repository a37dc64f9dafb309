// Package version describes the running build, from what the Go toolchain stamps
// into every binary. No linker flags are involved, so a release and a plain
// `go install` of the same commit say the same.
package version

import (
	"runtime"
	"runtime/debug"
	"strings"
)

// A Build says where a binary came from. Its JSON is that of `schedctl version`.
type Build struct {
	// Version is the tag, a pseudo-version between tags, or "devel" if unknown.
	Version string `json:"version" yaml:"version"`
	// Commit is empty unless the binary was built in a git checkout.
	Commit string `json:"commit" yaml:"commit"`
	// Dirty says that the checkout had uncommitted changes.
	Dirty     bool   `json:"dirty" yaml:"dirty"`
	GoVersion string `json:"goVersion" yaml:"goVersion"`
	Platform  string `json:"platform" yaml:"platform"`
}

// Current returns the running build.
func Current() Build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return describe(info)
}

// String returns the running build's version alone.
func String() string { return Current().Version }

func describe(info *debug.BuildInfo) Build {
	b := Build{Version: info.Main.Version, GoVersion: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if b.Version == "" || b.Version == "(devel)" {
		b.Version = "devel"
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.Commit = setting.Value
		case "vcs.modified":
			b.Dirty = setting.Value == "true"
		}
	}
	return b
}

// String returns one line, such as "v1.0.0 (commit 0123456789ab, go1.26.8, linux/amd64)".
func (b Build) String() string {
	var details []string
	if b.Commit != "" {
		details = append(details, "commit "+b.Commit[:min(len(b.Commit), 12)])
	}
	if b.Dirty {
		details = append(details, "dirty")
	}
	return b.Version + " (" + strings.Join(append(details, b.GoVersion, b.Platform), ", ") + ")"
}
