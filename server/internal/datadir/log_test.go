package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/server/internal/identity"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A diskWithOneCommit fails every commit but the first.
type diskWithOneCommit struct {
	disk.OS
	used *bool
}

func (d diskWithOneCommit) Commit(path string, commit func() error) error {
	if *d.used {
		return errors.New("no space")
	}
	*d.used = true
	return d.OS.Commit(path, commit)
}

// Any commit overwrites the damaged page, so the very first must record that the log is incomplete.
func TestADamagedMetaPageIsNotForgotten(t *testing.T) {
	path := filepath.Join(t.TempDir(), LogFile)
	founders := map[string]string{"a": "127.0.0.1:7070"}
	must(t, createLog(disk.OS{}, path, identity.NewFounder("a", founders), founders))
	content, err := os.ReadFile(path)
	must(t, err)
	content[os.Getpagesize()+40] ^= 1
	must(t, os.WriteFile(path, content, 0o600))

	if _, err := openLog(diskWithOneCommit{used: new(false)}, path, raft.SnapshotMeta{}); err == nil {
		t.Fatal("it opened with one commit")
	}
	log, err := openLog(disk.OS{}, path, raft.SnapshotMeta{})
	must(t, err)
	defer log.Close()
	if !log.Incomplete() {
		t.Error("the log is taken to be whole")
	}
}
