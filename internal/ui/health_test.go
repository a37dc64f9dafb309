package ui

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A wellCluster always has a leader, whatever becomes of its other calls.
type wellCluster struct {
	Cluster
	revision  atomic.Uint64
	nodesFail atomic.Bool
	nodesHang atomic.Bool
}

func (*wellCluster) LearnMembers(*v1.StatusResponse) {}

func (c *wellCluster) Status(context.Context, *v1.StatusRequest, ...grpc.CallOption) (*v1.StatusResponse, error) {
	return &v1.StatusResponse{Leader: "a", Members: []*v1.Member{{Name: "a", Reachable: true, Revision: c.revision.Load()}}}, nil
}

func (c *wellCluster) AllNodes(ctx context.Context, _ *v1.ListNodesRequest) (*v1.ListNodesResponse, error) {
	if c.nodesHang.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if c.nodesFail.Load() {
		return nil, errors.New("the queue is full")
	}
	return &v1.ListNodesResponse{Revision: c.revision.Load()}, nil
}

func TestItIsLiveOnlyWhileTheMirrorKeepsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &wellCluster{}
		d := newDashboard(Config{
			Cluster: c, Namespaces: []string{"shop"}, Timeout: time.Minute,
			Connect: func(string) (*client.Client, error) { return nil, errors.New("there is no other member") },
		})
		go func() { _ = d.monitorHealth(t.Context()) }()
		go func() { _ = d.pollNodes(t.Context()) }()
		expect := func(when string, after time.Duration, state connection, problem string) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if h := d.currentHealth(); h.State != state || !strings.Contains(h.Problem, problem) {
				t.Errorf("%s: it is %s with the problem %q, want %s with %q", when, h.State, h.Problem, state, problem)
			}
		}
		expect("before the watch has answered", time.Minute, connecting, "")
		d.mirror.apply(&v1.WatchResponse{Resync: true, Revision: c.revision.Add(1)})
		expect("with no change", time.Minute, live, "")

		c.revision.Add(1)
		expect("while progress is not yet due", 7*time.Second, live, "")
		expect("with a silent watch", 4*time.Second, behind, "watch")
		version := d.version()
		d.mirror.apply(&v1.WatchResponse{Revision: c.revision.Load()})
		expect("after progress", 0, live, "")
		if d.version() != version {
			t.Error("progress makes pages draw again")
		}

		c.nodesFail.Store(true)
		d.mirror.apply(&v1.WatchResponse{Revision: c.revision.Add(1)})
		expect("while listing the nodes fails", 2*time.Second, behind, "the queue is full")
		c.nodesFail.Store(false)
		expect("once it works", 2*time.Second, live, "")

		c.nodesHang.Store(true)
		d.mirror.apply(&v1.WatchResponse{Revision: c.revision.Add(1)})
		expect("while it hangs", 11*time.Second, behind, "list of nodes")
	})
}

func TestOtherMembersAreTakenBeforeTheClusterHasAnID(t *testing.T) {
	m := &healthMonitor{members: map[string]*client.Client{"a:1": {}, "b:1": {}}}
	for _, c := range []struct {
		known, other string
		want         bool
	}{{"", "b:1", true}, {"", "c:1", false}, {"id", "c:1", true}, {"another", "b:1", false}} {
		status := &v1.StatusResponse{ClusterId: "id", Members: []*v1.Member{{Address: "a:1"}, {Address: c.other}}}
		if got := m.sameCluster(&health{clusterID: c.known}, status); got != c.want {
			t.Errorf("after the id %q, a cluster with %s is the same: %v, want %v", c.known, c.other, got, c.want)
		}
	}
}
