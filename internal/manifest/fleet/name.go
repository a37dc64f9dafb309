package fleet

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// Extensions are the endings of the names of units.
var Extensions = []string{".service", ".socket", ".timer", ".path", ".mount", ".automount", ".device", ".swap", ".target", ".slice"}

const nameAlphabet = "letters, digits and - _ . @ :"

var nameText = regexp.MustCompile(`^[-\w.:][-\w.:@]*$`)

// A name is NAME.TYPE, PREFIX@INSTANCE.TYPE or, for a template, PREFIX@.TYPE.
type name string

func (n name) extension() string { return path.Ext(string(n)) }

func (n name) stem() string { return strings.TrimSuffix(string(n), n.extension()) }

func (n name) hasType() bool { return slices.Contains(Extensions, n.extension()) }

func (n name) valid() bool { return n.hasType() && nameText.MatchString(n.stem()) }

func (n name) prefix() string {
	prefix, _, _ := strings.Cut(n.stem(), "@")
	return prefix
}

func (n name) instance() string {
	_, instance, _ := strings.Cut(n.stem(), "@")
	return instance
}

func (n name) isTemplate() bool { return n.stem() == n.prefix()+"@" }

// withInstance returns a sibling of n, or for "" its template.
func (n name) withInstance(instance string) name {
	return name(n.prefix() + "@" + instance + n.extension())
}

// expand replaces the specifiers that fleet knows. It has no %%.
func (n name) expand(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	return strings.NewReplacer("%n", string(n), "%N", n.stem(), "%p", n.prefix(), "%i", n.instance()).Replace(text)
}

// TemplateOf returns the file name of the template from which an instance, such
// as web@1.service, is made.
func TemplateOf(file string) (string, bool) {
	n := name(file)
	return string(n.withInstance("")), n.valid() && n.instance() != ""
}
