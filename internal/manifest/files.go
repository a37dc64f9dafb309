package manifest

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/manifest/fleet"
)

const stdinName = "<stdin>"

// extensions are those of the files that are read from a directory. Nomad's are
// among them so that a job is refused, and not passed over.
var extensions = slices.Concat([]string{".yaml", ".yml", ".json", nomadExtension, hclExtension}, fleet.Extensions)

// A file is the text of one input.
type file struct {
	document.Scope
	name   string
	text   []byte
	listed bool // it was found in a directory, not named
}

// files finds and reads inputs, and hands each to visit.
type files struct {
	report    *document.Report
	stdin     io.Reader
	visit     func(file)
	recursive bool
	pruning   bool
	seen      map[string]bool // so that a file named twice does not clash with itself
	repeats   int             // how often one was
	// skipped has the directories inside directories that were not read.
	skipped []string
}

// path reads a file, the manifests of a directory, or "-".
func (in *files) path(path string) {
	if path == "-" || !isDirectory(path) {
		in.file(path, false)
		return
	}
	found := false
	listing{report: in.report, recursive: in.recursive, pruning: in.pruning, skip: func(dir string) { in.skipped = append(in.skipped, dir) }, found: func(path string) {
		found = true
		in.file(path, true)
	}}.walk(path, nil)
	if !found {
		in.report.File(path).Warnf(0, "no file here ends in .yaml, .yml or .json, or is a unit such as web.service")
	}
}

// reportSkipped names the skipped directories that hold a manifest which no other path has brought.
func (in *files) reportSkipped() {
	for _, dir := range in.skipped {
		unread := false
		listing{report: new(document.Report), recursive: true, found: func(path string) { unread = unread || !in.seen[keyOf(path)] }}.walk(dir, nil)
		switch {
		case unread && in.pruning:
			in.report.File(dir).Errorf(0, "this directory has manifests that are not read, so their objects would be pruned; add -R, or move it away")
		case unread:
			in.report.File(dir).Notef(0, "skipped: a directory inside a directory is read only with -R, or if you name it")
		}
	}
}

// A listing finds the manifests of a directory, in name order.
type listing struct {
	report    *document.Report
	recursive bool
	pruning   bool
	found     func(path string)
	skip      func(dir string) // is told of each directory inside, unless those are read
}

// walk follows links, since a tree often shares a directory by one. above has the directories that lead to dir.
func (l listing) walk(dir string, above []fs.FileInfo) {
	info, statErr := os.Stat(dir)
	entries, err := os.ReadDir(dir)
	if err := cmp.Or(statErr, err); err != nil {
		l.report.File(dir).Errorf(0, "%v", document.WithoutPath(err))
		return
	}
	if slices.ContainsFunc(above, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
		l.report.File(dir).Notef(0, "skipped: it links to a directory that it is in")
		return
	}
	if l.pruning && len(entries) == 0 { // which git cannot store, unless it is a submodule that was not fetched
		l.report.File(dir).Errorf(0, "the directory is empty, so all that came from it would be pruned; if that is meant, delete it")
	}
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case isDirectory(path) && l.recursive:
			l.walk(path, append(above, info))
		case isDirectory(path):
			l.skip(path)
		case isBroken(path) && l.pruning:
			l.report.File(path).Errorf(0, "this link leads nowhere, so all that came from it would be pruned; mend it, or delete it")
		case !slices.Contains(extensions, strings.ToLower(filepath.Ext(path))):
		case isSpecial(path):
			l.report.File(path).Notef(0, "skipped: it is not a regular file")
		default:
			l.found(path)
		}
	}
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isBroken(listed string) bool {
	_, err := os.Stat(listed)
	return err != nil
}

// isSpecial finds pipes, which may block for ever, and masked units, which are
// links to /dev/null.
func isSpecial(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

func nameOf(path string) string {
	if path == "-" {
		return stdinName
	}
	return path
}

func keyOf(path string) string {
	if absolute, err := filepath.Abs(path); err == nil && path != "-" {
		return absolute
	}
	return path
}

// file reads a file or "-".
func (in *files) file(path string, listed bool) {
	name, key := nameOf(path), keyOf(path)
	if in.seen[key] {
		in.repeats++
		return
	}
	in.seen[key] = true

	s := in.report.File(name)
	if data, err := in.read(path); err != nil {
		s.Errorf(0, "%v", err)
	} else if text, ok := document.Text(s, data); ok {
		in.visit(file{s, name, text, listed})
	}
}

func (in *files) read(path string) ([]byte, error) {
	if path == "-" {
		if in.stdin == nil {
			return nil, errors.New("there is no standard input")
		}
		return document.ReadAll(in.stdin)
	}
	data, err := document.ReadFile(path)
	// As with fleetctl, web@1.service needs no file if web@.service is there.
	if template, ok := fleet.TemplateOf(filepath.Base(path)); ok && errors.Is(err, fs.ErrNotExist) {
		return document.ReadFile(filepath.Join(filepath.Dir(path), template))
	}
	return data, err
}
