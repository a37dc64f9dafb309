// Package fleet translates the unit files of CoreOS fleet into groups, one for
// each unit and named as it is. docs/fleet.md lists what becomes of each option.
//
// What fleet refuses, or could never schedule, is an error. What it ignores in
// silence is a warning.
package fleet

import (
	"bytes"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/suggest"
)

// maxUnitBytes is a hundred times the size of a long unit.
const maxUnitBytes = 1 << 20

var (
	unitStart = regexp.MustCompile(`^\[(Unit|Service|Socket|Timer|Path|Mount|Automount|Install|X-Fleet)\]`)
	// nameComment is how `systemctl cat` starts.
	nameComment = regexp.MustCompile(`\A\s*[#;][ \t]*(?:\S*/)?(\S+)[ \t]*\n`)
)

// Recognize reports whether a file is a unit, by its name or else its first section.
func Recognize(file string, text []byte) bool {
	if name(file).hasType() {
		return true
	}
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' && line[0] != ';' {
			return unitStart.Match(line)
		}
	}
	return false
}

// An Importer translates the units of one world. Which instances a template gives
// depends on the other units, so nothing is complete before Finish.
type Importer struct {
	instances Instances
	units     []*unit
	broken    bool // some unit could not be read, and may be the one that seems missing
}

// A unit is a file that has been read.
type unit struct {
	document.Scope
	name    name
	text    string
	options options
}

// NewImporter returns an importer for an empty world.
func NewImporter(instances Instances) *Importer { return &Importer{instances: instances} }

// Add reads a unit. Problems are reported to s.
func (im *Importer) Add(s document.Scope, file string, text []byte) {
	if u := readUnit(s, file, text); u != nil {
		im.units = append(im.units, u)
	} else {
		im.broken = true
	}
}

func readUnit(s document.Scope, file string, text []byte) *unit {
	if len(text) > maxUnitBytes {
		s.Errorf(0, "a unit may have at most %d MiB", maxUnitBytes>>20)
		return nil
	}
	n := name(filepath.Base(file))
	if comment := nameComment.FindSubmatch(text); comment != nil && !n.hasType() {
		n = name(comment[1])
	}
	switch {
	case !n.hasType() && name(strings.ToLower(string(n))).hasType():
		s.Errorf(0, "the name of a unit ends in lower case; write %s", strings.ToLower(n.extension()))
		return nil
	case !n.hasType():
		s.Errorf(0, `this fleet unit has no name; put it in a file such as web.service, or make "# web.service" its first line`)
		return nil
	case !n.valid():
		s.Errorf(0, "%.80q is not the name of a unit; use only %s, and do not start with @", n, nameAlphabet)
		return nil
	}
	s = s.About("unit", string(n))
	assignments, ok := parse(s, string(text))
	if !ok {
		return nil
	}
	if len(assignments) == 0 {
		s.Errorf(0, "the unit is empty")
		return nil
	}
	return &unit{s, n, strings.TrimSpace(string(text)) + "\n", readOptions(s, assignments)}
}

// Finish returns the groups. What is wrong with the instances that were asked for
// is reported to flag.
func (im *Importer) Finish(flag document.Scope) (objects []document.Object) {
	var translations []*translation
	written := map[name]bool{}
	for _, u := range im.units {
		written[u.name] = true
	}
	for _, u := range im.units {
		var labels []string
		for _, n := range im.namesOf(u, written) {
			t := u.translate(n)
			translations, labels = append(translations, t), append(labels, t.labels...)
			objects = append(objects, document.Object{Message: t.group, Origin: t.origin})
		}
		if len(labels) > 0 {
			u.ReliesOn(u.options[machineMetadata][0].line, labels)
		}
	}
	warnOfRings(translations)
	linkReplacements(translations)
	if !im.broken {
		im.checkInstances(flag)
	}
	return objects
}

// namesOf returns the units that a file gives. As in systemd, an instance with a
// file of its own is not made from the template.
func (im *Importer) namesOf(u *unit, written map[name]bool) (names []name) {
	if !u.name.isTemplate() {
		return []name{u.name}
	}
	instances := im.instances.of(u.name)
	for _, instance := range instances {
		if n := u.name.withInstance(instance); !written[n] {
			names = append(names, n)
		}
	}
	isInstance := func(other *unit) bool { return other.name.instance() != "" && other.name.withInstance("") == u.name }
	switch {
	case len(instances) > 0:
	case slices.ContainsFunc(im.units, isInstance):
		u.Notef(0, "skipped: it is a template, and --instances asks for none beyond those in the input")
	default:
		u.Errorf(0, "this is a template; say which instances to make, as in --instances 3 or --instances a,b")
	}
	return names
}

func (im *Importer) checkInstances(flag document.Scope) {
	var templates []string
	for _, u := range im.units {
		if u.name.isTemplate() {
			templates = append(templates, u.name.prefix())
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(im.instances.byPrefix)) {
		switch {
		case prefix == "" && len(templates) == 0:
			flag.Warnf(0, "ignored: the input has no fleet template, such as web@.service")
		case prefix != "" && !slices.Contains(templates, prefix):
			flag.Errorf(0, "the input has no template of the name %.80q%s", prefix, suggest.DidYouMean(prefix, templates))
		}
	}
}
