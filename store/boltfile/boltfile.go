// Package boltfile makes up for what bbolt leaves to its user: bbolt checksums
// only its meta pages, panics on other damage, waits forever for a lock, and
// can be left corrupt by a power loss while a file is created.
package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"runtime"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"google.golang.org/protobuf/proto"
)

// LockTimeout is how long to wait for a process that is on its way out.
const LockTimeout = time.Second

var (
	// ErrDamaged means that stored bytes are not the ones that were written.
	ErrDamaged = errors.New("damaged")
	// ErrLocked means that another process has the file open.
	ErrLocked = errors.New("locked by another schedd; stop it or use another data directory")
)

// Options returns the settings that every file shares.
func Options() *bbolt.Options {
	// A stored list of free pages would be rewritten by every commit, and would be
	// one more thing that can be damaged. Opening scans for them instead.
	o := &bbolt.Options{Timeout: LockTimeout, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
	// Growing the map waits for every reader, so reserve address space ahead.
	// Windows would allocate it on disk.
	if runtime.GOOS != "windows" && bits.UintSize == 64 {
		o.InitialMmapSize = 1 << 30
	}
	return o
}

// Guard runs code that touches a bbolt file. A panic or memory fault, and
// bbolt's own complaints about the file, come back as ErrDamaged or ErrLocked.
func Guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, p)
		}
	}()
	switch err = f(); {
	case errors.Is(err, bolterrors.ErrTimeout):
		return ErrLocked
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum), errors.Is(err, bolterrors.ErrVersionMismatch):
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

const checksumBytes = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Seal encodes a message behind its big-endian CRC-32C.
func Seal(m proto.Message) ([]byte, error) {
	buffer := make([]byte, checksumBytes, checksumBytes+proto.Size(m))
	sealed, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(buffer, m)
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(sealed, crc32.Checksum(sealed[checksumBytes:], castagnoli))
	return sealed, nil
}

// Checksum returns the checksum that a sealed value claims, or 0 if it has none.
func Checksum(sealed []byte) uint32 {
	if len(sealed) < checksumBytes {
		return 0
	}
	return binary.BigEndian.Uint32(sealed)
}

// Verify fails with ErrDamaged unless a sealed value is intact.
func Verify(sealed []byte) error {
	if len(sealed) <= checksumBytes || Checksum(sealed) != crc32.Checksum(sealed[checksumBytes:], castagnoli) {
		return fmt.Errorf("%w: wrong checksum", ErrDamaged)
	}
	return nil
}

// Contents verifies a sealed value, and returns the part of it that is the encoded message.
func Contents(sealed []byte) ([]byte, error) {
	if err := Verify(sealed); err != nil {
		return nil, err
	}
	return sealed[checksumBytes:], nil
}

// Unseal verifies a sealed value and merges it into m, which keeps no reference to it.
func Unseal(sealed []byte, m proto.Message) error {
	wire, err := Contents(sealed)
	if err != nil {
		return err
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(wire, m)
}
