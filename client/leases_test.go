package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func leased(ttl time.Duration) *v1.Pod {
	return &v1.Pod{Namespace: "ci", Name: "build", Spec: &v1.PodSpec{Ttl: durationpb.New(ttl)}, Status: &v1.PodStatus{Uid: "7"}}
}

func TestKeepPodRidesOutFailures(t *testing.T) {
	t.Parallel()
	const ttl = time.Hour
	f := startFake(t, answers(errNoLeader, errUnknown, errInternal, nil))
	ctx, cancel := context.WithCancel(patient(t))
	defer cancel()
	c := connect(t, []string{f.address}, afterEachAttempt(func() {
		if f.calls() == 4 {
			time.AfterFunc(100*time.Millisecond, cancel)
		}
	}))
	if err := c.KeepPod(ctx, leased(ttl), time.Now().Add(-ttl/2)); !errors.Is(err, context.Canceled) || f.calls() != 4 {
		t.Fatalf("got %v after %d renewals, want the context's error after 4", err, f.calls())
	}
	want := &v1.RenewRequest{Pods: []*v1.PodRef{{Namespace: "ci", Name: "build", Uid: "7"}}}
	if got := f.received()[3]; !proto.Equal(got, want) {
		t.Errorf("sent %v, want %v", got, want)
	}
}

func TestLeaseCountsFromWhenTheRenewalWasSent(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		const ttl = 3 * time.Second
		var arrived, deadline time.Time
		f := startFake(t, answers(nil, errNoLeader))
		c := connect(t, []string{f.address}, client.WithDialOptions(grpc.WithUnaryInterceptor(func(
			ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
		) error {
			if method == v1.SchedulerService_Renew_FullMethodName {
				if deadline, _ = ctx.Deadline(); arrived.IsZero() {
					arrived = time.Now()
					defer time.Sleep(ttl / 6) // the answer is slow
				}
			}
			return invoke(ctx, method, req, reply, cc, opts...)
		})))
		since := time.Now()
		err := c.KeepPod(patient(t), leased(ttl), since)
		if !errors.Is(err, client.ErrLapsed) || errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v, want only ErrLapsed", err)
		}
		if !deadline.After(since.Add(ttl)) || deadline.After(arrived.Add(ttl)) || time.Now().Before(deadline) {
			t.Errorf("the renewal left after %v and the lease ended after %v, want at most %v between them",
				arrived.Sub(since), deadline.Sub(since), ttl)
		}
	})
}

func TestKeepPodRefuses(t *testing.T) {
	f := startFake(t, answers(nil))
	c := connect(t, []string{f.address})
	unstored := leased(time.Minute)
	unstored.Status = nil
	for want, pod := range map[string]*v1.Pod{"has no lease": {Name: "web"}, "has no uid": unstored, "has lapsed": leased(time.Minute)} {
		if err := c.KeepPod(patient(t), pod, time.Now().Add(-time.Hour)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
	if f.calls() != 0 {
		t.Errorf("sent %d renewals", f.calls())
	}
}

func TestKeepingWhatIsGone(t *testing.T) {
	t.Parallel()
	address, stop := startServer()
	defer stop()
	c, ctx := connect(t, []string{address}), patient(t)
	must := func(_ proto.Message, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}

	request := &v1.PlaceRequest{Pods: []*v1.Pod{leased(time.Hour)}}
	placed, err := c.Place(ctx, request)
	must(placed, err)
	must(c.Release(ctx, &v1.ReleaseRequest{Selector: "*", AllNamespaces: true}))
	must(c.Place(ctx, request))
	if err := c.KeepPod(ctx, placed.GetPods()[0], time.Now().Add(-time.Hour/2)); !errors.Is(err, client.ErrGone) {
		t.Errorf("a pod whose name was used again: got %v, want ErrGone", err)
	}

	if err := c.KeepNode(ctx, "n1"); !errors.Is(err, client.ErrGone) {
		t.Errorf("an unknown node: got %v, want ErrGone", err)
	}
	must(c.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1", Ttl: durationpb.New(time.Second)}}}))
	attempts := 0
	keeper := connect(t, []string{address}, afterEachAttempt(func() {
		if attempts++; attempts == 3 { // a read and two heartbeats
			must(c.Delete(ctx, &v1.DeleteRequest{Pods: []*v1.PodRef{{Namespace: "ci", Name: "build"}}, Nodes: []string{"n1"}}))
		}
	}))
	if err := keeper.KeepNode(ctx, "n1"); !errors.Is(err, client.ErrGone) || attempts < 4 {
		t.Errorf("a deleted node: got %v after %d calls, want ErrGone from a heartbeat", err, attempts)
	}
}
