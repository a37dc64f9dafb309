//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// ttl outlasts an election on a slow machine.
const ttl = 10 * time.Second

func nodeWithTTL(name string) *v1.Node { return &v1.Node{Name: name, Ttl: durationpb.New(ttl)} }

func podWithTTL(name, node string) *v1.Pod {
	return &v1.Pod{Name: name, Node: node, Spec: &v1.PodSpec{Ttl: durationpb.New(ttl)}}
}

func TestOnlyWhatIsNotKeptExpires(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	c, leader := cluster.Client(), cluster.Leader()
	ctx, cancel := context.WithCancel(harness.Context(t))
	defer cancel()

	sent := time.Now()
	applied, err := c.Apply(ctx, &v1.ApplyRequest{
		Nodes: []*v1.Node{nodeWithTTL("beating"), nodeWithTTL("silent")},
		Pods:  []*v1.Pod{podWithTTL("kept", "beating"), podWithTTL("unrenewed", "beating")},
		Groups: []*v1.Group{{Name: "web", Replicas: proto.Int32(2), Spec: &v1.PodSpec{
			Preferences: []*v1.Preference{{Nodes: ".name=silent", Weight: 1}},
		}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	// The keepers know only the member that is about to die.
	keeper, ended := leader.Client(), make(chan error, 2)
	go func() { ended <- keeper.KeepPod(ctx, applied.GetPods()[0], sent) }()
	go func() { ended <- keeper.KeepNode(ctx, "beating") }()
	checkPods(t, keeper, map[string]string{"kept": "beating", "unrenewed": "beating", "web-0": "silent", "web-1": "silent"})
	leader.Kill()

	harness.Eventually(t, "a pod to be released and two to move", func() error {
		pods := listPods(t, c)
		for _, pod := range pods {
			if pod.GetName() == "unrenewed" || pod.GetStatus().GetNode() != "beating" {
				return fmt.Errorf("the pods are %v", pods)
			}
		}
		return nil
	})
	checkPods(t, c, map[string]string{"kept": "beating", "web-0": "beating", "web-1": "beating"})
	nodes, err := c.AllNodes(ctx, nil)
	if err != nil {
		t.Fatal(err)
	}
	beating, silent := nodes.GetNodes()[0].GetStatus(), nodes.GetNodes()[1].GetStatus()
	if beating.GetRevision() != applied.GetRevision() || !silent.GetLost() {
		t.Errorf("the nodes are %v, want one never changed and the other lost", nodes)
	}
	if err := c.KeepPod(ctx, applied.GetPods()[1], sent); !errors.Is(err, client.ErrLapsed) {
		t.Errorf("keeping the released pod: got %v, want ErrLapsed", err)
	}

	cancel()
	for range 2 {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("a keeper ended with %v", err)
		}
	}
}

func TestNewLeaderGrantsAFullTTL(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	c, ctx, leader := cluster.Client(), harness.Context(t), cluster.Leader()
	applied, err := c.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{nodeWithTTL("n1")}, Pods: []*v1.Pod{podWithTTL("build", "n1")}})
	if err != nil {
		t.Fatal(err)
	}

	t.Log("there is no leader for a whole ttl, and nobody renews")
	follower := cluster.Others(leader)[0]
	follower.Pause()
	leader.Kill()
	time.Sleep(ttl)
	earliest := time.Now().Add(ttl)
	follower.Resume()

	var released, lost bool
	for changes, err := range c.Follow(ctx, &v1.WatchRequest{AfterRevision: applied.GetRevision()}) {
		if err != nil {
			t.Fatalf("released: %t, lost: %t: %v", released, lost, err)
		}
		if early := time.Until(earliest); early > 0 {
			t.Fatalf("%v too early: %v", early, changes)
		}
		for _, e := range changes.GetEvents() {
			released = released || e.GetRemoved() && e.GetPod().GetName() == "build"
			lost = lost || e.GetNode().GetStatus().GetLost()
		}
		if released && lost {
			break
		}
	}
}
