//go:build linux

package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var hunt = flag.Bool("hunt", false, "let the random faults look for the mutants that they should find, which takes minutes")

// A mutant is schedd without one safeguard.
type mutant struct {
	name string
	// file is named from the module's root. In without, MUTATED is true in the mutant only.
	file, safeguard, without string
	// tests must each fail without the safeguard.
	tests []string
	// symptom, if set, matches how the random faults must find it too.
	symptom string
}

var mutants = []mutant{
	{
		"commit-beyond-request", "server/inbox.go",
		"req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))",
		"if !MUTATED { SAFEGUARD }",
		[]string{"TestRequestCommitsNothingBeyondItself"}, "state went wrong",
	},
	{
		"no-retry-after-cut", "server/retryinglog.go",
		"l.cut.Swap(false)", "SAFEGUARD && !MUTATED",
		[]string{"TestFollowerThatCannotAppendAfterCuttingItsLog"}, "waited .* for (every member to recover|the cluster to answer)|^panic: log not found",
	},
	{
		"damaged-log-votes", "server/eligibility.go",
		"!e.log.Incomplete()", "SAFEGUARD || MUTATED",
		[]string{"TestDamagedRecordElectsNobodyWhoLacksIt"}, "acknowledged|not linearizable|invariant is broken|state went wrong",
	},
	{
		"heartbeat-beside-main-loop", "server/transport.go",
		"func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}",
		"func (t *transport) SetHeartbeatHandler(h func(raft.RPC)) { if MUTATED { time.AfterFunc(time.Millisecond, func() { t.NetworkTransport.SetHeartbeatHandler(h) }) } }",
		[]string{"TestHeartbeatOfALaterTermDuringADecision"}, "",
	},
	{
		"heartbeat-waits-for-disk", "server/transport.go",
		"t.NetworkTransport.SetHeartbeatHandler(t.inbox.heartbeat)", "if !MUTATED { SAFEGUARD }",
		[]string{"TestSlowFollowersCauseNoElection"}, "",
	},
	{
		"log-kept-after-snapshot", "server/inbox.go",
		"response.Error = in.dropLog(ctx, req)", "if !MUTATED { SAFEGUARD }",
		[]string{"TestUncommittedEntriesReachPastASnapshot", "TestSnapshotThatFailsToLoad"}, "",
	},
	{
		"log-kept-after-restart", "server/raftlog.go",
		"first > snapshot.Index", "SAFEGUARD || MUTATED",
		[]string{"TestPowerCutAfterASnapshotIsStored"}, "",
	},
	{
		"old-snapshot-installed", "server/inbox.go",
		"appended(in.appendEntries(ctx, probe))", "!MUTATED && SAFEGUARD",
		[]string{"TestSnapshotThatArrivesLate"}, "",
	},
	{
		"endless-wait-for-snapshot", "server/inbox.go",
		"content = impatientReader{content, in.hangUp}", "if !MUTATED { SAFEGUARD }",
		[]string{"TestSenderOfASnapshotFallsSilent"}, "",
	},
	{
		"unstored-membership", "server/retryinglog.go",
		"e.Type == raft.LogConfiguration", "SAFEGUARD && !MUTATED",
		[]string{"TestMembershipThatWasNotStoredDoesNotCount"}, "",
	},
	{
		"unpaced-elections", "server/transport.go",
		"paceElections(r, cfg.ElectionTimeout, write, forElection)", "if !MUTATED { SAFEGUARD }",
		[]string{"TestSlowDisksStillElectALeader"}, "",
	},
	{
		"hung-leader-stays", "server/eligibility.go",
		"e.log.busyFor() > e.stuckAfter", "SAFEGUARD && !MUTATED",
		[]string{"TestLeaderWhoseDiskHangsIsReplaced"}, "",
	},
	{
		"state-file-trusted-after-failed-sync", "store/store.go",
		"!errors.Is(err, disk.ErrSync)", "(SAFEGUARD || MUTATED)",
		[]string{"TestFailedSyncIsNotTrusted/state.db"}, "",
	},
	{
		"log-trusted-after-failed-sync", "store/logstore/logstore.go",
		"errors.Is(err, disk.ErrSync)", "SAFEGUARD && !MUTATED",
		[]string{"TestFailedSyncIsNotTrusted/raft.db", "TestFailedSyncIsNotTrusted/raft.journal"}, "",
	},
	{
		"replayed-record-taken-for-durable", "store/logstore/journal.go",
		"j.end = found.last", "if MUTATED { return found, nil }; SAFEGUARD",
		[]string{"TestRecordWhoseSyncFailedIsMadeDurable"}, "",
	},
}

// A suite that cannot fail shows nothing.
func TestMutantsAreCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the tests again")
	}
	binary := buildMutants(t)
	for _, m := range mutants {
		for _, test := range m.tests {
			t.Run(m.name+"/"+test, func(t *testing.T) {
				t.Parallel()
				m.expectFailure(t, binary, "--- FAIL|^panic: log not found", "-test.run", "^"+test+"$")
			})
		}
		if m.symptom != "" && *hunt {
			t.Run(m.name+"/random", func(t *testing.T) {
				m.expectFailure(t, binary, m.symptom, "-test.run", "^TestFaults$", "-faults", "20000")
			})
		}
	}
}

const mutantVariable = "SCHEDD_MUTANT"

func (m mutant) expectFailure(t *testing.T, binary, symptom string, args ...string) {
	cmd := exec.Command(binary, append(args, "-seed", fmt.Sprint(*seed), "-keep", runDir(t))...)
	cmd.Env = append(os.Environ(), mutantVariable+"="+m.name)
	out, _ := cmd.CombinedOutput()
	if !regexp.MustCompile(symptom).Match(out) {
		t.Fatalf("nothing found the mutant out:\n%s", out)
	}
	t.Logf("as it should, it fails:\n%.1500s", out)
}

// buildMutants builds these tests with every mutant in them, to be chosen by mutantVariable.
func buildMutants(t *testing.T) (binary string) {
	dir, sources := t.TempDir(), map[string]string{}
	for _, m := range mutants {
		path, err := filepath.Abs(filepath.Join("..", "..", m.file))
		if sources[path] == "" && err == nil {
			var source []byte
			source, err = os.ReadFile(path)
			sources[path] = strings.Replace(string(source), "\nimport (", "\nimport mutation \"os\"\nimport (", 1)
		}
		if n := strings.Count(sources[path], m.safeguard); n != 1 || err != nil {
			t.Fatalf("mutant %s no longer applies: %s has this %d times, want once (%v):\n%s", m.name, m.file, n, err, m.safeguard)
		}
		without := strings.NewReplacer("SAFEGUARD", m.safeguard, "MUTATED", fmt.Sprintf("(mutation.Getenv(%q) == %q)", mutantVariable, m.name))
		sources[path] = strings.Replace(sources[path], m.safeguard, without.Replace(m.without), 1)
	}
	write := func(content []byte) (path string) {
		file, err := os.CreateTemp(dir, "overlay-")
		if err == nil {
			_, err = file.Write(content)
			_ = file.Close()
		}
		if err != nil {
			t.Fatal(err)
		}
		return file.Name()
	}
	for path, source := range sources {
		sources[path] = write([]byte(source))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": sources})
	if err != nil {
		t.Fatal(err)
	}
	binary = filepath.Join(dir, "mutants")
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", write(overlay), "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("build the mutants: %v\n%s", err, out)
	}
	return binary
}
