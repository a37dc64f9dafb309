package integration

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func wipe(t *testing.T, members ...*harness.Member) {
	t.Helper()
	for _, m := range members {
		m.Kill()
		if err := os.RemoveAll(m.DataDir); err != nil {
			t.Fatal(err)
		}
	}
}

func statusOf(t *testing.T, c *client.Client) *v1.StatusResponse {
	t.Helper()
	status, err := c.Status(harness.Context(t), &v1.StatusRequest{})
	if err != nil {
		t.Fatal(err)
	}
	return status
}

func TestAWatchOutlivesTheWipeOfEveryMember(t *testing.T) {
	t.Parallel()
	// The same --peers, and more revisions than before, so that only the id tells them apart.
	fill := func(c *client.Client, pods ...string) (clusterID string) {
		addNodes(t, c, "n1")
		for _, name := range pods {
			place(t, c, &v1.Pod{Name: name})
		}
		return statusOf(t, c).GetClusterId()
	}
	cluster := harness.StartCluster(t, 3)
	oldID, newID := fill(cluster.Client(), "old"), ""

	known := map[string]bool{}
	for changes, err := range cluster.Client().Follow(harness.Context(t), &v1.WatchRequest{}) {
		if err != nil {
			t.Fatal(err)
		}
		if changes.GetResync() {
			clear(known)
		}
		for _, e := range changes.GetEvents() {
			if pod := e.GetPod(); pod != nil {
				known[pod.GetName()] = true
			}
		}
		if known[lastPod] {
			break
		}
		// The watch cannot move on until this returns.
		if newID == "" {
			wipe(t, cluster.Members...)
			cluster.Start()
			newID = fill(cluster.Client(), "first", "second", lastPod)
		}
	}
	if got, want := slices.Sorted(maps.Keys(known)), []string{"first", lastPod, "second"}; !slices.Equal(got, want) {
		t.Errorf("the watcher has the pods %v, want %v", got, want)
	}
	if newID == oldID {
		t.Errorf("both clusters have the id %s", oldID)
	}
}

// Its command line has no --join, so it founds a cluster of its own.
func TestTheWipedFirstMemberOfAGrownCluster(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1)
	a := cluster.Members[0]
	b, c := cluster.Add("--join", a.Address), cluster.Add("--join", a.Address)
	cluster.Start()
	veteran := cluster.Client()
	harness.Eventually(t, "all three to vote", func() error {
		for _, m := range cluster.Members {
			if members := statusOf(t, m.Client()).GetMembers(); len(members) < 3 || slices.ContainsFunc(members, func(m *v1.Member) bool { return !m.GetVoter() }) {
				return errors.New("one does not")
			}
		}
		return nil
	})
	addNodes(t, veteran, "n1")
	place(t, veteran, loner("holder"))
	awaitCaughtUp(t, cluster.Members...)

	t.Log("it takes a write before any old member reaches it")
	b.Stop()
	c.Stop()
	wipe(t, a)
	a.Start()
	addNodes(t, a.Client(), "n1")
	place(t, a.Client(), loner("usurper"))

	t.Log("while the old members look for it elsewhere, clients notice in any order")
	a.Stop()
	home, flags := a.Address, a.Flags
	a.Address = harness.FreeAddress(t)
	a.Flags = append(slices.Clone(flags), "--listen", a.Address)
	for _, m := range cluster.Members {
		m.Start()
	}
	cluster.LeaderAmong([]*harness.Member{b, c})
	for _, order := range [][]*harness.Member{{a, b, c}, {b, a, c}, {b, c, a}} {
		given := harness.NewClient(t, []string{order[0].Address, order[1].Address, order[2].Address})
		_, err := given.Place(harness.Context(t), &v1.PlaceRequest{Pods: []*v1.Pod{loner("refused")}})
		if !errors.Is(err, client.ErrMixedClusters) {
			t.Errorf("given %s, %s and %s, a client got %v", order[0].Name, order[1].Name, order[2].Name, err)
		}
	}

	t.Log("it stops once they reach it")
	a.Stop()
	b.Pause()
	c.Pause()
	a.Address, a.Flags = home, flags
	a.Start()
	b.Resume()
	c.Resume()
	if err := a.Wait(); err == nil || !strings.Contains(a.Log(), "schedctl cluster remove a") {
		t.Errorf("it exited with %v, want a failure whose remedy is in its log", err)
	}
	checkPods(t, veteran, map[string]string{"holder": "n1"})
}
