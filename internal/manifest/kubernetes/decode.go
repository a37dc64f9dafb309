package kubernetes

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/suggest"
)

// A source is embedded in every struct that decode fills, and says where the
// struct was written. It is zero if the struct was absent.
type source struct {
	scope document.Scope
	node  *document.Node
	path  document.Path
}

func (s *source) setSource(to source) { *s = to }

func (s source) present() bool { return s.node != nil }

// line returns the line of a field, or the struct's own if the field is absent.
func (s source) line(field string) int {
	if f, ok := s.node.Field(field); ok {
		return f.Line
	}
	return s.node.Line
}

// errorf reports an error in a field, unless decode has refused the whole struct.
func (s source) errorf(field, format string, args ...any) {
	if s.node.Kind == document.Map {
		s.scope.Errorf(s.line(field), "%s: %s", s.path.Field(field), fmt.Sprintf(format, args...))
	}
}

// warnf leaves out the path, whose indexes would keep repeats from being counted.
func (s source) warnf(field, format string, args ...any) {
	s.scope.Warnf(s.line(field), format, args...)
}

// oneOf reports whether value is allowed, and reports an error if not.
func (s source) oneOf(field, value string, allowed ...string) bool {
	if slices.Contains(allowed, value) {
		return true
	}
	if list := strings.Join(allowed, ", "); value == "" {
		s.errorf(field, "missing; give one of %s", list)
	} else {
		s.errorf(field, "expected one of %s, found %.80q%s", list, value, suggest.DidYouMean(value, allowed))
	}
	return false
}

// oneOfOrEmpty is oneOf for a field that may be left out.
func (s source) oneOfOrEmpty(field, value string, allowed ...string) bool {
	return value == "" || s.oneOf(field, value, allowed...)
}

// A partial struct has only some of the fields of its Kubernetes type. In any
// other struct an unknown field is an error. In a partial one it is an error if
// it looks like a misspelt or misplaced placement field.
type partial interface {
	// unread lists the type's other fields; one in neither is a warning, since a
	// newer Kubernetes may know it. Nil stands for fields too many to list.
	unread() []string
}

// placementFields are those that would be lost without a trace if they were
// indented wrongly, with where each belongs.
var placementFields = map[string]string{
	"affinity":                  "spec",
	"nodeName":                  "spec",
	"nodeSelector":              "spec",
	"priorityClassName":         "spec",
	"schedulerName":             "spec",
	"taints":                    "a node's spec",
	"tolerations":               "spec",
	"topologySpreadConstraints": "spec",
	"unschedulable":             "a node's spec",
	"nodeAffinity":              "spec.affinity",
	"podAffinity":               "spec.affinity",
	"podAntiAffinity":           "spec.affinity",
	"labels":                    "metadata",
	"namespace":                 "metadata",
	"resources":                 "a container",
	"requests":                  "a container's resources",
	"limits":                    "a container's resources",
	"hostPort":                  "a container's ports",
	"allocatable":               "a node's status",
	"capacity":                  "a node's status",
}

// decode reads n into a struct whose fields are named by their `k8s` tags. A
// field of type *document.Node takes any value.
func decode[T any](s document.Scope, n *document.Node, path document.Path) *T {
	target := new(T)
	decodeValue(source{s, n, path}, reflect.ValueOf(target).Elem())
	return target
}

// later returns a function that decodes a struct again. Until then it takes little memory,
// where the struct would keep the whole tree of its object alive.
func later[T any](from source) func() *T {
	s, packed, path := from.scope, document.Pack(from.node), from.path
	return func() *T { return decode[T](s, packed.Unpack(), path) }
}

// variable is what envsubst or Flux would have replaced. Kubernetes allows it in
// none of the text that is read here.
var variable = regexp.MustCompile(`\$\{\w[^}]*\}`)

func findVariable(text string) string {
	if !strings.Contains(text, "${") {
		return "" // far sooner than the pattern can tell
	}
	return variable.FindString(text)
}

