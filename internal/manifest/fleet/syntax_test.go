package fleet

import (
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

func TestBackslashesAndComments(t *testing.T) {
	for _, c := range []struct {
		text, keys string
		warnings   int
	}{
		{"[S]\n# a \\\nA=1\nB=2", "S.B", 1},
		{"[S]\n; a \\ \nA=1 \\\nB=2\nC=3", "S.C", 2},
		{"[S]\n# a \\  \nA=1", "S.A", 0},
		{"[S]\n#A=1 \\\n# more \\\n\nB=2\n# last \\", "S.B", 0},
		{"[S]\n# a \\\n[X-Fleet]\nA=1", "S.A", 1},
		{"# a \\\n[S]\nA=1\n[T]\nB=2", "T.B", 1},
		// A comment within a value ends it, unless it has a backslash too.
		{"[S]\nA=1 \\\n# a\n[X-Fleet]\nB=2", "S.A X-Fleet.B", 0},
		{"[S]\nA=1 \\\n# a\nB=2", "S.A S.B", 0},
		{"[S]\nA=1 \\\n# a \\\nB=2", "S.A", 0},
		{"[S]\nA=1 \\ \nB=2", "S.A S.B", 0},
		// What fleet would refuse and systemd reads on.
		{"[S]\nA=1 \\\n# a\n  --port 80\nB=2", "S.A S.B", 0},
		{"[S]\nA=1 \\ \n  -e X=1\nB=2", "S.A S.B", 0},
	} {
		var report document.Report
		assignments, _ := parse(report.File("in"), c.text)
		var keys []string
		for _, a := range assignments {
			keys = append(keys, a.section+"."+a.key)
		}
		if got := strings.Join(keys, " "); got != c.keys || len(report.Remarks()) != c.warnings || len(report.Errors().Lines()) > 0 {
			t.Errorf("%q gives %q with %q %q, want %q and %d warnings", c.text, got, report.Errors().Lines(), report.Remarks(), c.keys, c.warnings)
		}
	}
}
