// Package manifest turns files into API messages.
//
// Each document's format is recognised by its content, and all the inputs of a
// call form one world: a Service in one file gives peers to a pod in another.
// Nothing is dropped in silence. What cannot be read is an error, what is not
// translated is a warning, and what is skipped is a note; all name the file and the line.
package manifest

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/compose"
	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/manifest/fleet"
	"github.com/schedd-project/schedd/internal/manifest/kubernetes"
	"github.com/schedd-project/schedd/internal/manifest/native"
)

// progressObjects is how many objects are read between calls of Progress.
const progressObjects = 1000

// Options adjust Load.
type Options struct {
	// Namespace is given to the pods and groups that name none. It may be empty.
	Namespace string
	// Stdin is what the path "-" reads.
	Stdin io.Reader
	// InferGroups gives Kubernetes pods a group even if their owner is not in the
	// input, as in the output of `kubectl get nodes,pods`.
	InferGroups bool
	// KeepStatus reads native manifests as a record of a cluster: a pod keeps its
	// status.node and what it replaces, and a node its status.lost.
	KeepStatus bool
	// Together says that the pods will be placed as a set. Those from Kubernetes then do not preempt.
	// Kubernetes pods then do not preempt, as they would without having asked to.
	Together bool
	// Stored, if set, finds the groups that Kubernetes workloads have in the cluster.
	// Their names, and the sizes that they leave open, then follow those.
	Stored kubernetes.Lookup
	// Deleting says that the objects are to be deleted, so that only their names matter.
	Deleting bool
	// Recursive reads the directories inside directories too.
	Recursive bool
	// Pruning says that whatever the input lacks will be deleted. Whatever looks like missing input
	// is then an error: an empty path, file or directory, a broken link, or a skipped directory with manifests.
	Pruning bool
	// LookupEnv, if set, gives the variables of Compose files.
	LookupEnv func(name string) (string, bool)
	// EnvFiles give more of them, in place of the .env beside a Compose file.
	EnvFiles []string
	// Instances are those to make of fleet templates.
	Instances Instances
	// Progress, if set, is told now and then which file is being decoded, and how
	// many objects have been read in all.
	Progress func(file string, objects int)
}

// Instances is the value of the flag --instances.
type Instances = fleet.Instances

// A NoObjectsError says that the input was read, and held nothing to act on.
type NoObjectsError struct {
	// Remarks say what was skipped.
	Remarks []Remark
}

func (*NoObjectsError) Error() string {
	return "no objects: the input has no node, pod, group, profile or namespace"
}

// Load reads files, the manifests inside directories, and "-". Its error
// is a located.Errors with every problem. Input with no objects is a *NoObjectsError.
func Load(paths []string, o Options) (*Bundle, error) {
	l := &loader{options: o, fleet: fleet.NewImporter(o.Instances)}
	l.files = files{report: &l.report, stdin: o.Stdin, visit: l.file, recursive: o.Recursive, pruning: o.Pruning, seen: map[string]bool{}}
	l.kubernetes = kubernetes.NewImporter(kubernetes.Options{
		Namespace: cmp.Or(o.Namespace, defaultNamespace), InferGroups: o.InferGroups, Together: o.Together, Stored: o.Stored, Deleting: o.Deleting,
	})
	l.compose = compose.NewImporter(&l.report, compose.Options{Namespace: o.Namespace, LookupEnv: o.LookupEnv, EnvFiles: o.EnvFiles})
	for _, path := range paths {
		l.path(path)
	}
	l.files.reportSkipped()
	l.objects = slices.Concat(l.kubernetes.Finish(l.objects), l.compose.Finish(), l.fleet.Finish(l.report.File("--instances")))

	b := &Bundle{Intents: l.kubernetes.Intents(), origins: map[string][]document.Origin{}}
	first := make(map[identity]*document.Object, len(l.objects))
	for i := range l.objects {
		object := &l.objects[i]
		id := b.add(*object, o.Namespace)
		if other := first[id]; other == nil {
			first[id] = object
		} else if id.name != "" {
			object.Errorf(object.Line(""), "already defined at %s; rename or remove one", other.Position(other.Line("")))
		}
	}
	if problems := l.report.Errors(); len(problems) > 0 {
		return nil, problems
	}
	b.Remarks = l.report.Remarks()
	if len(l.objects) == 0 {
		return nil, &NoObjectsError{b.Remarks}
	}
	l.objects = nil // the origins keep l alive, through its report
	return b, nil
}

type loader struct {
	options Options
	report  document.Report
	files   files
	objects []document.Object
	current file
	// documents counts the native objects, Compose services and units so far.
	documents int
	told      int // how many objects Progress has heard of

	kubernetes *kubernetes.Importer
	compose    *compose.Importer
	fleet      *fleet.Importer
}

// path reads one of the paths that were given.
func (l *loader) path(path string) {
	found := func() int { return l.documents + l.kubernetes.Used() + l.files.repeats + l.report.Faults() }
	before := found()
	if l.files.path(path); l.options.Pruning && found() == before {
		l.report.File(nameOf(path)).Errorf(0, "there is nothing here that schedd reads, so all that came from it would be pruned; if that is meant, leave it out")
	}
}

func (l *loader) file(f file) {
	l.current = file{name: f.name, listed: f.listed} // and not its text, which is garbage once it is read
	l.tell()
	switch line, isJob := findNomadJob(f); {
	case isJob:
		f.Errorf(line, nomadRefusal)
	case f.listed && strings.HasSuffix(f.name, hclExtension): // some other tool's
	case fleet.Recognize(f.name, f.text):
		l.documents++
		l.fleet.Add(f.Scope, f.name, f.text)
	default:
		s, empty, blank := f.Scope, true, len(bytes.TrimSpace(f.text)) == 0
		for n := range document.ParseLarge(s, f.text) {
			empty = false
			l.document(s, n)
		}
		// A generator that failed leaves a blank file. One in which all is commented out is somebody's choice.
		if l.options.Pruning && l.current.listed && blank {
			s.Errorf(0, "the file is empty, so all that came from it would be pruned; if that is meant, delete it")
		} else if empty {
			s.Warnf(0, "the file is empty")
		}
	}
}

func (l *loader) document(s document.Scope, n *document.Node) {
	switch {
	case l.report.Full():
	case n.Kind == document.List:
		for item := range s.Items(n) {
			l.document(s, item)
		}
	case n.Kind != document.Map:
		s.Mismatch(n, "", "an object with a kind, in YAML or JSON")
	case kubernetes.Recognize(n):
		l.objects = append(l.objects, l.kubernetes.Add(s, n)...)
	case compose.Recognize(n):
		l.composeFile(s, n)
	case isNomadJSON(n):
		s.Errorf(n.Line, nomadRefusal)
	default:
		objects := native.Decode(s, n, native.Options{KeepStatus: l.options.KeepStatus})
		l.objects, l.documents = append(l.objects, objects...), l.documents+len(objects)
	}
	if len(l.objects) >= l.told+progressObjects {
		l.tell()
	}
}

func (l *loader) composeFile(s document.Scope, n *document.Node) {
	if n, ok := s.Whole(n); ok {
		if services := n.Get("services"); services != nil {
			l.documents += len(services.Fields)
		}
		l.compose.Add(s, n, l.current.name, l.current.listed)
	}
}

func (l *loader) tell() {
	if l.told = len(l.objects); l.options.Progress != nil {
		l.options.Progress(l.current.name, l.told)
	}
}
