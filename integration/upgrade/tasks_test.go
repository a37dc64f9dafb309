//go:build unix

package upgrade

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/backup"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/store"
)

func TestTasksBeginOnceAllAreUpgraded(t *testing.T) {
	t.Parallel()
	r := startReleased(t)
	ctx, a, b, c := harness.Context(t), r.Members[0], r.Members[1], r.Members[2]
	addNodes(t, r.client, 3)
	r.applyWeb("1")
	if err := placeAll(ctx, r.client, []*v1.Pod{{Name: "by-release"}}); err != nil {
		t.Fatal(err)
	}

	t.Log("today's build leads a member of the release, and does all that would raise a generation")
	r.restartAs(a, r.today)
	r.restartAs(b, r.today)
	r.transfer(a)
	if err := placeAll(ctx, r.client, []*v1.Pod{{Name: "while-mixed"}}); err != nil {
		t.Fatal(err)
	}
	r.applyWeb("2")
	if drained, err := r.client.Drain(ctx, &v1.DrainRequest{Nodes: []string{"n0"}, Force: true}); err != nil || len(drained.GetMoves()) == 0 {
		t.Fatalf("a drain got %v, %v; want moves", drained, err)
	}
	r.awaitHealthy(releasedLevel)
	r.checkOnlyReleasedFields(a)

	t.Log("the new calls are refused, whichever build leads and whichever is asked")
	for _, leader := range []*harness.Member{c, a} {
		r.transfer(leader)
		for _, m := range r.Members {
			r.checkRefusesTasks(m)
		}
	}

	t.Log("the last member is upgraded")
	r.restartAs(c, r.today)
	r.awaitHealthy(raftfsm.FeatureLevel)
	pods := r.pods().GetPods()
	for _, pod := range pods {
		if status := pod.GetStatus(); status.GetGeneration() != 1 || status.GetCreateTime() != nil {
			t.Errorf("pod %s has %v, want generation 1 and no time", pod.GetName(), status)
		}
		holder := r.client.Hold(pod)
		if err := holder.AwaitStart(ctx, nil); err != nil {
			t.Fatal(err)
		}
		if _, err := holder.Report(ctx, &v1.Report{State: v1.Task_STATE_READY}); err != nil {
			t.Fatal(err)
		}
	}
	r.awaitTasks(len(pods), 0)

	t.Log("a group from the release now keeps its budget")
	r.applyWeb("3")
	r.awaitTasks(len(pods), 1)
	r.awaitPods(r.pods().GetPods())
	r.awaitHealthy(raftfsm.FeatureLevel)
	r.checkNeverRebuilt(a, b, c)
}

func (r *mixedCluster) applyWeb(version string) {
	r.t.Helper()
	web := &v1.Group{Name: "web", Replicas: new(int32(6)), Spec: &v1.PodSpec{Annotations: map[string]string{"version": version}}}
	if _, err := r.client.Apply(harness.Context(r.t), &v1.ApplyRequest{Groups: []*v1.Group{web}}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *mixedCluster) checkRefusesTasks(m *harness.Member) {
	r.t.Helper()
	ctx, own := harness.Context(r.t), m.Client()
	_, reported := own.Report(ctx, &v1.ReportRequest{Reports: []*v1.Report{{Name: "by-release", State: v1.Task_STATE_READY}}})
	_, steered := own.SteerRollout(ctx, &v1.SteerRolloutRequest{Group: &v1.GroupRef{Name: "web"}, Action: v1.SteerRolloutRequest_ACTION_PAUSE})
	_, applied := own.Apply(ctx, &v1.ApplyRequest{Groups: []*v1.Group{{Name: "job", Replicas: new(int32(1)), Completions: new(int32(1))}}})
	_, bounded := own.Apply(ctx, &v1.ApplyRequest{Namespaces: []*v1.Namespace{{Name: "team", Quota: map[string]string{"cpu": "1"}}}})
	_, limited := own.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "brief", Spec: &v1.PodSpec{TimeLimit: durationpb.New(time.Hour)}}}})
	for call, err := range map[string]error{
		"Report": reported, "SteerRollout": steered, "Apply of a job": applied, "Apply of a quota": bounded, "Place with a time limit": limited,
	} {
		if e, ok := errors.AsType[*client.Error](err); !ok || e.Reason != v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED {
			r.t.Errorf("%s on member %s, which %s leads, got %v; want NOT_SUPPORTED", call, m.Name, r.Leader().Name, err)
		}
	}
}

// checkOnlyReleasedFields reads what a member stores. The release would drop a field that it
// does not know, and its digest would then differ.
func (r *mixedCluster) checkOnlyReleasedFields(m *harness.Member) {
	r.t.Helper()
	saved, err := m.Client().Backup(harness.Context(r.t), &v1.SaveSnapshotRequest{}, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	_, snapshot, err := backup.Open(bytes.NewReader(saved.Data))
	if err != nil {
		r.t.Fatal(err)
	}
	pods := 0
	_, err = store.ReadSnapshot(snapshot, releasedLevel, func(records ...*storagev1.Record) error {
		for _, record := range records {
			p, g := record.GetPod(), record.GetGroup()
			if p != nil {
				pods++
			}
			if p.GetGeneration() != 0 || p.GetCreated() != 0 || p.GetPlaced() != 0 || p.GetRestarted() || p.GetMove() != nil ||
				g.GetProgress() != nil || g.GetVersions() != nil || record.GetTask() != nil || record.GetHold() != nil {
				return fmt.Errorf("the release cannot hold %v", record)
			}
		}
		return nil
	})
	if err != nil || pods == 0 {
		r.t.Errorf("after %d pods of member %s: %v", pods, m.Name, err)
	}
}

// awaitTasks waits until each member has this many ready tasks, of which some are told to stop.
func (r *mixedCluster) awaitTasks(ready, stopping int) {
	r.t.Helper()
	for _, m := range r.Members {
		own := m.Client()
		harness.Eventually(r.t, fmt.Sprintf("member %s to have %d ready tasks, %d of them stopping", m.Name, ready, stopping), func() error {
			list, err := own.AllTasks(harness.Context(r.t), &v1.ListTasksRequest{Stale: true})
			var gotReady, gotStopping int
			for _, task := range list.GetTasks() {
				if task.GetState() == v1.Task_STATE_READY {
					gotReady++
				}
				if task.GetStop() {
					gotStopping++
				}
			}
			if err == nil && (gotReady != ready || gotStopping != stopping) {
				err = fmt.Errorf("it has %v", list)
			}
			return err
		})
	}
}
