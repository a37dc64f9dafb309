package selector

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// An Op is the test that a term applies to its key.
type Op uint8

// Only NotIn, NotExists and NotLike match when the key is absent. Same and
// Different match nothing until Selector.Resolve replaces them.
const (
	In        Op = iota // k=v, k in (a,b)
	NotIn               // k!=v, k notin (a,b)
	Exists              // k
	NotExists           // !k
	Greater             // k>3
	Less                // k<3
	Like                // k~web-*, k~/regexp/
	NotLike             // k!~web-*, k!~/regexp/
	Same                // same(k)
	Different           // different(k)
)

// A Term tests one key. Terms come from Parse or NewTerm.
type Term struct {
	Key string
	Op  Op
	// Values is a sorted set for In and NotIn, one integer for Greater and
	// Less, one glob or /regexp/ for Like and NotLike, and otherwise empty.
	Values []string

	bound   int64    // for Greater and Less
	pattern *pattern // for Like and NotLike
}

// NewTerm builds a term, validating it as Parse does. Values are plain text,
// not quoted. A pattern that starts and ends with a slash is a regular
// expression, and any other is a glob.
func NewTerm(key string, op Op, values ...string) (Term, error) {
	if err := checkTermKey(key); err != nil {
		return Term{}, err
	}
	t := Term{Key: key, Op: op}
	switch op {
	case In, NotIn:
		if len(values) == 0 {
			return Term{}, fmt.Errorf("the list of values for %s is empty; give at least one", key)
		}
		t.Values = sortedSet(slices.Clone(values), strings.Compare)
	case Exists, NotExists, Same, Different:
		if len(values) != 0 {
			return Term{}, fmt.Errorf("%s takes no values, found %d", t, len(values))
		}
	case Greater, Less:
		if len(values) != 1 {
			return Term{}, fmt.Errorf("comparing %s takes one integer, found %d values", key, len(values))
		}
		var ok bool
		if t.bound, ok = parseInteger(values[0]); !ok {
			return Term{}, fmt.Errorf("expected a 64-bit integer to compare %s with, found %s", key, excerpt(values[0]))
		}
		t.Values = []string{strconv.FormatInt(t.bound, 10)}
	case Like, NotLike:
		if len(values) != 1 {
			return Term{}, fmt.Errorf("matching %s takes one pattern, found %d", key, len(values))
		}
		var err error
		if t.pattern, err = compilePattern(values[0]); err != nil {
			return Term{}, err
		}
		t.Values = []string{t.pattern.text}
	default:
		return Term{}, fmt.Errorf("unknown operator %d for %s", op, key)
	}
	return t, nil
}

// Matches reports whether l passes the test.
func (t Term) Matches(l *Labels) bool { return t.accepts(l.Get(t.Key)) }

// MatchesValue reports whether an object passes if its value of t.Key is value.
func (t Term) MatchesValue(value string) bool { return t.accepts(value, true) }

// Prefix returns a literal that starts every value that a Like term matches.
// It is empty if none is known, and for other operators.
func (t Term) Prefix() string {
	if t.Op != Like {
		return ""
	}
	return t.pattern.prefix
}

func (t *Term) accepts(value string, present bool) bool {
	if !present {
		return t.Op == NotIn || t.Op == NotExists || t.Op == NotLike
	}
	switch t.Op {
	case In:
		return t.lists(value)
	case NotIn:
		return !t.lists(value)
	case Exists:
		return true
	case Greater:
		n, ok := parseInteger(value)
		return ok && n > t.bound
	case Less:
		n, ok := parseInteger(value)
		return ok && n < t.bound
	case Like:
		return t.pattern.matches(value)
	case NotLike:
		return !t.pattern.matches(value)
	default:
		return false
	}
}

func (t *Term) lists(value string) bool {
	if len(t.Values) <= 8 {
		return slices.Contains(t.Values, value)
	}
	_, found := slices.BinarySearch(t.Values, value)
	return found
}

func (t Term) isRelative() bool { return t.Op == Same || t.Op == Different }

func (t Term) isOnNamespace() bool {
	return t.Key == Namespace || strings.HasPrefix(t.Key, NamespacePrefix)
}

func compareTerms(a, b Term) int {
	return cmp.Or(strings.Compare(a.Key, b.Key), cmp.Compare(a.Op, b.Op), slices.Compare(a.Values, b.Values))
}

// parseInteger accepts what strconv.ParseInt does in base 10. That allocates
// its errors, and matching must not allocate.
func parseInteger(text string) (int64, bool) {
	sign, limit := int64(1), uint64(1<<63-1)
	if digits, ok := strings.CutPrefix(text, "-"); ok {
		text, sign, limit = digits, -1, 1<<63
	} else {
		text = strings.TrimPrefix(text, "+")
	}
	var n uint64
	for i := range len(text) {
		digit := uint64(text[i] - '0')
		if digit > 9 || n > (limit-digit)/10 {
			return 0, false
		}
		n = n*10 + digit
	}
	return sign * int64(n), text != ""
}
