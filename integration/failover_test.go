//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestConflictOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	c := cluster.Client()
	addNodes(t, c, "n1", "n2")
	// Both want n1, so only the conflict can part them.
	first, second := loner("first"), loner("second")
	for _, pod := range []*v1.Pod{first, second} {
		pod.Spec.Preferences = []*v1.Preference{{Nodes: ".name=n1", Weight: 100}}
	}

	leader := cluster.Leader()
	place(t, c, first)
	leader.Kill()
	place(t, c, second)
	checkPods(t, c, map[string]string{"first": "n1", "second": "n2"})
}

func TestQueueOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	c := cluster.Client()
	addNodes(t, c, "n1")
	urgent := loner("urgent")
	urgent.Spec.Priority = 1
	for _, pod := range []*v1.Pod{loner("holder"), loner("older"), loner("newer"), urgent} {
		place(t, c, pod)
	}

	cluster.Leader().Kill()
	checkPods(t, c, map[string]string{"holder": "n1", "older": "", "newer": "", "urgent": ""})
	release(t, c, "holder")
	checkPods(t, c, map[string]string{"older": "", "newer": "", "urgent": "n1"})
	release(t, c, "urgent")
	checkPods(t, c, map[string]string{"older": "n1", "newer": ""})
}

func TestPausedLeader(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	leader := cluster.Leader()
	c, forwarded, direct := cluster.Client(), through(cluster.Others(leader)[0]), through(leader)
	addNodes(t, c, "n1", "n2")
	// Each client now holds a connection that leads to the leader.
	for _, each := range []*client.Client{c, forwarded, direct} {
		checkPods(t, each, map[string]string{})
	}

	leader.Pause()
	place(t, forwarded, loner("first"))
	place(t, c, loner("second"))

	// It wakes up believing that it leads, and that both nodes are free.
	leader.Resume()
	checkPods(t, direct, map[string]string{"first": "n1", "second": "n2"})
	if node := place(t, direct, loner("third")); node != "" {
		t.Errorf("the former leader put a third pod on %s", node)
	}
	awaitCaughtUp(t, cluster.Members...)
}

func TestLostMajority(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	survivor := cluster.Leader()
	c, ctx := cluster.Client(), harness.Context(t)
	addNodes(t, c, "n1", "n2")
	place(t, c, loner("before"))
	awaitCaughtUp(t, survivor)
	for _, m := range cluster.Others(survivor) {
		m.Kill()
	}
	briefly := func() context.Context {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		t.Cleanup(cancel)
		return ctx
	}

	// The survivor may still take itself for the leader, and log the write.
	doubtful := &v1.PlaceRequest{Pods: []*v1.Pod{loner("doubtful")}}
	_, err := c.Place(briefly(), doubtful)
	if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, client.ErrOutcomeUnknown) && !isNoLeader(err) {
		t.Fatalf("a write got %v, want a timeout with an unknown outcome or no leader", err)
	}
	doubtful.RequestId = client.RequestID(err)

	// Once it has stepped down, calls are told why they fail.
	for what, call := range map[string]func() error{
		"a read": func() error {
			_, err := c.GetPod(briefly(), &v1.GetPodRequest{Name: "before"})
			return err
		},
		"a write": func() error {
			_, err := c.Place(briefly(), &v1.PlaceRequest{Pods: []*v1.Pod{loner("refused")}})
			return err
		},
	} {
		harness.Eventually(t, what+" to be refused for want of a leader", func() error {
			err := call()
			if err == nil {
				t.Fatalf("%s succeeded without a majority", what)
			}
			if isNoLeader(err) && strings.Contains(err.Error(), "leader") {
				return nil
			}
			return err
		})
	}

	stale, err := c.GetPod(ctx, &v1.GetPodRequest{Name: "before", Stale: true})
	if err != nil || stale.GetPod().GetStatus().GetNode() != "n1" {
		t.Errorf("a stale read got %v, %v", stale, err)
	}
	view, err := c.Status(ctx, &v1.StatusRequest{})
	if err != nil || view.GetLeader() != "" || len(view.GetMembers()) != 3 {
		t.Errorf("Status got %v, %v; want three members and no leader", view, err)
	}
	for _, m := range view.GetMembers() {
		if m.GetReachable() != (m.GetName() == survivor.Name) {
			t.Errorf("Status says of a member: %v", m)
		}
	}

	cluster.Others(survivor)[0].Start()
	if _, err := c.Place(ctx, doubtful); err != nil {
		t.Fatal(err)
	}
	checkPods(t, c, map[string]string{"before": "n1", "doubtful": "n2"})
}

func isNoLeader(err error) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && refusal.Reason == v1.ErrorReason_ERROR_REASON_NO_LEADER
}

func TestMembersStartInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][3]int{{2, 1, 0}, {1, 0, 2}, {0, 2, 1}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			t.Parallel()
			cluster := harness.NewCluster(t, 3)
			c, ctx := cluster.Client(), harness.Context(t)
			// This call begins before there is any member.
			applied := make(chan error, 1)
			go func() {
				_, err := c.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}}, Pods: []*v1.Pod{loner("early")}})
				applied <- err
			}()
			cluster.Members[order[0]].Start()
			cluster.Members[order[1]].Start()
			if err := <-applied; err != nil {
				t.Fatal(err)
			}

			late := cluster.Members[order[2]]
			late.Start()
			checkPods(t, through(late), map[string]string{"early": "n1"})
			awaitCaughtUp(t, cluster.Members...)
		})
	}
}
