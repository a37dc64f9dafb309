package fleet_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Only the head has a reason to leave, and each move breaks the next unit's affinity.
func TestAChainFollowsItsHead(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"nodes.yaml": "[{kind: Node, name: n1, labels: {role: db}}, {kind: Node, name: n2, labels: {role: db}}]",
		"c.service":  "[X-Fleet]\nMachineMetadata=role=db",
		"a.service":  "[X-Fleet]\nMachineOf=c.service",
		"d.service":  "[X-Fleet]\nMachineOf=a.service",
		"b.service":  "[X-Fleet]\nMachineOf=d.service",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	b, err := manifest.Load([]string{dir}, manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	cluster := engine.NewLocal()
	for _, step := range []struct {
		request *v1.ApplyRequest
		want    string
	}{
		{&v1.ApplyRequest{Nodes: b.Nodes, Groups: b.Groups}, "n1"},
		{&v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}}}, "n2"},
	} {
		if _, err := cluster.Do(t.Context(), step.request); err != nil {
			t.Fatal(err)
		}
		response, err := cluster.Do(t.Context(), &v1.ListPodsRequest{})
		if err != nil {
			t.Fatal(err)
		}
		pods := response.(*v1.ListPodsResponse).GetPods()
		if len(pods) != 4 {
			t.Fatalf("%d pods, want 4", len(pods))
		}
		for _, pod := range pods {
			if node := pod.GetStatus().GetNode(); node != step.want {
				t.Errorf("%s is on %q, want %s", pod.GetName(), node, step.want)
			}
		}
	}
}
