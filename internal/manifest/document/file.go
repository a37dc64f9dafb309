package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

const (
	// maxFileBytes admits a dump of a large cluster. Reading it takes many times as much.
	maxFileBytes = 256 << 20

	firstChunk = 4 << 10
	maxChunk   = 4 << 20
)

var (
	errTooLarge = fmt.Errorf("the input is larger than %d MiB; split it into several files", maxFileBytes>>20)
	errNotText  = errors.New(notText)
)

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

// ReadAll reads to the end, but refuses input that is too large or is plainly not
// text as soon as that shows, since a pipe or a device may have no end.
func ReadAll(r io.Reader) ([]byte, error) {
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > maxFileBytes {
			return nil, errTooLarge
		}
	}
	var chunks [][]byte
	for total, size := 0, firstChunk; ; size = min(2*size, maxChunk) {
		chunk := make([]byte, size)
		n, err := io.ReadFull(r, chunk)
		chunks, total = append(chunks, chunk[:n]), total+n
		switch {
		case total > maxFileBytes:
			return nil, errTooLarge
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return bytes.Join(chunks, nil), nil
		case err != nil:
			return nil, WithoutPath(err)
		case bytes.Contains(chunk, []byte{0, 0, 0}): // UTF-16 has two in a row at most
			return nil, errNotText
		}
	}
}

// WithoutPath drops the part of a file error that a report's line starts with.
func WithoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
