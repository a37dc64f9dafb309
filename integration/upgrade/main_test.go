//go:build unix

package upgrade

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/integration/workload"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) {
	testrun.Overlap(4)
	harness.Main(m)
}

// A version is the paths of one build's programs.
type version struct{ schedd, schedctl string }

func versionIn(dir string) version {
	return version{filepath.Join(dir, "schedd"), filepath.Join(dir, "schedctl")}
}

// A mixedCluster is three members that begin on the release. Its methods are for the test's
// goroutine.
type mixedCluster struct {
	*harness.Cluster
	t               *testing.T
	client          *client.Client
	released, today version
}

func startReleased(t *testing.T, flags ...string) *mixedCluster {
	t.Helper()
	testrun.SkipIfReduced(t)
	r := &mixedCluster{t: t, released: versionIn(harness.Released(t)), today: versionIn(harness.Binaries(t))}
	r.Cluster = harness.NewCluster(t, 3, flags...)
	r.UseBinary(r.released.schedd)
	r.Start()
	r.client = r.Client()
	return r
}

// startAs starts a stopped member on a version, and waits until it has caught up.
func (r *mixedCluster) startAs(m *harness.Member, v version) {
	r.t.Helper()
	m.Binary = v.schedd
	m.Start()
	awaitCaughtUp(r.t, r.Cluster, m)
}

// restartAs is the manual's step for one member.
func (r *mixedCluster) restartAs(m *harness.Member, v version) {
	r.t.Helper()
	m.Stop()
	r.startAs(m, v)
}

func (r *mixedCluster) transfer(to *harness.Member) {
	r.t.Helper()
	ctx := harness.Context(r.t)
	harness.Eventually(r.t, "member "+to.Name+" to take over", func() error {
		_, err := r.client.TransferLeadership(ctx, &v1.TransferLeadershipRequest{To: to.Name})
		return err
	})
}

// awaitHealthy waits until every member sees all as healthy, at this feature level
// and with no alarm.
func (r *mixedCluster) awaitHealthy(level uint32) {
	r.t.Helper()
	for _, m := range r.Members {
		own := m.Client()
		harness.Eventually(r.t, fmt.Sprint("member ", m.Name, " to see a healthy cluster at feature level ", level), func() error {
			view, err := own.Status(harness.Context(r.t), &v1.StatusRequest{})
			if err != nil {
				return err
			}
			unhealthy := slices.ContainsFunc(view.GetMembers(), func(m *v1.Member) bool { return !m.GetReachable() || m.GetProblem() != "" })
			// That one is about the machine's real disk.
			alarmed := slices.ContainsFunc(view.GetAlarms(), func(a *v1.Alarm) bool { return a.GetKind() != v1.Alarm_KIND_DISK_LOW })
			if unhealthy || alarmed || view.GetFeatureLevel() != level || len(view.GetMembers()) != len(r.Members) {
				return fmt.Errorf("it sees %v", view)
			}
			return nil
		})
	}
}

// ownPods lists the pods of a member's own state.
func ownPods(tb testing.TB, own *client.Client) (*v1.ListPodsResponse, error) {
	return own.AllPods(harness.Context(tb), &v1.ListPodsRequest{AllNamespaces: true, Stale: true})
}

func (r *mixedCluster) pods() *v1.ListPodsResponse {
	r.t.Helper()
	list, err := r.client.AllPods(harness.Context(r.t), &v1.ListPodsRequest{AllNamespaces: true})
	if err != nil {
		r.t.Fatalf("list the pods: %v", err)
	}
	return list
}

// awaitPods waits until the own state of every member has these pods.
func (r *mixedCluster) awaitPods(want []*v1.Pod) {
	r.t.Helper()
	for _, m := range r.Members {
		own := m.Client()
		harness.Eventually(r.t, "member "+m.Name+" to have the cluster's pods", func() error {
			got, err := ownPods(r.t, own)
			if diff := workload.DiffPods(want, got.GetPods()); err == nil && diff != "" {
				return errors.New("they differ (-cluster +member):\n" + diff)
			}
			return err
		})
	}
}

// checkNeverRebuilt fails if a member has given up a state file, which would hide
// that it could not read it or that the file was wrong.
func (r *mixedCluster) checkNeverRebuilt(members ...*harness.Member) {
	r.t.Helper()
	for _, m := range members {
		if lines := m.Raised(v1.Alarm_KIND_DIVERGED, v1.Alarm_KIND_STATE_DAMAGED); len(lines) > 0 {
			r.t.Errorf("member %s said: %q", m.Name, lines)
		}
		if strings.Contains(m.Log(), "rebuilding the state file") {
			r.t.Errorf("member %s rebuilt its state file", m.Name)
		}
	}
}

// awaitCaughtUp waits until a member has all that the leader has now. Writes may go on.
func awaitCaughtUp(tb testing.TB, cluster *harness.Cluster, m *harness.Member) {
	tb.Helper()
	goal := cluster.Leader().Status().GetRevision()
	harness.Eventually(tb, "member "+m.Name+" to catch up", func() error {
		if got := m.Status().GetRevision(); got < goal {
			return fmt.Errorf("it is at revision %d of %d", got, goal)
		}
		return nil
	})
}

// addNodes adds n0, n1 and so on, twenty to a rack.
func addNodes(tb testing.TB, c *client.Client, count int) {
	tb.Helper()
	req := &v1.ApplyRequest{}
	for i := range count {
		req.Nodes = append(req.Nodes, &v1.Node{
			Name: fmt.Sprint("n", i), Labels: map[string]string{"rack": fmt.Sprint("r", i/20)}, Capacity: map[string]string{"cpu": "64"},
		})
	}
	if _, err := c.Apply(harness.Context(tb), req); err != nil {
		tb.Fatalf("add nodes: %v", err)
	}
}
