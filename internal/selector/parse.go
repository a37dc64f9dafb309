package selector

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxSelectorBytes = 64 << 10

// Parse compiles a selector. Blank text selects everything. Any error is a
// *ParseError.
func Parse(text string) (Selector, error) {
	p := parser{text: text}
	if len(text) > maxSelectorBytes {
		return nil, p.errorAt(maxSelectorBytes, "the selector is %d bytes long; the most is %d", len(text), maxSelectorBytes)
	}
	if p.rest() == "" {
		return Everything(), nil
	}
	var s Selector
	for {
		a, possible, err := p.alternative()
		if err != nil {
			return nil, err
		}
		if possible {
			s = append(s, a)
		}
		if p.rest() == "" {
			return s.canonical(), nil
		}
		if strings.HasPrefix(p.rest(), "||") || !p.accept("|") {
			return nil, p.expected(`",", "|" or the end`, p.hintAfterTerm())
		}
	}
}

// A parser reads straight from the text, with no tokens in between, because
// what ends a word depends on whether it is a key, a value or a pattern.
type parser struct {
	text        string
	pos         int // in bytes
	patternSize int // of all patterns so far
}

// alternative reads terms joined by commas. One with "!*" is not possible.
func (p *parser) alternative() (a Alternative, possible bool, err error) {
	possible = true
	for {
		switch negated := p.accept("!"); {
		case p.accept("*"):
			possible = possible && !negated
		default:
			t, err := p.term(negated)
			if err != nil {
				return nil, false, err
			}
			a = append(a, t)
		}
		if !p.accept(",") {
			return a, possible, nil
		}
	}
}

// operators are tried in order, so each comes before any that is its prefix.
var operators = []struct {
	symbol string
	op     Op
}{{"==", In}, {"=", In}, {"!=", NotIn}, {">", Greater}, {"<", Less}, {"~", Like}, {"!~", NotLike}}

func (p *parser) term(negated bool) (Term, error) {
	key, err := p.key()
	switch {
	case err != nil:
		return Term{}, err
	case negated && !p.atTermEnd():
		return Term{}, p.expected(`",", "|" or the end`,
			`"!" only tests that a key is absent; the other negations are !=, notin, !~ and different()`)
	case negated:
		return Term{Key: key, Op: NotExists}, nil
	case p.atTermEnd():
		return Term{Key: key, Op: Exists}, nil
	case key == "same" && p.accept("("):
		return p.relative(Same)
	case key == "different" && p.accept("("):
		return p.relative(Different)
	case p.acceptWord("in"):
		return p.list(key, In)
	case p.acceptWord("notin"):
		return p.list(key, NotIn)
	}
	for _, o := range operators {
		if p.accept(o.symbol) {
			return p.operand(key, o.op)
		}
	}
	return Term{}, p.expected("an operator (=, !=, in, notin, ~, !~, >, <)", p.hintAfterKey(key))
}

func (p *parser) key() (string, error) {
	start := p.skipSpace()
	// Take more than a key may hold, so that the error shows the whole word.
	key := p.take(isValueRune)
	if key == "" {
		return "", p.expected("a key", p.hintForKey())
	}
	if err := checkTermKey(key); err != nil {
		return "", p.errorAt(start, "%v", err)
	}
	return key, nil
}

// relative reads what follows "same(" or "different(".
func (p *parser) relative(op Op) (Term, error) {
	key, err := p.key()
	if err != nil {
		return Term{}, err
	}
	if !p.accept(")") {
		return Term{}, p.expected(`")"`, "same() and different() take one key")
	}
	return Term{Key: key, Op: op}, nil
}

// list reads "(a,b)". As in Kubernetes, a gap is the empty value, even in "()".
func (p *parser) list(key string, op Op) (Term, error) {
	if !p.accept("(") {
		return Term{}, p.expected(`"("`, "write a list as (a,b)")
	}
	var values []string
	for {
		value, err := p.value()
		if err != nil {
			return Term{}, err
		}
		values = append(values, value)
		if p.accept(")") {
			return NewTerm(key, op, values...)
		}
		if !p.accept(",") {
			return Term{}, p.expected(`"," or ")"`, p.hintInValue())
		}
	}
}

