//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) {
	testrun.Overlap(12)
	harness.Main(m)
}

// through returns a client that can reach only m, so m must forward its calls.
func through(m *harness.Member, opts ...client.Option) *client.Client {
	return m.Client(append(opts, client.WithDialOptions(grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if address != m.Address {
			return nil, errors.New("no route")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})))...)
}

func addNodes(tb testing.TB, c *client.Client, names ...string) {
	tb.Helper()
	req := &v1.ApplyRequest{}
	for _, name := range names {
		req.Nodes = append(req.Nodes, &v1.Node{Name: name})
	}
	if _, err := c.Apply(harness.Context(tb), req); err != nil {
		tb.Fatalf("add nodes: %v", err)
	}
}

// loner returns a pod that shares a node with no other loner.
func loner(name string) *v1.Pod {
	return &v1.Pod{Name: name, Spec: &v1.PodSpec{
		Labels:    map[string]string{"app": "loner"},
		Conflicts: []*v1.Conflict{{Pods: "app=loner"}},
	}}
}

// place places a pod and returns its node, or "" if it waits.
func place(tb testing.TB, c *client.Client, pod *v1.Pod) string {
	tb.Helper()
	resp, err := c.Place(harness.Context(tb), &v1.PlaceRequest{Pods: []*v1.Pod{pod}})
	if err != nil {
		tb.Fatalf("place %s: %v", pod.GetName(), err)
	}
	return resp.GetPods()[0].GetStatus().GetNode()
}

func release(tb testing.TB, c *client.Client, name string) {
	tb.Helper()
	resp, err := c.Release(harness.Context(tb), &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: name}}})
	if err != nil || len(resp.GetReleased()) != 1 {
		tb.Fatalf("release %s: got %v, %v", name, resp, err)
	}
}

func listPods(tb testing.TB, c *client.Client) []*v1.Pod {
	tb.Helper()
	resp, err := c.AllPods(harness.Context(tb), &v1.ListPodsRequest{PageSize: 10_000})
	if err != nil {
		tb.Fatalf("list pods: %v", err)
	}
	return resp.GetPods()
}

// checkPods checks that exactly these pods exist, each on its node or waiting ("").
func checkPods(tb testing.TB, c *client.Client, want map[string]string) {
	tb.Helper()
	got := map[string]string{}
	for _, pod := range listPods(tb, c) {
		got[pod.GetName()] = pod.GetStatus().GetNode()
	}
	if diff := cmp.Diff(want, got); diff != "" {
		tb.Fatalf("pods and their nodes (-want +got):\n%s", diff)
	}
}

func checkSame(tb testing.TB, what string, want, got proto.Message) {
	tb.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		tb.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// awaitCaughtUp waits until each member's own state has the leader's revision,
// and checks that it then has the leader's pods and nodes. Nobody may be writing.
func awaitCaughtUp(tb testing.TB, members ...*harness.Member) {
	tb.Helper()
	ctx := harness.Context(tb)
	for _, m := range members {
		c := m.Client()
		list := func(stale bool) (*v1.ListPodsResponse, *v1.ListNodesResponse) {
			pods, podsErr := c.AllPods(ctx, &v1.ListPodsRequest{Stale: stale})
			nodes, nodesErr := c.AllNodes(ctx, &v1.ListNodesRequest{Stale: stale})
			if err := errors.Join(podsErr, nodesErr); err != nil {
				tb.Fatalf("list through member %s: %v", m.Name, err)
			}
			return pods, nodes
		}
		wantPods, wantNodes := list(false)
		harness.Eventually(tb, "member "+m.Name+" to catch up", func() error {
			if got := m.Status().GetRevision(); got < wantPods.GetRevision() {
				return fmt.Errorf("it is at revision %d of %d", got, wantPods.GetRevision())
			}
			return nil
		})
		pods, nodes := list(true)
		checkSame(tb, "the pods of member "+m.Name, wantPods, pods)
		checkSame(tb, "the nodes of member "+m.Name, wantNodes, nodes)
	}
}
