//go:build unix

package integration

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// It does not run in parallel: it takes both cores of a small machine, which
// would starve the leases of other tests.
func TestLargeGroupOutlivesTheLeader(t *testing.T) {
	const nodeCount = 100
	largeGroup := testrun.Size[int32](100_000, 30_000)
	cluster := harness.StartCluster(t, 3)
	c := cluster.Client()
	var nodes []string
	for i := range nodeCount {
		nodes = append(nodes, fmt.Sprint("n", i))
	}
	addNodes(t, c, nodes...)
	status := func() *v1.GroupStatus {
		t.Helper()
		got, err := c.GetGroup(harness.Context(t), &v1.GetGroupRequest{Name: "web"})
		if err != nil {
			t.Fatal(err)
		}
		return got.GetGroup().GetStatus()
	}

	// The limit leaves no slack, so a pod that is counted twice leaves one pending.
	leader := cluster.Leader()
	_, err := c.Apply(harness.Context(t), &v1.ApplyRequest{Groups: []*v1.Group{{
		Name: "web", Replicas: &largeGroup,
		Spec: &v1.PodSpec{Limits: []*v1.Limit{{Max: proto.Int32(largeGroup / nodeCount)}}},
	}}})
	if err != nil {
		t.Fatal(err)
	}

	t.Log("another caller is served while the group grows")
	if place(t, c, &v1.Pod{Namespace: "other", Name: "bystander"}) == "" {
		t.Fatal("the bystander waits")
	}
	before := status()
	for ctx := harness.Context(t); before.GetPlaced() < largeGroup*2/5 && ctx.Err() == nil; {
		before = status()
	}

	leader.Kill()
	after := status()
	t.Logf("the leader was killed at %d pods, and the next answered at %d", before.GetPlaced(), after.GetPlaced())
	if !after.GetWorking() || after.GetPlaced() < before.GetPlaced() {
		t.Fatalf("the group went from %v to %v, want it partly placed and no pod lost", before, after)
	}
	harness.Eventually(t, "the group", func() error {
		if s := status(); s.GetWorking() || s.GetPlaced() != largeGroup || s.GetPending() != 0 {
			return fmt.Errorf("its status is %v", s)
		}
		return nil
	})

	pods, onNode, named := listPods(t, c), map[string]int32{}, map[string]bool{}
	for _, pod := range pods {
		onNode[pod.GetStatus().GetNode()]++
		named[pod.GetName()] = true
	}
	if len(pods) != int(largeGroup) {
		t.Fatalf("there are %d pods, want %d", len(pods), largeGroup)
	}
	for i := range largeGroup {
		if !named[fmt.Sprint("web-", i)] {
			t.Fatalf("web-%d is missing", i)
		}
	}
	for _, node := range nodes {
		if onNode[node] != largeGroup/nodeCount {
			t.Errorf("%s has %d pods, want %d", node, onNode[node], largeGroup/nodeCount)
		}
	}
}
