package exit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/located"
)

// A Report is an error for programs. What the HTTP API's errors have too has the same names here.
type Report struct {
	Reason     Reason      `json:"reason"`
	Message    string      `json:"message"`
	Violations []Violation `json:"fields"`
	Advice     []string    `json:"advice"`
}

// A Violation is one fault in the input.
type Violation struct {
	// Field is its path in the request, if it was found in one.
	Field       string `json:"field"`
	Description string `json:"description"`
	File        string `json:"file,omitempty"`
	Line        int    `json:"line,omitempty"`
}

// AddViolation adds a problem with the input, which starts with the place where the user wrote it.
// The field may be empty.
func (e *Error) AddViolation(field string, problem located.Text) {
	v := Violation{Field: field, Description: problem.String()}
	if problem.Line != 0 {
		v.File, v.Line, v.Description = problem.File, problem.Line, problem.Text
	}
	e.Problems, e.violations = append(e.Problems, problem.String()), append(e.violations, v)
}

// Blames reports whether e finds fault with that field of the request.
func (e *Error) Blames(field string) bool {
	return slices.ContainsFunc(e.violations, func(v Violation) bool { return v.Field == field })
}

// Report returns e for programs. Its lists are never nil.
func (e *Error) Report() Report {
	problems := object.Distinct(e.Problems)
	r := Report{Reason: e.reportedReason(), Message: strings.Join(problems, "; "), Violations: []Violation{}, Advice: append([]string{}, e.Advice...)}
	seen := map[Violation]bool{}
	for _, v := range e.violations {
		// Pods that share a spec share its faults, under fields that differ only in an index.
		if said := (Violation{Description: v.Description, File: v.File, Line: v.Line}); !seen[said] {
			seen[said], r.Violations = true, append(r.Violations, v)
		}
	}
	if len(r.Violations) > 1 {
		r.Message = fmt.Sprintf("%s (and %d more)", problems[0], len(problems)-1)
	}
	return r
}
