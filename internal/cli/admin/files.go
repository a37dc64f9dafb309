package admin

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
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

// createNameless returns a file that is gone once it is closed.
func createNameless() (*os.File, error) {
	f, err := os.CreateTemp("", "schedctl-*.tmp")
	if err == nil {
		_ = os.Remove(f.Name()) // Windows cannot, and leaves it to the system
	}
	return f, err
}

// spool copies a file to a nameless one, and closes it.
func spool(from *os.File) (*os.File, error) {
	defer from.Close()
	to, err := createNameless()
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(to, from); err != nil {
		_ = to.Close()
		return nil, err
	}
	return to, nil
}

// checkDestination keeps a mistyped name from destroying some other file.
func checkDestination(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return nil // there is nothing to destroy, and the save reports any other trouble
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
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

// createBesideAny returns the first of paths whose directory takes a file, or else the last.
func createBesideAny(paths []string) (file *os.File, path string, err error) {
	for _, path = range paths {
		if file, err = createBeside(path); err == nil {
			break
		}
	}
	return file, path, err
}

// discard closes and removes a temporary file, unless it has been given its name.
func discard(f *os.File) {
	_ = f.Close()
	_ = os.Remove(f.Name())
}

// replaceWith gives a finished file the name path. It leaves the old file there or the
// new one, even if the power fails.
func replaceWith(f *os.File, path string) error {
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	return disk.Rename(disk.OS{}, f.Name(), path)
}

// nameNew is replaceWith for a name that must be free. It fails with fs.ErrExist, and
// leaves the file open, if it is not. It makes no hard link, which not every file
// system has.
func nameNew(f *os.File, path string) error {
	placeholder, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(placeholder.Close(), replaceWith(f, path)); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// nameNumbered gives a finished file the first free name of prefix and a number.
func nameNumbered(f *os.File, prefix string) (string, error) {
	for n := 1; ; n++ {
		if err := nameNew(f, prefix+fmt.Sprint(n)); !errors.Is(err, fs.ErrExist) {
			return prefix + fmt.Sprint(n), err
		}
	}
}

// copyAside copies a file to a numbered name beside it.
func copyAside(path, prefix string) (string, error) {
	from, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer from.Close()
	to, err := createBeside(path)
	if err != nil {
		return "", err
	}
	defer discard(to)
	if _, err := io.Copy(to, from); err != nil {
		return "", err
	}
	return nameNumbered(to, prefix)
}
