package certs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	secretMode = 0o600
	publicMode = 0o644
	dirMode    = 0o700
)

// isAuthorityName ignores case, as some file systems do.
func isAuthorityName(name string) bool { return strings.EqualFold(name+".key", CAKeyFile) }

// writePair returns an error that matches fs.ErrExist if either file is there,
// unless it may replace them.
func writePair(certPath string, certificate []byte, keyPath string, key []byte, replace bool) error {
	for _, path := range []string{certPath, keyPath} {
		if _, err := os.Lstat(path); err == nil && !replace {
			return fmt.Errorf("%s: %w", path, fs.ErrExist)
		}
	}
	if err := writeFile(keyPath, key, secretMode, replace); err != nil {
		return err
	}
	return writeFile(certPath, certificate, publicMode, replace)
}

// writeFile makes a file appear whole, and never with a wider mode than asked.
func writeFile(path string, content []byte, mode fs.FileMode, replace bool) error {
	if err := os.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if !replace {
		// Taking the name first keeps out another command that runs at the same time.
		placeholder, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_ = placeholder.Close() // nothing was written
	}
	return os.Rename(draft.Name(), path)
}

// copyBundle puts the authority's bundle at path, unless one that has the
// authority is there.
func (a *Authority) copyBundle(path string) error {
	authorities, _, err := readCertificates(path)
	if errors.Is(err, fs.ErrNotExist) {
		return writeFile(path, a.bundle, publicMode, false)
	}
	if err == nil && !slices.ContainsFunc(authorities, a.certificate.Equal) {
		err = fmt.Errorf("%s does not have this authority; append its %s to that file first, or choose another directory", path, CAFile)
	}
	return err
}
