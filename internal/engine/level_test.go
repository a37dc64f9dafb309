package engine

import (
	"errors"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const firstLevel = 1

func TestLaterFieldsWaitForTheFeatureLevel(t *testing.T) {
	const spread = `{"pods": "*", "allowUnlabeled": true, "unlabeledAsEmpty": true}`
	for _, text := range []string{
		`{"pods": [{"name": "p", "own": {"nodes": "a"}}]}`,
		`{"pods": [{"name": "p", "spec": {"run": {"command": ["true"]}}}]}`,
		`{"groups": [{"name": "g", "replicas": 1, "spec": {"run": {"command": ["true"]}}}]}`,
		`{"pods": [{"name": "p", "spec": {"gates": ["g"]}}]}`,
		`{"pods": [{"name": "p", "spec": {"preempt": true, "preemptWithinNamespace": true}}]}`,
		`{"pods": [{"name": "p", "spec": {"tolerations": [{"key": "k", "effect": "NoExecute", "duration": "0s"}]}}]}`,
		`{"pods": [{"name": "p", "spec": {"spreads": [` + spread + `]}}]}`,
		`{"profiles": [{"name": "p", "defaultSpreads": [` + spread + `]}]}`,
		`{"pods": [{"name": "p", "spec": {"timeLimit": "60s"}}]}`,
		`{"namespaces": [{"name": "n", "quota": {"cpu": "1"}}]}`,
		`{"namespaces": [{"name": "n", "weight": 1}]}`,
		`{"namespaces": [{"name": "n", "maxPriority": 0}]}`,
		`{"profiles": [{"name": "p", "holdRoom": false}]}`,
		`{"profiles": [{"name": "p", "holdAfter": "0s"}]}`,
		`{"nodes": [{"name": "marked"}], "set": {"name": "s"}}`,
		`{"nodes": [{"name": "n", "declaredCordon": true}]}`,
		`{"nodes": [{"name": "n", "address": "10.0.0.1"}]}`,
		`{"pods": [{"name": "p", "spec": {"budgets": [{"pods": "*", "maxMoving": "1"}]}}]}`,
		`{"profiles": [{"name": "p", "budgets": [{"maxMoving": "1"}]}]}`,
		`{"groups": [{"name": "g", "replicas": 1, "rollout": {}}]}`,
		`{"groups": [{"name": "g", "replicas": 1, "completions": 1}]}`,
		`{"groups": [{"name": "g", "replicas": 1, "labels": {"a": "b"}}]}`,
		`{"groups": [{"name": "g", "replicas": 1, "annotations": {"a": "b"}}]}`,
		`{"groups": [{"name": "g", "replicas": 1, "firstNumber": 1}]}`,
		`{"groups": [{"name": "g", "replicas": 1, "strictNodes": true}]}`,
		`{"groups": [{"name": "g", "replicas": 1, "together": true, "spec": {"preempt": true}}]}`,
		`{"groups": [{"name": "g", "replicas": 1, "spec": {"nameLabel": "a"}}]}`,
		`{"groups": [{"name": "g", "replicas": 1, "spec": {"numberLabel": "a"}}]}`,
	} {
		c, request := newCluster(t), &v1.ApplyRequest{}
		if err := protojson.Unmarshal([]byte(text), request); err != nil {
			t.Fatal(err)
		}
		c.leader.SetFeatureLevel(firstLevel)
		_, err := c.try(request)
		if e, _ := errors.AsType[*apierror.Error](err); e == nil || e.Reason != v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED || c.leader.Revision() != 0 {
			t.Errorf("at the first level, %s got %v", text, err)
		}
		c.leader.SetFeatureLevel(firstLevel + 1)
		must[*v1.ApplyResponse](c, request)
	}
}

func TestAnOperatorsLabelIsMarkedOnlyPastTheFirstLevel(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, nodeWith("n", "1"))
	for level, want := range [][]string{firstLevel: nil, firstLevel + 1: {"a"}} {
		if level < firstLevel {
			continue
		}
		c.leader.SetFeatureLevel(uint32(level))
		r := must[*v1.UpdateNodesResponse](c, &v1.UpdateNodesRequest{Nodes: []string{"n"}, SetLabels: map[string]string{"a": "b"}})
		if warned := len(r.GetWarnings()) > 0; warned != (want == nil) {
			t.Errorf("at level %d the warnings are %v", level, r.GetWarnings())
		}
		if got := c.leader.Node("n").Object.GetStatus().GetOperatorLabels(); !slices.Equal(got, want) {
			t.Errorf("at level %d the operator's labels are %v", level, got)
		}
	}
}

// The last release took labels with white space around them.
func TestANodeWithALabelThatIsNowRefusedCanBeMended(t *testing.T) {
	c := newCluster(t)
	b := c.begin()
	n, err := placement.CompileNode(&v1.Node{Name: "n", Labels: map[string]string{"zone": " east "}})
	if err != nil {
		t.Fatal(err)
	}
	b.loop.Tx.PutNode(*n)
	c.commit(b.Finish())
	c.failOver()
	c.failOver()
	must[*v1.UpdateNodesResponse](c, &v1.UpdateNodesRequest{Nodes: []string{"n"}, Cordoned: new(true)})
	must[*v1.UpdateNodesResponse](c, &v1.UpdateNodesRequest{Selector: `zone=" east "`, SetLabels: map[string]string{"zone": "east"}})
	if got := c.leader.Node("n").Object.GetLabels()["zone"]; got != "east" {
		t.Errorf("the zone is %q", got)
	}
}

func TestAStickyPodIsNoVictimAtTheFirstLevel(t *testing.T) {
	c := newCluster(t)
	c.leader.SetFeatureLevel(firstLevel)
	must[*v1.ApplyResponse](c, nodeWith("n", "1"))
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{Groups: []*v1.Group{{Name: "db", Replicas: new(int32(1)), Sticky: true, Spec: needing("1")}}})
	urgent := needing("1")
	urgent.Priority, urgent.Preempt, urgent.Victims = 1, true, "*"
	if r := must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "urgent", Spec: urgent}}}); len(r.GetEvictions()) > 0 {
		t.Fatalf("a member of the last release would not keep it for its node, yet: %v", r)
	}
	c.leader.SetFeatureLevel(firstLevel + 1)
	if c.drain(); c.leader.Pod("default", "db-0").Pin != "n" {
		t.Errorf("at the next level it is %v", view.Pod(explain.Explainer{State: c.leader}, c.leader.Pod("default", "db-0")))
	}
}
