package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/store/boltfile"
)

// A journal is a file of fixed size that is overwritten from the start, lap after
// lap. Its blocks exist beforehand, so a sync has no metadata to write.
//
// A record starts on a block of its own, so a power loss can tear no earlier one:
//
//	CRC-32C of the rest (4 bytes) | lap (8) | length (4) | payload
//
// A lap is a random number. A counter would let a user's text pose as a record. Its
// first record tells this journal from one that is wiped, outdated or another
// member's. A lap begins by filling the rest of the file with blank sectors, by
// which a torn record is later told from a damaged one.
type journal struct {
	file *os.File
	disk disk.Disk
	// end is where the next record goes.
	end int
}

const (
	// A disk writes a sector whole or not at all.
	sectorBytes  = 512
	blockBytes   = 4 << 10
	journalBytes = 2 << 20

	lapAt, lengthAt, payloadAt = 4, 12, 16

	// filledLap is the first record of a lap. It is empty in one that was begun
	// without blank sectors, by a version of feature level 1.
	filledLap = "filled"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func recordBytes(payload int) int {
	return (payloadAt + payload + blockBytes - 1) / blockBytes * blockBytes
}

// blankSector is the lap with its bits inverted, over and over. Zeros would not do,
// as that is also what a disk leaves of a sector that it has lost.
func blankSector(lap uint64) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint64(nil, ^lap), sectorBytes/8)
}

// lapContents is what a journal holds of one lap.
type lapContents struct {
	payloads [][]byte
	// last and end are where the last good record starts and ends.
	last, end int
	// damagedTail says that a record after those may have been synced, and is lost.
	damagedTail bool
}

// openJournal returns the contents of a lap, all of them durable. With noLap
// nothing in the file matters, and it is made anew if need be.
func openJournal(d disk.Disk, path string, lap uint64) (_ *journal, found lapContents, err error) {
	flags := os.O_RDWR
	if lap == noLap {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, found, fmt.Errorf("%w: %s is missing, and has the newest entries", boltfile.ErrDamaged, filepath.Base(path))
	} else if err != nil {
		return nil, found, err
	}
	j := &journal{file: file, disk: d}
	if lap == noLap {
		err = disk.SyncDir(filepath.Dir(path))
	} else {
		found, err = j.recover(lap)
	}
	if err != nil {
		return nil, found, errors.Join(err, file.Close())
	}
	return j, found, nil
}

func (j *journal) recover(lap uint64) (lapContents, error) {
	content, err := io.ReadAll(io.LimitReader(j.file, journalBytes))
	if err != nil {
		return lapContents{}, err
	}
	found, err := readLap(content, lap)
	if err != nil {
		return found, fmt.Errorf("%w: %s %w", boltfile.ErrDamaged, filepath.Base(j.file.Name()), err)
	}
	if failpoint.Removed("last-record-rewritten") {
		return found, nil
	}
	// The last record may be in the page cache alone, and if its sync failed, only
	// writing it again makes another sync store it.
	j.end = found.last
	return found, j.write(content[found.last:found.end])
}

// readLap fails if a good record follows a bad one, since each is synced before the
// next is written.
func readLap(content []byte, lap uint64) (found lapContents, err error) {
	if len(content) < journalBytes {
		return found, fmt.Errorf("is %d bytes long instead of %d", len(content), journalBytes)
	}
	for at := 0; at < journalBytes; {
		payload, ok := readRecord(content[at:], lap)
		switch {
		case !ok:
			at += blockBytes
		case at != found.end:
			return found, fmt.Errorf("has a wrong checksum at byte %d", found.end)
		default:
			found.payloads = append(found.payloads, payload)
			found.last, found.end = at, at+recordBytes(len(payload))
			at = found.end
		}
	}
	if len(found.payloads) == 0 {
		return found, errors.New("is wiped, or from another time or member")
	}
	if tail := content[found.end:]; len(tail) > 0 && string(found.payloads[0]) == filledLap {
		found.damagedTail = !unfinished(tail, lap)
	} else if len(tail) > 0 {
		found.damagedTail = binary.BigEndian.Uint64(tail[lapAt:]) == lap
	}
	found.payloads = found.payloads[1:]
	return found, nil
}

// unfinished reports whether the record that would start the tail still has a blank
// sector. It was then never synced, and so never acknowledged.
func unfinished(tail []byte, lap uint64) bool {
	blank, written := blankSector(lap), 0
	for written < len(tail) && !bytes.Equal(tail[written:written+sectorBytes], blank) {
		written += sectorBytes
	}
	switch claimed := payloadAt + uint64(binary.BigEndian.Uint32(tail[lengthAt:])); {
	case written < blockBytes:
		return true
	case binary.BigEndian.Uint64(tail[lapAt:]) != lap || claimed <= uint64(written) || claimed > uint64(len(tail)):
		return false
	}
	// It seems to go on into blank sectors, unless its length is what is damaged.
	header := bytes.Clone(tail[:payloadAt])
	for end := max(payloadAt, written-blockBytes); end <= written; end++ {
		binary.BigEndian.PutUint32(header[lengthAt:], uint32(end-payloadAt))
		if checksum(header, tail[payloadAt:end]) == binary.BigEndian.Uint32(header) {
			return false
		}
	}
	return true
}

func checksum(header, payload []byte) uint32 {
	return crc32.Update(crc32.Checksum(header[lapAt:payloadAt], castagnoli), castagnoli, payload)
}

func readRecord(rest []byte, lap uint64) (payload []byte, ok bool) {
	end := payloadAt + uint64(binary.BigEndian.Uint32(rest[lengthAt:]))
	if binary.BigEndian.Uint64(rest[lapAt:]) != lap || end > uint64(len(rest)) {
		return nil, false
	}
	return rest[payloadAt:end], binary.BigEndian.Uint32(rest) == checksum(rest, rest[payloadAt:end])
}

// encodeRecord returns whole blocks, which spare the kernel reading one that has
// left its cache.
func encodeRecord(lap uint64, payload []byte) []byte {
	record := make([]byte, recordBytes(len(payload)))
	binary.BigEndian.PutUint64(record[lapAt:], lap)
	binary.BigEndian.PutUint32(record[lengthAt:], uint32(len(payload)))
	binary.BigEndian.PutUint32(record, checksum(record, payload))
	copy(record[payloadAt:], payload)
	return record
}

func (j *journal) hasRoom(payload []byte) bool {
	return j.end+recordBytes(len(payload)) <= journalBytes
}

func (j *journal) begin(lap uint64) error {
	const fillBytes = 64 << 10
	blanks := bytes.Repeat(blankSector(lap), fillBytes/sectorBytes)
	for at := int64(0); at < journalBytes; at += fillBytes {
		if err := j.disk.WriteAt(j.file, blanks, at); err != nil {
			return err
		}
	}
	j.end = 0
	return j.append(lap, []byte(filledLap))
}

// append returns once the record is durable. After an error the lap must end.
func (j *journal) append(lap uint64, payload []byte) error {
	return j.write(encodeRecord(lap, payload))
}

func (j *journal) write(record []byte) error {
	if err := j.disk.WriteAt(j.file, record, int64(j.end)); err != nil {
		return err
	}
	j.end += len(record)
	return j.disk.Sync(j.file)
}
