//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/schedd-project/schedd/integration/isolate"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) {
	runTrialIfAsked()
	runCrowdIfAsked()
	m.Run()
}

func TestAgentRowsAtToySizes(t *testing.T) {
	testrun.SkipIfShort(t)
	if err := isolate.Check(); err != nil {
		t.Skip(err)
	}
	o, err := parseOptions(strings.Fields("-rows agent -scale 0.006 -rounds 1 -round-time 4ms -idle-time 100ms"))
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	if err := run(t.Context(), o, &table, t.Output()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`one member: median and range of 7 \| [1-9]`, `three members: median and range of 7 \| [1-9]`,
		`3 tasks on one agent \| [\d.]*[1-9][\d.]* MB`, `ready check \| [\d.]*[1-9][\d.]* MB`, `supervisors, over 100ms \| [\d.]+%`,
	} {
		if !regexp.MustCompile(want).MatchString(table.String()) {
			t.Errorf("the table lacks %q:\n%s", want, &table)
		}
	}
}

func TestNomadRunsOnlyIsolated(t *testing.T) {
	dir := t.TempDir()
	if _, err := startNomad(t.Context(), dir+"/missing", dir); err == nil || !strings.Contains(err.Error(), "not isolated") {
		t.Errorf("got %v", err)
	}
}

func TestExactCPUSeconds(t *testing.T) {
	own := func() float64 {
		var used unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used); err != nil {
			t.Fatal(err)
		}
		return time.Duration(used.Nano()).Seconds()
	}
	before := own()
	got, err := exactCPUSeconds(os.Getpid())
	if after := own(); err != nil || got < before || got > after {
		t.Errorf("got %v, %v; want from %v to %v", got, err, before, after)
	}
}

func TestRealProcessesAtToySizes(t *testing.T) {
	testrun.SkipIfShort(t)
	o, err := parseOptions(strings.Fields("-alone -scale 0.002 -rounds 1 -round-time 50ms -soak-time 300ms " +
		"-rows kube,etcd,large,pending,watchers,simulate,heartbeats,many-agents,failover,apply,get,soak,sharing,stalls,tasks,growth"))
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	if err := run(t.Context(), o, &table, t.Output()); err != nil {
		t.Fatal(err)
	}
	wanted := []string{
		"`preferred`", "median latency", "restart", "pending", "watchers", "Simulate", "beat", "apply", "get pods", "Elections", "checker passed",
		"builds run", "back to back", "in a dry run", "tenants under a limit", "are deleted", "get a label, with 50 groups", "preemptors", "its own conflict",
		"Reports that", "the default budget", "maxSurge", "That rollout", "That drain", "wait for quota", "most of a node", "each job that ends", "A control",
	}
	wanted = append(wanted, "its agent has seen", "SIGKILL of a follower", "SIGKILL of the leader with", "SIGSTOP")
	for _, op := range operations {
		wanted = append(wanted, op.what+": CPU time")
	}
	for _, want := range wanted {
		if !strings.Contains(table.String(), want) {
			t.Errorf("the table lacks %q:\n%s", want, &table)
		}
	}
}

func startToyCluster(t *testing.T, pods int) *cluster {
	t.Helper()
	testrun.SkipIfShort(t)
	ctx := t.Context()
	b := &bench{dir: t.TempDir(), log: log.New(io.Discard, "", 0)}
	if err := b.build(ctx, "cmd/schedd"); err != nil {
		t.Fatal(err)
	}
	c, err := b.startCluster(ctx, makeNodes(appSize), pods)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.close)
	return c
}

