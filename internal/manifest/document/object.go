package document

import (
	"strings"

	"google.golang.org/protobuf/proto"
)

// An Object is an API message and where it came from.
type Object struct {
	Message proto.Message
	Origin
}

// An Origin maps the fields of a message back to the lines of a file.
type Origin struct {
	Scope
	lines map[Path]int
}

// NewOrigin returns the origin of an object that starts on line.
func NewOrigin(s Scope, line int) Origin {
	return Origin{s, map[Path]int{"": line}}
}

// Mark records the line that a field of the message came from.
func (o Origin) Mark(path Path, line int) { o.lines[path] = line }

// Line returns the line of a field, or of the nearest one that encloses it.
func (o Origin) Line(path Path) int {
	for {
		if line, ok := o.lines[path]; ok {
			return line
		}
		path = path[:max(0, strings.LastIndexAny(string(path), ".["))]
	}
}
