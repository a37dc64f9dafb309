package client_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func startMemberOf(t *testing.T, cluster string, opts ...grpc.ServerOption) *fake {
	f := startFake(t, answers(nil), opts...)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cluster, f.members = cluster, []*v1.Member{{Address: f.address}}
	return f
}

func TestRefusesAddressesOfDifferentClusters(t *testing.T) {
	staging, production := startMemberOf(t, "staging"), startMemberOf(t, "production")
	c := connect(t, []string{staging.address, production.address})

	err := place(patient(t), c)
	checkError(t, err, "", codes.FailedPrecondition)
	for _, want := range []string{staging.address, "cluster staging", production.address, "cluster production"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q does not name %s", err, want)
		}
	}
	if _, err := c.Restore(patient(t), &v1.RestoreSnapshotRequest{Data: largeBackup()}, nil); !errors.Is(err, client.ErrMixedClusters) {
		t.Errorf("a restore gave %v", err)
	}
	if n := staging.calls() + production.calls(); n > 0 {
		t.Errorf("%d calls were sent", n)
	}
}

func TestAnAddressThatAnswersLateMustBeOfTheSameCluster(t *testing.T) {
	for cluster, want := range map[string]error{"ours": nil, "theirs": client.ErrMixedClusters} {
		t.Run(cluster, func(t *testing.T) {
			first, late := startMemberOf(t, "ours"), startMemberOf(t, cluster)
			var up atomic.Bool
			c := connect(t, []string{first.address, late.address}, dialsAfter(func(address string) error {
				if address == late.address && !up.Load() {
					return errors.New("connection refused")
				}
				return nil
			}))
			mustPlace(t, c)
			first.server.Stop()
			up.Store(true)

			_, err := c.GetPod(patient(t), &v1.GetPodRequest{Name: "web"})
			if !errors.Is(err, want) || (late.calls() > 0) != (want == nil) {
				t.Errorf("got %v after %d calls to it, want %v", err, late.calls(), want)
			}
		})
	}
}

// hangsOnceConnected makes a member complete handshakes and answer nothing. It calls
// asked with each request.
func hangsOnceConnected(asked func()) grpc.ServerOption {
	return grpc.UnaryInterceptor(func(ctx context.Context, _ any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		asked()
		<-ctx.Done()
		return nil, ctx.Err()
	})
}

func TestAStreamWaitsForAMemberToNameItsCluster(t *testing.T) {
	ctx, cancel := context.WithCancel(patient(t))
	defer cancel()
	hung := startMemberOf(t, "ours", hangsOnceConnected(cancel))
	c := connect(t, []string{"hung:1", "down:1"}, routes(map[string]string{"hung:1": hung.address}))
	_, err := c.Watch(ctx, &v1.WatchRequest{})
	checkError(t, err, "", codes.Canceled)
}

// After a recovery, a member of the old cluster still lists the survivor's address.
func TestAContradictionIsNotOutvoted(t *testing.T) {
	asked := make(chan struct{})
	release := sync.OnceFunc(func() { close(asked) })
	defer release()
	recovered := startMemberOf(t, "new", grpc.UnaryInterceptor(
		func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			release()
			return handle(ctx, req)
		}))
	old := startMemberOf(t, "old")
	old.lists(recovered.address)
	c := connect(t, []string{recovered.address, old.address}, dialsAfter(func(address string) error {
		if address == old.address {
			<-asked
		}
		return nil
	}))
	if err := place(patient(t), c); !errors.Is(err, client.ErrMixedClusters) || recovered.calls()+old.calls() > 0 {
		t.Errorf("got %v after %d calls to the new cluster and %d to the old", err, recovered.calls(), old.calls())
	}
}

// dialsAfter is an option under which each dial waits for gate, and fails if that does.
func dialsAfter(gate func(address string) error) client.Option {
	return client.WithDialOptions(grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if err := gate(address); err != nil {
			return nil, err
		}
		return dial(ctx, address)
	}))
}

func TestAStrangerDoesNotCutFailoverShort(t *testing.T) {
	// The stranger is asked a second time only if the client has waited.
	var asked atomic.Int32
	waited := make(chan struct{})
	release := sync.OnceFunc(func() { close(waited) })
	defer release()
	stranger := startMemberOf(t, "theirs", grpc.UnaryInterceptor(
		func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if asked.Add(1) == 2 {
				release()
			}
			return handle(ctx, req)
		}))
	first, second := startMemberOf(t, "ours"), startMemberOf(t, "ours")
	first.lists(second.address)
	var up atomic.Bool
	c := connect(t, []string{first.address, stranger.address}, dialsAfter(func(address string) error {
		if address == stranger.address && !up.Load() {
			return errors.New("connection refused")
		}
		if address == second.address {
			<-waited
		}
		return nil
	}))
	mustPlace(t, c)
	first.server.Stop()
	up.Store(true)

	if _, err := c.GetPod(patient(t), &v1.GetPodRequest{Name: "web"}); err != nil || second.calls() != 1 {
		t.Errorf("got %v after %d calls to the second member", err, second.calls())
	}
}

func TestPassesOverAMemberThatHangsBeforeItNamesItsCluster(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		asked := make(chan struct{})
		release := sync.OnceFunc(func() { close(asked) })
		defer release()
		hung, good := startMemberOf(t, "ours", hangsOnceConnected(release)), startMemberOf(t, "ours")
		c := connect(t, []string{hung.address, good.address}, dialsAfter(func(address string) error {
			if address == good.address {
				<-asked
			}
			return nil
		}))
		// The question to the hung member times out after 30 s, which must not pass this test.
		for ctx := within(t, 20*time.Second); place(within(t, 300*time.Millisecond), c) != nil; {
			if ctx.Err() != nil {
				t.Fatal("every call still waits for the hung member")
			}
		}
	})
}

// Neither lists the other's address, as when members are given by other names than
// they advertise.
func TestAnAddressThatAgreedOutlivesARecovery(t *testing.T) {
	a, b := startMemberOf(t, "old"), startMemberOf(t, "old")
	c := connect(t, []string{a.address, b.address})
	mustPlace(t, c)
	lost, survivor := a, b
	if b.calls() > 0 {
		lost, survivor = b, a
	}
	lost.server.Stop()
	survivor.mu.Lock()
	survivor.cluster = "new"
	survivor.mu.Unlock()
	mustPlace(t, c)
}
