// Package disk is the way by which a member's changes to its files become durable.
// Tests put a disk in its place that is slow, fails, or loses power.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/schedd-project/schedd/internal/failpoint"
)

// ErrSync marks a sync that failed. The kernel then takes the pages for written, so
// they can still be read, no later sync stores them, and a power cut loses them.
// Any other failure leaves a file that is safe to write again.
var ErrSync = errors.New("a sync failed")

// A Disk makes changes to files.
type Disk interface {
	// WriteAt overwrites part of a file. The change is durable only after Sync.
	WriteAt(file *os.File, data []byte, offset int64) error
	// Sync makes what was written to a file durable.
	Sync(file *os.File) error
	// Commit runs a function that commits one transaction to the bbolt file at path.
	Commit(path string, commit func() error) error
	// Publish runs a function that durably gives a finished file or directory the
	// name path.
	Publish(path string, publish func() error) error
}

// OS is the real Disk.
type OS struct{}

// WriteAt is the file's own.
func (OS) WriteAt(file *os.File, data []byte, offset int64) error {
	_, err := file.WriteAt(data, offset)
	return err
}

// Sync fails only with ErrSync.
func (OS) Sync(file *os.File) error {
	if err := syncData(file); err != nil {
		return SyncError(file.Name(), err)
	}
	return nil
}

// Commit tells a failed sync from other errors. bbolt passes on the bare errno of
// Linux's fdatasync, and elsewhere the error of File.Sync.
func (OS) Commit(path string, commit func() error) error {
	err := commit()
	inFile, named := errors.AsType[*fs.PathError](err)
	if _, fromKernel := errors.AsType[syscall.Errno](err); fromKernel && (!named || inFile.Op == "sync") {
		return SyncError(path, err)
	}
	return err
}

// Publish runs publish.
func (OS) Publish(_ string, publish func() error) error { return publish() }

// SyncError returns an ErrSync for a file.
func SyncError(path string, cause error) error {
	return fmt.Errorf("%w on %s: %w", ErrSync, filepath.Base(path), cause)
}

// Rename durably gives a finished file its real name.
func Rename(d Disk, temporary, path string) error {
	return d.Publish(path, func() error {
		failpoint.Crash("new file written")
		if err := os.Rename(temporary, path); err != nil {
			return err
		}
		failpoint.Crash("new file renamed")
		return SyncDir(filepath.Dir(path))
	})
}

// SyncDir makes the names in a directory durable.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
