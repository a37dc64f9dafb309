package boltfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"os"
	"slices"

	"go.etcd.io/bbolt"
)

// Check verifies the tree of pages in an existing file that is written with
// Options, so that bbolt can safely follow it. It does not look at values.
//
// bbolt's own Tx.Check cannot do this: it trusts page numbers and lengths, and
// one flipped bit can send it into a loop that takes all memory.
func Check(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// bbolt starts with four pages, and would take an empty file for a new one.
	if info.Size() < int64(4*os.Getpagesize()) {
		return fmt.Errorf("%w: only %d bytes long", ErrDamaged, info.Size())
	}
	return Guard(func() error {
		// Opening to read touches only the meta pages, which have checksums.
		db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: LockTimeout})
		if err != nil {
			return err
		}
		defer db.Close()
		return db.View(func(tx *bbolt.Tx) error {
			if tx.Size() > info.Size() {
				return fmt.Errorf("%w: %d bytes long instead of %d", ErrDamaged, info.Size(), tx.Size())
			}
			pageSize := int64(db.Info().PageSize)
			w := walker{file: file, pageSize: pageSize, seen: make([]bool, tx.Size()/pageSize)}
			return w.page(uint64(tx.Cursor().Bucket().Root()), nil, nil)
		})
	})
}

// BothMetaPagesSound reports whether a file that has passed Check is known to hold
// its last commit. bbolt passes over a damaged meta page in silence, and opens the
// file as of the commit before.
func BothMetaPagesSound(path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	meta := make([]byte, metaBytes+8)
	for page, at := 0, int64(0); page < 2; page, at = page+1, int64(native.Uint32(meta[8:])) {
		if _, err := file.ReadAt(meta, at+headerBytes); err != nil {
			return false, err
		}
		sum := fnv.New64a()
		if _, _ = sum.Write(meta[:metaBytes]); sum.Sum64() != native.Uint64(meta[metaBytes:]) {
			return false, nil
		}
	}
	return true, nil
}

// This is version 2 of bbolt's layout; Open refuses any other. A page has a
// header (id, flags, count, overflow pages), then its elements, then their data.
// A branch element is (position, key length, page id), and a leaf element is
// (flags, position, key length, value length). A bucket's value is (root page id,
// sequence), followed by the page itself if the id is 0. The first two pages are
// meta pages: (magic, version, page size, and so on), and then their FNV-1a.
const (
	metaBytes    = 56
	headerBytes  = 16
	elementBytes = 16
	bucketBytes  = 16

	branchPage    = 0x01
	leafPage      = 0x02
	bucketElement = 0x01
)

var native = binary.NativeEndian

// A walker lets a bad length panic on a slice's bounds, for Guard to report.
type walker struct {
	file     *os.File
	pageSize int64
	seen     []bool
	// spare holds the buffers of pages that are done with.
	spare [][]byte
}

// page checks a subtree whose keys start at first and stay below limit. Either
// is nil if there is no such bound.
func (w *walker) page(id uint64, first, limit []byte) error {
	var page []byte
	if last := len(w.spare) - 1; last >= 0 {
		page, w.spare = w.spare[last], w.spare[:last]
	}
	page, err := w.read(page, id, 1)
	if err == nil {
		page, err = w.read(page, id+1, uint64(native.Uint32(page[12:])))
	}
	if err != nil {
		return err
	}
	defer func() { w.spare = append(w.spare, page[:0]) }()
	if native.Uint64(page) != id {
		return fmt.Errorf("%w: page %d is out of place", ErrDamaged, id)
	}
	return w.elements(page, first, limit)
}

// read appends pages to data.
func (w *walker) read(data []byte, id, count uint64) ([]byte, error) {
	for i := range count {
		if p := id + i; p < 2 || p >= uint64(len(w.seen)) || w.seen[p] {
			return nil, fmt.Errorf("%w: page %d does not exist or is used twice", ErrDamaged, p)
		}
		w.seen[id+i] = true
	}
	start, size := len(data), int(int64(count)*w.pageSize)
	data = slices.Grow(data, size)[:start+size]
	_, err := w.file.ReadAt(data[start:], int64(id)*w.pageSize)
	return data, err
}

func (w *walker) elements(page, first, limit []byte) error {
	page = page[:len(page):len(page)]
	flags, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if flags != leafPage && (flags != branchPage || count == 0) {
		return fmt.Errorf("%w: a page of the wrong type", ErrDamaged)
	}
	// Backwards, so that each key is the limit of the one before it.
	for i := count - 1; i >= 0; i-- {
		element := page[headerBytes+i*elementBytes:]
		place := element
		if flags == leafPage {
			place = element[4:]
		}
		data := element[native.Uint32(place):]
		key := data[:native.Uint32(place[4:])]
		if len(key) == 0 || limit != nil && bytes.Compare(key, limit) >= 0 || i == 0 && first != nil && !bytes.Equal(key, first) {
			return fmt.Errorf("%w: keys are out of order", ErrDamaged)
		}
		var err error
		if flags == branchPage {
			err = w.page(native.Uint64(element[8:]), key, limit)
		} else if value := data[len(key):][:native.Uint32(element[12:])]; native.Uint32(element)&bucketElement != 0 {
			err = w.bucket(value)
		}
		if err != nil {
			return err
		}
		limit = key
	}
	return nil
}

func (w *walker) bucket(value []byte) error {
	if root := native.Uint64(value); root != 0 {
		return w.page(root, nil, nil)
	}
	return w.elements(value[bucketBytes:], nil, nil)
}
