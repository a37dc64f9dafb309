package integration

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A member's files fit within diskBytes until it is given a bulky pod. As on a
// real disk, it can then still write over the pages that it has.
const diskBytes = 192 << 10

func bulky(name string) *v1.Pod {
	pod := loner(name)
	pod.Spec.Annotations = map[string]string{"bulk": strings.Repeat("x", diskBytes)}
	return pod
}

func TestFullDiskOnAMinority(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			cluster := harness.StartCluster(t, 3)
			c := cluster.Client()
			addNodes(t, c, "n1", "n2", "n3")
			place(t, c, loner("before"))
			full := cluster.Leader()
			if role == "follower" {
				full = cluster.Others(full)[0]
			}

			full.LimitFileSize(diskBytes)
			place(t, c, bulky("during"))
			awaitHealth(t, full, healthv1.HealthCheckResponse_NOT_SERVING)
			awaitAlarms(t, c, map[string]v1.Alarm_Kind{full.Name: v1.Alarm_KIND_DISK_FAILING})

			full.LiftFileSizeLimit()
			awaitHealth(t, full, healthv1.HealthCheckResponse_SERVING)
			awaitAlarms(t, c, map[string]v1.Alarm_Kind{})

			t.Log("it counts towards a majority again")
			cluster.Others(full)[0].Kill()
			place(t, c, loner("after"))
			checkPods(t, c, map[string]string{"before": "n1", "during": "n2", "after": "n3"})
			awaitCaughtUp(t, full)
		})
	}
}

// They still answer heartbeats, so the leader stays and Raft reports nothing.
func TestFullDiskOnBothFollowers(t *testing.T) {
	t.Parallel()
	// An election would end the stall with other errors, so make one unlikely.
	cluster := harness.StartCluster(t, 3, "--election-timeout", "2s")
	c, ctx := cluster.Client(), harness.Context(t)
	addNodes(t, c, "n1", "n2")
	place(t, c, loner("before"))
	leader := cluster.Leader()
	followers := cluster.Others(leader)
	for _, m := range followers {
		m.LimitFileSize(diskBytes)
	}

	t.Log("calls end with the cluster's own errors, and not at their deadlines")
	doubtful := &v1.PlaceRequest{RequestId: "doubtful", Pods: []*v1.Pod{bulky("doubtful")}}
	_, err := v1.NewSchedulerServiceClient(leader.Conn()).Place(ctx, doubtful)
	if failure, _ := apierror.Decode(err); ctx.Err() != nil || failure.Reason != v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN {
		t.Fatalf("the write that filled the disks got %v", err)
	}
	for _, m := range cluster.Members {
		api := v1.NewSchedulerServiceClient(m.Conn())
		_, readErr := api.GetPod(ctx, &v1.GetPodRequest{Name: "before"})
		_, writeErr := api.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{loner("refused")}})
		for _, err := range []error{readErr, writeErr} {
			if failure, _ := apierror.Decode(err); failure.Reason != v1.ErrorReason_ERROR_REASON_OVERLOADED || !strings.Contains(failure.Message, "disks") {
				t.Fatalf("a later call to member %s got %v, want a refusal that points at the disks", m.Name, err)
			}
		}
		awaitHealth(t, m, healthv1.HealthCheckResponse_NOT_SERVING)
	}
	awaitAlarms(t, c, map[string]v1.Alarm_Kind{
		leader.Name:       v1.Alarm_KIND_COMMITS_STALLED,
		followers[0].Name: v1.Alarm_KIND_DISK_FAILING,
		followers[1].Name: v1.Alarm_KIND_DISK_FAILING,
	})

	for _, m := range followers {
		m.LiftFileSizeLimit()
	}
	if _, err := c.Place(ctx, doubtful); err != nil {
		t.Fatal(err)
	}
	checkPods(t, c, map[string]string{"before": "n1", "doubtful": "n2"})
	awaitCaughtUp(t, cluster.Members...)
	for _, m := range cluster.Members {
		awaitHealth(t, m, healthv1.HealthCheckResponse_SERVING)
	}
	awaitAlarms(t, c, map[string]v1.Alarm_Kind{})
}

// With no byte to write, not even a new term, a member waits for space.
func TestMemberThatCannotRecordAnElection(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	c := cluster.Client()
	addNodes(t, c, "n1", "n2")
	place(t, c, loner("before"))
	full := cluster.Leader()

	full.LimitFileSize(0)
	place(t, c, loner("during"))
	awaitHealth(t, full, healthv1.HealthCheckResponse_NOT_SERVING)
	awaitAlarms(t, c, map[string]v1.Alarm_Kind{full.Name: v1.Alarm_KIND_DISK_FAILING})

	full.LiftFileSizeLimit()
	awaitHealth(t, full, healthv1.HealthCheckResponse_SERVING)
	awaitAlarms(t, c, map[string]v1.Alarm_Kind{})
	checkPods(t, c, map[string]string{"before": "n1", "during": "n2"})
	awaitCaughtUp(t, cluster.Members...)
}

// awaitAlarms waits until exactly these members have these alarms.
func awaitAlarms(t *testing.T, c *client.Client, want map[string]v1.Alarm_Kind) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("the alarms ", want), func() error {
		view, err := c.Status(harness.Context(t), &v1.StatusRequest{})
		got := map[string]v1.Alarm_Kind{}
		for _, alarm := range view.GetAlarms() {
			// That one is about the machine's real disk.
			if alarm.GetKind() != v1.Alarm_KIND_DISK_LOW {
				got[alarm.GetMember()] = alarm.GetKind()
			}
		}
		if err == nil && !maps.Equal(got, want) {
			return fmt.Errorf("they are %v", view.GetAlarms())
		}
		return err
	})
}

func awaitHealth(t *testing.T, m *harness.Member, want healthv1.HealthCheckResponse_ServingStatus) {
	t.Helper()
	health := healthv1.NewHealthClient(m.Conn())
	harness.Eventually(t, fmt.Sprint("member ", m.Name, " to be ", want), func() error {
		resp, err := health.Check(harness.Context(t), &healthv1.HealthCheckRequest{})
		if err == nil && resp.GetStatus() != want {
			return errors.New("it is not")
		}
		return err
	})
}
