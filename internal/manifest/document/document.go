// Package document reads YAML and JSON files into plain trees that know their
// lines, and collects what the manifest formats have to say about them.
//
// A tree holds no aliases, merge keys or duplicate keys, and a scalar keeps
// the text it was written with: `no` and `1.10` mean nothing until a format asks
// for a boolean or a number. Walking a whole tree takes time linear in the size
// of its file.
//
// A dump of a cluster is one long list, whose tree would be many times the size of the file.
// Such a list is kept packed, and becomes trees an item at a time.
package document

import (
	"bytes"
	"fmt"
	"iter"
)

const (
	// maxDepth is far beyond any real manifest, and keeps recursion shallow.
	maxDepth = 200
	// firstKeyWithin spares the parsers a large file of something else.
	firstKeyWithin = 1 << 20
)

// Kind is the shape of a Node.
type Kind uint8

// The shapes.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// A Node is one value. Nodes may be shared and must not be changed.
type Node struct {
	Kind   Kind
	Quoted bool // a scalar that is certainly text
	Inline bool // a YAML map in braces, where a comma ends a value
	shared bool // an alias refers to it, or to a value that it is in
	Line   int
	Tag    string  // !reset or !override, in a Compose file
	Text   string  // of a scalar or null, as written
	Items  []*Node // of a list
	Fields []Field // of a map, in order

	packed string  // what it was unpacked from, if it was
	long   *Packed // in place of Items, in what ParseLarge yields
}

// A Field is one entry of a map.
type Field struct {
	Key   string
	Line  int
	Value *Node
}

// Field returns a map's entry for key. The node may be nil or of any kind.
func (n *Node) Field(key string) (Field, bool) {
	if n != nil {
		for _, f := range n.Fields {
			if f.Key == key {
				return f, true
			}
		}
	}
	return Field{}, false
}

// Get returns the value under key, or nil if it is absent or null.
func (n *Node) Get(key string) *Node {
	if f, ok := n.Field(key); ok && f.Value.Kind != Null {
		return f.Value
	}
	return nil
}

// TextOf returns the text under key, or "" if there is no scalar.
func (n *Node) TextOf(key string) string {
	if value := n.Get(key); value != nil {
		return value.Text
	}
	return ""
}

// ItemsOf returns the items under key, or none if there is no list.
func (n *Node) ItemsOf(key string) []*Node {
	if list := n.Get(key); list != nil {
		return list.Items
	}
	return nil
}

// String describes the node for a message.
func (n *Node) String() string {
	switch n.Kind {
	case Scalar:
		return fmt.Sprintf("%.80q", n.Text)
	case List:
		return "a list"
	case Map:
		return "a map"
	default:
		return "nothing"
	}
}

// Read yields the documents of a file, except the empty ones. What is wrong with
// the file is reported to s, and a document with a problem is not yielded.
func Read(s Scope, data []byte) iter.Seq[*Node] {
	text, _ := Text(s, data)
	return Parse(s, text)
}

// Parse is Read for what Text has returned.
func Parse(s Scope, text []byte) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for n := range ParseLarge(s, text) {
			if n, ok := s.Whole(n); ok && !yield(n) {
				return
			}
		}
	}
}

// ParseLarge is Parse for a caller that can take a list an item at a time. A document that
// is a list, and a list that is a field of a document, must be read with Scope.Items.
// To read anything else of a document but its keys and their text, first call Scope.Whole.
func ParseLarge(s Scope, text []byte) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if len(text) > firstKeyWithin && bytes.IndexByte(text[:firstKeyWithin], ':') < 0 {
			s.Errorf(1, "this is not a manifest: its first %d MiB has no key: value", firstKeyWithin>>20)
			return
		}
		for n, problems := range parse(text, partBytes) {
			for _, p := range problems {
				s.Errorf(p.line, "%s", p.message)
			}
			if s.ended() || len(problems) == 0 && n.Kind != Null && !yield(n) {
				return
			}
		}
	}
}

// A flaw is something wrong with the text of a file.
type flaw struct {
	line    int
	message string
}

func flawf(line int, format string, args ...any) *flaw {
	return &flaw{line, fmt.Sprintf(format, args...)}
}

// A stream yields each document of a file, or what is wrong with it.
type stream = iter.Seq2[*Node, []*flaw]

// parse gives JSON a parser of its own, since the YAML library refuses some of
// it: surrogate escapes, long keys, one value after another. Lists of more than
// about part bytes are left packed.
func parse(text []byte, part int) stream {
	documents, problem := parseJSON(text, part)
	if problem == nil {
		return documents
	}
	// Text that starts as JSON does may still be YAML, with a comment for example.
	if jsonStart.Match(text) {
		// YAML that follows sound JSON, and is only too long, is to be refused for that.
		if p, failed := failingPart(text, part); failed && (!p.tooLong || problem.message != textAfterJSON) {
			return func(yield func(*Node, []*flaw) bool) { yield(nil, []*flaw{problem}) }
		}
	}
	return parseYAML(text, part)
}

// keyLines finds the keys that a map has twice.
type keyLines map[string]int

func (seen keyLines) add(key string, line int) *flaw {
	first, ok := seen[key]
	switch {
	case !ok:
		seen[key] = line
		return nil
	case key == "kind" || key == "apiVersion":
		return flawf(line, "duplicate key %q, first on line %d; if a new object starts here, put a line with --- before it", key, first)
	default:
		return flawf(line, "duplicate key %.80q, first on line %d; remove one or join them", key, first)
	}
}

func tooDeep(line int) *flaw {
	return flawf(line, "values are nested more than %d deep", maxDepth)
}
