package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// A ParseError says where and why text is not a selector.
type ParseError struct {
	Column  int    // in characters, from 1
	Message string // what was expected, what was found and, if known, the fix
}

func (e *ParseError) Error() string { return fmt.Sprintf("column %d: %s", e.Column, e.Message) }

const (
	hintAnd   = `join terms that must all hold with ","`
	hintOr    = `join alternatives with a single "|"`
	hintGlob  = `match a pattern with "~", as in app~web-*, or put the value in double quotes`
	hintQuote = "put a value with spaces or punctuation in double quotes"
)

// expected reports that the unread text does not start with what.
func (p *parser) expected(what, hint string) error {
	found := "the end"
	if p.rest() != "" {
		found = excerpt(p.nextWord())
	}
	if hint != "" {
		hint = "; " + hint
	}
	return p.errorAt(p.pos, "expected %s, found %s%s", what, found, hint)
}

// nextWord returns what a reader would see as the next word or symbol.
func (p *parser) nextWord() string {
	rest := p.rest()
	if word := leading(rest, isValueRune); word != "" {
		return word
	}
	if strings.HasPrefix(rest, "&&") || strings.HasPrefix(rest, "||") {
		return rest[:2]
	}
	_, size := utf8.DecodeRuneInString(rest)
	return rest[:size]
}

// hintForConnective recognises other languages' "and" and "or".
func (p *parser) hintForConnective() string {
	switch strings.ToLower(p.nextWord()) {
	case "&", "&&", "and":
		return hintAnd
	case "||", "or":
		return hintOr
	default:
		return ""
	}
}

func (p *parser) hintForKey() string {
	switch p.nextWord() {
	case "(":
		return `parentheses do not group: "," binds tighter than "|", so write a,(b|c) as a,b | a,c`
	case `"`, "'":
		return "keys are not quoted"
	default:
		return p.hintForConnective()
	}
}

func (p *parser) hintAfterKey(key string) string {
	if hint := p.hintForConnective(); hint != "" {
		return hint
	}
	switch word := p.nextWord(); {
	case strings.HasSuffix(key, ":") || strings.HasPrefix(word, ":"):
		return "write key=value, not key: value"
	case word == "(":
		return "the only functions are same(key) and different(key), and a list is written key in (a,b)"
	case word == "*":
		return "a key cannot be a pattern"
	case strings.EqualFold(word, "in") || strings.EqualFold(word, "notin") || strings.EqualFold(word, "not"):
		return `the list operators are spelt "in" and "notin"`
	case key == "not":
		return `negate with "!", as in !key or key!=value`
	default:
		return hintAnd
	}
}

func (p *parser) hintForOperand(op Op) string {
	switch word := p.nextWord(); {
	case word == "=" && (op == Greater || op == Less):
		return "there is no >= or <=, so write k>=3 as k>2"
	case word == "~" || word == "=" || word == "!" || word == ">" || word == "<":
		return "the operators are =, !=, in, notin, ~, !~, > and <"
	case word == "(":
		return "a list is written key in (a,b)"
	default:
		return p.hintInValue()
	}
}

func (p *parser) hintInValue() string {
	switch p.nextWord() {
	case "", ",", "|":
		return ""
	case "*":
		return hintGlob
	case "'":
		return "quote with double quotes"
	default:
		return hintQuote
	}
}

func (p *parser) hintAfterTerm() string {
	if hint := p.hintForConnective(); hint != "" {
		return hint
	}
	switch before := p.text[p.skipSpace()-1]; {
	case isSpace(rune(before)):
		return hintAnd + ", and put a value with spaces in double quotes"
	case before == '/':
		return `inside a regular expression write a slash as \/, and flags as (?i)`
	default:
		return p.hintInValue()
	}
}