func decodeValue(from source, to reflect.Value) {
	s, n, path := from.scope, from.node, from.path
	if to.Type() == reflect.TypeFor[*document.Node]() {
		to.Set(reflect.ValueOf(n))
		return
	}
	switch to.Kind() {
	case reflect.String:
		if n.Kind != document.Null { // as in `node-role.kubernetes.io/control-plane:`
			to.SetString(s.Text(n, path))
		}
		if found := findVariable(n.Text); found != "" {
			s.Errorf(n.Line, "%s%.80q is a variable that was not substituted; render the file first, with envsubst for example", path.Prefix(), found)
		}
	case reflect.Bool:
		to.SetBool(s.Bool(n, path))
	case reflect.Int32:
		to.SetInt(int64(s.Int32(n, path)))
	case reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		decodeValue(from, to.Elem())
	case reflect.Slice:
		if s.Expect(n, path, document.List, `a list, with "- " before each entry`) {
			to.Set(reflect.MakeSlice(to.Type(), len(n.Items), len(n.Items)))
			for i, item := range n.Items {
				decodeValue(source{s, item, path.Index(i)}, to.Index(i))
			}
		}
	case reflect.Struct:
		to.Addr().Interface().(interface{ setSource(source) }).setSource(from)
		if !s.Expect(n, path, document.Map, "a map") {
			return
		}
		if pairs, ok := to.Addr().Interface().(*stringMap); ok {
			pairs.decode()
		} else {
			decodeFields(from, to)
		}
	}
}

// tagged caches fieldNames by type, since a dump has millions of structs.
var tagged sync.Map

// fieldNames returns the tags of a struct's fields after the first, its source.
func fieldNames(t reflect.Type) []string {
	if names, ok := tagged.Load(t); ok {
		return names.([]string)
	}
	names := make([]string, t.NumField()-1)
	for i := range names {
		names[i] = t.Field(i + 1).Tag.Get("k8s")
	}
	tagged.Store(t, names)
	return names
}

func decodeFields(from source, to reflect.Value) {
	names := fieldNames(to.Type())
	for _, f := range from.node.Fields {
		if i := slices.Index(names, f.Key); i < 0 {
			reportUnknown(from, f, names, to.Addr().Interface())
		} else if f.Value.Kind != document.Null {
			decodeValue(source{from.scope, f.Value, from.path.Field(f.Key)}, to.Field(i+1))
		}
	}
}

func reportUnknown(in source, f document.Field, names []string, target any) {
	p, isPartial := target.(partial)
	// Keys that start with x- hold anchors.
	if isPartial && slices.Contains(p.unread(), f.Key) || strings.HasPrefix(f.Key, "x-") || f.Key == "$schema" {
		return
	}
	if strings.HasPrefix(f.Key, "$") {
		in.scope.Errorf(f.Line, "%s%.80q is a directive of a patch, so this is not a whole object; %s", in.path.Prefix(), f.Key, document.MergeFirst)
		return
	}
	hint := suggest.DidYouMean(f.Key, names)
	home, misplaced := placementFields[f.Key]
	// A pod's status has resources of its own.
	if isPartial && p.unread() == nil && hint == "" && (!misplaced || f.Key == "resources") {
		return
	}
	if misplaced {
		_, inWorkload := target.(*workloadSpec)
		if _, inVolume := target.(*manifest[volumeSpec, ignored]); inVolume && f.Key == "nodeAffinity" {
			home = "spec"
		} else if (inWorkload || strings.HasPrefix(string(in.path), "spec.template")) && !strings.HasPrefix(home, "a ") {
			home = "spec.template." + home
		}
		hint = "; it belongs under " + home
	} else if hint == "" && !isPartial {
		hint = "; the fields here are " + strings.Join(names, ", ")
	}
	if hint != "" {
		in.scope.Errorf(f.Line, "%sunknown field %.80q%s", in.path.Prefix(), f.Key, hint)
	} else {
		in.scope.Warnf(f.Line, "%sunknown field %.80q is ignored%s", in.path.Prefix(), f.Key, suggest.DidYouMean(f.Key, p.unread()))
	}
}

// A stringMap holds labels or quantities, in the order written.
type stringMap struct {
	source
	entries []entry
}

type entry struct {
	key, value string
	line       int
}

func (m *stringMap) decode() {
	for _, f := range m.node.Fields {
		m.entries = append(m.entries, entry{f.Key, *decode[string](m.scope, f.Value, m.path.Key(f.Key)), f.Line})
	}
}

// copyTo returns the entries as the map at path in a message, and marks their lines.
func (m stringMap) copyTo(origin document.Origin, path document.Path) map[string]string {
	values := make(map[string]string, len(m.entries))
	for _, e := range m.entries {
		values[e.key] = e.value
		origin.Mark(path.Key(e.key), e.line)
	}
	return values
}

func (m stringMap) entryErrorf(e entry, format string, args ...any) {
	m.scope.Errorf(e.line, "%s: %s", m.path.Key(e.key), fmt.Sprintf(format, args...))
}
