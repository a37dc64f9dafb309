package document

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxRepeats is how often one warning is spelled out. A dump of a cluster can
// earn the same one for thousands of pods.
const maxRepeats = 10

// A Report collects errors and warnings. The zero value is ready to use.
type Report struct {
	files    int
	errors   []note
	warnings []note
}

type note struct {
	scope   Scope
	line    int
	message string
}

func (n note) String() string { return n.scope.Where(n.line) + ": " + n.message }

// File returns the scope of the next file.
func (r *Report) File(name string) Scope {
	r.files++
	return Scope{report: r, order: r.files, file: printable(name)}
}

// Errors returns a line for each error, by file and line.
func (r *Report) Errors() []string {
	var lines []string
	for _, n := range sorted(r.errors) {
		lines = append(lines, n.String())
	}
	return slices.Compact(lines)
}

// Warnings returns a line for each warning, by file and line. Of many that say
// the same, the last line counts the rest.
func (r *Report) Warnings() []string {
	total, shown := map[string]int{}, map[string]int{}
	for _, n := range r.warnings {
		total[n.message]++
	}
	var lines []string
	for _, n := range sorted(r.warnings) {
		shown[n.message]++
		switch count, rest := shown[n.message], total[n.message]-maxRepeats; {
		case count == maxRepeats && rest > 0:
			lines = append(lines, fmt.Sprintf("%s (and the same for %d more)", n, rest))
		case count <= maxRepeats:
			lines = append(lines, n.String())
		}
	}
	return lines
}

func sorted(notes []note) []note {
	slices.SortStableFunc(notes, func(a, b note) int {
		return cmp.Or(cmp.Compare(a.scope.order, b.scope.order), cmp.Compare(a.line, b.line))
	})
	return notes
}

// A Scope is a file, or one object in it, to report about.
type Scope struct {
	report  *Report
	order   int
	file    string
	subject string
}

// About narrows the scope to an object, whose name may be unknown.
func (s Scope) About(kind, name string) Scope {
	s.subject = printable(fmt.Sprintf("%.80s", kind))
	if name != "" {
		s.subject += fmt.Sprintf(" %.253q", name)
	}
	return s
}

// Position returns FILE:LINE, or FILE for line 0.
func (s Scope) Position(line int) string {
	if line == 0 {
		return s.file
	}
	return s.file + ":" + strconv.Itoa(line)
}

// Where returns the position followed by the object, if there is one.
func (s Scope) Where(line int) string {
	if s.subject == "" {
		return s.Position(line)
	}
	return s.Position(line) + ": " + s.subject
}

// Errorf reports something that makes the input unusable.
func (s Scope) Errorf(line int, format string, args ...any) {
	s.report.errors = append(s.report.errors, note{s, line, printable(fmt.Sprintf(format, args...))})
}

// Warnf reports something that was skipped or not translated.
func (s Scope) Warnf(line int, format string, args ...any) {
	s.report.warnings = append(s.report.warnings, note{s, line, printable(fmt.Sprintf(format, args...))})
}

// printable escapes text that could break a line or command a terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
