//go:build unix

package upgrade

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/integration/workload"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
)

const (
	// releasedLevel is the highest feature level that the release supports.
	releasedLevel = 1
	// keptEntries is so few that a member that is away for a second needs a snapshot.
	keptEntries = 64
	// savedPod is placed just before the backup.
	savedPod = "saved"
)

func TestUpgradeUnderLoad(t *testing.T) {
	t.Parallel()
	// Raft logs a snapshot's arrival at the debug level.
	r := startReleased(t, "--snapshot-entries", fmt.Sprint(keptEntries), "--trailing-entries", fmt.Sprint(keptEntries), "--log-level", "debug")
	u := startLoad(r)
	a, b, c := u.Members[0], u.Members[1], u.Members[2]
	u.awaitProgress()
	clusterID := u.clusterID(a)
	early, earlyAnswer := u.placeAndRelease("early")
	u.place(savedPod)
	backup := filepath.Join(t.TempDir(), "before-upgrade.backup")
	u.Schedctl(u.released.schedctl, "snapshot", "save", backup).Wait()
	oldWatch := u.Schedctl(u.released.schedctl, "watch", "--namespace", "default")
	u.awaitOutput(oldWatch, savedPod+`(?s).*synced`)

	t.Log("a is upgraded, and gets a snapshot from the release")
	u.catchUpBySnapshot(a, u.today)
	u.leadInTurn(b, a)

	t.Log("a goes back after SIGTERM")
	u.restartAs(a, u.released)
	u.leadInTurn(a)

	t.Log("a is upgraded again, and goes back after SIGKILL")
	u.restartAs(a, u.today)
	u.rollBackAfterKill(a, b, c)

	t.Log("a and b are upgraded, and send c a snapshot")
	u.restartAs(a, u.today)
	u.restartAs(b, u.today)
	u.catchUpBySnapshot(c, u.released)
	u.leadInTurn(b, c, a)
	u.awaitHealthy(releasedLevel)

	t.Log("c is upgraded, and the feature level rises")
	u.restartAs(c, u.today)
	u.awaitHealthy(raftfsm.FeatureLevel)
	u.leadInTurn(c, b)
	if raftfsm.FeatureLevel > releasedLevel {
		u.checkReleaseRefuses(c)
		u.leadInTurn(c)
	}

	t.Log("the release's watch has followed all that")
	u.place("late")
	u.awaitOutput(oldWatch, `late`)
	oldWatch.Stop()

	u.finishLoad()
	pods := u.pods().GetPods()
	u.awaitPods(pods)
	u.awaitHealthy(raftfsm.FeatureLevel)
	u.checkNeverRebuilt(a, b, c)
	for _, m := range u.Members {
		if got := u.clusterID(m); got != clusterID {
			t.Errorf("member %s is of cluster %s, and was of %s", m.Name, got, clusterID)
		}
	}
	if again, err := u.client.Place(harness.Context(t), early); err != nil || !proto.Equal(again, earlyAnswer) {
		t.Errorf("a request from before the upgrade got %v, and now gets %v, %v", earlyAnswer, again, err)
	}
	if diff := workload.DiffPods(pods, u.pods().GetPods()); diff != "" {
		t.Errorf("a request from before the upgrade ran again (-before +after):\n%s", diff)
	}

	t.Log("the release's schedctl works, and restores the backup from before the upgrade")
	u.checkSchedctl(u.released.schedctl)
	u.Schedctl(u.released.schedctl, "snapshot", "restore", backup).Wait()
	u.checkRestored()
}

func (u upgrade) clusterID(m *harness.Member) string {
	u.t.Helper()
	view, err := m.Client().Status(harness.Context(u.t), &v1.StatusRequest{Local: true})
	if err != nil || view.GetClusterId() == "" {
		u.t.Fatalf("the status of member %s is %v, %v", m.Name, view, err)
	}
	return view.GetClusterId()
}

func (u upgrade) place(name string) (*v1.PlaceRequest, *v1.PlaceResponse) {
	u.t.Helper()
	req := &v1.PlaceRequest{RequestId: name, Pods: []*v1.Pod{{Name: name, Spec: &v1.PodSpec{Nodes: "rack"}}}}
	resp, err := u.client.Place(harness.Context(u.t), req)
	if err != nil {
		u.t.Fatal(err)
	}
	return req, resp
}

// placeAndRelease returns a request that would place a pod if it ran again.
func (u upgrade) placeAndRelease(name string) (*v1.PlaceRequest, *v1.PlaceResponse) {
	u.t.Helper()
	req, resp := u.place(name)
	if err := releaseAll(harness.Context(u.t), u.client, req.GetPods()); err != nil {
		u.t.Fatal(err)
	}
	return req, resp
}

// leadInTurn has each member lead some of the load.
func (u upgrade) leadInTurn(members ...*harness.Member) {
	u.t.Helper()
	for _, m := range members {
		u.transfer(m)
		u.awaitProgress()
	}
}

// catchUpBySnapshot stops a member until the others have dropped the entries that
// it lacks, and starts it on a version.
func (u upgrade) catchUpBySnapshot(m *harness.Member, v version) {
	u.t.Helper()
	m.Stop()
	installs := func() int { return strings.Count(m.Log(), "Installed remote snapshot") }
	before := installs()
	// The second keptEntries allows for what is in m's log and not yet applied.
	beyond := u.Leader().Status().GetAppliedIndex() + 2*keptEntries
	for _, other := range u.Others(m) {
		u.await("member "+other.Name+" to drop its log", func() bool { return other.Status().GetSnapshotIndex() > beyond })
	}
	u.startAs(m, v)
	u.await("member "+m.Name+" to say that it was sent a snapshot", func() bool { return installs() > before })
}

// rollBackAfterKill makes the release lead from the files that today's build left
// when it was killed. The other member that has the last writes is down meanwhile,
// so they are lost unless the release reads all of the journal.
func (u upgrade) rollBackAfterKill(upgraded, witness, absent *harness.Member) {
	u.t.Helper()
	absent.Stop()
	u.leadInTurn(upgraded)
	upgraded.Kill()
	witness.Stop()
	absent.Start()
	u.startAs(upgraded, u.released)
	u.awaitProgress()
	u.startAs(witness, u.released)
}

// checkReleaseRefuses also shows that the attempt leaves the directory usable.
func (u upgrade) checkReleaseRefuses(m *harness.Member) {
	u.t.Helper()
	m.Stop()
	m.Binary = u.released.schedd
	if said := m.Refused(); !strings.Contains(said, "written by a newer schedd") || !strings.Contains(said, "run the newer version") {
		u.t.Errorf("the release said %q, want that the data is newer and what to do", said)
	}
	u.startAs(m, u.today)
}

// checkRestored checks that the members are back at the backup, which has none
// of schedctl's pods, and still at today's level.
func (u upgrade) checkRestored() {
	u.t.Helper()
	pods := u.pods().GetPods()
	named := map[string]bool{}
	for _, pod := range pods {
		named[pod.GetName()] = true
	}
	if !named[savedPod] || named[appliedPod] {
		u.t.Errorf("after the restore, the pods are %v", named)
	}
	u.awaitPods(pods)
	u.awaitHealthy(raftfsm.FeatureLevel)
}
