package server

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const spoolPrefix = "backup.tmp-"

// A spool is a backup on its way to or from a member, in a file of the data directory.
// It is a backup.File.
type spool struct {
	io.ReaderAt
	file   *os.File
	size   int64
	member string
	// spareBytes is the most that it leaves free for the log.
	spareBytes int64
}

func newSpool(cfg Config) (*spool, error) {
	s := &spool{member: cfg.Name, spareBytes: cfg.spareBytes}
	file, err := os.CreateTemp(cfg.DataDir, spoolPrefix)
	if err != nil {
		return nil, s.explain(err)
	}
	s.ReaderAt, s.file = file, file
	return s, nil
}

// Write stops before the disk is full. A small backup needs little to spare, so that
// one can still be saved when space runs out.
func (s *spool) Write(data []byte) (int, error) {
	if free, _, err := diskSpace(filepath.Dir(s.file.Name())); err == nil && free < min(s.size, s.spareBytes) {
		return 0, s.explain(syscall.ENOSPC)
	}
	n, err := s.file.Write(data)
	s.size += int64(n)
	return n, s.explain(err)
}

func (s *spool) explain(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE, "member %s has too little disk space to hold the backup; free some", s.member)
	}
	return err
}

func (s *spool) Size() int64 { return s.size }

func (s *spool) remove() {
	// What stays is removed at the next start.
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

// removeSpools removes those that a crash has left in a data directory.
func removeSpools(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), spoolPrefix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
