package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
)

const (
	noComments    = "JSON has no comments; remove this one, or write the file as YAML"
	textAfterJSON = "invalid JSON: unexpected text after the closing bracket"
)

// jsonStart matches text whose author probably meant JSON.
var jsonStart = regexp.MustCompile(`\A\s*(\[\s*)?(\{\s*"|\{?\s*/[/*])`)

// A jsonParser packs JSON, with its lines. The tokens of encoding/json cost too much for a dump
// of a large cluster, so that reads only numbers and escapes, and says what is wrong with bad syntax.
type jsonParser struct {
	text []byte
	at   int
	line int // of the offset at
	out  packer
	keys []jsonKey // of the maps that are being read
	// flaws are by where their document starts in out.
	flaws            map[int][]*flaw
	document, flawed int
}

type jsonKey struct {
	text []byte
	line int
}

// fewKeys are compared with each other faster than they are put in a map.
const fewKeys = 16

var badSyntax = &flaw{message: "invalid JSON"}

// parseJSON reads any number of objects and arrays. It returns a flaw if the
// text is anything else.
func parseJSON(text []byte, part int) (stream, *flaw) {
	p := &jsonParser{text: text, line: 1, flaws: map[int][]*flaw{}}
	longest := 0 // of the documents so far
	// Nothing is read after so many flaws.
	for p.skipSeparators(); p.at < len(text) && p.flawed < maxErrors; p.skipSeparators() {
		switch c := text[p.at]; {
		case c == '{' || c == '[':
		case c == '/':
			return nil, flawf(p.line, "%s", noComments)
		case longest > maxPartBytes:
			return nil, flawf(p.line, "this is not JSON, and JSON of more than %d MiB cannot share a file with YAML; put the JSON in a file of its own", maxPartBytes>>20)
		default:
			return nil, flawf(p.line, "%s", textAfterJSON)
		}
		if p.out == nil {
			p.out = make(packer, 0, len(text)+len(text)/4)
		}
		start := *p
		p.document = len(p.out)
		if problem := p.value(0, 0); problem == badSyntax {
			return nil, start.syntaxFlaw()
		} else if problem != nil {
			return nil, problem
		}
		longest = max(longest, p.at-start.at)
	}
	data, flaws := string(p.out), p.flaws
	return func(yield func(*Node, []*flaw) bool) {
		for u := (unpacker{data: data, longList: part}); u.data != ""; {
			found := flaws[len(data)-len(u.data)]
			n, problem := u.object(0)
			if problem != nil {
				found = append(found, problem)
			}
			if !yield(n, found) {
				return
			}
		}
	}, nil
}

// OfJSON returns the tree of a value of any size that a JSON encoder has written.
func OfJSON(text []byte) (*Node, error) {
	p := &jsonParser{text: text, line: 1, flaws: map[int][]*flaw{}}
	if problem := p.value(0, 0); problem != nil {
		return nil, errors.New(problem.message)
	}
	return Packed{data: string(p.out)}.Unpack(), nil
}

// skipSeparators passes what may stand between documents: space, comments and ---.
func (p *jsonParser) skipSeparators() {
	rest := p.text[p.at:]
	for {
		rest = bytes.TrimLeft(rest, " \t\n")
		switch {
		case bytes.HasPrefix(rest, []byte("#")):
			_, rest, _ = bytes.Cut(rest, []byte("\n"))
		case bytes.HasPrefix(rest, []byte("---")):
			rest = rest[len("---"):]
		default:
			p.advance(len(p.text) - len(rest))
			return
		}
	}
}

// syntaxFlaw says what is wrong with the invalid value at p.at.
func (p *jsonParser) syntaxFlaw() *flaw {
	decoder := json.NewDecoder(bytes.NewReader(p.text[p.at:]))
	decoder.UseNumber()
	var err error
	for depth := 0; err == nil && depth <= maxDepth+1; {
		var token json.Token
		switch token, err = decoder.Token(); token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
	}
	p.advance(p.at + int(decoder.InputOffset()))
	switch {
	case err == nil:
		return tooDeep(p.line)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return flawf(p.line, "invalid JSON: the file ends before a bracket or quote is closed")
	case bytes.Contains(p.text[max(0, p.at-1):min(len(p.text), p.at+2)], []byte("{{")):
		return flawf(p.line, "%s", unrendered)
	case bytes.HasPrefix(p.text[p.at:], []byte("/")):
		return flawf(p.line, "%s", noComments)
	default:
		return flawf(p.line, "invalid JSON: %v", err)
	}
}

