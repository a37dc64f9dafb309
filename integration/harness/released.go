//go:build unix

package harness

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// releasedCommit is that of the last release.
const releasedCommit = "4aa406bfe803e1f79ba582c8acb2ae5d9c439f72"

var errNoHistory = errors.New("the released build needs git and this repository's history")

// Released is like Binaries for the last release, and never has the race detector.
// It skips the test without git, or in a checkout that lacks the release's commit.
func Released(tb testing.TB) (dir string) {
	tb.Helper()
	dir, err := buildOnce(tb, "released", BuildReleased)
	if errors.Is(err, errNoHistory) {
		tb.Skip(err)
	} else if err != nil {
		tb.Fatal(err)
	}
	return dir
}

// UseBinary sets the Binary of every member, those added later too.
func (c *Cluster) UseBinary(path string) {
	c.forAllMembers(func(m *Member) { m.Binary = path })
}

// BuildReleased builds the last release's schedd and schedctl into dir.
func BuildReleased(dir string) error {
	source := filepath.Join(dir, "source")
	if err := export(releasedCommit, source); err != nil {
		return err
	}
	// The source is in a new place each time, which the build cache must not see.
	for _, name := range []string{"schedd", "schedctl"} {
		if err := goBuild(source, "cmd/"+name, filepath.Join(dir, name), "-trimpath"); err != nil {
			return fmt.Errorf("commit %s: %w", releasedCommit, err)
		}
	}
	return nil
}

// export writes a commit's files into dir.
func export(commit, dir string) error {
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	if err := exec.Command("git", "-C", root, "cat-file", "-e", commit+"^{commit}").Run(); err != nil {
		return fmt.Errorf("%w: look for commit %s: %w", errNoHistory, commit, err)
	}
	var complaint bytes.Buffer
	cmd := exec.Command("git", "-C", root, "archive", "--format=zip", "-0", commit)
	cmd.Stderr = &complaint
	archive, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("git archive %s: %w\n%s", commit, err, &complaint)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return fmt.Errorf("read the archive of %s: %w", commit, err)
	}
	return os.CopyFS(dir, files)
}
