package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// A full disk that passed for a failed sync would stop a member that need only wait.
func TestCommitTellsAFailedSyncFromOtherErrors(t *testing.T) {
	for cause, isSync := range map[error]bool{
		nil:            false,
		syscall.EIO:    true,
		syscall.ENOSPC: true,
		&fs.PathError{Op: "sync", Err: syscall.EIO}:                               true,
		&fs.PathError{Op: "write", Err: syscall.ENOSPC}:                           false,
		fmt.Errorf("grow: %w", &fs.PathError{Op: "truncate", Err: syscall.EFBIG}): false,
		errors.New("key too large"):                                               false,
	} {
		err := OS{}.Commit("file", func() error { return cause })
		if errors.Is(err, ErrSync) != isSync || !errors.Is(err, cause) {
			t.Errorf("%v became %v", cause, err)
		}
	}
}

func TestAnyFailureOfSyncIsErrSync(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(OS{}.Sync(file), file.Close()); err != nil {
		t.Fatal(err)
	}
	if err := (OS{}).Sync(file); !errors.Is(err, ErrSync) {
		t.Errorf("a closed file gives %v", err)
	}
}
