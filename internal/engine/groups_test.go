package engine

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/engine/meter"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// runAlone commits one batch, and returns the response and the batch's facts.
func (c *cluster) runAlone(request proto.Message) (response proto.Message, facts int) {
	c.Helper()
	b := c.begin()
	response, err := b.Run(mustPrepare(c, request))
	if err != nil {
		c.Fatal(err)
	}
	entry := b.Finish()
	c.commit(entry)
	for _, t := range entry.GetTransactions() {
		for _, fact := range t.GetFacts() {
			facts += 1 + len(fact.GetReplicaNames())
		}
	}
	return response, facts
}

func TestLargeGroupProceedsInChunksAcrossLeaders(t *testing.T) {
	c := newCluster(t)
	for i := range 10 {
		must[*v1.ApplyResponse](c, nodeWith(fmt.Sprint("n", i), "10000"))
	}
	const size = 7 * meter.Chunk
	group := func(cpu string, replicas int32) *v1.ApplyRequest {
		return &v1.ApplyRequest{Groups: []*v1.Group{{Name: "big", Replicas: &replicas, Spec: needing(cpu)}}}
	}
	for _, change := range []*v1.ApplyRequest{group("1", size), group("2", size), group("2", 10)} {
		c.runAlone(change)
		batches := 0
		for ; c.leaderState.HasWork(c.leader); batches++ {
			if batches == 1 {
				c.failOver()
			}
			response, facts := c.runAlone(&v1.PlaceRequest{Pods: replicas(fmt.Sprint("caller", c.leader.Revision()), 1, nil)})
			if isPending(response.(*v1.PlaceResponse).GetPods()[0]) || facts > meter.Chunk+1 {
				t.Fatalf("a caller got %v, in an entry of %d facts", response, facts)
			}
		}
		want := change.GetGroups()[0].GetReplicas()
		got := must[*v1.GetGroupResponse](c, &v1.GetGroupRequest{Name: "big"}).GetGroup().GetStatus()
		c.expectEqual("the status", got, &v1.GroupStatus{Desired: want, Placed: want, Version: got.GetVersion(), Revision: got.GetRevision(), CreateTime: got.GetCreateTime()})
		if batches < 3 {
			t.Fatalf("the change took only %d more entries, so no leader changed halfway", batches)
		}
	}
}

func TestRenewalsWriteNoFacts(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{
		Nodes: []*v1.Node{{Name: "n1", Ttl: aMinute}}, Pods: []*v1.Pod{{Name: "p", Spec: &v1.PodSpec{Ttl: aMinute}}},
	})
	stale := &v1.PodRef{Name: "p", Uid: "99"}
	for request, want := range map[proto.Message]proto.Message{
		&v1.HeartbeatRequest{Nodes: []string{"n1", "n2"}}: &v1.HeartbeatResponse{Unknown: []string{"n2"}, Revision: 1},
		&v1.RenewRequest{Pods: []*v1.PodRef{{Name: "p"}}}: &v1.RenewResponse{Revision: 1},
		&v1.RenewRequest{Pods: []*v1.PodRef{stale}}:       &v1.RenewResponse{Gone: []*v1.PodRef{stale}, Revision: 1},
	} {
		got, facts := c.runAlone(request)
		if c.expectEqual("the response", got, want); facts > 0 {
			t.Errorf("%T wrote %d facts", request, facts)
		}
	}
}

var aMinute = durationpb.New(time.Minute)
