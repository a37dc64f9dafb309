package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestPreemptionPolicy(t *testing.T) {
	const classes = `
- {kind: PriorityClass, metadata: {name: eager}, value: 5, preemptionPolicy: PreemptLowerPriority}
- {kind: PriorityClass, metadata: {name: polite}, value: 5, preemptionPolicy: Never}
- {kind: PriorityClass, metadata: {name: silent}, value: 5}
`
	for spec, want := range map[string]bool{
		"":                                       true,
		"priority: -1":                           true,
		"preemptionPolicy: PreemptLowerPriority": true,
		"priorityClassName: eager":               true,
		"priorityClassName: silent":              true,
		"priorityClassName: absent, priority: 5": true,
		"priorityClassName: polite":              false,
		"priorityClassName: eager, preemptionPolicy: Never": false,
	} {
		b := mustLoad(t, classes+"- {kind: Pod, metadata: {name: p}, spec: {"+spec+"}}")
		if got := b.Pods[0].GetSpec().GetPreempt(); got != want {
			t.Errorf("%s: preempt is %t", spec, got)
		}
	}
	if _, err := load("{kind: Pod, metadata: {name: p}, spec: {preemptionPolicy: never}}"); err == nil {
		t.Error("a misspelt policy is accepted")
	}
}

// dumpedPod is a pod as an API server prints it, which fills a node of cpu 1.
func dumpedPod(name, node, owner string, priority int) string {
	if owner != "" {
		owner = fmt.Sprintf("{apiVersion: apps/v1, kind: %s, name: owner, controller: true}", owner)
	}
	return fmt.Sprintf(`- {kind: Pod, metadata: {name: %s, uid: u, labels: {a: b}, ownerReferences: [%s]}, spec: {nodeName: %q,
    priority: %d, preemptionPolicy: PreemptLowerPriority, containers: [{resources: {requests: {cpu: 1}}}]}}
`, name, owner, node, priority)
}

const twoNodes = `- {kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: 1}}}
- {kind: Node, metadata: {name: n2}, status: {allocatable: {cpu: 1}}}
`

func loadDump(t *testing.T, text string) *manifest.Bundle {
	t.Helper()
	b, err := manifest.Load([]string{"-"}, manifest.Options{Stdin: strings.NewReader(text), InferGroups: true})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestWhatWaitsInADumpEvictsNothing(t *testing.T) {
	const short = `- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: owner, uid: u}, spec: {replicas: 2, selector: {matchLabels: {a: b}},
    template: {metadata: {labels: {a: b}}, spec: {priority: 9, containers: [{resources: {requests: {cpu: 1}}}]}}}}
`
	for name, high := range map[string]string{
		"bare":       dumpedPod("a", "n2", "", 9) + dumpedPod("b", "", "", 9),
		"replica":    dumpedPod("a", "n2", "ReplicaSet", 9) + dumpedPod("b", "", "ReplicaSet", 9),
		"missing":    dumpedPod("a", "n2", "ReplicaSet", 9) + short,
		"on no node": dumpedPod("a", "n2", "", 9) + dumpedPod("b", "", "StatefulSet", 9),
	} {
		t.Run(name, func(t *testing.T) {
			b, s := loadDump(t, twoNodes+dumpedPod("low", "n1", "", 0)+high), newScheduler(t)
			for range 2 {
				if pods := describe(s.apply(b)); !strings.Contains(pods, "low in - on n1") || strings.Count(pods, "\n") != 3 {
					t.Fatalf("the pods are:\n%s", pods)
				}
			}
			if len(b.Remarks) != 1 || !strings.Contains(b.Remarks[0].Text, "preempt is left off") {
				t.Errorf("the warnings are %q", b.Remarks)
			}
		})
	}
}

func TestDumpedGroupPreemptsWhenItsNodeFails(t *testing.T) {
	s := newScheduler(t)
	s.apply(loadDump(t, twoNodes+dumpedPod("low", "n1", "", 0)+dumpedPod("high", "n2", "ReplicaSet", 9)))
	s.call(&v1.DeleteRequest{Nodes: []string{"n2"}})
	const want = "high in owner on n1 cpu=1\nlow in - on - cpu=1\n"
	if got := describe(s.call(&v1.ListPodsRequest{}).(*v1.ListPodsResponse).GetPods()); got != want {
		t.Errorf("the pods are:\n%s", got)
	}
}

func TestMissingPriorityClass(t *testing.T) {
	const (
		web    = "- {kind: Deployment, metadata: {name: web}, spec: {template: {metadata: {labels: {a: b}}, spec: {priorityClassName: high}}}}\n"
		member = "- {kind: Pod, metadata: {name: p, ownerReferences: [{kind: Deployment, name: web, controller: true}]}, spec: {nodeName: n}}\n"
	)
	for _, input := range []string{"- {kind: Pod, metadata: {name: p}, spec: {priorityClassName: high}}", web, web + member} {
		if _, err := load(input); err == nil || !strings.Contains(err.Error(), "kubectl get priorityclasses") {
			t.Errorf("the error is %v for\n%s", err, input)
		}
		if _, err := manifest.Load([]string{"-"}, manifest.Options{Stdin: strings.NewReader(input), Deleting: true}); err != nil {
			t.Errorf("it cannot be deleted: %v", err)
		}
	}
	for _, input := range []string{
		strings.Replace(web, "high", "high, priority: 7", 1),
		web + "- {kind: Pod, metadata: {name: other, uid: u}, spec: {priorityClassName: high, priority: 7}}",
	} {
		if got := mustLoad(t, input).Groups[0].GetSpec().GetPriority(); got != 7 {
			t.Errorf("the priority is %d for\n%s", got, input)
		}
	}
}
