package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/cli/output"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestSideEffectsAreCutShortOnlyInResults(t *testing.T) {
	var removed []*v1.Move
	for i := FewPods; i >= 0; i-- {
		removed = append(removed, &v1.Move{Namespace: "default", Name: fmt.Sprint("web-", i), From: "n1"})
	}
	displaced := []*v1.Move{{Namespace: "team", Name: "db", From: "n1"}}

	var stdout, stderr strings.Builder
	out := output.New(&stdout, &stderr)
	Changes{Out: out, DryRun: true}.SideEffects(nil, displaced, removed)
	NoteSideEffects(out, nil, displaced, removed)

	const first = "pod team/db taken off n1, now pending (dry run)\npod web-0 removed from n1 (dry run)\n"
	const last = "pod web-9 removed from n1 (dry run)\n  and 11 more removed (dry run); -o json names them\n"
	if got := stdout.String(); !strings.HasPrefix(got, first) || !strings.HasSuffix(got, last) {
		t.Errorf("the results are:\n%s", got)
	}
	if got := stderr.String(); strings.Count(got, "\n") != len(removed)+1 || !strings.HasSuffix(got, "pod web-20 removed from n1\n") {
		t.Errorf("the notes are:\n%s", got)
	}
}
