//go:build linux

package faults

import (
	"errors"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/integration/workload"
)

// A suite that cannot fail shows nothing. Each case runs a schedd that lacks one
// safeguard, and the suite's own fault, model and checker must find it out.
func TestMutantsAreCaught(t *testing.T) {
	runInParallel(t)
	for safeguard, fault := range map[string]directed{
		"fence":            overtakenDecision,
		"read-barrier":     slowClock,
		"election-barrier": coldRead,
	} {
		t.Run(safeguard, func(t *testing.T) {
			runInParallel(t)
			s := startSuite(t, safeguard)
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
				s.inflictDirected(fault)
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
