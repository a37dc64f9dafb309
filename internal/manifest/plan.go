package manifest

import (
	"github.com/schedd-project/schedd/internal/located"
	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/manifest/native"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Plan is the moves of a saved RebalanceResponse.
type Plan struct {
	Moves []*v1.Move

	origin document.Origin
}

// LoadPlan reads a RebalanceResponse in YAML or JSON from a file or from "-". Its
// error is a located.Errors with every problem.
func LoadPlan(path string, o Options) (*Plan, error) {
	var plan *Plan
	var report document.Report
	in := files{report: &report, stdin: o.Stdin, seen: map[string]bool{}, visit: func(f file) {
		for n := range document.Parse(f.Scope, f.text) {
			if plan != nil {
				f.Errorf(n.Line, "a second plan starts here; apply one at a time")
				continue
			}
			plan = &Plan{}
			plan.Moves, plan.origin = native.DecodePlan(f.Scope, n)
		}
		if plan == nil && len(report.Errors()) == 0 {
			f.Errorf(0, "the file is empty")
		}
	}}
	in.file(path, false)
	if problems := report.Errors(); len(problems) > 0 {
		return nil, problems
	}
	return plan, nil
}

// Locate turns a path such as moves[3].to into its place in the file.
func (p *Plan) Locate(field string) located.Text {
	return p.origin.Where(p.origin.Line(document.Path(field))).Then(field)
}
