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
	start int
	marks *marks
}

type marks struct {
	lines map[Path]int
	// find, if set, marks them once one is asked for.
	find func(Origin)
}

// NewOrigin returns the origin of an object that starts on line.
func NewOrigin(s Scope, line int) Origin {
	return Origin{s, line, &marks{lines: map[Path]int{}}}
}

// LazyOrigin is NewOrigin for one of very many objects, whose marks would take as much memory
// as it does. Mark then does nothing. If the line of a field is ever asked for, find
// must translate the object again, with the origin that it is given.
func LazyOrigin(s Scope, line int, find func(Origin)) Origin {
	return Origin{s, line, &marks{find: find}}
}

// Mark records the line that a field of the message came from.
func (o Origin) Mark(path Path, line int) {
	if o.marks.find == nil {
		o.marks.lines[path] = line
	}
}

// Line returns the line of a field, or of the nearest one that encloses it.
func (o Origin) Line(path Path) int {
	for ; path != ""; path = path[:max(0, strings.LastIndexAny(string(path), ".["))] {
		if find := o.marks.find; find != nil {
			*o.marks = marks{lines: map[Path]int{}}
			find(o)
		}
		if line, ok := o.marks.lines[path]; ok {
			return line
		}
	}
	return o.start
}
