// Package compose turns Compose and Swarm stack files into groups.
//
// compose-go gives the syntax its meaning: variables, env files, the schema, the
// short forms of ports and volumes, and the merged definition. Its loader is not
// used, because it forgets lines, turns 010 into 8 and opens whatever a file names.
// Files arrive here as document trees instead, and only regular local files are
// opened on a file's say-so.
//
// docs/swarm.md is for users, and docs/internals/importers.md lists what becomes of
// each field.
package compose

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/sirupsen/logrus"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

// Options adjust an Importer.
type Options struct {
	// Namespace, if set, is used in place of the project's name.
	Namespace string
	// LookupEnv gives the variables that win over those of env files. It may be nil.
	LookupEnv func(name string) (string, bool)
	// EnvFiles are read in place of the .env beside a stack's first file.
	EnvFiles []string
}

// An Importer collects Compose files, and translates them once it has them all.
type Importer struct {
	options Options
	report  *document.Report
	env     *variables // of EnvFiles, once they are read
	stacks  []*stack
	byFile  map[string]*stack // under "" for the files that override each other
}

// silenceLibrary keeps compose-go from logging to stderr, with no file or line,
// what is reported here with them.
var silenceLibrary = sync.OnceFunc(func() { logrus.SetOutput(io.Discard) })

// NewImporter returns an Importer that reports on the further files it opens.
func NewImporter(report *document.Report, o Options) *Importer {
	environment := o.LookupEnv
	o.LookupEnv = func(name string) (string, bool) {
		switch {
		case name == projectVariable && o.Namespace != "":
			return o.Namespace, true
		case environment == nil:
			return "", false
		default:
			return environment(name)
		}
	}
	return &Importer{options: o, report: report, byFile: map[string]*stack{}}
}

// Recognize reports whether a document is a Compose file.
func Recognize(n *document.Node) bool {
	has := func(key string) bool { _, ok := n.Field(key); return ok }
	if has("kind") || has("apiVersion") {
		return false
	}
	return slices.ContainsFunc([]string{"services", "include", "version", "networks", "volumes", "secrets", "configs"}, has) || isVersion1(n)
}

// Add reads a document of the file at path, or of standard input. It
// overrides the documents that were added before, as with docker's -f, unless its
// file is alone: the order of the files in a directory means nothing.
func (im *Importer) Add(s document.Scope, n *document.Node, path string, alone bool) {
	silenceLibrary()
	var key string
	if alone {
		key = path
	}
	st := im.byFile[key]
	if st == nil {
		st = im.newStack(s, filepath.Dir(path))
		im.stacks, im.byFile[key] = append(im.stacks, st), st
	}
	st.seen[absolute(path)] = true
	st.add(newFile(s, n, filepath.Dir(path), st.variables))
}

// Finish returns a group for each service.
func (im *Importer) Finish() (objects []document.Object) {
	services := make([][]*service, len(im.stacks))
	for i, st := range im.stacks {
		services[i] = st.wantedServices(im.options.Namespace)
	}
	read := labelsRead(slices.Concat(services...))
	for i, st := range im.stacks {
		objects = append(objects, st.translate(services[i], im.options.Namespace, read)...)
	}
	return objects
}

// A stack is one project: files that are merged, in order.
type stack struct {
	scope     document.Scope // of the first file
	report    *document.Report
	variables *variables
	files     []*file
	seen      map[string]bool     // the files that are not to be included again
	bases     map[string]*file    // the files that extends names; nil if unreadable
	envRules  map[string][]string // the classic rules of each env_file

	names    []string // of the services, in order
	services map[string][]layer
	full     bool // there were more than maxServices
}

func (im *Importer) newStack(first document.Scope, dir string) *stack {
	st := &stack{
		scope: first, report: im.report, variables: newVariables(im.options.LookupEnv),
		seen: map[string]bool{}, bases: map[string]*file{}, envRules: map[string][]string{}, services: map[string][]layer{},
	}
	if len(im.options.EnvFiles) == 0 {
		st.readDotEnv(st.variables, dir)
	} else {
		st.variables.own = im.readEnvFiles()
	}
	return st
}

