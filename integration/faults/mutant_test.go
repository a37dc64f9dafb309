//go:build linux

package faults

import (
	"errors"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/integration/workload"
)

// A suite that cannot fail shows nothing. Each case builds a schedd that lacks one
// safeguard, and the suite's own fault, model and checker must find it out.
func TestMutantsAreCaught(t *testing.T) {
	for name, mutant := range map[string]struct {
		fault   directed
		patches []harness.Patch
	}{
		"no fence": {overtakenDecision, []harness.Patch{
			{File: "raftfsm/fsm.go", Piece: "if err := f.checkFence(l, entry); err != nil {", Replacement: "if false {"},
			// The entry would otherwise be stopped for its ids.
			{File: "internal/placement/apply.go", Piece: "id <= s.lastID", Replacement: "false"},
		}},
		"no read barrier": {slowClock, []harness.Patch{
			{File: "server/sequencer.go", Piece: "err = s.barrier(ctx, s.term)"},
		}},
		"no election barrier": {coldRead, []harness.Patch{
			{File: "server/sequencer.go", Piece: "if err := s.barrier(ctx, term); err != nil {", Replacement: "if err := error(nil); err != nil {"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSuite(t, harness.Patched(t, mutant.patches...))
			s.awaitProgress()
			// Callers could crash a mutant whose state has gone wrong.
			s.stopCallers()
			// A member that starts with an empty state file commits an entry to found the
			// cluster, which does a barrier's work. A clean stop fills the file.
			for _, m := range s.cluster.Members {
				m.Stop()
				m.Start()
			}
			const tries = 20
			for range tries {
				s.direct(mutant.fault)
				s.readEverything()
				if err := s.load.Check(harness.Patience); errors.Is(err, workload.ErrNotLinearizable) {
					t.Logf("as it should, the check says: %v", err)
					return
				}
			}
			t.Errorf("the history is still linearizable after %d tries", tries)
		})
	}
}
