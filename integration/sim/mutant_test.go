//go:build linux

package sim

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/testing/testrun"
)

var randomMutants = flag.Bool("random-mutants", false, "let the random faults look for the mutants that they should find, which takes minutes")

// A mutant is schedd without one safeguard.
type mutant struct {
	// name is that of the safeguard's failpoint.Removed in the source.
	name string
	// tests must each fail without the safeguard.
	tests []string
	// symptom, if set, matches how the random faults must find it too.
	symptom string
}

var mutants = []mutant{
	{"commit-clamp", []string{"TestRequestCommitsNothingBeyondItself"}, "state went wrong"},
	{"retry-after-cut", []string{"TestFollowerThatCannotAppendAfterCuttingItsLog"}, "waited .* for (every member to recover|the cluster to answer)|^panic: log not found"},
	{"damaged-log-abstains", []string{"TestDamagedRecordElectsNobodyWhoLacksIt"}, "acknowledged|not linearizable|invariant is broken|state went wrong"},
	{"no-heartbeat-fast-path", []string{"TestHeartbeatOfALaterTermDuringADecision"}, ""},
	{"own-heartbeat-answers", []string{"TestSlowFollowersCauseNoElection"}, ""},
	{"log-dropped-after-snapshot", []string{"TestUncommittedEntriesReachPastASnapshot", "TestSnapshotThatFailsToLoad"}, ""},
	{"log-dropped-at-restart", []string{"TestPowerCutAfterASnapshotIsStored"}, ""},
	{"old-snapshot-ignored", []string{"TestSnapshotThatArrivesLate"}, ""},
	{"snapshot-timeout", []string{"TestSenderOfASnapshotFallsSilent"}, ""},
	{"retry-of-membership", []string{"TestMembershipThatWasNotStoredDoesNotCount"}, ""},
	{"paced-elections", []string{"TestSlowDisksStillElectALeader"}, ""},
	{"hung-leader-resigns", []string{"TestLeaderWhoseDiskHangsIsReplaced"}, ""},
	{"state-file-distrusted", []string{"TestFailedSyncIsNotTrusted/state.db"}, ""},
	{"log-distrusted", []string{"TestFailedSyncIsNotTrusted/raft.db", "TestFailedSyncIsNotTrusted/raft.journal"}, ""},
	{"last-record-rewritten", []string{"TestRecordWhoseSyncFailedIsMadeDurable"}, ""},
}

// A suite that cannot fail shows nothing.
func TestMutantsAreCaught(t *testing.T) {
	t.Parallel()
	testrun.SkipIfReduced(t)
	binary := buildMutants(t)
	for _, m := range mutants {
		for _, test := range m.tests {
			t.Run(m.name+"/"+test, func(t *testing.T) {
				t.Parallel()
				m.expectFailure(t, binary, "--- FAIL|^panic: log not found", "-test.run", "^"+test+"$")
			})
		}
		if m.symptom != "" && *randomMutants {
			t.Run(m.name+"/random", func(t *testing.T) {
				m.expectFailure(t, binary, m.symptom, "-test.run", "^TestFaults$", "-faults", "20000")
			})
		}
	}
}

func (m mutant) expectFailure(t *testing.T, binary, symptom string, args ...string) {
	cmd := exec.Command(binary, append(args, "-seed", fmt.Sprint(*seed), "-keep", runDir(t))...)
	cmd.Env = append(os.Environ(), failpoint.RemoveVariable+"="+m.name)
	out, _ := cmd.CombinedOutput()
	if !regexp.MustCompile(symptom).Match(out) {
		t.Fatalf("the mutant was not caught:\n%s", out)
	}
	t.Logf("as it should, it fails:\n%.1500s", out)
}

// buildMutants builds these tests again, with the failpoints in them.
func buildMutants(t *testing.T) (binary string) {
	binary = filepath.Join(t.TempDir(), "mutants")
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-w", "-tags=failpoints", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("build the mutants: %v\n%s", err, out)
	}
	return binary
}