// readEnvFiles reads the user's own env files, only once: one may be a pipe, as in
// --env-file <(decrypt).
func (im *Importer) readEnvFiles() map[string]string {
	if im.env == nil {
		im.env = newVariables(im.options.LookupEnv)
		for _, path := range im.options.EnvFiles {
			s := im.report.File(path)
			if data, err := document.ReadFile(path); err != nil {
				s.Errorf(0, "%v", err)
			} else {
				im.env.parse(s, data)
			}
		}
	}
	return im.env.own
}

// readDotEnv reads dir's .env if there is one. A directory of that name is
// usually a Python environment.
func (st *stack) readDotEnv(into *variables, dir string) {
	path := filepath.Join(dir, ".env")
	switch data, err := readRegular(path); {
	case err == nil:
		into.parse(st.report.File(path), data)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNotRegular):
		st.report.File(path).Warnf(0, "its variables are not set: %v", err)
	}
}

// maxServices bounds a stack, whose services are compared with each other.
const maxServices = 5000

func (st *stack) add(f *file) {
	if name := f.read("name"); name.present() && f.variables == st.variables {
		st.variables.project = name.text()
	}
	if services := f.root.Get("services"); services != nil && services.Tag != "" {
		clear(st.services)
		st.names = nil
	}
	st.include(f)
	st.files = append(st.files, f)
	for _, field := range f.services {
		if _, known := st.services[field.Key]; !known {
			if len(st.names) == maxServices {
				f.scope.Errorf(field.Line, "a stack may have %d services; split it, and apply each part by itself", maxServices)
				st.full = true
				return
			}
			st.names = append(st.names, field.Key)
		}
		if field.Value.Tag != "" {
			st.services[field.Key] = nil
		}
		if field.Value.Tag != resetTag {
			for _, l := range st.layers(f, field, nil) {
				l.owner = f
				st.services[field.Key] = append(st.services[field.Key], l)
			}
		}
	}
}

func (st *stack) wantedServices(namespace string) (services []*service) {
	if st.full {
		return nil
	}
	project := cmp.Or(namespace, loader.NormalizeProjectName(st.variables.get(projectVariable)))
	for _, name := range st.names {
		if layers := st.services[name]; len(layers) > 0 && !slices.ContainsFunc(layers, layer.broken) {
			if s := newService(st, project, name, layers); s.wanted() {
				s.rules, services = s.classicRules(), append(services, s)
			}
		}
	}
	return services
}

func (st *stack) translate(services []*service, namespace string, labelsRead map[string]bool) (objects []document.Object) {
	var nodeLabels []string
	size := 0
	for _, s := range services {
		s.translate(labelsRead)
		nodeLabels = append(nodeLabels, s.nodeLabels...)
		if size += s.annotate(); size > maxDefinitionBytes {
			s.in.errorf("with what they extend and refer to, the services so far have more than %d MiB", maxDefinitionBytes>>20)
			return nil
		}
	}
	forClassicSwarm := slices.ContainsFunc(services, func(s *service) bool { return s.hasClassicRules })
	for _, s := range neighboursFirst(services) {
		s.addClassicRequests(forClassicSwarm)
		objects = append(objects, document.Object{Message: s.group, Origin: s.origin})
	}
	warnOfUnknownNames(services)
	if len(services) > 0 {
		st.scope.ReliesOn(0, nodeLabels)
		if project := services[0].group.GetNamespace(); namespace == "" && project != "" {
			st.scope.Notef(0, "the project's name puts its groups in the namespace %s; -n chooses another", project)
		}
	}
	return objects
}

// enabled reports whether COMPOSE_PROFILES names the profile.
func (st *stack) enabled(profile value) bool {
	for name := range strings.SplitSeq(st.variables.get("COMPOSE_PROFILES"), ",") {
		if name = strings.TrimSpace(name); name == "*" || name == profile.text() {
			return true
		}
	}
	return false
}
