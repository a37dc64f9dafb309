// Package backup reads and writes the file that `schedctl snapshot save` makes.
//
// A backup is the line "schedd backup", a big-endian 16-bit length and a
// BackupHeader, a snapshot of the store compressed with gzip, and the SHA-256 of
// all that. Replicas repeat their spec, so it is small enough to keep in memory.
package backup

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

const (
	// MaxBytes bounds a backup, which every member holds in memory to restore it.
	MaxBytes = 1 << 30
	// PartBytes is how much of a backup one message or log entry carries.
	PartBytes = 512 << 10

	magic       = "schedd backup\n"
	format      = 1
	lengthBytes = 2
)

var (
	// ErrTooLarge means that a file has more than MaxBytes.
	ErrTooLarge = fmt.Errorf("a backup can have at most %d MiB", MaxBytes>>20)
	// ErrDamaged means that a backup is not as it was saved.
	ErrDamaged = errors.New("the backup is damaged or cut short: its checksum is wrong; use another copy")

	errNotABackup = errors.New("not a schedd backup; give a file from 'schedctl snapshot save'")
)

// Make returns a backup of the snapshot that write writes. It sets the header's format.
func Make(header *storagev1.BackupHeader, write func(io.Writer) error) ([]byte, error) {
	header.Format = format
	encoded, err := proto.Marshal(header)
	if err != nil {
		return nil, err
	}
	file := bytes.NewBuffer(binary.BigEndian.AppendUint16([]byte(magic), uint16(len(encoded))))
	file.Write(encoded)
	compressor, err := gzip.NewWriterLevel(file, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(write(compressor), compressor.Close()); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(file.Bytes())
	if file.Write(sum[:]); file.Len() > MaxBytes {
		return nil, ErrTooLarge
	}
	return file.Bytes(), nil
}

// Open checks a backup's format and checksum, and returns its header and snapshot.
func Open(file []byte) (*storagev1.BackupHeader, io.Reader, error) {
	rest, ok := bytes.CutPrefix(file, []byte(magic))
	if !ok {
		return nil, nil, errNotABackup
	}
	if len(rest) < lengthBytes+sha256.Size {
		return nil, nil, ErrDamaged
	}
	// Every format ends in this checksum, so damage never passes for a newer one.
	end := len(file) - sha256.Size
	if sha256.Sum256(file[:end]) != [sha256.Size]byte(file[end:]) {
		return nil, nil, ErrDamaged
	}
	length, rest := int(binary.BigEndian.Uint16(rest)), file[len(magic)+lengthBytes:end]
	header := &storagev1.BackupHeader{}
	if length > len(rest) || proto.Unmarshal(rest[:length], header) != nil {
		return nil, nil, errNotABackup
	}
	if header.Format != format {
		return nil, nil, fmt.Errorf("the backup has format %d and this version reads format %d; use schedd %q or later",
			header.Format, format, header.Version)
	}
	snapshot, err := gzip.NewReader(bytes.NewReader(rest[length:]))
	if err != nil {
		return nil, nil, errNotABackup
	}
	return header, snapshot, nil
}

// Begins reports whether r starts as a backup does. One that is cut short does,
// even to nothing.
func Begins(r io.Reader) (bool, error) {
	start, err := io.ReadAll(io.LimitReader(r, int64(len(magic))))
	return bytes.HasPrefix([]byte(magic), start), err
}
