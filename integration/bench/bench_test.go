//go:build linux

package main

import (
	"io"
	"log"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestRealProcessesAtToySizes(t *testing.T) {
	testrun.SkipIfShort(t)
	o, err := parseOptions(strings.Fields("-alone -scale 0.002 -rounds 1 -round-time 50ms -soak-time 300ms " +
		"-rows kube,etcd,large,pending,watchers,simulate,heartbeats,apply,get,soak"))
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	if err := run(t.Context(), o, &table, t.Output()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"`preferred`", "median latency", "restart", "pending", "watchers", "Simulate", "beat", "apply", "get pods", "Elections", "checker passed"} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("the table lacks %q:\n%s", want, &table)
		}
	}
}

// Adopting a pod records it whatever its rules say, so a real cluster can be wrong.
func TestVerifyCatchesABrokenCluster(t *testing.T) {
	testrun.SkipIfShort(t)
	ctx := t.Context()
	b := &bench{dir: t.TempDir(), log: log.New(io.Discard, "", 0)}
	if err := b.build(ctx, "cmd/schedd"); err != nil {
		t.Fatal(err)
	}
	c, err := b.startCluster(ctx, makeNodes(appSize), 4*appSize)
	if err != nil {
		t.Fatal(err)
	}
	defer c.close()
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

func TestMissingPeersAreExplained(t *testing.T) {
	for _, args := range [][]string{nil, {"-peers", t.TempDir()}} {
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
