//go:build unix

package integration

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// replyLoser throws away the first successful reply to a Place, as a connection
// that breaks at that moment would.
type replyLoser struct {
	meanwhile func() // runs before the client learns of the loss
	request   *v1.PlaceRequest
	lost      *v1.PlaceResponse
}

func (l *replyLoser) intercept(
	ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	err := invoke(ctx, method, req, reply, cc, opts...)
	resp, isPlace := reply.(*v1.PlaceResponse)
	if err != nil || !isPlace || l.lost != nil {
		return err
	}
	l.request, l.lost = req.(*v1.PlaceRequest), proto.CloneOf(resp)
	resp.Reset()
	l.meanwhile()
	return status.Error(codes.Unavailable, "connection reset")
}

func (l *replyLoser) option() client.Option {
	return client.WithDialOptions(grpc.WithUnaryInterceptor(l.intercept))
}

func TestLostReply(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	c, ctx := cluster.Client(), harness.Context(t)
	addNodes(t, c, "n1", "n2", "n3")
	placeLosingTheReply := func(name string, meanwhile func()) *replyLoser {
		t.Helper()
		loser := &replyLoser{meanwhile: meanwhile}
		resp, err := cluster.Client(loser.option()).Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{loner(name)}})
		if err != nil {
			t.Fatalf("place %s: %v", name, err)
		}
		checkSame(t, "the answer to the retry", loser.lost, resp)
		return loser
	}

	t.Log("the retry gets the same node, and there is one pod")
	first := placeLosingTheReply("first", func() {})
	checkPods(t, c, map[string]string{"first": "n1"})

	t.Log("also if the leader dies, and the pod is released, before the retry")
	placeLosingTheReply("second", func() {
		checkPods(t, c, map[string]string{"first": "n1", "second": "n2"})
		release(t, c, "second")
		release(t, c, "first")
		cluster.Leader().Kill()
	})
	checkPods(t, c, map[string]string{})

	t.Log("a caller's own replay of an old request places nothing either")
	replayed, err := c.Place(ctx, first.request)
	if err != nil {
		t.Fatal(err)
	}
	checkSame(t, "the answer to the replay", first.lost, replayed)
	checkPods(t, c, map[string]string{})

	t.Log("a caller that runs out of time settles the outcome with the request id")
	impatient, giveUp := context.WithCancel(ctx)
	defer giveUp()
	loser := &replyLoser{meanwhile: giveUp}
	req := &v1.PlaceRequest{Pods: []*v1.Pod{loner("third")}}
	_, err = cluster.Client(loser.option()).Place(impatient, req)
	if req.RequestId = client.RequestID(err); req.GetRequestId() == "" {
		t.Fatalf("got %v, want an unknown outcome", err)
	}
	settled, err := c.Place(ctx, req)
	if err != nil {
		t.Fatal(err)
	}
	checkSame(t, "the settled answer", loser.lost, settled)
	checkPods(t, c, map[string]string{"third": "n1"})
}
