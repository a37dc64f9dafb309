// Command release builds the archives of a release, and their checksums:
//
//	go run ./tools/release
//
// It needs a git checkout, from whose tag the Go toolchain takes the version. One
// commit and one version of Go give the same bytes. docs/install.md lists what an
// archive holds.
package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// .ci/run compiles for the same platforms.
var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}

var (
	out     = flag.String("out", "dist", "the `directory` for the archives and SHA256SUMS")
	targets = flag.String("targets", strings.Join(platforms, ","), "the `platforms` to build for")
	quick   = flag.Bool("quick", false, "try the packaging: build for this machine alone with the usual flags and cache, so neither static nor reproducible")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("release: ")
	flag.Parse()
	if err := release(); err != nil {
		log.Fatal(err)
	}
}

func release() error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: the version is the commit's git tag", flag.Arg(0))
	}
	chosen := slices.Compact(slices.Sorted(strings.SplitSeq(*targets, ",")))
	for _, platform := range chosen {
		if !slices.Contains(platforms, platform) {
			return fmt.Errorf("-targets: %q is not one of %s", platform, strings.Join(platforms, ", "))
		}
	}
	if *quick {
		chosen = []string{runtime.GOOS + "/" + runtime.GOARCH}
	}
	root, err := output(".", nil, "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return fmt.Errorf("a release is built in a git checkout: %w", err)
	}

	// Nothing is written until all is built: a new file in the checkout would mark
	// the later binaries as dirty.
	results := map[string][]byte{}
	for _, platform := range chosen {
		log.Println("building for", platform)
		name, archive, err := newTarget(root, platform).archive()
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		results[name] = archive
		results["SHA256SUMS"] = fmt.Appendf(results["SHA256SUMS"], "%x  %s\n", sha256.Sum256(archive), name)
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	for name, content := range results {
		if err := os.WriteFile(filepath.Join(*out, name), content, 0o644); err != nil {
			return err
		}
	}
	_, err = os.Stdout.Write(results["SHA256SUMS"])
	return err
}

// A target is the checkout, as built for one platform.
type target struct {
	root, os, arch string
	env, flags     []string
}

func newTarget(root, platform string) target {
	t := target{root: root, flags: []string{"-buildvcs=true", "-ldflags=-s -w"}}
	t.os, t.arch, _ = strings.Cut(platform, "/")
	t.env = []string{"GOOS=" + t.os, "GOARCH=" + t.arch}
	if !*quick {
		// The builder's own settings must not narrow the processors that it runs on.
		t.env = append(t.env, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-trimpath", "GOWORK=off")
	}
	return t
}

// archive builds the binaries, and returns the archive with its file name.
func (t target) archive() (name string, content []byte, err error) {
	bin, err := os.MkdirTemp("", "schedd-release-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(bin)
	if _, err := output(t.root, t.env, "go", slices.Concat([]string{"build", "-o", bin}, t.flags, []string{"./cmd/..."})...); err != nil {
		return "", nil, err
	}
	version, committed, err := readStamp(filepath.Join(bin, "schedd"))
	if err != nil {
		return "", nil, err
	}
	files := contents{"bin/schedd": filepath.Join(bin, "schedd"), "bin/schedctl": filepath.Join(bin, "schedctl")}
	if err := errors.Join(files.addManual(t), files.addLicenses(t)); err != nil {
		return "", nil, err
	}
	name = strings.Join([]string{"schedd", version, t.os, t.arch}, "_")
	content, err = files.pack(name, committed)
	return name + ".tar.gz", content, err
}

// readStamp returns the version that a binary reports, and the time of its commit.
func readStamp(binary string) (version string, committed time.Time, err error) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", time.Time{}, err
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			committed, err = time.Parse(time.RFC3339, setting.Value)
			return info.Main.Version, committed, err
		}
	}
	return "", time.Time{}, errors.New("the toolchain stamped no commit into the binary; build in a plain clone that has one")
}

// output runs a program, and returns what it prints less the last newline.
func output(dir string, env []string, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, args[0], err, &stderr)
	}
	return strings.TrimSuffix(string(stdout), "\n"), nil
}
