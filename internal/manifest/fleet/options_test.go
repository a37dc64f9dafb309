package fleet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

func TestTooManyValuesAreRefused(t *testing.T) {
	text := []byte("[X-Fleet]\n")
	for i := range 2000 {
		text = fmt.Appendf(text, "Conflicts=u%d.service\n", i)
	}
	var report document.Report
	im := NewImporter(Instances{})
	im.Add(report.File("web.service"), "web.service", text)
	im.Finish(report.File("--instances"))
	if problems := report.Errors().Lines(); len(problems) != 1 || !strings.Contains(problems[0], "at most 1000 values") {
		t.Errorf("got %q, want one error about the number of values", problems)
	}
}

func TestGlobThatNoNameCanMatchIsReported(t *testing.T) {
	for value, warnings := range map[string]int{"a@*.service, b@*.service": 1, "a*,b*": 1, "'a*'": 1, "a@[1,2].service b-?.*": 0} {
		var report document.Report
		im := NewImporter(Instances{})
		im.Add(report.File("web.service"), "web.service", []byte("[X-Fleet]\nConflicts="+value))
		im.Finish(report.File("--instances"))
		if remarks := report.Remarks(); len(remarks) != warnings || warnings > 0 && !strings.Contains(remarks[0].Text, "matches no unit") {
			t.Errorf("%s: got %q, want %d warnings that it matches no unit", value, remarks, warnings)
		}
	}
}
