package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// shipped are the tracked files that are of use without the Go sources, as git pathspecs.
var shipped = []string{
	"README.md", "CHANGELOG.md", "LICENSE", "docs", "deploy", "proto/schedd/v1/*.proto",
	"examples/*.yaml", "examples/ci-farm", "examples/python", ":!examples/web",
}

var licenseFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)([.-].*)?$`)

// contents maps each path in an archive to the file that it is read from.
type contents map[string]string

func (c contents) addManual(t target) error {
	tracked, err := output(t.root, nil, "git", append([]string{"ls-files", "-z", "--"}, shipped...)...)
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(tracked, "\x00"), "\x00") {
		c[name] = filepath.Join(t.root, name)
	}
	return nil
}

// addLicenses adds the terms of the modules that are linked in, most of which ask
// to go along with a binary.
func (c contents) addLicenses(t target) error {
	const format = `{{if .Standard}}go {{.Root}}{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Dir}}{{end}}`
	listed, err := output(t.root, t.env, "go", "list", "-deps", "-f", format, "./cmd/...")
	if err != nil {
		return err
	}
	for _, line := range slices.Compact(slices.Sorted(strings.SplitSeq(listed, "\n"))) {
		module, dir, _ := strings.Cut(line, " ")
		if dir == "" {
			continue
		}
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if !entry.IsDir() && licenseFile.MatchString(entry.Name()) {
				c[path.Join("licenses", module, entry.Name())] = filepath.Join(dir, entry.Name())
			}
		}
	}
	return nil
}

// pack returns a tar.gz with everything under one directory. It records nothing of
// the machine that made it: no owner, umask or time but the one given.
func (c contents) pack(dir string, modified time.Time) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(c)) {
		info, err := os.Stat(c[name])
		if err != nil {
			return nil, err
		}
		content, err := os.ReadFile(c[name])
		if err != nil {
			return nil, err
		}
		header := &tar.Header{Name: path.Join(dir, name), Mode: 0o644, Size: int64(len(content)), ModTime: modified}
		if info.Mode()&0o100 != 0 {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressor.Close())
	return packed.Bytes(), err
}
