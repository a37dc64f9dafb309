package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

// A write is a sealed record, and where it goes.
type write struct {
	key   key
	value []byte
}

// A snapshotReader checks and loads a snapshot's records, a batch at a time. It reuses its
// memory, since each collection of garbage goes through both the old state and the new.
type snapshotReader struct {
	frames
	load    Loader
	header  *storagev1.Header
	decoder *decoder
	digest  uint64
	last    key
	// done says that all records have come, and are the set that the header describes.
	done bool

	records []*storagev1.Record
	writes  []write
}

func newSnapshotReader(r io.Reader, level uint32, load Loader) (*snapshotReader, error) {
	in := bufio.NewReaderSize(r, 256<<10)
	header, err := readSnapshotHeader(in)
	if err != nil {
		return nil, err
	}
	return &snapshotReader{frames: frames{in: in}, load: load, header: header, decoder: newDecoder(1)}, CheckLevel(header.FeatureLevel, level)
}

// next loads a batch, and returns its writes. The list is valid until the next call, and
// the values until reuseValues.
func (r *snapshotReader) next() ([]write, error) {
	r.records, r.writes = r.records[:0], r.writes[:0]
	for !r.done && len(r.records) < batchRecords && len(r.values) < restoreBytes {
		if err := r.readRecord(); err != nil {
			return nil, err
		}
	}
	return r.writes, r.load(r.records...)
}

func (r *snapshotReader) readRecord() error {
	value, err := r.readFrame()
	if err != nil {
		return err
	}
	if r.done = len(value) == 0; r.done {
		return checkDigest(r.digest, r.header)
	}
	record, err := r.decoder.decode(value)
	if err != nil {
		return fmt.Errorf("the record after %d: %w", r.last.id, err)
	}
	k := keyOf(record)
	switch {
	case k.kind == storagev1.Kind_KIND_UNSPECIFIED:
		return fmt.Errorf("record %d: %w", k.id, errUnknownKind)
	case k.compare(r.last) <= 0 || k.id > r.header.LastId:
		return fmt.Errorf("record %d: %w: it is out of order", k.id, ErrDamaged)
	}
	r.digest, r.last = r.digest+uint64(boltfile.Checksum(value)), k
	r.records, r.writes = append(r.records, record), append(r.writes, write{k, value})
	return nil
}

func readSnapshotHeader(in io.Reader) (*storagev1.Header, error) {
	f := frames{in: in}
	magic, err := f.readBytes(len(snapshotMagic))
	if err != nil {
		return nil, err
	}
	if string(magic) != snapshotMagic {
		return nil, fmt.Errorf("%w: not a schedd snapshot", ErrDamaged)
	}
	sealed, err := f.readFrame()
	if err != nil {
		return nil, err
	}
	return decodeHeader(sealed)
}

// frames reads a snapshot into one buffer.
type frames struct {
	in     io.Reader
	values []byte
}

// reuseValues lets later reads overwrite all that the earlier ones returned.
func (f *frames) reuseValues() { f.values = f.values[:0] }

func (f *frames) readFrame() ([]byte, error) {
	prefix, err := f.readBytes(4)
	if err != nil {
		return nil, err
	}
	length := int(binary.BigEndian.Uint32(prefix))
	if err := checkSize(length); err != nil {
		return nil, err
	}
	return f.readBytes(length)
}

func (f *frames) readBytes(n int) ([]byte, error) {
	start := len(f.values)
	f.values = slices.Grow(f.values, n)[:start+n]
	_, err := io.ReadFull(f.in, f.values[start:])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("%w: it ends early", ErrDamaged)
	}
	return f.values[start:], err
}