// operand reads the one value or pattern that follows an operator.
func (p *parser) operand(key string, op Op) (Term, error) {
	start := p.skipSpace()
	read, what := p.value, "a value"
	switch op {
	case Like, NotLike:
		read, what = p.pattern, "a glob or a /regular expression/"
	case Greater, Less:
		what = "an integer"
	}
	value, err := read()
	if err != nil {
		return Term{}, err
	}
	mayBeEmpty := op == In || op == NotIn
	if p.pos == start && (!mayBeEmpty || !p.atTermEnd()) {
		return Term{}, p.expected(what, p.hintForOperand(op))
	}
	t, err := NewTerm(key, op, value)
	if err != nil {
		return Term{}, p.errorAt(start, "%v", err)
	}
	if t.pattern != nil {
		if p.patternSize += t.pattern.size; p.patternSize > maxPatternSize {
			return Term{}, p.errorAt(start, "%v", errPatternSize)
		}
	}
	return t, nil
}

func (p *parser) value() (string, error) {
	if strings.HasPrefix(p.rest(), `"`) {
		return p.quoted()
	}
	return p.take(isValueRune), nil
}

// pattern reads a glob or a regular expression, in the form NewTerm takes.
func (p *parser) pattern() (string, error) {
	switch rest := p.rest(); {
	case strings.HasPrefix(rest, "/"):
		return p.delimited('/', `the regular expression has no closing "/"; a glob that starts with "/" needs double quotes`)
	case strings.HasPrefix(rest, `"`):
		glob, err := p.quoted()
		if isRegexp(glob) {
			glob = `\` + glob
		}
		return glob, err
	case strings.HasPrefix(rest, "!"):
		return "", nil // a slip for "!~", which the caller reports
	default:
		return p.take(isGlobRune), nil
	}
}

func (p *parser) quoted() (string, error) {
	start := p.pos
	literal, err := p.delimited('"', "the quoted value has no closing quote")
	if err != nil {
		return "", err
	}
	value, err := strconv.Unquote(literal)
	if err != nil || !utf8.ValidString(literal) {
		return "", p.errorAt(start, `the quoted value has a bad escape, a line break or invalid UTF-8; write a backslash as \\ and a quote as \"`)
	}
	return value, nil
}

// delimited reads from the delimiter at p.pos through the next unescaped one.
func (p *parser) delimited(delimiter byte, unclosed string) (string, error) {
	start := p.pos
	for i := start + 1; i < len(p.text); i++ {
		switch p.text[i] {
		case '\\':
			i++
		case delimiter:
			p.pos = i + 1
			return p.text[start:p.pos], nil
		}
	}
	return "", p.errorAt(start, "%s", unclosed)
}

// skipSpace moves past white space and returns the new position.
func (p *parser) skipSpace() int {
	p.take(isSpace)
	return p.pos
}

// rest moves past white space and returns the unread text.
func (p *parser) rest() string { return p.text[p.skipSpace():] }

func (p *parser) atTermEnd() bool {
	rest := p.rest()
	return rest == "" || rest[0] == ',' || rest[0] == '|'
}

func (p *parser) accept(symbol string) bool {
	found := strings.HasPrefix(p.rest(), symbol)
	if found {
		p.pos += len(symbol)
	}
	return found
}

func (p *parser) acceptWord(word string) bool {
	return leading(p.rest(), isValueRune) == word && p.accept(word)
}

func (p *parser) take(allowed func(rune) bool) string {
	run := leading(p.text[p.pos:], allowed)
	p.pos += len(run)
	return run
}

func (p *parser) errorAt(pos int, format string, args ...any) error {
	return &ParseError{Column: utf8.RuneCountInString(p.text[:pos]) + 1, Message: fmt.Sprintf(format, args...)}
}

// leading returns the longest start of text that holds only allowed runes.
func leading(text string, allowed func(rune) bool) string {
	return text[:len(text)-len(strings.TrimLeftFunc(text, allowed))]
}

func isSpace(r rune) bool { return r == ' ' || r == '\t' || r == '\r' || r == '\n' }

// isGlobRune reports whether r may stand in a glob without quotes. "&" and "'"
// mean nothing here, but taking them as text would hide a mistake.
func isGlobRune(r rune) bool {
	return unicode.IsPrint(r) && r != utf8.RuneError && !strings.ContainsRune(` ,|()=<>~"'&`, r)
}

// isValueRune reports whether r may stand in a value without quotes. "*" may
// not, or app=web-* would quietly match nothing.
func isValueRune(r rune) bool { return r != '*' && r != '!' && isGlobRune(r) }
