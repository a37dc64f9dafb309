package manifest

import (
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
	report *document.Report
	stdin  io.Reader
	visit  func(file)
	seen   map[string]bool // so that a file named twice does not clash with itself
}

// path reads a file, the manifests of a directory, or "-".
func (in *files) path(path string) {
	if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
		in.directory(path)
	} else {
		in.file(path, false)
	}
}

func (in *files) directory(dir string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		in.report.File(dir).Errorf(0, "%v", document.WithoutPath(err))
		return
	}
	found := false
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			in.report.File(path).Notef(0, "skipped: a directory inside a directory is read only if you name it")
		case !slices.Contains(extensions, strings.ToLower(filepath.Ext(path))):
		case isSpecial(path):
			in.report.File(path).Notef(0, "skipped: it is not a regular file")
		default:
			found = true
			in.file(path, true)
		}
	}
	if !found {
		in.report.File(dir).Warnf(0, "no file here ends in .yaml, .yml or .json, or is a unit such as web.service")
	}
}

// isSpecial finds pipes, which may block for ever, and masked units, which are
// links to /dev/null.
func isSpecial(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

// file reads a file or "-".
func (in *files) file(path string, listed bool) {
	name, key := path, path
	if path == "-" {
		name = stdinName
	} else if absolute, err := filepath.Abs(path); err == nil {
		key = absolute
	}
	if in.seen[key] {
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
