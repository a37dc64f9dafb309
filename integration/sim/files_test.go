//go:build linux

package sim

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// copyDir keeps the holes of files, since those of bbolt are mostly one.
func copyDir(to, from string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		target := to + strings.TrimPrefix(path, from)
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(target, 0o700)
		}
		return copySparse(target, path)
	})
}

func copySparse(toPath, fromPath string) error {
	from, err := os.Open(fromPath)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.Create(toPath)
	if err != nil {
		return err
	}
	defer to.Close()
	for end := int64(0); err == nil; {
		var start int64
		if start, err = from.Seek(end, unix.SEEK_DATA); err == nil {
			end, err = from.Seek(start, unix.SEEK_HOLE)
		}
		if err == nil {
			_, err = io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start))
		}
	}
	if !errors.Is(err, unix.ENXIO) {
		return err
	}
	size, err := from.Seek(0, io.SeekEnd)
	return errors.Join(err, to.Truncate(size))
}

// damageLastRecord flips a bit in the last record of the journal's lap, and reports
// whether there was one. It goes by the format in docs/internals/storage.md.
func (d *drive) damageLastRecord(dir string) (bool, error) {
	const blockBytes, lapAt, lengthAt, payloadAt = 4096, 4, 12, 16
	path := filepath.Join(dir, journalFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var start, size int
	for at := 0; at+blockBytes <= len(content) && bytes.Equal(content[at+lapAt:at+lengthAt], content[lapAt:lengthAt]); {
		start, size = at, payloadAt+int(binary.BigEndian.Uint32(content[at+lengthAt:]))
		at += (size + blockBytes - 1) / blockBytes * blockBytes
	}
	if start == 0 || start+size > len(content) {
		return false, nil
	}
	at := start + d.rng.IntN(size)
	flipped := content[at] ^ 1<<d.rng.IntN(8)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.journal[at] = flipped
	return true, overwrite(path, []byte{flipped}, at)
}

// damageStateFile flips bits in the part of the state file that is in use, if there is one.
func (d *drive) damageStateFile(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, stateFile), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	used, err := file.Seek(0, unix.SEEK_HOLE)
	for range 20 {
		at, b := d.rng.Int64N(max(used, 1)), []byte{0}
		_, readErr := file.ReadAt(b, at)
		b[0] ^= 1 << d.rng.IntN(8)
		_, writeErr := file.WriteAt(b, at)
		err = errors.Join(err, readErr, writeErr)
	}
	return err
}
