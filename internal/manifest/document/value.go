package document

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A Path names a value inside an object, such as spec.limits[0].max.
type Path string

// Field returns the path of a field.
func (p Path) Field(name string) Path {
	if p == "" {
		return Path(name)
	}
	return p + "." + Path(name)
}

// Index returns the path of a list item.
func (p Path) Index(i int) Path { return p + "[" + Path(strconv.Itoa(i)) + "]" }

// Key returns the path of a map entry.
func (p Path) Key(key string) Path { return p + "[" + Path(strconv.Quote(key)) + "]" }

// Prefix returns what a message about the value starts with.
func (p Path) Prefix() string {
	if p == "" {
		return ""
	}
	return string(p) + ": "
}

// Expect reports whether n is of the kind. If not, it reports an error that
// says what was wanted.
func (s Scope) Expect(n *Node, path Path, kind Kind, want string) bool {
	if n.Kind != kind {
		s.Mismatch(n, path, want)
	}
	return n.Kind == kind
}

// Mismatch reports that n is not what was wanted.
func (s Scope) Mismatch(n *Node, path Path, want string) {
	if n.IsTemplate() {
		s.Errorf(n.Line, "%s%s", path.Prefix(), unrendered)
	} else {
		s.Errorf(n.Line, "%sexpected %s, found %s", path.Prefix(), want, n)
	}
}

// KeptTemplate is the warning for a template in a label, which may hold any text.
const KeptTemplate = "{{ }} looks like a template that was not rendered; it is kept as text"

// IsTemplate reports whether n is text with a {{ }} in it.
func (n *Node) IsTemplate() bool {
	_, rest, _ := strings.Cut(n.Text, "{{")
	return strings.Contains(rest, "}}")
}

// Text returns a scalar as it was written, or reports an error.
func (s Scope) Text(n *Node, path Path) string {
	if n.Kind != Scalar || n.IsTemplate() {
		s.Mismatch(n, path, "text")
	}
	return n.Text
}

// Bool returns a boolean in any YAML spelling, or reports an error.
func (s Scope) Bool(n *Node, path Path) bool {
	switch strings.ToLower(n.Text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	}
	s.Mismatch(n, path, "true or false")
	return false
}

// decimal leaves out leading zeros, since YAML versions disagree on 010.
var decimal = regexp.MustCompile(`^[-+]?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// Int32 returns a whole number, or reports an error.
func (s Scope) Int32(n *Node, path Path) int32 {
	value, _ := strconv.ParseFloat(n.Text, 64)
	switch {
	case !decimal.MatchString(n.Text) || value != math.Trunc(value):
		s.Mismatch(n, path, "a whole number such as 2 or 10")
	case value < math.MinInt32 || value > math.MaxInt32:
		s.Errorf(n.Line, "%s%s is out of range; the most is %d either way", path.Prefix(), n, math.MaxInt32)
	default:
		return int32(value)
	}
	return 0
}
