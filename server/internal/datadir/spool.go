package datadir

import (
	"errors"
	"os"
	"syscall"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const spoolPrefix = "backup.tmp-"

// A Spool is a backup on its way to or from a member, in a temporary file.
type Spool struct {
	dir  *Dir
	file *os.File
	size int64
}

// NewSpool returns an empty one, which the caller must remove.
func (d *Dir) NewSpool() (_ *Spool, err error) {
	s := &Spool{dir: d}
	if s.file, err = os.CreateTemp(d.options.Path, spoolPrefix); err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

// ReadAt reads what has been written.
func (s *Spool) ReadAt(data []byte, offset int64) (int, error) { return s.file.ReadAt(data, offset) }

// Write stops before the disk is full. A small backup needs little to spare, so that
// one can still be saved when space runs out.
func (s *Spool) Write(data []byte) (int, error) {
	if free, _, err := s.dir.Space(); err == nil && free < min(s.size, s.dir.options.SpareBytes) {
		return 0, s.explain(syscall.ENOSPC)
	}
	n, err := s.file.Write(data)
	s.size += int64(n)
	return n, s.explain(err)
}

func (s *Spool) explain(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE, "member %s has too little disk space to hold the backup; free some", s.dir.options.Name)
	}
	return err
}

// Size returns how much has been written.
func (s *Spool) Size() int64 { return s.size }

// Remove deletes the file. If that fails, the next start does.
func (s *Spool) Remove() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}
