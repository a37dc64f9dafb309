package selector

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// String returns s in canonical form: order, repetition, spacing and quoting
// in the source make no difference. Selectors that print alike mean the same,
// and Parse reads the result back if it is within Parse's limits.
func (s Selector) String() string {
	if len(s) == 0 {
		return "!*"
	}
	return join(s.canonical(), " | ", Alternative.String)
}

// String returns a in canonical form.
func (a Alternative) String() string {
	if len(a) == 0 {
		return "*"
	}
	return join(a.canonical(), ",", Term.String)
}

// String returns t in canonical form.
func (t Term) String() string {
	switch t.Op {
	case In:
		return t.Key + formatValues(t.Values, "=", " in ")
	case NotIn:
		return t.Key + formatValues(t.Values, "!=", " notin ")
	case NotExists:
		return "!" + t.Key
	case Greater:
		return t.Key + ">" + t.Values[0]
	case Less:
		return t.Key + "<" + t.Values[0]
	case Like:
		return t.Key + "~" + formatPattern(t.Values[0])
	case NotLike:
		return t.Key + "!~" + formatPattern(t.Values[0])
	case Same:
		return "same(" + t.Key + ")"
	case Different:
		return "different(" + t.Key + ")"
	default:
		return t.Key
	}
}

// Quote returns value as it is written in a selector, in double quotes only if
// it needs them.
func Quote(value string) string { return quoteUnless(isValueRune, value) }

func formatValues(values []string, one, many string) string {
	if len(values) == 1 {
		return one + Quote(values[0])
	}
	return many + "(" + join(values, ",", Quote) + ")"
}

func formatPattern(text string) string {
	if isRegexp(text) {
		return text
	}
	if strings.HasPrefix(text, "/") || strings.HasPrefix(text, "!") {
		return strconv.Quote(text)
	}
	return quoteUnless(isGlobRune, text)
}

func quoteUnless(bare func(rune) bool, text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !bare(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func join[E any](items []E, separator string, format func(E) string) string {
	if len(items) == 1 {
		return format(items[0])
	}
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, separator)
}

// excerpt quotes the start of a user's text for an error message.
func excerpt(text string) string {
	const most = 40
	if utf8.RuneCountInString(text) > most {
		text = string([]rune(text)[:most]) + "..."
	}
	return strconv.Quote(text)
}
