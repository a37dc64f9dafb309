package document

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/located"
	"github.com/schedd-project/schedd/internal/prose"
)

const (
	// maxRepeats is how often one remark is spelled out. A dump of a cluster can
	// earn the same one for thousands of pods.
	maxRepeats = 10
	// maxErrors ends the reading of input that is no manifest at all.
	maxErrors = 1000
	// maxRemarks bounds their memory. It is several for each pod of the largest dump.
	maxRemarks = 2_000_000
)

// A Level says how much a Remark matters.
type Level string

// The levels.
const (
	// A Warning says that something which bears on placement was dropped or differs.
	Warning Level = "warning"
	// A Note says what was skipped or is relied on, and is no fault of the input.
	Note Level = "note"
)

// A Remark is something to tell about input that can be used.
type Remark struct {
	Level Level
	// Text is a whole line, which starts with FILE:LINE.
	Text string
}

func (r Remark) String() string { return string(r.Level) + ": " + r.Text }

// A Report collects errors and remarks, each once. The zero value is ready to use.
type Report struct {
	files   int
	errors  []entry
	remarks []entry
	seen    map[entry]bool
	said    int // with those that were seen before
}

type entry struct {
	scope   Scope
	line    int
	level   Level // of a remark
	message string
}

func (e entry) text() located.Text { return e.scope.Where(e.line).Then(e.message) }

func (e entry) String() string { return e.text().String() }

func (r *Report) add(to *[]entry, e entry) {
	if r.seen == nil {
		r.seen = map[entry]bool{}
	}
	r.said++
	if e.message = prose.Printable(e.message); !r.seen[e] {
		r.seen[e], *to = true, append(*to, e)
	}
}

// File returns the scope of the next file.
func (r *Report) File(name string) Scope {
	r.files++
	return Scope{file: &file{report: r, order: r.files, name: prose.Printable(name)}}
}

// Faults counts the errors so far.
func (r *Report) Faults() int { return len(r.errors) }

// Full reports whether there are so many errors or remarks that no more are kept. There is then an error.
func (r *Report) Full() bool { return len(r.errors) >= maxErrors || len(r.remarks) >= maxRemarks }

// Errors returns them by file and line.
func (r *Report) Errors() (all located.Errors) {
	for _, e := range sorted(r.errors) {
		all = append(all, e.text())
	}
	if len(all) >= maxErrors {
		all[len(all)-1].Text += fmt.Sprintf(" (and reading stopped at %d errors)", maxErrors)
	}
	return all
}

// Remarks returns the warnings and notes, by file and line. Of many that say the
// same, the last counts the rest.
func (r *Report) Remarks() []Remark {
	total, shown := map[string]int{}, map[string]int{}
	for _, e := range r.remarks {
		total[e.message]++
	}
	var remarks []Remark
	for _, e := range sorted(r.remarks) {
		shown[e.message]++
		switch count, rest := shown[e.message], total[e.message]-maxRepeats; {
		case count == maxRepeats && rest > 0:
			remarks = append(remarks, Remark{e.level, fmt.Sprintf("%s (and the same for %d more)", e, rest)})
		case count <= maxRepeats:
			remarks = append(remarks, Remark{e.level, e.String()})
		}
	}
	return remarks
}

func sorted(entries []entry) []entry {
	slices.SortStableFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.scope.file.order, b.scope.file.order), cmp.Compare(a.line, b.line))
	})
	return entries
}

// A Scope is a file, or one object in it, to report about.
type Scope struct {
	file       *file
	kind, name string // of the object
}

type file struct {
	report *Report
	order  int
	name   string
	// objects and values count what Whole has returned.
	objects, values int
}

// About narrows the scope to an object, whose name may be unknown.
func (s Scope) About(kind, name string) Scope { return Scope{s.file, kind, name} }

// Position returns FILE:LINE, or FILE for line 0.
func (s Scope) Position(line int) string { return located.Text{File: s.file.name, Line: line}.String() }

// Where returns the position, with the object for its text if there is one.
func (s Scope) Where(line int) located.Text {
	subject := prose.Printable(fmt.Sprintf("%.80s", s.kind))
	if s.name != "" {
		subject += fmt.Sprintf(" %.253q", s.name)
	}
	return located.Text{File: s.file.name, Line: line, Text: subject}
}

// Said counts the errors and remarks so far, of all files. One that is repeated counts again,
// so the count tells whether some step had anything to report.
func (s Scope) Said() int { return s.file.report.said }

// Errorf reports something that makes the input unusable.
func (s Scope) Errorf(line int, format string, args ...any) {
	if !s.file.report.Full() {
		s.file.report.add(&s.file.report.errors, entry{scope: s, line: line, message: fmt.Sprintf(format, args...)})
	}
}

// Warnf reports a Warning.
func (s Scope) Warnf(line int, format string, args ...any) {
	s.remark(entry{s, line, Warning, fmt.Sprintf(format, args...)})
}

// Notef reports a Note.
func (s Scope) Notef(line int, format string, args ...any) {
	s.remark(entry{s, line, Note, fmt.Sprintf(format, args...)})
}

func (s Scope) remark(e entry) {
	r := s.file.report
	if r.Full() {
		return
	}
	if r.add(&r.remarks, e); r.Full() {
		e.message = fmt.Sprintf("reading stopped at %d warnings and notes; mend their causes, or give less input at a time. The last is: %s", maxRemarks, e.message)
		r.add(&r.errors, e)
	}
}
