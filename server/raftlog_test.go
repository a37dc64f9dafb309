package server

import (
	"errors"
	"os"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/disk"
)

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

// Any commit overwrites the damaged page, so the very first must record the doubt.
func TestADamagedMetaPageIsNotForgotten(t *testing.T) {
	t.Parallel()
	m := startAlone(t, Config{})
	m.shutDown()
	m.damageMetaPage()

	if _, err := openRaftLog(diskWithOneCommit{used: new(false)}, m.path(logFile), raft.SnapshotMeta{}); err == nil {
		t.Fatal("it opened with one commit")
	}
	log, err := openRaftLog(disk.OS{}, m.path(logFile), raft.SnapshotMeta{})
	must(t, err)
	defer log.Close()
	if !log.Incomplete() {
		t.Error("the log is taken to be whole")
	}
}

func TestALoneMemberWithADamagedLogMustBeRecovered(t *testing.T) {
	t.Parallel()
	m := startAlone(t, Config{})
	m.place("kept")
	before := m.revision()
	m.shutDown()
	m.damageMetaPage()
	if _, err := Start(t.Context(), m.config); !errors.Is(err, errAloneAndIncomplete) {
		t.Fatalf("Start returned %v", err)
	}
	_, err := Recover(m.config)
	must(t, err)
	m.start()
	m.expectPods("kept")
	if now := m.revision(); now < before+1000 {
		t.Errorf("the revision went from %d to %d, which may have been given out", before, now)
	}
}

func (m *member) damageMetaPage() {
	content, err := os.ReadFile(m.path(logFile))
	must(m.t, err)
	content[os.Getpagesize()+40] ^= 1
	must(m.t, os.WriteFile(m.path(logFile), content, 0o600))
}
