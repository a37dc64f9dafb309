//go:build unix

package rollouts

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/balancer"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) {
	testrun.Overlap(3)
	harness.Main(m)
}

var nodes = []string{"h1", "h2", "h3"}

func TestUpdate(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	web := s.deploy("web", 3)

	var apply *harness.Command
	s.killLeaderDuring(func() { apply = s.schedctl("apply", "--wait", "-f", s.manifest("web", 3, "2", "{}")) })
	apply.Wait()
	if status := s.status("web"); status.GetRolling() || status.GetOutdated() > 0 || status.GetReady() != 3 {
		t.Errorf("apply --wait has returned, and the group has %v", status)
	}
	web.Expect("2", 2)
}

func TestBrokenUpdateIsRolledBack(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	web := s.deploy("web", 3)

	s.killLeaderDuring(func() {
		s.schedctl("apply", "-f", s.manifest("web", 3, broken, "{deadline: 8s, onFailure: Rollback}")).Wait()
	})
	harness.Eventually(t, "the rollback to end", func() error {
		if status := s.status("web"); status.GetRolledBackFrom() != 2 || status.GetRolling() || status.GetOutdated() > 0 || status.GetReady() != 3 {
			return fmt.Errorf("the group has %v", status)
		}
		return nil
	})
	web.Expect("1", 2)
	if leaves := s.hosts.leaves.Load(); leaves != 5 {
		t.Errorf("%d servers were started, want three, a broken one, and its replacement", leaves)
	}
}

// A move starts first, so neither group is ever an endpoint short.
func TestDrainEveryHost(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	web, single := s.deploy("web", 3), s.deploy("single", 1)

	for _, node := range nodes {
		var drain *harness.Command
		s.killLeaderDuring(func() { drain = s.schedctl("node", "drain", node, "--wait") })
		drain.Wait()
		left, err := s.client.ListTasks(harness.Context(t), &v1.ListTasksRequest{Node: node})
		if err != nil || len(left.GetTasks()) > 0 {
			t.Fatalf("drain --wait has returned, and %s has the tasks %v (error: %v)", node, left.GetTasks(), err)
		}
		s.schedctl("node", "uncordon", node).Wait()
	}
	web.Expect("1", 3)
	single.Expect("1", 1)
}

// A site is three members, and the hosts of three nodes.
type site struct {
	t       *testing.T
	cluster *harness.Cluster
	client  *client.Client
	hosts   *hosts
}

func startSite(t *testing.T) *site {
	harness.Binaries(t) // first, so that no member idles through a build
	s := &site{t: t, cluster: harness.StartCluster(t, 3)}
	s.client = s.cluster.Client()
	req := &v1.ApplyRequest{}
	for _, name := range nodes {
		req.Nodes = append(req.Nodes, &v1.Node{Name: name})
	}
	if _, err := s.client.Apply(harness.Context(t), req); err != nil {
		t.Fatal(err)
	}
	s.hosts = startHosts(t, s.client, nodes)
	return s
}

func (s *site) schedctl(args ...string) *harness.Command {
	return s.cluster.Schedctl(harness.Program(s.t, "cmd/schedctl"), args...)
}

// manifest writes a group's, and returns its path.
func (s *site) manifest(group string, replicas int, version, rollout string) string {
	path := filepath.Join(s.t.TempDir(), "group.yaml")
	text := fmt.Sprintf("kind: Group\nname: %s\nreplicas: %d\nrollout: %s\nspec: {annotations: {version: %q}}\n", group, replicas, rollout, version)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// deploy starts version 1 of a group, and requests to it.
func (s *site) deploy(group string, replicas int) *balancer.Balancer {
	s.schedctl("apply", "-f", s.manifest(group, replicas, "1", "{}")).Wait()
	return balancer.Start(s.t, s.cluster, group, replicas, balancer.TryOthers)
}

func (s *site) status(group string) *v1.GroupStatus {
	resp, err := s.client.GetGroup(harness.Context(s.t), &v1.GetGroupRequest{Name: group})
	if err != nil {
		s.t.Fatal(err)
	}
	return resp.GetGroup().GetStatus()
}

// killLeaderDuring begins a change, and kills the leader while the first new server starts.
// It restarts that member once another leads.
func (s *site) killLeaderDuring(begin func()) {
	func() {
		s.hosts.starts.Lock()
		defer s.hosts.starts.Unlock()
		before := s.hosts.leaves.Load()
		begin()
		harness.Eventually(s.t, "a new server to be given permission", func() error {
			if s.hosts.leaves.Load() == before {
				return errors.New("none has")
			}
			return nil
		})
		s.cluster.Leader().Kill()
	}()
	s.cluster.Leader()
	s.cluster.Start()
}
