package compose

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/suggest"
)

// Limits on what a file can make us open.
const (
	maxFileBytes = 8 << 20
	maxFiles     = 1000
	maxExtends   = 32 // services in one chain
)

var topLevelKeys = []string{"version", "name", "include", "services", "jobs", "models", "networks", "volumes", "secrets", "configs"}

// A file is one Compose document.
type file struct {
	scope     document.Scope
	root      *document.Node
	dir       string // that its paths are relative to
	variables *variables
	services  []document.Field
	// classic says that the file's format is older than Swarm mode.
	classic bool

	sound       map[*document.Node]bool           // of the services that have been checked
	substituted map[*document.Node]*document.Node // so that aliases cost nothing
	unset       map[*document.Node][]string       // the variables that a substituted scalar lacked
	warned      map[string]bool                   // of those variables
	hasVariable map[*document.Node]bool           // of the substituted scalars
	failures    int                               // of substitution
}

// isVersion1 recognises the first format, whose services are at the top level.
func isVersion1(n *document.Node) bool {
	_, hasServices := n.Field("services")
	return !hasServices && slices.ContainsFunc(n.Fields, func(f document.Field) bool {
		return !isExtension(f.Key) && !slices.Contains(topLevelKeys, f.Key) &&
			(f.Value.Get("image") != nil || f.Value.Get("build") != nil || f.Value.Get("extends") != nil)
	}) && !slices.ContainsFunc(n.Fields, func(f document.Field) bool { return f.Value.Kind != document.Map })
}

func isExtension(key string) bool { return strings.HasPrefix(key, "x-") }

func newFile(s document.Scope, root *document.Node, dir string, v *variables) *file {
	f := &file{
		scope: s, root: root, dir: dir, variables: v, sound: map[*document.Node]bool{},
		substituted: map[*document.Node]*document.Node{}, unset: map[*document.Node][]string{}, warned: map[string]bool{},
		hasVariable: map[*document.Node]bool{},
	}
	if isVersion1(root) {
		f.root, f.classic = &document.Node{Kind: document.Map, Line: root.Line}, true
		f.services = slices.DeleteFunc(slices.Clone(root.Fields), func(field document.Field) bool { return isExtension(field.Key) })
		return f
	}
	major, _, _ := strings.Cut(root.TextOf("version"), ".")
	f.classic = major == "2"
	for _, field := range root.Fields {
		switch {
		case field.Key == "services":
			if field.Value.Kind != document.Null && s.Expect(field.Value, "services", document.Map, "a map from names to services") {
				f.services = field.Value.Fields
			}
		case field.Key == "jobs":
			s.Notef(field.Line, "skipped: jobs, since schedd starts nothing on a trigger")
		case isExtension(field.Key) || slices.Contains(topLevelKeys, field.Key):
		case field.Value.Get("image") != nil:
			s.Errorf(field.Line, "unknown field %.80q; if it is a service, indent it under services", field.Key)
		default:
			s.Errorf(field.Line, "unknown field %.80q in a Compose file%s", field.Key, suggest.DidYouMean(field.Key, topLevelKeys))
		}
	}
	return f
}

// read returns a top-level value, with its variables substituted.
func (f *file) read(key string) value {
	v := value{path: document.Path(key), at: source{file: f, scope: f.scope}}
	if field, ok := f.root.Field(key); ok {
		v.add(source{file: f, scope: f.scope, node: f.substitute(field.Value), line: field.Line})
	}
	return v
}

// include adds the files that f includes, each only once, which also ends cycles.
func (st *stack) include(f *file) {
	for _, item := range f.read("include").items() {
		paths := []value{item}
		if item.isMap() {
			paths = item.get("path").oneOrMore()
		}
		if len(paths) == 0 {
			item.errorf("give the path of a file")
			continue
		}
		dir := filepath.Dir(paths[0].localPath())
		if own := item.get("project_directory"); own.present() {
			dir = own.localPath()
		}
		variables := newVariables(f.variables.lookup)
		envFiles := item.get("env_file").oneOrMore()
		for _, name := range envFiles {
			if data, err := readNamed(name); err != nil {
				name.warnf("the variables of %.200q are not set: %v", name.text(), err)
			} else {
				variables.parse(st.report.File(name.localPath()), data)
			}
		}
		if len(envFiles) == 0 {
			st.readDotEnv(variables, dir)
		}
		for _, name := range paths {
			if key := absolute(name.localPath()); !st.seen[key] {
				st.seen[key] = true
				for _, included := range st.open(name, dir, variables) {
					st.add(included)
				}
			}
		}
	}
}

