package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

var errTooLarge = fmt.Errorf("the input is larger than %d MiB; split it into several files", maxFileBytes>>20)

// ReadFile returns the content of a file, as ReadAll does. Its error leaves out
// the path, which a report's line starts with.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, WithoutPath(err)
	}
	defer file.Close()
	return ReadAll(file)
}

// ReadAll reads to the end, or to the limit, since a pipe or a device may have no end.
func ReadAll(r io.Reader) ([]byte, error) {
	var data bytes.Buffer
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > maxFileBytes {
			return nil, errTooLarge
		} else if err == nil {
			data.Grow(int(info.Size()) + bytes.MinRead)
		}
	}
	_, err := data.ReadFrom(io.LimitReader(r, maxFileBytes+1))
	if data.Len() > maxFileBytes {
		return nil, errTooLarge
	}
	return data.Bytes(), WithoutPath(err)
}

// WithoutPath drops the part of a file error that a report's line starts with.
func WithoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
