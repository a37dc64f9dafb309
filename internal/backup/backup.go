// Package backup reads and writes the file that `schedctl snapshot save` makes.
//
// A backup is the line "schedd backup", a big-endian 16-bit length and a
// BackupHeader, a snapshot of the store compressed with gzip, and the SHA-256 of
// all that. Nothing here holds one in memory.
package backup

import (
	"bufio"
	"bytes"
	"cmp"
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
	// PartBytes is how much of a backup one message or log entry carries.
	PartBytes = 512 << 10

	magic       = "schedd backup\n"
	format      = 1
	lengthBytes = 2
)

var (
	// ErrDamaged means that a backup is not as it was saved.
	ErrDamaged = errors.New("the backup is damaged or cut short: its checksum is wrong; use another copy")

	// ErrNotABackup means that a file is empty, or something else.
	ErrNotABackup = errors.New("not a schedd backup; give a file from 'schedctl snapshot save'")
)

// A File is a whole backup, such as a *bytes.Reader or an *io.SectionReader.
type File interface {
	io.ReaderAt
	Size() int64
}

// Write writes a backup of the snapshot that write writes. It sets the header's format.
func Write(w io.Writer, header *storagev1.BackupHeader, write func(io.Writer) error) error {
	header.Format = format
	encoded, err := proto.Marshal(header)
	if err != nil {
		return err
	}
	// A bufio.Writer keeps its first error, so checking the last write is enough.
	out, sum := bufio.NewWriterSize(w, PartBytes), sha256.New()
	summed := io.MultiWriter(sum, out)
	_, _ = summed.Write(append(binary.BigEndian.AppendUint16([]byte(magic), uint16(len(encoded))), encoded...))
	compressor, err := gzip.NewWriterLevel(summed, gzip.BestSpeed)
	if err != nil {
		return err
	}
	if err := cmp.Or(write(compressor), compressor.Close()); err != nil {
		return err
	}
	_, _ = out.Write(sum.Sum(nil))
	return out.Flush()
}

// Open checks a backup's format and checksum, and returns its header and snapshot.
func Open(file File) (*storagev1.BackupHeader, io.Reader, error) {
	if err := verify(file); err != nil {
		return nil, nil, err
	}
	start := int64(len(magic))
	in := bufio.NewReaderSize(io.NewSectionReader(file, start, file.Size()-sha256.Size-start), PartBytes)
	var length uint16
	if err := binary.Read(in, binary.BigEndian, &length); err != nil {
		return nil, nil, err
	}
	encoded, err := io.ReadAll(io.LimitReader(in, int64(length)))
	if err != nil {
		return nil, nil, err
	}
	header := &storagev1.BackupHeader{}
	if len(encoded) < int(length) || proto.Unmarshal(encoded, header) != nil {
		return nil, nil, ErrNotABackup
	}
	if header.Format != format {
		return nil, nil, fmt.Errorf("the backup has format %d and this version reads format %d; use schedd %q or later",
			header.Format, format, header.Version)
	}
	snapshot, err := gzip.NewReader(in)
	if err != nil {
		return nil, nil, ErrNotABackup
	}
	return header, snapshot, nil
}

// verify checks the checksum that every format ends in, so that damage never passes
// for a newer one.
func verify(file File) error {
	begins, err := Begins(io.NewSectionReader(file, 0, file.Size()))
	end := file.Size() - sha256.Size
	switch {
	case err != nil:
		return err
	case !begins || file.Size() < int64(len(magic)):
		return ErrNotABackup
	case end < int64(len(magic)+lengthBytes):
		return ErrDamaged
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, end)); err != nil {
		return err
	}
	claimed, err := io.ReadAll(io.NewSectionReader(file, end, sha256.Size))
	if err == nil && !bytes.Equal(claimed, sum.Sum(nil)) {
		return ErrDamaged
	}
	return err
}

// EachPart passes a file to send, PartBytes at a time and with their offset. send
// may keep them.
func EachPart(file File, send func(offset int64, data []byte) error) error {
	for offset := int64(0); offset < file.Size(); offset += PartBytes {
		data := make([]byte, min(PartBytes, file.Size()-offset))
		if _, err := io.ReadFull(io.NewSectionReader(file, offset, PartBytes), data); err != nil {
			return err
		}
		if err := send(offset, data); err != nil {
			return err
		}
	}
	return nil
}

// Begins reports whether r starts as a backup does. One that is cut short does,
// even to nothing.
func Begins(r io.Reader) (bool, error) {
	start, err := io.ReadAll(io.LimitReader(r, int64(len(magic))))
	return bytes.HasPrefix([]byte(magic), start), err
}
