package object

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// DefaultNamespace is that of a pod or group that names none.
const DefaultNamespace = "default"

// A Scope is the namespace in which a command reads and prints bare names.
type Scope struct {
	// Namespace is the value of -n, and empty unless that was given.
	Namespace string
}

// Current returns the namespace of a bare name.
func (s *Scope) Current() string { return cmp.Or(s.Namespace, DefaultNamespace) }

// Filter returns the namespace to put in a request: none with -A, and otherwise that of -n.
func (s *Scope) Filter(allNamespaces bool) string {
	if allNamespaces {
		return ""
	}
	return s.Namespace
}

// Name spells a pod or group as PodRef reads it: NAME in the scope, and NAMESPACE/NAME elsewhere.
func (s *Scope) Name(o Namespaced) string {
	if namespace := o.GetNamespace(); namespace != "" && namespace != s.Current() {
		return namespace + "/" + o.GetName()
	}
	return o.GetName()
}

// Argument spells a pod or group for a command that has no -n.
func Argument(o Namespaced) string { return new(Scope).Name(o) }

// RefName is Name for a reference that the server may have hidden. It is "" for nil.
func (s *Scope) RefName(ref *v1.PodRef) string {
	if IsHidden(ref) {
		return "a pod of another namespace"
	}
	return s.Name(ref)
}

// PodRef reads an argument of the form NAME or NAMESPACE/NAME.
func (s *Scope) PodRef(arg string) *v1.PodRef {
	if namespace, name, ok := strings.Cut(arg, "/"); ok && namespace != "" {
		return &v1.PodRef{Namespace: namespace, Name: name}
	}
	return &v1.PodRef{Namespace: s.Current(), Name: arg}
}

// GroupRef is PodRef for a group.
func (s *Scope) GroupRef(arg string) *v1.GroupRef {
	ref := s.PodRef(arg)
	return &v1.GroupRef{Namespace: ref.Namespace, Name: ref.Name}
}

// Phrase ends a sentence about what was not found, as in "No pods found in namespace a".
func (s *Scope) Phrase(allNamespaces bool) string {
	if allNamespaces {
		return ""
	}
	return fmt.Sprintf(" in namespace %s", s.Current())
}

// Names returns the names of objects, without their namespaces.
func Names[O Object](objects []O) []string { return Map(objects, O.GetName) }

// OneOf returns the selector in which key is one of names. There must be a name.
func OneOf(key string, names ...string) string {
	term, _ := selector.NewTerm(key, selector.In, names...) // it refuses only a bad key, or no names
	return term.String()
}

// Distinct drops repeated names and keeps the order of the rest.
func Distinct(names []string) []string {
	var first []string
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if !seen[name] {
			seen[name] = true
			first = append(first, name)
		}
	}
	return first
}

// ByName returns a sorted copy.
func ByName[O Object](objects []O) []O {
	return slices.SortedStableFunc(slices.Values(objects), func(x, y O) int { return CompareNames(x.GetName(), y.GetName()) })
}

// ByNamespaceAndName returns a sorted copy.
func ByNamespaceAndName[O Namespaced](objects []O) []O {
	sorted := ByName(objects)
	slices.SortStableFunc(sorted, func(x, y O) int { return CompareNames(x.GetNamespace(), y.GetNamespace()) })
	return sorted
}

// CompareNames orders names as people count, with n9 before n10.
func CompareNames(a, b string) int {
	// What both start with decides nothing, up to a number that may go on.
	same := 0
	for i := 0; i < min(len(a), len(b)) && a[i] == b[i]; i++ {
		if a[i] < '0' || a[i] > '9' {
			same = i + 1
		}
	}
	for x, y := a[same:], b[same:]; x != "" && y != ""; {
		i, j := leadingDigits(x), leadingDigits(y)
		var result int
		if i > 0 && j > 0 {
			m, n := strings.TrimLeft(x[:i], "0"), strings.TrimLeft(y[:j], "0")
			result = cmp.Or(cmp.Compare(len(m), len(n)), cmp.Compare(m, n))
		} else {
			i, j, result = 1, 1, cmp.Compare(x[0], y[0])
		}
		x, y = x[i:], y[j:]
		if result == 0 && (x == "" || y == "") {
			result = cmp.Compare(len(x), len(y))
		}
		if result != 0 {
			return result
		}
	}
	return cmp.Compare(a, b)
}

func leadingDigits(text string) int {
	n := 0
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return n
}

// FormatPairs returns "a=1,b=2", in the form that --label reads.
func FormatPairs(pairs map[string]string) string {
	var texts []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		value := pairs[key]
		if strings.ContainsAny(value, `," `) {
			value = strconv.Quote(value)
		}
		texts = append(texts, key+"="+value)
	}
	return strings.Join(texts, ",")
}
