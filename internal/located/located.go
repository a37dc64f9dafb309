// Package located keeps what is said about a place in a file apart from that place, so
// that a program which wants the file and the line need not find them in a message.
package located

import (
	"strconv"
	"strings"
)

// A Text is about a line of a file, a whole file, or something that is in no file.
type Text struct {
	File string // or empty
	Line int    // or 0
	Text string
}

// String returns FILE:LINE: TEXT, without the parts that are missing.
func (t Text) String() string {
	position := t.File
	if t.Line != 0 {
		position += ":" + strconv.Itoa(t.Line)
	}
	return join(position, t.Text)
}

// Then returns t with more said after its text, as in `pod "web": name is missing`.
func (t Text) Then(more string) Text {
	t.Text = join(t.Text, more)
	return t
}

func join(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ": " + second
}

// Errors is an error with a line for each problem.
type Errors []Text

// Lines returns each as a string.
func (e Errors) Lines() (lines []string) {
	for _, problem := range e {
		lines = append(lines, problem.String())
	}
	return lines
}

func (e Errors) Error() string { return strings.Join(e.Lines(), "\n") }
