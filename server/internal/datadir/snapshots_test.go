package datadir

import (
	"io"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/disk"
)

// The log up to a snapshot is deleted, so the member could not start without it.
func TestASecondSnapshotInTheSameMillisecondSparesTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := openSnapshots(t.TempDir(), disk.OS{}, hclog.NewNullLogger())
		must(t, err)
		for range 2 {
			_, err := s.write(raft.SnapshotMeta{Index: 7, Term: 2}, func(io.Writer) error { return nil })
			must(t, err)
		}
		if list, err := s.List(); err != nil || len(list) != 2 {
			t.Errorf("there are %d snapshots (%v)", len(list), err)
		}
	})
}
