package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/schedd-project/schedd/internal/boltfile"
)

// A journal is a file of fixed size that is overwritten from the start, lap after
// lap. Its blocks exist beforehand, so a sync has no metadata to write.
//
// A record starts on a block of its own, so a power loss can tear no earlier one:
//
//	CRC-32C of the rest (4 bytes) | lap (8) | length (4) | payload
//
// A lap is a random number. A counter would let a user's text, left over from an
// earlier lap, pose as a record. Its first record is empty, and tells this journal
// from one that is wiped, outdated or another member's.
type journal struct {
	file *os.File
	sync func(*os.File) error
	// end is where the next record goes.
	end int
}

const (
	blockBytes   = 4 << 10
	journalBytes = 2 << 20

	lapAt, lengthAt, payloadAt = 4, 12, 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func recordBytes(payload int) int {
	return (payloadAt + payload + blockBytes - 1) / blockBytes * blockBytes
}

// openJournal returns the payloads of a lap, all of them durable. With noLap
// nothing in the file matters, and it is made anew if need be.
func openJournal(path string, lap uint64) (_ *journal, payloads [][]byte, err error) {
	flags := os.O_RDWR
	if lap == noLap {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%w: %s is missing, and has the newest entries", boltfile.ErrDamaged, filepath.Base(path))
	} else if err != nil {
		return nil, nil, err
	}
	content, err := io.ReadAll(io.LimitReader(file, journalBytes))
	switch {
	case err != nil:
	case lap != noLap:
		if payloads, err = readLap(content, lap); err != nil {
			err = fmt.Errorf("%w: %s %w", boltfile.ErrDamaged, filepath.Base(path), err)
		}
	case len(content) < journalBytes:
		_, err = file.WriteAt(make([]byte, journalBytes), 0)
	}
	// A process that was killed may have left its last record in the page cache alone.
	if err == nil {
		err = errors.Join(file.Sync(), boltfile.SyncDir(filepath.Dir(path)))
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return &journal{file: file, sync: syncData}, payloads, nil
}

// readLap takes a bad record for one that was torn, unless a good one follows:
// each is synced before the next is written.
func readLap(content []byte, lap uint64) (payloads [][]byte, err error) {
	if len(content) < journalBytes {
		return nil, fmt.Errorf("is %d bytes long instead of %d", len(content), journalBytes)
	}
	end := 0
	for at := 0; at < journalBytes; {
		payload, ok := readRecord(content[at:], lap)
		switch {
		case !ok:
			at += blockBytes
		case at != end:
			return nil, fmt.Errorf("has a wrong checksum at byte %d", end)
		default:
			payloads = append(payloads, payload)
			at += recordBytes(len(payload))
			end = at
		}
	}
	if len(payloads) == 0 {
		return nil, errors.New("is wiped, or from another time or member")
	}
	return payloads[1:], nil
}

func readRecord(rest []byte, lap uint64) (payload []byte, ok bool) {
	end := payloadAt + uint64(binary.BigEndian.Uint32(rest[lengthAt:]))
	if binary.BigEndian.Uint64(rest[lapAt:]) != lap || end > uint64(len(rest)) {
		return nil, false
	}
	return rest[payloadAt:end], binary.BigEndian.Uint32(rest) == crc32.Checksum(rest[lapAt:end], castagnoli)
}

func (j *journal) hasRoom(payload []byte) bool {
	return j.end+recordBytes(len(payload)) <= journalBytes
}

func (j *journal) begin(lap uint64) error {
	j.end = 0
	return j.append(lap, nil)
}

// append returns once the record is durable. After an error the lap must end.
func (j *journal) append(lap uint64, payload []byte) error {
	// Whole blocks spare the kernel reading one that has left its cache.
	record := make([]byte, recordBytes(len(payload)))
	binary.BigEndian.PutUint64(record[lapAt:], lap)
	binary.BigEndian.PutUint32(record[lengthAt:], uint32(len(payload)))
	end := payloadAt + copy(record[payloadAt:], payload)
	binary.BigEndian.PutUint32(record, crc32.Checksum(record[lapAt:end], castagnoli))
	if _, err := j.file.WriteAt(record, int64(j.end)); err != nil {
		return err
	}
	j.end += len(record)
	return j.sync(j.file)
}
