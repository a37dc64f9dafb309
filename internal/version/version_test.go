package version

import (
	"runtime"
	"runtime/debug"
	"testing"
)

func TestDescribe(t *testing.T) {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	checkout := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: commit}, {Key: "vcs.modified", Value: modified}}
	}
	for _, test := range []struct {
		version  string
		settings []debug.BuildSetting
		want     string
	}{
		{"v1.0.0", checkout("false"), "v1.0.0 (commit 0123456789ab, "},
		{"v1.0.0+dirty", checkout("true"), "v1.0.0+dirty (commit 0123456789ab, dirty, "},
		{"v1.0.0", nil, "v1.0.0 ("}, // from a module proxy
		{"(devel)", nil, "devel ("},
		{"", nil, "devel ("},
	} {
		got := describe(&debug.BuildInfo{Main: debug.Module{Version: test.version}, Settings: test.settings}).String()
		if want := test.want + runtime.Version() + ", " + runtime.GOOS + "/" + runtime.GOARCH + ")"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
