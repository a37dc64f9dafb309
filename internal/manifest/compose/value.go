package compose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

// The tags with which a file replaces or removes a value, instead of merging.
const (
	overrideTag = "!override"
	resetTag    = "!reset"
)

// A source is what one file says of a value.
type source struct {
	file  *file
	scope document.Scope
	node  *document.Node
	line  int
	layer int // its index, within a service
}

func (s source) child(n *document.Node, line int) source {
	s.node, s.line = n, line
	return s
}

// A value is a place in a service, merged over all the files that define it. The
// last scalar wins, lists are appended, and maps merge by key.
type value struct {
	path    document.Path
	sources []source
	at      source // the last source, or else that of the nearest enclosing value
}

// valueAt returns the value that s alone gives.
func (s source) valueAt(path document.Path) value { return value{path, []source{s}, s} }

func (v *value) add(s source) {
	if s.node.Tag != "" {
		v.sources = nil
	}
	if s.node.Tag != resetTag && s.node.Kind != document.Null {
		v.sources, v.at = append(v.sources, s), s
	}
}

func (v value) present() bool { return len(v.sources) > 0 }

func (v value) isMap() bool { return v.present() && v.at.node.Kind == document.Map }

// get follows keys through maps.
func (v value) get(keys ...string) value {
	for _, key := range keys {
		inner := value{path: v.path.Field(key), at: v.at}
		for _, s := range v.sources {
			if field, ok := s.node.Field(key); ok {
				inner.add(s.child(field.Value, field.Line))
			}
		}
		v = inner
	}
	return v
}

func (v value) items() (items []value) {
	for _, s := range v.sources {
		s.scope.Expect(s.node, v.path, document.List, "a list")
		for i, n := range s.node.Items {
			if n.Tag != resetTag {
				items = append(items, s.child(n, n.Line).valueAt(v.path.Index(i)))
			}
		}
	}
	return items
}

// oneOrMore returns the items of a list for which a single value may stand.
func (v value) oneOrMore() (items []value) {
	for _, s := range v.sources {
		if one := s.valueAt(v.path); s.node.Kind == document.List {
			items = append(items, one.items()...)
		} else {
			items = append(items, one)
		}
	}
	return items
}

// An entry is one KEY=VALUE of a service's labels or environment.
type entry struct {
	value
	whole string // KEY=VALUE, or KEY
}

func (e entry) key() string {
	key, _, _ := strings.Cut(e.whole, "=")
	return key
}

// entries reads a map, or a list of KEY=VALUE. A later file replaces a key, but one
// list may repeat it: constraint:node!=a and constraint:node!=b are two rules.
func (v value) entries() (all []entry) {
	for _, s := range v.sources {
		var own []entry
		replaced := map[string]bool{}
		keep := func(n *document.Node, line int, whole string) {
			e := entry{s.child(n, line).valueAt(v.path), whole}
			if replaced[e.key()] = true; n.Tag != resetTag {
				own = append(own, e)
			}
		}
		for _, n := range s.node.Items {
			keep(n, n.Line, n.Text)
		}
		for _, f := range s.node.Fields {
			if f.Value.Kind == document.Null {
				keep(f.Value, f.Line, f.Key)
			} else {
				keep(f.Value, f.Line, f.Key+"="+f.Value.Text)
			}
		}
		all = append(slices.DeleteFunc(all, func(e entry) bool { return replaced[e.key()] }), own...)
	}
	return all
}

// text returns a scalar, or "" if there is none.
func (v value) text() string {
	if !v.present() {
		return ""
	}
	v.warnOfUnset()
	return v.at.scope.Text(v.at.node, v.path)
}

// warnOfUnset is called for the values that are used. A variable in any other,
// such as a password, is for whoever starts the work to set.
func (v value) warnOfUnset() {
	for _, name := range v.at.file.unset[v.at.node] {
		if !v.at.file.warned[name] {
			v.at.file.warned[name] = true
			v.warnf("the variable %s is not set, and is read as empty", name)
		}
	}
}

// hasVariable reports whether a scalar refers to a variable, other than the project's name.
func (v value) hasVariable() bool { return v.at.file.hasVariable[v.at.node] }

// count returns a whole number that is not negative.
func (v value) count() int32 {
	if v.at.node.Text == "" {
		v.errorf("is empty; expected a whole number")
		return 0
	}
	v.warnOfUnset()
	n := v.at.scope.Int32(v.at.node, v.path)
	if n < 0 {
		v.errorf("is %d; the least is 0", n)
	}
	return n
}

// errorf reports an error, and the unset variable that is its likely cause.
func (v value) errorf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if unset := v.at.file.unset[v.at.node]; len(unset) > 0 {
		message += fmt.Sprintf(" (the variable %s is not set: %s)", unset[0], whereToSet)
	}
	v.at.scope.Errorf(v.at.line, "%s%s", v.path.Prefix(), message)
}

func (v value) warnf(format string, args ...any) {
	v.at.scope.Warnf(v.at.line, "%s%s", v.path.Prefix(), fmt.Sprintf(format, args...))
}

func (v value) notef(format string, args ...any) {
	v.at.scope.Notef(v.at.line, "%s%s", v.path.Prefix(), fmt.Sprintf(format, args...))
}
