package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
)

const noComments = "JSON has no comments; remove this one, or write the file as YAML"

// jsonStart matches text whose author probably meant JSON.
var jsonStart = regexp.MustCompile(`\A\s*(\[\s*)?(\{\s*"|\{?\s*/[/*])`)

// A jsonParser turns the tokens of encoding/json into nodes with lines.
type jsonParser struct {
	text    []byte
	decoder *json.Decoder
	start   int // where in text the decoder began
	counted int // line is the number of the line at this offset
	line    int
	flaws   []*flaw // of the present document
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
	for p.skipSeparators(); p.start < len(text); p.skipSeparators() {
		switch text[p.start] {
		case '{', '[':
		case '/':
			return nil, flawf(p.lineAt(p.start), "%s", noComments)
		default:
			return nil, flawf(p.lineAt(p.start), "invalid JSON: unexpected text after the closing bracket")
		}
		p.decoder, p.flaws = json.NewDecoder(bytes.NewReader(text[p.start:])), nil
		p.decoder.UseNumber()
		n, problem := p.value(0)
		if problem != nil {
			return nil, problem
		}
		results = append(results, result{n, p.flaws})
		p.start = p.offset()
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
	rest := p.text[p.start:]
	for {
		rest = bytes.TrimLeft(rest, " \t\n")
		switch {
		case bytes.HasPrefix(rest, []byte("#")):
			_, rest, _ = bytes.Cut(rest, []byte("\n"))
		case bytes.HasPrefix(rest, []byte("---")):
			rest = rest[len("---"):]
		default:
			p.start = len(p.text) - len(rest)
			return
		}
	}
}

func (p *jsonParser) offset() int { return p.start + int(p.decoder.InputOffset()) }

// lineAt must be called with offsets that never decrease.
func (p *jsonParser) lineAt(offset int) int {
	p.line += bytes.Count(p.text[p.counted:offset], []byte("\n"))
	p.counted = offset
	return p.line
}

func (p *jsonParser) token() (json.Token, int, *flaw) {
	token, err := p.decoder.Token()
	line := p.lineAt(p.offset())
	switch {
	case err == nil:
		return token, line, nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, 0, flawf(line, "invalid JSON: the file ends before a bracket or quote is closed")
	case bytes.Contains(p.text[max(0, p.offset()-1):min(len(p.text), p.offset()+2)], []byte("{{")):
		return nil, 0, flawf(line, "%s", unrendered)
	case bytes.HasPrefix(p.text[p.offset():], []byte("/")):
		return nil, 0, flawf(line, "%s", noComments)
	default:
		return nil, 0, flawf(line, "invalid JSON: %v", err)
	}
}

func (p *jsonParser) value(depth int) (*Node, *flaw) {
	token, line, problem := p.token()
	if problem != nil {
		return nil, problem
	}
	if depth > maxDepth {
		return nil, tooDeep(line)
	}
	n := &Node{Kind: Scalar, Line: line}
	switch token := token.(type) {
	case string:
		n.Text, n.Quoted = token, true
	case json.Number:
		n.Text = token.String()
	case bool:
		n.Text = strconv.FormatBool(token)
	case nil:
		n.Kind, n.Text = Null, "null"
	case json.Delim:
		if token == '{' {
			problem = p.fields(n, depth)
		} else {
			problem = p.items(n, depth)
		}
		if problem == nil {
			_, _, problem = p.token() // the closing bracket
		}
	}
	return n, problem
}

func (p *jsonParser) items(n *Node, depth int) *flaw {
	n.Kind = List
	for p.decoder.More() {
		item, problem := p.value(depth + 1)
		if problem != nil {
			return problem
		}
		n.Items = append(n.Items, item)
	}
	return nil
}

func (p *jsonParser) fields(n *Node, depth int) *flaw {
	n.Kind = Map
	seen := keyLines{}
	for p.decoder.More() {
		key, problem := p.value(depth + 1) // the decoder allows only a string here
		if problem != nil {
			return problem
		}
		if duplicate := seen.add(key.Text, key.Line); duplicate != nil {
			p.flaws = append(p.flaws, duplicate)
		}
		value, problem := p.value(depth + 1)
		if problem != nil {
			return problem
		}
		n.Fields = append(n.Fields, Field{key.Text, key.Line, value})
	}
	return nil
}