// open reads the documents of the file that a value names.
func (st *stack) open(name value, dir string, v *variables) (files []*file) {
	data, err := readNamed(name)
	if len(st.seen)+len(st.bases) > maxFiles {
		err = fmt.Errorf("a stack may have %d files", maxFiles)
	}
	if err != nil {
		name.errorf("cannot read %.200q: %v", name.text(), err)
		return nil
	}
	s := st.report.File(name.localPath())
	for n := range document.Read(s, data) {
		if s.Expect(n, "", document.Map, "a Compose file") {
			files = append(files, newFile(s, n, dir, v))
		}
	}
	return files
}

// A layer is one definition of a service. Later ones override earlier ones.
type layer struct {
	source                 // with its variables substituted
	written *document.Node // nil if the layer has an error
	owner   *file          // that has the service, which may have this layer by extends
}

func (l layer) broken() bool { return l.written == nil }

// layers returns a service's definition in f, after those that it extends.
// chain holds the services that are waiting for it.
func (st *stack) layers(f *file, field document.Field, chain []*document.Node) []layer {
	scope, failures := f.scope.About("service", field.Key), f.failures
	if !scope.Expect(field.Value, "", document.Map, "a map with an image") {
		return []layer{{}}
	}
	own := layer{source: source{file: f, scope: scope, node: f.substitute(field.Value), line: field.Line}, written: field.Value}
	if _, checked := f.sound[field.Value]; !checked {
		f.sound[field.Value] = f.failures == failures && conforms(own.source)
	}
	if !f.sound[field.Value] {
		return []layer{{}}
	}
	extends := own.valueAt("").get("extends")
	if !extends.present() {
		return []layer{own}
	}
	name := extends
	if extends.isMap() {
		name = extends.get("service")
	}
	if other := extends.get("file"); other.present() {
		if f = st.base(other, f.variables); f == nil {
			return []layer{{}}
		}
	}
	chain = append(chain, field.Value)
	switch i := slices.IndexFunc(f.services, func(base document.Field) bool { return base.Key == name.text() }); {
	case i < 0:
		name.errorf("there is no service %.80q in %s", name.text(), f.scope.Position(0))
	case slices.Contains(chain, f.services[i].Value):
		name.errorf("%.80q leads back to this service; remove one extends", name.text())
	case len(chain) >= maxExtends:
		name.errorf("more than %d services extend each other in a row", maxExtends)
	default:
		return append(st.layers(f, f.services[i], chain), own)
	}
	return []layer{{}}
}

// base returns the file that an extends names, or nil after reporting why not.
func (st *stack) base(name value, v *variables) *file {
	key := absolute(name.localPath())
	if _, known := st.bases[key]; !known {
		st.bases[key] = nil
		if files := st.open(name, filepath.Dir(name.localPath()), v); len(files) == 1 {
			st.bases[key] = files[0]
		} else if _, err := readNamed(name); err == nil {
			name.errorf("%.200q must hold one sound Compose document", name.text())
		}
	}
	return st.bases[key]
}

// localPath returns the path that v holds, as seen from the working directory.
func (v value) localPath() string {
	if filepath.IsAbs(v.text()) {
		return v.text()
	}
	return filepath.Join(v.at.file.dir, v.text())
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

var remote = regexp.MustCompile(`^(\w[\w+.-]+://|git@)`)

// readNamed reads a file that another one names.
func readNamed(name value) ([]byte, error) {
	if remote.MatchString(name.text()) {
		return nil, errors.New("only local files are read; download it and give its path")
	}
	return readRegular(name.localPath())
}

var errNotRegular = errors.New("it is not a regular file")

// readRegular reads a file that the user did not choose. It does not open what may
// never answer: a pipe, a device, or a file of the kernel's, whose size is 0.
func readRegular(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, document.WithoutPath(err)
	case !info.Mode().IsRegular():
		return nil, errNotRegular
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	case info.Size() == 0:
		return nil, nil
	default:
		return document.ReadFile(path)
	}
}
