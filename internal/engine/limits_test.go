package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/meter"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (c *cluster) expectRefusal(request proto.Message, reason v1.ErrorReason) {
	c.Helper()
	revision := c.leader.Revision()
	var refusal *apierror.Error
	if _, err := c.try(request); !errors.As(err, &refusal) || refusal.Reason != reason || c.leader.Revision() != revision {
		c.Fatalf("got %v at revision %d; want %v at %d", err, c.leader.Revision(), reason, revision)
	}
}

func groupOf(name string, replicas int32) *v1.Group {
	return &v1.Group{Name: name, Replicas: &replicas}
}

func TestTheQueueIsBounded(t *testing.T) {
	const full = v1.ErrorReason_ERROR_REASON_QUEUE_FULL
	c := newCluster(t)
	c.expectRefusal(&v1.ApplyRequest{Groups: []*v1.Group{groupOf("a", 1_000_000), groupOf("b", 1_000_000), groupOf("c", 1)}}, full)

	c.leaderState.maxWaiting = 10
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{Groups: []*v1.Group{groupOf("a", 8)}, Pods: replicas("bare", 2, needing("1"))})
	c.expectRefusal(placeOne(0, nil), full)
	c.expectRefusal(&v1.ScaleRequest{Group: &v1.GroupRef{Name: "a"}, Replicas: proto.Int32(9)}, full)

	// What does not add to the queue goes through.
	c.leaderState.maxWaiting = 0
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas("more", 1, nil), NoQueue: true})
	must[*v1.ScaleResponse](c, &v1.ScaleRequest{Group: &v1.GroupRef{Name: "a"}, Replicas: proto.Int32(7)})
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n"}}})
	must[*v1.PlaceResponse](c, placeOne(0, nil))
}

func TestARequestThatWouldStallOthersIsRefused(t *testing.T) {
	longTest(t)
	c := newCluster(t)
	must[*v1.ApplyResponse](c, cpuNodes(10, func(int) int { return 1 }))
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas("old", MaxObjects, nil)})

	// Each of these rules takes a counter of its own over all pods.
	greedy := &v1.PlaceRequest{}
	for i := range 1000 {
		spec := &v1.PodSpec{}
		for j := range 100 {
			spec.Conflicts = append(spec.Conflicts, &v1.Conflict{Pods: fmt.Sprintf("!k%d-%d", i, j), Weight: proto.Int32(1)})
		}
		greedy.Pods = append(greedy.Pods, &v1.Pod{Name: fmt.Sprint("new-", i), Spec: spec})
	}
	// Its turns repeat no more work than they spend on caches.
	start := c.leader.Work.Visits()
	if c.expectRefusal(greedy, v1.ErrorReason_ERROR_REASON_TOO_LARGE); c.costliest > meter.MaxVisits*11/10 || c.leader.Work.Visits()-start > meter.MaxVisits*5/2 {
		t.Errorf("it took %d visits, and %d in one batch", c.leader.Work.Visits()-start, c.costliest)
	}
	greedy.Together, greedy.DryRun = true, true
	if r := must[*v1.PlaceResponse](c, greedy); r.GetSearch() != v1.PlaceResponse_SEARCH_GAVE_UP || c.costliest > meter.MaxVisits*3/2 {
		t.Errorf("together, it took %d visits in one batch: %v", c.costliest, r.GetSearch())
	}
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: greedy.GetPods()[:1]})
}

func TestReasonsAreRationed(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, cpuNodes(5000, func(int) int { return 1 }))
	r := &v1.PlaceRequest{}
	for i := range MaxObjects {
		spec := cpuSpec(2 + i)
		spec.Requests["disk"], spec.Requests["gpu"] = "1", "1"
		r.Pods = append(r.Pods, &v1.Pod{Name: fmt.Sprint("p", i), Spec: spec})
	}
	pods := must[*v1.PlaceResponse](c, r).GetPods()
	first, last := pods[0].GetStatus().GetReason(), pods[len(pods)-1].GetStatus().GetReason()
	if !strings.Contains(first, "lack cpu") || !strings.Contains(last, "ask about this one alone") {
		t.Errorf("the first reason is %q, and the last %q", first, last)
	}
	page := must[*v1.ListPodsResponse](c, &v1.ListPodsRequest{PageSize: MaxObjects})
	if n := len(page.GetPods()); n == len(pods) || page.GetNextPageToken() == "" || !strings.Contains(page.GetPods()[n-1].GetStatus().GetReason(), "lack cpu") {
		t.Errorf("the page has %d pods, and the token %q", n, page.GetNextPageToken())
	}
}

func TestALargeNumberInANameCostsNothing(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{Pods: []*v1.Pod{{Name: "g-1"}, {Name: "g-40"}, {Name: "g-9000000000000000000"}}})
	for _, replicas := range []int32{2, 50} {
		must[*v1.ApplyResponse](c, &v1.ApplyRequest{Groups: []*v1.Group{groupOf("g", replicas)}})
	}
	if c.leader.Pods.Len() != 53 || c.leader.Pod("default", "g-40").Group != "" || c.leader.Pod("default", "g-51") == nil {
		t.Errorf("there are %d pods", c.leader.Pods.Len())
	}
}
