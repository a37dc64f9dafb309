package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
)

const noComments = "JSON has no comments; remove this one, or write the file as YAML"

// jsonStart matches text whose author probably meant JSON.
var jsonStart = regexp.MustCompile(`\A\s*(\[\s*)?(\{\s*"|\{?\s*/[/*])`)

// A jsonParser turns JSON into nodes with lines. encoding/json judges the syntax,
// but its tokens cost too much for a dump of a large cluster.
type jsonParser struct {
	text  []byte
	at    int
	line  int     // of the offset at
	open  []Field // of the maps that are being read, so that each is allocated once
	flaws []*flaw // of the present document
}

// parseJSON reads any number of objects and arrays. It returns a flaw if the
// text is anything else.
func parseJSON(text []byte) (stream, *flaw) {
	type result struct {
		node  *Node
		flaws []*flaw
	}
	var results []result
	p := &jsonParser{text: text, line: 1}
	for p.skipSeparators(); p.at < len(text); p.skipSeparators() {
		switch text[p.at] {
		case '{', '[':
		case '/':
			return nil, flawf(p.line, "%s", noComments)
		default:
			return nil, flawf(p.line, "invalid JSON: unexpected text after the closing bracket")
		}
		if !json.Valid(text[p.at:p.valueEnd()]) {
			return nil, p.syntaxFlaw()
		}
		p.flaws = nil
		n, problem := p.value(0)
		if problem != nil {
			return nil, problem
		}
		results = append(results, result{n, p.flaws})
	}
	return func(yield func(*Node, []*flaw) bool) {
		for _, r := range results {
			if !yield(r.node, r.flaws) {
				return
			}
		}
	}, nil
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

// valueEnd returns where the object or array at p.at ends, if it is well formed.
func (p *jsonParser) valueEnd() int {
	depth := 0
	for i := p.at; i < len(p.text); i++ {
		switch p.text[i] {
		case '"':
			i = stringEnd(p.text, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(p.text)
}

// stringEnd returns the offset after the string whose opening quote is at start.
func stringEnd(text []byte, start int) int {
	for i := start + 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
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

// next returns the first byte of the next value or closing bracket. It and the
// methods below rely on the text being valid.
func (p *jsonParser) next() byte {
	for i := p.at; ; i++ {
		switch c := p.text[i]; c {
		case '\n':
			p.line++
		case ' ', '\t', '\r', ',', ':':
		default:
			p.at = i
			return c
		}
	}
}

func (p *jsonParser) value(depth int) (*Node, *flaw) {
	first := p.next()
	if depth > maxDepth {
		return nil, tooDeep(p.line)
	}
	n := &Node{Kind: Scalar, Line: p.line}
	switch first {
	case '{':
		return n, p.fields(n, depth)
	case '[':
		return n, p.items(n, depth)
	case '"':
		n.Text, n.Quoted = p.string(), true
	default:
		end := p.at + bytes.IndexAny(p.text[p.at:], ",]} \t\r\n")
		n.Text, p.at = string(p.text[p.at:end]), end
		if first == 'n' {
			n.Kind = Null
		}
	}
	return n, nil
}

func (p *jsonParser) string() string {
	quoted := p.text[p.at:stringEnd(p.text, p.at)]
	p.at += len(quoted)
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // it is a valid string
	return text
}

func (p *jsonParser) items(n *Node, depth int) *flaw {
	n.Kind = List
	for p.at++; p.next() != ']'; {
		item, problem := p.value(depth + 1)
		if problem != nil {
			return problem
		}
		n.Items = append(n.Items, item)
	}
	p.at++
	return nil
}

func (p *jsonParser) fields(n *Node, depth int) *flaw {
	seen, first := keyLines{}, len(p.open)
	for p.at++; p.next() != '}'; {
		key := p.string()
		line := p.line
		if len(p.flaws) < maxErrors {
			if duplicate := seen.add(key, line); duplicate != nil {
				p.flaws = append(p.flaws, duplicate)
			}
		}
		value, problem := p.value(depth + 1)
		if problem != nil {
			return problem
		}
		if len(p.flaws) == 0 { // nobody reads a document that has one
			p.open = append(p.open, Field{key, line, value})
		}
	}
	p.at++
	n.Kind, n.Fields, p.open = Map, append(n.Fields, p.open[first:]...), p.open[:first]
	return nil
}
