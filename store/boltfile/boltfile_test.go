package boltfile

import (
	"bytes"
	"errors"
	"math/bits"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"go.etcd.io/bbolt"
)

func open(t *testing.T) *bbolt.DB {
	db, err := bbolt.Open(filepath.Join(t.TempDir(), "db"), 0o600, Options())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Killing a process spares the page cache, so no test with real processes would
// notice a missing sync.
func TestCommitsAreSynced(t *testing.T) {
	if db := open(t); db.NoSync || db.NoGrowSync {
		t.Error("a power cut could lose acknowledged writes")
	}
}

// A file that outgrows its memory map waits for every reader, such as a snapshot.
func TestReaderDoesNotHoldUpGrowth(t *testing.T) {
	if runtime.GOOS == "windows" || bits.UintSize < 64 {
		t.Skip("no address space is reserved here")
	}
	db := open(t)
	reader, err := db.Begin(false)
	if err != nil {
		t.Fatal(err)
	}
	giveUp := time.AfterFunc(time.Minute, func() { _ = reader.Rollback() })
	err = db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucket([]byte("b"))
		if err != nil {
			return err
		}
		return bucket.Put([]byte("k"), make([]byte, 1<<20))
	})
	if !giveUp.Stop() {
		t.Fatal("the write waited for the reader")
	}
	if err := errors.Join(err, reader.Rollback()); err != nil {
		t.Fatal(err)
	}
}

func TestADamagedMetaPageIsNoticed(t *testing.T) {
	db := open(t)
	path, pageSize := db.Path(), db.Info().PageSize
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
	if sound, err := BothMetaPagesSound(path); err != nil || !sound {
		t.Fatalf("an intact file gives %t and %v", sound, err)
	}
	intact, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for page := range 2 {
		for at := range metaBytes + 8 {
			data := bytes.Clone(intact)
			data[page*pageSize+headerBytes+at] ^= 0x40
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
			if sound, err := BothMetaPagesSound(path); err != nil || sound {
				t.Errorf("a flip in byte %d of meta page %d gives %t and %v", at, page, sound, err)
			}
		}
	}
}
