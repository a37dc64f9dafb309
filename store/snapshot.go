package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"go.etcd.io/bbolt"

	"github.com/schedd-project/schedd/internal/boltfile"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A snapshot is snapshotMagic and then frames, each a big-endian 32-bit length
// and that many bytes: the sealed header, the sealed records in loading order,
// and an empty frame.
const snapshotMagic = "schedd snapshot\n"

const (
	// maxValueBytes keeps a damaged length from becoming a huge allocation.
	maxValueBytes = 256 << 20
	// restoreBytes bounds a transaction, all of which bbolt holds in memory.
	restoreBytes = 16 << 20
)

func checkSize(n int) error {
	if n < 0 || n > maxValueBytes {
		return fmt.Errorf("%w: a record of %d bytes", ErrDamaged, n)
	}
	return nil
}

// WriteSnapshot writes everything staged before the call, and perhaps more, and
// returns the position it wrote. It fails rather than copy a damaged record.
// w should be fast: until the call ends, the file cannot reuse pages.
func (s *Store) WriteSnapshot(w io.Writer) (Position, error) {
	var at Position
	err := s.view(func(tx *bbolt.Tx) error {
		header, err := readHeader(tx)
		if err != nil {
			return err
		}
		at = positionOf(header)
		// A bufio.Writer keeps its first error, so checking the last write is enough.
		out := bufio.NewWriterSize(w, 256<<10)
		_, _ = out.WriteString(snapshotMagic)
		_ = writeFrame(out, tx.Bucket(metaBucket).Get(headerKey))
		err = eachValue(tx, header, func(k key, value []byte) error {
			if err := boltfile.Verify(value); err != nil {
				return fmt.Errorf("record %d: %w", k.id, err)
			}
			return writeFrame(out, value)
		})
		if err != nil {
			return err
		}
		_ = writeFrame(out, nil)
		return out.Flush()
	})
	if err != nil {
		return at, fmt.Errorf("snapshot of %s: %w", s.path, err)
	}
	return at, nil
}

func writeFrame(out *bufio.Writer, value []byte) error {
	_, _ = out.Write(binary.BigEndian.AppendUint32(out.AvailableBuffer(), uint32(len(value))))
	_, err := out.Write(value)
	return err
}

// SnapshotPosition reads only as far as a snapshot's header.
func SnapshotPosition(r io.Reader) (Position, error) {
	header, err := readSnapshotHeader(r)
	if err != nil {
		return Position{}, err
	}
	return positionOf(header), nil
}

// Restore replaces the file, and all that is staged, with a snapshot, and passes
// its records to load. If it fails, the store is as it was.
func (s *Store) Restore(r io.Reader, load Loader) (Position, error) {
	in := bufio.NewReaderSize(r, 256<<10)
	header, err := readSnapshotHeader(in)
	if err != nil {
		return Position{}, err
	}
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	db, err := buildFile(s.path, func(db *bbolt.DB) error { return copyRecords(db, in, header, load) })
	if err != nil {
		return Position{}, err
	}
	// This waits for any snapshot that is being written from the old file.
	if err := s.db.Close(); err != nil {
		s.log.Warn("cannot close the replaced state file", "error", err)
	}
	s.db = db
	s.mu.Lock()
	defer s.mu.Unlock()
	s.staged = newChanges(positionOf(header))
	s.forgetFlushing()
	return s.staged.to, nil
}

func copyRecords(db *bbolt.DB, in io.Reader, header *storagev1.Header, load Loader) error {
	var (
		digest uint64
		last   key
		done   bool
	)
	copySome := func(tx *bbolt.Tx) error {
		buckets := recordBuckets(tx)
		for size := 0; size < restoreBytes; {
			value, err := readFrame(in)
			if err != nil {
				return err
			}
			if done = len(value) == 0; done {
				return errors.Join(checkDigest(digest, header), writeHeader(tx, positionOf(header), digest))
			}
			record := &storagev1.Record{}
			if err := boltfile.Unseal(value, record); err != nil {
				return fmt.Errorf("the record after %d: %w", last.id, err)
			}
			k := keyOf(record)
			if buckets[k.kind] == nil {
				return fmt.Errorf("record %d: %w", k.id, errUnknownKind)
			}
			if k.compare(last) <= 0 {
				return fmt.Errorf("%w: record %d is out of order", ErrDamaged, k.id)
			}
			if err := errors.Join(load(record), buckets[k.kind].Put(k.bytes(), value)); err != nil {
				return fmt.Errorf("record %d: %w", k.id, err)
			}
			digest += uint64(boltfile.Checksum(value))
			size += len(value)
			last = k
		}
		return nil
	}
	for !done {
		if err := db.Update(copySome); err != nil {
			return err
		}
	}
	return nil
}

func readSnapshotHeader(in io.Reader) (*storagev1.Header, error) {
	magic, err := readBytes(in, len(snapshotMagic))
	if err != nil {
		return nil, err
	}
	if string(magic) != snapshotMagic {
		return nil, fmt.Errorf("%w: not a schedd snapshot", ErrDamaged)
	}
	sealed, err := readFrame(in)
	if err != nil {
		return nil, err
	}
	return decodeHeader(sealed)
}

func readFrame(in io.Reader) ([]byte, error) {
	prefix, err := readBytes(in, 4)
	if err != nil {
		return nil, err
	}
	length := int(binary.BigEndian.Uint32(prefix))
	if err := checkSize(length); err != nil {
		return nil, err
	}
	return readBytes(in, length)
}

func readBytes(in io.Reader, n int) ([]byte, error) {
	b := make([]byte, n)
	_, err := io.ReadFull(in, b)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("%w: it ends early", ErrDamaged)
	}
	return b, err
}