func (p *jsonParser) advance(to int) {
	p.line += bytes.Count(p.text[p.at:to], []byte("\n"))
	p.at = to
}

// next passes space, and returns the byte after it, or 0 at the end.
func (p *jsonParser) next() byte {
	for ; p.at < len(p.text); p.at++ {
		switch c := p.text[p.at]; c {
		case '\n':
			p.line++
		case ' ', '\t', '\r':
		default:
			return c
		}
	}
	return 0
}

// skip passes c, if that is next.
func (p *jsonParser) skip(c byte) bool {
	if p.next() != c {
		return false
	}
	p.at++
	return true
}

// value packs a value that is in a list or map on the line outer.
func (p *jsonParser) value(outer, depth int) *flaw {
	first := p.next()
	if depth > maxDepth {
		return tooDeep(p.line)
	}
	read, flags := p.literal, byte(Scalar)
	switch first {
	case '{':
		p.out.start(byte(Map), p.line-outer)
		return p.fields(depth)
	case '[':
		p.out.start(byte(List), p.line-outer)
		return p.items(depth)
	case '"':
		read, flags = p.string, flags|quoted
	case 'n':
		flags = byte(Null)
	}
	text, ok := read()
	if !ok {
		return badSyntax
	}
	p.out.start(flags, p.line-outer)
	appendText(&p.out, text)
	return nil
}

// literal reads a number, true, false or null.
func (p *jsonParser) literal() (text []byte, ok bool) {
	text = p.text[p.at:]
	if end := bytes.IndexAny(text, ",]} \t\r\n"); end >= 0 {
		text = text[:end]
	}
	p.at += len(text)
	return text, json.Valid(text)
}

func (p *jsonParser) string() (text []byte, ok bool) {
	rest, escaped := p.text[p.at:], false
	for i := 1; i < len(rest) && rest[i] >= ' '; i++ {
		switch rest[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if p.at += i + 1; !escaped {
				return rest[1:i], true
			}
			var unescaped string
			err := json.Unmarshal(rest[:i+1], &unescaped)
			return []byte(unescaped), err == nil
		}
	}
	return nil, false
}

func (p *jsonParser) items(depth int) *flaw {
	line, start, count := p.line, p.out.open(), 0
	for p.at++; !p.skip(']'); count++ {
		if count > 0 && !p.skip(',') {
			return badSyntax
		}
		if problem := p.value(line, depth+1); problem != nil {
			return problem
		}
	}
	p.out.close(start, count)
	return nil
}

func (p *jsonParser) fields(depth int) *flaw {
	line, start, first := p.line, p.out.open(), len(p.keys)
	for p.at++; !p.skip('}'); {
		if len(p.keys) > maxObjectValues {
			return flawf(line, tooManyValues, maxObjectValues)
		}
		if len(p.keys) > first && !p.skip(',') || p.next() != '"' {
			return badSyntax
		}
		key, ok := p.string()
		p.keys = append(p.keys, jsonKey{key, p.line})
		if appendKey(&p.out, key, p.line-line); !ok || !p.skip(':') {
			return badSyntax
		}
		if problem := p.value(line, depth+1); problem != nil {
			return problem
		}
	}
	p.out.close(start, len(p.keys)-first)
	if keys := p.keys[first:]; len(keys) > fewKeys || hasDuplicate(keys) {
		p.reportDuplicates(keys)
	}
	p.keys = p.keys[:first]
	return nil
}

func hasDuplicate(keys []jsonKey) bool {
	for i, key := range keys {
		for _, earlier := range keys[:i] {
			if bytes.Equal(key.text, earlier.text) {
				return true
			}
		}
	}
	return false
}

func (p *jsonParser) reportDuplicates(keys []jsonKey) {
	seen := make(keyLines, len(keys))
	for _, key := range keys {
		if p.flawed >= maxErrors {
			return
		}
		if duplicate := seen.add(string(key.text), key.line); duplicate != nil {
			p.flaws[p.document], p.flawed = append(p.flaws[p.document], duplicate), p.flawed+1
		}
	}
}
