//go:build unix

package packaging

import (
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/testing/testrun"
	"github.com/schedd-project/schedd/internal/version"
)

var full = flag.Bool("full", false, "build the real release, twice, in place of a quick archive; it takes minutes for each platform")

func TestPackaging(t *testing.T) {
	testrun.SkipIfReduced(t)
	source := publish(t)
	clone := source.clone(t)
	want := version.Build{Version: tag, Commit: source.commit, GoVersion: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}

	installed := t.TempDir()
	install := func(t *testing.T) {
		run(t, clone, []string{"GOBIN=" + installed}, "go", "install", "-buildvcs=true", "./cmd/...")
	}
	install(t)
	t.Run("go install", func(t *testing.T) {
		checkVersions(t, installed, want)
		checkMainJob(t, installed, filepath.Join(clone, "examples"))
	})
	t.Run("another module", func(t *testing.T) { checkClientExample(t, clone, installed) })
	t.Run("archive", func(t *testing.T) {
		unpacked := unpack(t, release(t, clone), runtime.GOOS, runtime.GOARCH)
		checkContents(t, unpacked)
		checkVersions(t, filepath.Join(unpacked, "bin"), want)
		checkMainJob(t, filepath.Join(unpacked, "bin"), filepath.Join(unpacked, "examples"))
	})
	t.Run("every platform", func(t *testing.T) {
		if !*full {
			t.Skip("it needs -full")
		}
		checkEveryPlatform(t, release(t, clone), release(t, source.clone(t)))
	})
	t.Run("uncommitted changes", func(t *testing.T) {
		write(t, filepath.Join(clone, "README.md"), "changed")
		install(t)
		want.Version, want.Dirty = tag+"+dirty", true
		checkVersions(t, installed, want)
	})
}

func checkVersions(t *testing.T, bin string, want version.Build) {
	dir := t.TempDir()
	for _, program := range []string{"schedd", "schedctl"} {
		for _, spelling := range []string{"version", "--version"} {
			if got := run(t, dir, nil, filepath.Join(bin, program), spelling); got != program+" "+want.String() {
				t.Errorf("%s %s printed %q, want %s", program, spelling, got, want)
			}
		}
	}
	var got version.Build
	if err := json.Unmarshal([]byte(run(t, dir, nil, filepath.Join(bin, "schedctl"), "version", "-o", "json")), &got); err != nil || got != want {
		t.Errorf("schedctl version -o json gave %+v and %v, want %+v", got, err, want)
	}
}

// checkMainJob places pods under a rule, in an empty directory.
func checkMainJob(t *testing.T, bin, examples string) {
	dir, address := t.TempDir(), serve(t, bin)
	schedctl := func(args ...string) string {
		return run(t, dir, []string{"SCHEDD_SERVERS=" + address}, filepath.Join(bin, "schedctl"), args...)
	}
	schedctl("apply", "-f", filepath.Join(examples, "nodes.yaml"))
	schedctl("place", "zk", "--count", "3", "--label", "app=zk", "--conflict", "app=zk", "--per", "rack")
	onePerRack := regexp.MustCompile(`zk-0 +Placed +n1 .*\nzk-1 +Placed +n3 .*\nzk-2 +Placed +n5 .*$`)
	if pods := schedctl("get", "pods"); !onePerRack.MatchString(pods) {
		t.Errorf("the pods do not match %s:\n%s", onePerRack, pods)
	}
	if status := schedctl("cluster", "status"); !strings.Contains(status, tag) {
		t.Errorf("the member does not report %s:\n%s", tag, status)
	}
}

// checkClientExample runs the client's example in a module of its own, against an installed schedd.
func checkClientExample(t *testing.T, clone, bin string) {
	const module = "github.com/schedd-project/schedd"
	dir := t.TempDir()
	write(t, filepath.Join(dir, "example_test.go"), read(t, filepath.Join(clone, "client/example_test.go")))
	write(t, filepath.Join(dir, "server_test.go"),
		fmt.Sprintf("package client_test\n\nfunc startServer() (string, func()) { return %q, func() {} }\n", serve(t, bin)))
	// With the sums at hand, the go command need not ask the checksum database.
	write(t, filepath.Join(dir, "go.sum"), read(t, filepath.Join(clone, "go.sum")))
	run(t, dir, nil, "go", "mod", "init", "example.com/consumer")
	run(t, dir, nil, "go", "mod", "edit", "-require", module+"@"+tag, "-replace", module+"="+clone)
	if output := run(t, dir, nil, "go", "test", "-mod=mod", "-vet=off", "-v"); !strings.Contains(output, "--- PASS: Example ") {
		t.Errorf("the example did not run:\n%s", output)
	}
}

// release runs the release script, and returns the directory of its results.
func release(t *testing.T, clone string) string {
	dist := t.TempDir()
	run(t, clone, nil, "go", "run", "./tools/release", "-out", dist, fmt.Sprintf("-quick=%t", !*full))
	return dist
}

// unpack checks the sum of a platform's archive, and returns the directory that tar makes of it.
func unpack(t *testing.T, dist, goos, goarch string) string {
	name := strings.Join([]string{"schedd", tag, goos, goarch}, "_")
	archive := filepath.Join(dist, name+".tar.gz")
	line := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256([]byte(read(t, archive))), name)
	if sums := read(t, filepath.Join(dist, "SHA256SUMS")); !strings.Contains(sums, line) {
		t.Errorf("SHA256SUMS lacks %s%s", line, sums)
	}
	dir := t.TempDir()
	run(t, dir, nil, "tar", "-xzf", archive)
	return filepath.Join(dir, name)
}

func checkContents(t *testing.T, unpacked string) {
	for name, executable := range map[string]bool{
		"README.md": false, "CHANGELOG.md": false, "docs/install.md": false, "deploy/schedd.service": false, "proto/schedd/v1/scheduler.proto": false,
		"licenses/github.com/hashicorp/raft/LICENSE": false, "examples/ci-farm/build.sh": true,
	} {
		if info, err := os.Stat(filepath.Join(unpacked, name)); err != nil {
			t.Error(err)
		} else if (info.Mode()&0o100 != 0) != executable {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

// checkEveryPlatform takes the releases of two clones of one commit.
func checkEveryPlatform(t *testing.T, dist, again string) {
	if first, second := read(t, filepath.Join(dist, "SHA256SUMS")), read(t, filepath.Join(again, "SHA256SUMS")); first != second {
		t.Errorf("two clones gave\n%sand\n%s", first, second)
	}
	for _, platform := range []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"} {
		goos, goarch, _ := strings.Cut(platform, "/")
		unpacked := unpack(t, dist, goos, goarch)
		checkContents(t, unpacked)
		for _, program := range []string{"schedd", "schedctl"} {
			info, err := buildinfo.ReadFile(filepath.Join(unpacked, "bin", program))
			if err != nil {
				t.Fatal(err)
			}
			for key, value := range map[string]string{"GOOS": goos, "GOARCH": goarch, "CGO_ENABLED": "0", "-trimpath": "true"} {
				if !slices.Contains(info.Settings, debug.BuildSetting{Key: key, Value: value}) {
					t.Errorf("%s for %s was not built with %s=%s: %v", program, platform, key, value, info.Settings)
				}
			}
		}
	}
}
