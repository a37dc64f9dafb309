package boltfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

func residentKiB(t *testing.T, path string) (kib int) {
	maps, err := os.ReadFile("/proc/self/smaps")
	_, ofFile, _ := strings.Cut(string(maps), path)
	_, rss, _ := strings.Cut(ofFile, "Rss:")
	if _, scanErr := fmt.Sscan(rss, &kib); err != nil || scanErr != nil {
		t.Fatal(errors.Join(err, scanErr))
	}
	return kib
}

func TestUnmapFreesPagesAndKeepsValues(t *testing.T) {
	path, name, stored := filepath.Join(t.TempDir(), "db"), []byte("name"), bytes.Repeat([]byte("v"), 1<<20)
	db, err := bbolt.Open(path, 0o600, Options())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	err = db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucket(name)
		if err != nil {
			return err
		}
		return bucket.Put(name, stored)
	})
	err = errors.Join(err, db.View(func(tx *bbolt.Tx) error {
		value := tx.Bucket(name).Get(name)
		for range 2 {
			if !bytes.Equal(value, stored) || residentKiB(t, path) < len(stored)>>10 {
				t.Error("the value has changed, or was not read from the map")
			}
			if Unmap(tx); residentKiB(t, path) > 0 {
				t.Errorf("%d KiB are still resident", residentKiB(t, path))
			}
		}
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
}
