package boltfile

import (
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
)

// Killing a process spares the page cache, so no test with real processes would
// notice a missing sync.
func TestCommitsAreSynced(t *testing.T) {
	db, err := bbolt.Open(filepath.Join(t.TempDir(), "db"), 0o600, Options())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if db.NoSync || db.NoGrowSync {
		t.Error("a power cut could lose acknowledged writes")
	}
}
