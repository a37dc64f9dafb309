//go:build unix

// Package kube_test runs Kubernetes manifests through the code of schedctl and a real
// schedd, and compares the results with what kube-scheduler answered.
package kube_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/cli"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) {
	testrun.Overlap(4)
	testrun.CollectLess()
	harness.Main(m)
}

// exitUnplaced is schedctl's status when it understood but a pod has no node.
const exitUnplaced = 3

// A cluster is one schedd and the means to call it.
type cluster struct {
	address string
	client  *client.Client
}

func startCluster(t *testing.T) cluster {
	t.Helper()
	members := harness.StartCluster(t, 1)
	return cluster{members.Addresses()[0], members.Client()}
}

// schedctl runs a command on manifests, each as a file, and decodes its output.
func (c cluster) schedctl(t *testing.T, command string, response proto.Message, manifests ...[]byte) {
	t.Helper()
	args := []string{command, "--servers", c.address, "-o", "json"}
	for _, manifest := range manifests {
		path := filepath.Join(t.TempDir(), "manifest")
		if err := os.WriteFile(path, manifest, 0o600); err != nil {
			t.Fatal(err)
		}
		args = append(args, "-f", path)
	}
	var stdout, stderr bytes.Buffer
	env := cli.ProcessEnv()
	env.Stdout, env.Stderr = &stdout, &stderr
	if status := cli.Run(harness.Context(t), args, env); status != 0 && status != exitUnplaced {
		t.Fatalf("schedctl %s: exit status %d\n%s", command, status, &stderr)
	}
	if err := protojson.Unmarshal(stdout.Bytes(), response); err != nil {
		t.Fatalf("schedctl %s: %v\n%s", command, err, &stdout)
	}
}

// apply applies manifests for the length of the test, and returns their pods.
func (c cluster) apply(t *testing.T, manifests ...[]byte) []*v1.Pod {
	t.Helper()
	var applied v1.ApplyResponse
	c.schedctl(t, "apply", &applied, manifests...)

	undo := &v1.DeleteRequest{}
	for _, pod := range applied.GetPods() {
		undo.Pods = append(undo.Pods, &v1.PodRef{Namespace: pod.GetNamespace(), Name: pod.GetName()})
	}
	names := map[string]*[]string{"Node": &undo.Nodes, "Profile": &undo.Profiles, "Namespace": &undo.Namespaces}
	for _, change := range applied.GetChanges() {
		list := names[change.GetKind()]
		*list = append(*list, change.GetName())
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
		defer cancel()
		if _, err := c.client.Delete(ctx, undo); err != nil {
			t.Errorf("empty the cluster: %v", err)
		}
	})
	return applied.GetPods()
}
