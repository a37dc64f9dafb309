//go:build unix

package kube_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	dumpedNode = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n%d"}}
`
	dumpedOwner = `{"apiVersion": "apps/v1", "kind": %q, "metadata": {"name": %q, "uid": "u"}, "spec": {%s
  "selector": {"matchLabels": {"app": %[2]q}}, "template": {"metadata": {"labels": {"app": %[2]q}}, "spec": {}}}}
`
	dumpedPod = `{"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": %q}, "metadata": {"name": %q, "uid": "u",
  "labels": {"app": %q, "pod-template-hash": "h"},
  "ownerReferences": [{"apiVersion": "apps/v1", "kind": %q, "name": %q, "controller": true}]}}
`
)

// The dump is too large for one request, so a group can arrive before its pods.
func TestLargeDumpMovesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	const nodes, replicas = 10, engine.MaxObjects/2 + 100
	var dump []byte
	want := map[string]string{}
	addPod := func(group, kind, owner, name string, node int) {
		dump = fmt.Appendf(dump, dumpedPod, fmt.Sprint("n", node), name, group, kind, owner)
		want[name] = fmt.Sprintf("%s on n%d", group, node)
	}
	size := fmt.Sprintf(`"replicas": %d,`, replicas)
	dump = fmt.Appendf(dump, dumpedOwner, "Deployment", "web", size)
	dump = fmt.Appendf(dump, dumpedOwner, "StatefulSet", "db", size)
	dump = fmt.Appendf(dump, dumpedOwner, "DaemonSet", "agent", "")
	for i := range replicas {
		addPod("web", "ReplicaSet", "web-h", fmt.Sprint("web-h-", i), i%2)
		addPod("db", "StatefulSet", "db", fmt.Sprint("db-", i), i%3)
	}
	for i := range nodes {
		dump = fmt.Appendf(dump, dumpedNode, i)
		addPod("agent", "DaemonSet", "agent", fmt.Sprint("agent-x", i), i)
	}

	c := startCluster(t)
	for _, round := range []string{"first", "second"} {
		c.schedctl(t, "apply", &v1.ApplyResponse{}, dump)
		listed, err := c.client.AllPods(harness.Context(t), &v1.ListPodsRequest{})
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]string{}
		for _, pod := range listed.GetPods() {
			got[pod.GetName()] = pod.GetStatus().GetGroup() + " on " + pod.GetStatus().GetNode()
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("after the %s apply (-want +got):\n%.2000s", round, diff)
		}
	}
}
