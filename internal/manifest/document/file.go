package document

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// maxFileBytes admits a dump of a large cluster. Reading it takes many times as much.
const maxFileBytes = 256 << 20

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
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > maxFileBytes {
			return nil, errTooLarge
		}
	}
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, errTooLarge
	}
	return data, WithoutPath(err)
}

// WithoutPath drops the part of a file error that a report's line starts with.
func WithoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
