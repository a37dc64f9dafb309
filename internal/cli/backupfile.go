package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/schedd-project/schedd/internal/backup"
)

func readBackup(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	file, err := io.ReadAll(io.LimitReader(f, backup.MaxBytes+1))
	if len(file) > backup.MaxBytes {
		return nil, backup.ErrTooLarge
	}
	return file, err
}

// checkDestination keeps a slip from destroying some other file, and finds out
// early what writeAtomically would find out late.
func checkDestination(path string) error {
	if info, err := os.Stat(path); err == nil {
		if !info.Mode().IsRegular() {
			return errors.New("it is not a regular file")
		}
		if err := checkReplaceable(path); err != nil {
			return err
		}
	}
	trial, err := createBeside(path)
	if err != nil {
		return err
	}
	return errors.Join(trial.Close(), os.Remove(trial.Name()))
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

// writeAtomically leaves the old file or the new one, even if the power fails.
func writeAtomically(path string, data []byte) error {
	f, err := createBeside(path)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) // gone already, if all went well
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil || runtime.GOOS == "windows" {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