// Adopting a pod records it whatever its rules say, so a real cluster can be wrong.
func TestVerifyCatchesABrokenCluster(t *testing.T) {
	ctx, c := t.Context(), startToyCluster(t, 4*appSize)
	expect := func(t *testing.T, want string) {
		t.Helper()
		if err := c.verify(ctx, 0); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, tc := range []struct {
		want string
		spec *v1.PodSpec
		pods int
	}{
		{"conflicts with 1 pods in node-00000", appSpec(1), 1},
		{"conflicts with 1 pods in node-00000", &v1.PodSpec{Labels: appSpec(1).Labels}, 1},
		{"the spread has 7 pods in zone-0 and 5", appSpec(2), 2},
		{`capacity of "64" cpu`, &v1.PodSpec{Requests: map[string]string{"cpu": "64"}}, 1},
		{`capacity of "110" pods`, &v1.PodSpec{}, 110},
		{"conflicts with 1 pods in node-00000", &v1.PodSpec{Labels: map[string]string{"app": "lone"}, Conflicts: []*v1.Conflict{{Pods: "app=lone,!trusted"}}}, 2},
		{"3 pods, over the limit of 2", &v1.PodSpec{Labels: map[string]string{"app": "few"}, Limits: []*v1.Limit{{Pods: "app=few", Max: new(int32(2))}}}, 3},
		{"does not match zone=zone-1", &v1.PodSpec{Nodes: "zone=zone-1"}, 1},
		{"does not know", &v1.PodSpec{Nodes: "zone!=zone-1"}, 1},
		{"does not know", &v1.PodSpec{Conflicts: []*v1.Conflict{{Pods: "app in (a,b)"}}}, 1},
	} {
		t.Run(tc.want, func(t *testing.T) {
			pods := c.apps.next(tc.pods)
			for _, pod := range pods {
				pod.Spec, pod.Node, pod.Adopt = tc.spec, "node-00000", true
			}
			adopted, err := c.place(ctx, pods)
			if err != nil {
				t.Fatal(err)
			}
			expect(t, tc.want)
			if err := c.release(ctx, adopted); err != nil {
				t.Fatal(err)
			}
			expect(t, "")
		})
	}

	c.ledger["lost"] = placement{pod: "lost", node: "node-00001"}
	expect(t, "200 of 201 acknowledged pods")
	c.ledger["app-0-0"] = placement{pod: "app-0-0", node: "elsewhere"}
	expect(t, `acknowledged on node "elsewhere"`)
}

func TestABystanderNoticesALostLease(t *testing.T) {
	ctx, c := t.Context(), startToyCluster(t, 0)
	felt, err := c.beside(ctx, func(ctx context.Context) error {
		_, err := c.Release(ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Namespace: bystanderNamespace, Name: "leased"}}})
		return err
	})
	if err != nil || felt.leaseHeld || felt.slowest == 0 {
		t.Errorf("got %v, %v; want a timed call and a lost lease", felt, err)
	}
}

func TestMatchChoosesShapes(t *testing.T) {
	for args, want := range map[string]string{
		"-match build-queue":                   "[stalls build-queue-short stalls build-queue-long]",
		"-match preemptors|audit":              "[stalls preemptors growth]",
		"-match preemptors|audit -rows growth": "[growth]",
		"-match audit -rows stalls":            "matches none",
		"-match (":                             "missing closing )",
	} {
		o, err := parseOptions(strings.Fields(args))
		got := fmt.Sprint(o.parts)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
}

func TestMissingPeersAreExplained(t *testing.T) {
	for _, args := range [][]string{nil, {"-peers", t.TempDir()}, {"-rows", "agent", "-nomad", t.TempDir() + "/nomad"}} {
		if _, err := parseOptions(args); err == nil || !strings.Contains(err.Error(), "micromamba create") {
			t.Errorf("%q: got %v", args, err)
		}
	}
	if _, err := parseOptions([]string{"-rows", "soak"}); err != nil {
		t.Errorf("a row with no peer: %v", err)
	}
}

func TestParseBenchmarks(t *testing.T) {
	got, err := parseBenchmarks(`goos: linux
BenchmarkDecision/basic/nodes=5000/pods=15000-2   	  100	  9000 ns/op	  2000 choose-ns/op
BenchmarkDecision/rules=3000 	  100	  9000 ns/op	  500 choose-ns/op
PASS`, "choose-ns/op")
	want := []timing{{"Decision/basic/nodes=5000/pods=15000", 2e-6}, {"Decision/rules=3000", 5e-7}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestAWorkloadMustKeepItsRules(t *testing.T) {
	pods := new(apps).next(8 * appSize)
	if err := checkImported("mixed", pods); err != nil {
		t.Error(err)
	}
	for _, pod := range pods {
		pod.Spec.Conflicts = nil
	}
	if checkImported("mixed", pods) == nil || checkImported("conflict", pods[appSize:2*appSize]) == nil {
		t.Error("pods passed without their conflicts")
	}
}

func TestASideThatDidNothingMeetsNoTarget(t *testing.T) {
	var r report
	r.compare("idle peer", "", "", math.Inf(1), target{atLeast: 500})
	r.compare("no time", "", "", 0, target{atMost: 1.5})
	for _, row := range r.rows {
		if row.verdict != verdict(false) {
			t.Error(row)
		}
	}
}

func TestVerdicts(t *testing.T) {
	var r report
	r.compare("fast", "", "", 1234.5, target{atLeast: 500})
	r.compare("slow", "", "", 1.501, target{atMost: 1.5})
	for i, want := range []string{"| fast |  |  | 1,230× | ≥ 500× | met |", "| slow |  |  | 1.5× | ≤ 1.5× | **missed** |"} {
		if got := r.rows[i].String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
