package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"go.etcd.io/bbolt"

	"github.com/schedd-project/schedd/internal/disk"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

// format is the version of the state file and of the snapshot stream.
const format = 1

var (
	metaBucket = []byte("meta")
	headerKey  = []byte("header")

	// kinds are in loading order. Each has a bucket named as in the proto.
	kinds = []storagev1.Kind{
		storagev1.Kind_KIND_NAMESPACE,
		storagev1.Kind_KIND_PROFILE,
		storagev1.Kind_KIND_NODE,
		storagev1.Kind_KIND_GROUP,
		storagev1.Kind_KIND_POD,
		storagev1.Kind_KIND_REQUEST,
		storagev1.Kind_KIND_CONTROL,
		storagev1.Kind_KIND_TASK,
		storagev1.Kind_KIND_HOLD,
	}
)

type key struct {
	kind storagev1.Kind
	id   uint64
}

func keyOf(r *storagev1.Record) key {
	k := key{id: r.GetId()}
	switch r.GetObject().(type) {
	case *storagev1.Record_Namespace:
		k.kind = storagev1.Kind_KIND_NAMESPACE
	case *storagev1.Record_Profile:
		k.kind = storagev1.Kind_KIND_PROFILE
	case *storagev1.Record_Node:
		k.kind = storagev1.Kind_KIND_NODE
	case *storagev1.Record_Group:
		k.kind = storagev1.Kind_KIND_GROUP
	case *storagev1.Record_Control:
		k.kind = storagev1.Kind_KIND_CONTROL
	case *storagev1.Record_Pod:
		k.kind = storagev1.Kind_KIND_POD
	case *storagev1.Record_Task:
		k.kind = storagev1.Kind_KIND_TASK
	case *storagev1.Record_Hold:
		k.kind = storagev1.Kind_KIND_HOLD
	case *storagev1.Record_Request:
		k.kind = storagev1.Kind_KIND_REQUEST
	}
	return k
}

func (k key) compare(other key) int {
	return cmp.Or(cmp.Compare(k.kind, other.kind), cmp.Compare(k.id, other.id))
}

func (k key) bytes() []byte { return binary.BigEndian.AppendUint64(nil, k.id) }

// recordBuckets creates those that are missing, as that of a new kind is from an
// older file.
func recordBuckets(tx *bbolt.Tx) (map[storagev1.Kind]*bbolt.Bucket, error) {
	buckets := make(map[storagev1.Kind]*bbolt.Bucket, len(kinds))
	for _, kind := range kinds {
		b, err := tx.CreateBucketIfNotExists([]byte(kind.String()))
		if err != nil {
			return nil, err
		}
		// New records go at the end, so room left in a page would stay empty.
		b.FillPercent = 0.9
		buckets[kind] = b
	}
	return buckets, nil
}

func writeHeader(tx *bbolt.Tx, at Position, digest uint64) error {
	sealed, err := boltfile.Seal(&storagev1.Header{
		Format: format, AppliedIndex: at.Index, Revision: at.Revision, LastId: at.LastID, Digest: digest,
		FeatureLevel: at.Level, ClusterId: at.ClusterID,
	})
	if err != nil {
		return err
	}
	meta, err := tx.CreateBucketIfNotExists(metaBucket)
	if err != nil {
		return err
	}
	return meta.Put(headerKey, sealed)
}

func readHeader(tx *bbolt.Tx) (*storagev1.Header, error) {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return nil, fmt.Errorf("%w: no header", ErrDamaged)
	}
	return decodeHeader(meta.Get(headerKey))
}

func decodeHeader(sealed []byte) (*storagev1.Header, error) {
	header := &storagev1.Header{}
	if err := boltfile.Unseal(sealed, header); err != nil {
		return nil, fmt.Errorf("header: %w", err)
	}
	return header, CheckFormat(uint64(header.Format), format)
}

func positionOf(h *storagev1.Header) Position {
	return Position{Index: h.AppliedIndex, Revision: h.Revision, LastID: h.LastId, Level: h.FeatureLevel, ClusterID: h.ClusterId}
}

// eachValue visits the sealed records in loading order, and fails at the end if
// they are not the set that the header describes.
func eachValue(tx *bbolt.Tx, header *storagev1.Header, visit func(key, []byte) error) error {
	// Or a member that has read its whole file would seem to need that much more memory.
	const unmapBytes = 32 << 20
	defer boltfile.Unmap(tx)
	var digest uint64
	mapped := unmapBytes // opening has read it all
	for _, kind := range kinds {
		bucket := tx.Bucket([]byte(kind.String()))
		if bucket == nil {
			continue // the file is older than the kind, or else the digest will tell
		}
		err := bucket.ForEach(func(name, value []byte) error {
			if len(name) != 8 {
				return fmt.Errorf("%w: a key of %d bytes", ErrDamaged, len(name))
			}
			if mapped += len(value); mapped >= unmapBytes {
				boltfile.Unmap(tx)
				mapped = 0
			}
			digest += uint64(boltfile.Checksum(value))
			return visit(key{kind, binary.BigEndian.Uint64(name)}, value)
		})
		if err != nil {
			return err
		}
	}
	return checkDigest(digest, header)
}

func checkDigest(digest uint64, header *storagev1.Header) error {
	if digest != header.Digest {
		return fmt.Errorf("%w: records are missing or out of date", ErrDamaged)
	}
	return nil
}

func loadRecords(tx *bbolt.Tx, level uint32, load Loader) (Position, error) {
	header, err := readHeader(tx)
	if err == nil {
		// Before any record, since those of a higher level would look like damage.
		err = CheckLevel(header.FeatureLevel, level)
	}
	if err != nil {
		return Position{}, err
	}
	return positionOf(header), decodeAndLoad(tx, header, load)
}

func openFile(path string, level uint32, load Loader) (*bbolt.DB, Position, error) {
	var at Position
	if err := boltfile.Check(path); err != nil {
		return nil, at, err
	}
	db, err := bbolt.Open(path, 0o600, boltfile.Options())
	if err != nil {
		return nil, at, err
	}
	err = boltfile.Guard(func() error {
		return db.View(func(tx *bbolt.Tx) (err error) {
			at, err = loadRecords(tx, level, load)
			return err
		})
	})
	if err != nil {
		return nil, at, errors.Join(err, db.Close())
	}
	return db, at, nil
}

// An updater commits one transaction to a file.
type updater func(func(*bbolt.Tx) error) error

func updaterOf(d disk.Disk, db *bbolt.DB, path string) updater {
	return func(change func(*bbolt.Tx) error) error {
		return d.Commit(path, func() error { return db.Update(change) })
	}
}

// buildFile fills a new file under a temporary name and returns it open. Only
// if all went well does it replace the file at path.
func buildFile(d disk.Disk, path string, fill func(updater) error) (*bbolt.DB, error) {
	temporary := path + ".tmp"
	if err := os.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	db, err := bbolt.Open(temporary, 0o600, boltfile.Options())
	if err != nil {
		return nil, err
	}
	if err = fill(updaterOf(d, db, temporary)); err == nil {
		err = disk.Rename(d, temporary, path)
	}
	if err != nil {
		_ = db.Close()
		_ = os.Remove(temporary)
		return nil, err
	}
	return db, nil
}
