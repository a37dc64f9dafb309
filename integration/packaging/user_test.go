//go:build unix

package packaging

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

const tag = "v1.2.3"

// A repository has one commit, which is tagged.
type repository struct{ dir, commit string }

// publish commits the working tree to a new repository. The project's own is not
// cloned, since it may be shallow, lack the changes under test, or not be there.
func publish(t *testing.T) repository {
	for _, program := range []string{"git", "tar"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("packaging needs %s", program)
		}
	}
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	r := repository{dir: t.TempDir()}
	run(t, r.dir, nil, "git", "init", "--bare")
	git := func(args ...string) string {
		return run(t, root, []string{"GIT_DIR=" + r.dir, "GIT_WORK_TREE=" + root}, "git", args...)
	}
	git("add", "--all")
	git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", "The working tree")
	git("tag", tag)
	r.commit = git("rev-parse", "HEAD")
	for name := range strings.SplitSeq(git("ls-files", "-z"), "\x00") {
		_, _ = os.Stat(filepath.Join(root, name)) // ties the go command's cached result to the file
	}
	return r
}

func (r repository) clone(t *testing.T) string {
	dir := t.TempDir()
	run(t, dir, nil, "git", "clone", "file://"+r.dir, ".")
	return dir
}

// command prepares a program to run without the caller's settings for git and
// schedd. It has no deadline, since compiling on a busy machine takes minutes.
func command(t *testing.T, dir string, env []string, program string, args ...string) *exec.Cmd {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "SCHEDD_") || strings.HasPrefix(v, "GIT_")
	})
	// With -trimpath the build cache serves a clone in any directory. -w makes linking quicker.
	own := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GOWORK=off", "GOFLAGS=-trimpath -ldflags=-w", "PWD=" + dir}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, slices.Concat(inherited, own, env), harness.Patience
	return cmd
}

// run returns the standard output of a program that must succeed.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := command(t, dir, env, program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// serve runs the schedd in bin until the test ends, and returns its address.
func serve(t *testing.T, bin string) string {
	address := harness.FreeAddress(t)
	cmd := command(t, t.TempDir(), nil, filepath.Join(bin, "schedd"), "--data-dir", "data", "--listen", address)
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	harness.Eventually(t, "schedd to listen", func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return address
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
