package selector

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxPatternBytes = 4096
	// maxPatternSize bounds the instructions that the patterns of one selector
	// compile to, and with them the memory it holds and the time a match takes.
	maxPatternSize = 20_000
)

var errPatternSize = fmt.Errorf("patterns are too complex: they compile to more than %d instructions; use fewer, or smaller repeat counts", maxPatternSize)

// A pattern is a compiled glob or regular expression.
type pattern struct {
	text   string // canonical: a glob, or a regular expression between slashes
	prefix string // starts every value that matches
	size   int    // roughly, in instructions
	width  int    // see widthOf

	// A glob whose only wildcard is "*" is the literals around its stars,
	// which match several times faster than re would.
	literals []string
	re       *regexp.Regexp
}

func isRegexp(text string) bool {
	return len(text) >= 2 && text[0] == '/' && text[len(text)-1] == '/'
}

func compilePattern(text string) (*pattern, error) {
	if !utf8.ValidString(text) {
		return nil, fmt.Errorf("pattern %s is not valid UTF-8", excerpt(text))
	}
	if len(text) > maxPatternBytes {
		return nil, fmt.Errorf("pattern %s is %d bytes long; the most is %d", excerpt(text), len(text), maxPatternBytes)
	}
	if isRegexp(text) {
		return compileRegexp(text[1 : len(text)-1])
	}
	return compileGlob(text)
}

func (p *pattern) matches(value string) bool {
	rest, ok := strings.CutPrefix(value, p.prefix)
	switch {
	case !ok:
		return false
	case p.re != nil:
		return p.re.MatchString(value)
	case len(p.literals) == 1:
		return rest == ""
	}
	last := len(p.literals) - 1
	for _, literal := range p.literals[1:last] {
		if _, rest, ok = strings.Cut(rest, literal); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, p.literals[last])
}

// compileRegexp compiles what stands between the slashes.
func compileRegexp(body string) (*pattern, error) {
	var source strings.Builder
	escaped := false
	for _, r := range body {
		if !unicode.IsPrint(r) {
			return nil, fmt.Errorf(`regular expression contains the unprintable character %U; write it as \x{%x}`, r, r)
		}
		if escaped && r != '/' {
			source.WriteByte('\\')
		}
		if escaped = !escaped && r == '\\'; !escaped {
			source.WriteRune(r)
		}
	}
	if escaped {
		return nil, fmt.Errorf("regular expression %s ends with a backslash", excerpt(body))
	}
	text := "/" + strings.ReplaceAll(source.String(), "/", `\/`) + "/"
	p, err := compileRE2(text, source.String())
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		hint := ""
		if bad.Code == syntax.ErrMissingRepeatArgument {
			hint = "; write a glob without the slashes"
		}
		return nil, fmt.Errorf("invalid regular expression: %s: %s%s", bad.Code, excerpt(bad.Expr), hint)
	}
	return p, err
}

func compileGlob(glob string) (*pattern, error) {
	var source, literal strings.Builder
	var literals []string
	onlyStars := true
	for rest := glob; rest != ""; {
		switch rest[0] {
		case '*':
			source.WriteString(".*")
			literals = append(literals, literal.String())
			literal.Reset()
			rest = rest[1:]
		case '?':
			source.WriteString(".")
			rest, onlyStars = rest[1:], false
		case '[':
			class, after, err := translateClass(rest[1:])
			if err != nil {
				return nil, fmt.Errorf("invalid glob %s: %w", excerpt(glob), err)
			}
			source.WriteString(class)
			rest, onlyStars = after, false
		default:
			r, after, ok := cutGlobRune(rest)
			if !ok {
				return nil, fmt.Errorf(`invalid glob %s: it ends with a backslash; write \\ to match one`, excerpt(glob))
			}
			source.WriteString(regexp.QuoteMeta(string(r)))
			literal.WriteRune(r)
			rest = after
		}
	}
	if onlyStars {
		literals = append(literals, literal.String())
		return &pattern{text: glob, prefix: literals[0], size: len(literals), literals: literals}, nil
	}
	return compileRE2(glob, "(?s)^"+source.String()+"$")
}

// translateClass turns the glob class that starts just after its "[" into RE2.
// As in a shell, a "]" that comes first and a "-" at either end are literal.
func translateClass(glob string) (class, rest string, err error) {
	errOpen := errors.New(`"[" has no closing "]"; write \[ to match a bracket`)
	class, rest = "[", glob
	if strings.HasPrefix(rest, "!") || strings.HasPrefix(rest, "^") {
		class, rest = "[^", rest[1:]
	}
	for {
		if strings.HasPrefix(rest, "[:") {
			return "", "", errors.New("named classes such as [:digit:] need a /regular expression/")
		}
		low, after, ok := cutGlobRune(rest)
		high := low
		if ok && strings.HasPrefix(after, "-") && !strings.HasPrefix(after, "-]") {
			high, after, ok = cutGlobRune(after[1:])
		}
		if !ok {
			return "", "", errOpen
		}
		if high < low {
			return "", "", fmt.Errorf("the range %q runs backwards", string(low)+"-"+string(high))
		}
		class += fmt.Sprintf(`\x{%x}-\x{%x}`, low, high)
		if rest, ok = strings.CutPrefix(after, "]"); ok {
			return class + "]", rest, nil
		}
	}
}

// cutGlobRune takes one character, which a backslash may escape.
func cutGlobRune(glob string) (r rune, rest string, ok bool) {
	glob = strings.TrimPrefix(glob, `\`)
	r, size := utf8.DecodeRuneInString(glob)
	return r, glob[size:], size > 0
}

func compileRE2(text, source string) (*pattern, error) {
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	// Measure first: compiling a short pattern can take a hundred megabytes.
	p := &pattern{text: text, prefix: anchoredPrefix(tree), size: compiledSize(tree), width: widthOf(tree, false)}
	if p.size > maxPatternSize {
		return nil, errPatternSize
	}
	if p.re, err = regexp.Compile(source); err != nil {
		return nil, err
	}
	return p, nil
}

func compiledSize(re *syntax.Regexp) int {
	size := 1
	for _, sub := range re.Sub {
		size += compiledSize(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpCharClass:
		// One instruction, but a Unicode class carries kilobytes of ranges.
		return 1 + len(re.Rune)/16
	case syntax.OpRepeat:
		return size * max(1, re.Min, re.Max)
	default:
		return size
	}
}

// anchoredPrefix returns the literal that follows a leading "^".
// Regexp.LiteralPrefix will not do: it starts the match, not the value.
func anchoredPrefix(re *syntax.Regexp) string {
	steps := sequence(re)
	if len(steps) == 0 || steps[0].Op != syntax.OpBeginText {
		return ""
	}
	var prefix []rune
	for _, step := range steps[1:] {
		if step.Op != syntax.OpLiteral {
			break
		}
		for _, r := range step.Rune {
			folds := step.Flags&syntax.FoldCase != 0 && unicode.SimpleFold(r) != r
			// RuneError also matches any byte that is not UTF-8.
			if folds || r == utf8.RuneError || !utf8.ValidRune(r) {
				return string(prefix)
			}
			prefix = append(prefix, r)
		}
	}
	return string(prefix)
}

// sequence flattens concatenations and groups into the steps of a match.
func sequence(re *syntax.Regexp) []*syntax.Regexp {
	if re.Op != syntax.OpConcat && re.Op != syntax.OpCapture {
		return []*syntax.Regexp{re}
	}
	var steps []*syntax.Regexp
	for _, sub := range re.Sub {
		steps = append(steps, sequence(sub)...)
	}
	return steps
}
