package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/disk"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// openBackup returns a file whose checksum is right. It is read more than once, so
// what comes from a pipe is first copied to a temporary file.
func openBackup(path string) (_ backup.File, _ *storagev1.BackupHeader, done func(), err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && info.IsDir() {
		err = errors.New("it is a directory; give the file that 'snapshot save' wrote")
	} else if err == nil && !info.Mode().IsRegular() {
		if f, err = spool(f); err != nil {
			return nil, nil, nil, err
		}
		info, err = f.Stat()
	}
	var file backup.File
	var header *storagev1.BackupHeader
	if err == nil {
		file = io.NewSectionReader(f, 0, info.Size())
		header, _, err = backup.Open(file)
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, nil, err
	}
	return file, header, func() { _ = f.Close() }, nil
}

// spool copies from, and closes it, to a file that is gone once it is closed.
func spool(from *os.File) (*os.File, error) {
	defer from.Close()
	to, err := os.CreateTemp("", "schedctl-*.tmp")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(to.Name()) // Windows cannot, and leaves it to the system
	if _, err := io.Copy(to, from); err != nil {
		_ = to.Close()
		return nil, err
	}
	return to, nil
}

// checkDestination keeps a slip from destroying some other file.
func checkDestination(path string) error {
	if info, err := os.Stat(path); err == nil {
		if !info.Mode().IsRegular() {
			return errors.New("it is not a regular file")
		}
		if err := checkReplaceable(path); err != nil {
			return err
		}
	}
	return nil
}

func checkReplaceable(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	ok, err := backup.Begins(f)
	if err == nil && !ok {
		return errors.New("it exists and is not a backup; choose another name, or delete it first")
	}
	return err
}

func createBeside(path string) (*os.File, error) {
	return os.CreateTemp(filepath.Dir(path), ".schedctl-*.tmp")
}

// replaceWith gives a finished file the name path. It leaves the old file there or the
// new one, even if the power fails.
func replaceWith(f *os.File, path string) error {
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	return disk.Rename(disk.OS{}, f.Name(), path)
}
