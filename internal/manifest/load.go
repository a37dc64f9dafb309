// Package manifest turns files into API messages.
//
// Each document's format is recognised by its content, and all the inputs of a
// call form one world: a Service in one file gives peers to a pod in another.
// Nothing is dropped in silence. What cannot be read is an error, and what is
// skipped or not translated is a warning; both name the file and the line.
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
	"github.com/schedd-project/schedd/internal/manifest/kubernetes"
	"github.com/schedd-project/schedd/internal/manifest/native"
)

const (
	stdinName = "<stdin>"
	// progressObjects is how many objects are read between calls of Progress.
	progressObjects = 1000
)

// extensions are those of the files that are read from a directory.
var extensions = []string{".yaml", ".yml", ".json"}

// Options adjust Load.
type Options struct {
	// Namespace is given to the pods and groups that name none. It may be empty.
	Namespace string
	// Stdin is what the path "-" reads.
	Stdin io.Reader
	// InferGroups gives Kubernetes pods a group even if their owner is not in the
	// input, as in the output of `kubectl get nodes,pods`.
	InferGroups bool
	// KeepStatus reads native manifests as a record of a cluster: a pod is adopted
	// on its status.node, and a node keeps its status.lost.
	KeepStatus bool
	// Progress, if set, is told now and then which file is being decoded, and how
	// many objects have been read in all.
	Progress func(file string, objects int)
}

// A NoObjectsError says that the input was read, and held nothing to act on.
type NoObjectsError struct {
	// Warnings say what was skipped, as a Bundle's do.
	Warnings []string
}

func (*NoObjectsError) Error() string {
	return "no objects: the input has no node, pod, group, profile or namespace"
}

// Load reads files, the manifests directly inside directories, and "-". Its error
// lists every problem, a line each. Input with no objects is a *NoObjectsError.
func Load(paths []string, o Options) (*Bundle, error) {
	l := &loader{options: o, read: map[string]bool{}}
	l.decode = l.document
	l.kubernetes = kubernetes.NewImporter(kubernetes.Options{Namespace: orDefault(o.Namespace), InferGroups: o.InferGroups})
	for _, path := range paths {
		l.path(path)
	}
	l.objects = l.kubernetes.Finish(l.objects)

	b := &Bundle{origins: map[string][]document.Origin{}, Workloads: l.kubernetes.Groups()}
	first := map[identity]document.Origin{}
	for _, object := range l.objects {
		id := b.add(object, o.Namespace)
		if other, ok := first[id]; !ok {
			first[id] = object.Origin
		} else if id.name != "" {
			object.Errorf(object.Line(""), "already defined at %s; rename or remove one", other.Position(other.Line("")))
		}
	}
	if problems := l.report.Errors(); len(problems) > 0 {
		return nil, errors.New(strings.Join(problems, "\n"))
	}
	b.Warnings = l.report.Warnings()
	if len(l.objects) == 0 {
		return nil, &NoObjectsError{b.Warnings}
	}
	return b, nil
}

type loader struct {
	options Options
	report  document.Report
	read    map[string]bool // so that a file named twice does not clash with itself
	decode  func(document.Scope, *document.Node)
	objects []document.Object
	current string // the name of the file
	told    int    // how many objects Progress has heard of

	kubernetes *kubernetes.Importer
}

func (l *loader) path(path string) {
	if path == "-" {
		l.file(stdinName, path, l.readStdin)
	} else if info, err := os.Stat(path); err == nil && info.IsDir() {
		l.directory(path)
	} else {
		l.diskFile(path)
	}
}

func (l *loader) readStdin() ([]byte, error) {
	if l.options.Stdin == nil {
		return nil, errors.New("there is no standard input")
	}
	return io.ReadAll(l.options.Stdin)
}

func (l *loader) directory(dir string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		l.report.File(dir).Errorf(0, "%v", withoutPath(err))
		return
	}
	found := false
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			l.report.File(path).Warnf(0, "skipped: a directory inside a directory is read only if you name it")
		case slices.Contains(extensions, strings.ToLower(filepath.Ext(path))):
			found = true
			l.diskFile(path)
		}
	}
	if !found {
		l.report.File(dir).Warnf(0, "no file here ends in %s", strings.Join(extensions, ", "))
	}
}

func (l *loader) diskFile(path string) {
	key, err := filepath.Abs(path)
	if err != nil {
		key = path
	}
	l.file(path, key, func() ([]byte, error) { return os.ReadFile(path) })
}

func (l *loader) file(name, key string, read func() ([]byte, error)) {
	if l.read[key] {
		return
	}
	l.read[key] = true
	s := l.report.File(name)
	data, err := read()
	if err != nil {
		s.Errorf(0, "%v", withoutPath(err))
		return
	}
	l.current = name
	l.tell()
	empty := true
	for n := range document.Read(s, data) {
		empty = false
		l.decode(s, n)
	}
	if empty {
		s.Warnf(0, "the file is empty")
	}
}

func (l *loader) document(s document.Scope, n *document.Node) {
	switch {
	case n.Kind == document.List:
		for _, item := range n.Items {
			l.document(s, item)
		}
	case n.Kind != document.Map:
		s.Mismatch(n, "", "an object with a kind, in YAML or JSON")
	case kubernetes.Recognize(n):
		l.objects = append(l.objects, l.kubernetes.Add(s, n)...)
	default:
		l.objects = append(l.objects, native.Decode(s, n, native.Options{KeepStatus: l.options.KeepStatus})...)
	}
	if len(l.objects) >= l.told+progressObjects {
		l.tell()
	}
}

func (l *loader) tell() {
	if l.told = len(l.objects); l.options.Progress != nil {
		l.options.Progress(l.current, l.told)
	}
}

// withoutPath drops the part of a file error that the report's line starts with.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
