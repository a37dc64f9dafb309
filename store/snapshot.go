package store

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"

	"go.etcd.io/bbolt"

	"github.com/schedd-project/schedd/internal/failpoint"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

// A snapshot is snapshotMagic and then frames, each a big-endian 32-bit length
// and that many bytes: the sealed header, the sealed records in loading order,
// and an empty frame.
const snapshotMagic = "schedd snapshot\n"

const (
	// maxValueBytes keeps a damaged length from becoming a huge allocation.
	maxValueBytes = 256 << 20
	// restoreBytes bounds a transaction, all of which bbolt holds in memory.
	restoreBytes = 4 << 20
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
		failpoint.Crash("amid a snapshot")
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

// ReadSnapshot checks a snapshot as Restore would for a caller that supports
// level, and passes its records to load. It writes nothing.
func ReadSnapshot(r io.Reader, level uint32, load Loader) (Position, error) {
	in, err := newSnapshotReader(r, level, load)
	if err != nil {
		return Position{}, err
	}
	for err == nil && !in.done {
		in.reuseValues()
		_, err = in.next()
	}
	return positionOf(in.header), err
}

// Restore replaces the file, and all that is staged, with a snapshot, and passes
// its records to load. If it fails, the store is as it was.
func (s *Store) Restore(r io.Reader, load Loader) (Position, error) {
	return s.restore(r, load, nil)
}

// An Amendment is told the position of a snapshot whose records have all been
// loaded, and returns facts to apply on top of them.
type Amendment func(Position) (*storagev1.Entry, error)

// RestoreAmended is Restore for a snapshot from another time or cluster, which
// the log entry at index brings in. The store keeps its feature level, and its cluster
// id unless the amendment has one. The file never holds the snapshot without the amendment.
func (s *Store) RestoreAmended(index uint64, r io.Reader, load Loader, amend Amendment) (Position, error) {
	own := s.Position()
	return s.restore(r, load, func(c *changes) error {
		e, err := amend(c.from)
		if err != nil {
			return err
		}
		if err := CheckFacts(e); err != nil {
			return err
		}
		c.addEntry(index, e)
		c.to.Level, c.to.ClusterID = max(c.to.Level, own.Level), cmp.Or(e.GetClusterId(), own.ClusterID)
		return nil
	})
}

func (s *Store) restore(r io.Reader, load Loader, amend func(*changes) error) (Position, error) {
	in, err := newSnapshotReader(r, s.options.Level, load)
	if err != nil {
		return Position{}, err
	}
	failpoint.Crash("before the new file")
	amendment := newChanges(positionOf(in.header))
	err = s.replaceFile(&amendment.to, func(update updater) error {
		if err := copyRecords(update, in); err != nil || amend == nil {
			return err
		}
		if err := amend(amendment); err != nil {
			return err
		}
		failpoint.Crash("before the jump")
		return update(amendment.write)
	})
	return amendment.to, err
}

// Clear replaces the file, and all that is staged, with an empty one.
func (s *Store) Clear() (Position, error) {
	at := Position{Level: FirstLevel}
	return at, s.replaceFile(&at, fillWithNothing)
}

// replaceFile goes on with a new file, which is at a position once it is filled.
func (s *Store) replaceFile(at *Position, fill func(updater) error) error {
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	db, err := buildFile(s.options.disk(), s.path, fill)
	if err != nil {
		return err
	}
	// This waits for any snapshot that is being written from the old file.
	if err := s.db.Close(); err != nil {
		s.options.Log.Warn("cannot close the replaced state file", "error", err)
	}
	s.db, s.damage = db, nil
	s.mu.Lock()
	defer s.mu.Unlock()
	s.staged = newChanges(*at)
	s.forgetFlushing()
	return nil
}

func copyRecords(update updater, in *snapshotReader) error {
	copySome := func(tx *bbolt.Tx) error {
		buckets, err := recordBuckets(tx)
		if err != nil {
			return err
		}
		for in.reuseValues(); len(in.values) < restoreBytes; {
			writes, err := in.next()
			if err != nil {
				return err
			}
			for _, w := range writes {
				if err := buckets[w.key.kind].Put(w.key.bytes(), w.value); err != nil {
					return fmt.Errorf("record %d: %w", w.key.id, err)
				}
				failpoint.Crash("amid the new file")
			}
			if in.done {
				return writeHeader(tx, positionOf(in.header), in.digest)
			}
		}
		return nil
	}
	for !in.done {
		if err := update(copySome); err != nil {
			return err
		}
	}
	return nil
}
