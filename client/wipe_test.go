package client_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const addressA, addressB, addressC = "a:1", "b:1", "c:1"

// hosts are addresses whose members can be replaced.
type hosts struct {
	t     *testing.T
	fakes sync.Map // by address
}

// startGrown starts the cluster "old", whose members list each other.
func startGrown(t *testing.T) *hosts {
	h := &hosts{t: t}
	for _, address := range []string{addressA, addressB, addressC} {
		h.restart(address, "old").lists(addressA, addressB, addressC)
	}
	return h
}

func (h *hosts) at(address string) *fake {
	f, _ := h.fakes.Load(address)
	return f.(*fake)
}

// restart puts a member of a cluster in place of whichever has the address.
func (h *hosts) restart(address, cluster string, opts ...grpc.ServerOption) *fake {
	f := startFake(h.t, answers(nil), opts...)
	f.joins(cluster)
	if old, ok := h.fakes.Swap(address, f); ok {
		old.(*fake).server.Stop()
	}
	return f
}

func (h *hosts) dial(ctx context.Context, address string) (net.Conn, error) {
	return dial(ctx, h.at(address).address)
}

func (h *hosts) connect(given []string, opts ...grpc.DialOption) *client.Client {
	return connect(h.t, given, client.WithDialOptions(grpc.WithContextDialer(h.dial)), client.WithDialOptions(opts...))
}

// useOnly makes a client that has connected to nothing but a, and has been served.
func (h *hosts) useOnly(opts ...grpc.DialOption) *client.Client {
	c := h.connect([]string{addressA}, opts...)
	mustPlace(h.t, c)
	return c
}

// countsQuestions counts the times that a member is asked for its cluster.
func countsQuestions(n *atomic.Int32) grpc.ServerOption {
	return grpc.UnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if info.FullMethod == v1.ClusterService_Status_FullMethodName {
			defer n.Add(1)
		}
		return handle(ctx, req)
	})
}

func TestAWipedMemberIsNoticedInAnyOrder(t *testing.T) {
	h := startGrown(t)
	h.restart(addressA, "new").lists(addressA)
	for _, given := range [][]string{{addressA, addressB, addressC}, {addressB, addressA, addressC}, {addressC, addressB, addressA}} {
		// The first address is the first to answer.
		asked := make(chan struct{})
		release := sync.OnceFunc(func() { close(asked) })
		defer release()
		c := h.connect(given, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			if address != given[0] {
				<-asked
			}
			return h.dial(ctx, address)
		}), grpc.WithUnaryInterceptor(func(
			ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
		) error {
			release()
			return invoke(ctx, method, req, reply, cc, opts...)
		}))
		if err := place(patient(t), c); !errors.Is(err, client.ErrMixedClusters) {
			t.Errorf("%v: got %v", given, err)
		}
	}
}

func TestAHungListedMemberDelaysTheFirstCallLittle(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		good := startMemberOf(t, "ours")
		good.lists("hung:1")
		hung := listen(t).Addr().String()
		began := time.Now()
		mustPlace(t, connect(t, []string{"hung:1", "good:1"}, routes(map[string]string{"hung:1": hung, "good:1": good.address})))
		if took := time.Since(began); took >= 500*time.Millisecond {
			t.Errorf("the first call took %v", took)
		}
	})
}

func TestAWipedMemberGetsNoCallsWhileTheOldClusterAnswers(t *testing.T) {
	for _, cluster := range []string{"new", ""} {
		t.Run("cluster="+cluster, func(t *testing.T) {
			h := startGrown(t)
			c := h.useOnly()
			// With nobody else to serve them, the calls keep coming back to it.
			var asked atomic.Int32
			for _, address := range []string{addressB, addressC} {
				f := startFake(t, func(context.Context, int) error {
					if asked.Load() < 3 {
						return errNoLeader
					}
					return nil
				})
				f.joins("old")
				h.fakes.Store(address, f)
			}
			wiped := h.restart(addressA, cluster, countsQuestions(&asked))
			if mustPlace(t, c); wiped.calls() > 0 {
				t.Errorf("the wiped member got %d calls", wiped.calls())
			}
			if status, err := c.Status(patient(t), &v1.StatusRequest{Local: true}); err != nil || status.GetClusterId() != cluster {
				t.Errorf("the status of the one given member is %v, %v", status, err)
			}
		})
	}
}

func TestALeaderIsVettedBeforeItsFirstCall(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		var asked atomic.Int32
		wiped := startMemberOf(t, "new", countsQuestions(&asked))
		follower := startFake(t, forwardsTo(wiped.address))
		follower.joins("old")
		follower.lists(follower.address, wiped.address)
		placeUntil(t, connect(t, []string{follower.address}), func() bool { return asked.Load() >= 2 || wiped.calls() > 0 })
		if wiped.calls() > 0 {
			t.Error("the wiped member got a call")
		}
	})
}

func TestACallDoesNotSlipOntoANewConnection(t *testing.T) {
	h := startGrown(t)
	var wipe atomic.Bool
	c := h.useOnly(grpc.WithUnaryInterceptor(func(
		ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
	) error {
		// The link has been picked by now.
		if method == v1.SchedulerService_Place_FullMethodName && wipe.Swap(false) {
			state := cc.GetState()
			h.restart(addressA, "new")
			cc.WaitForStateChange(ctx, state)
		}
		return invoke(ctx, method, req, reply, cc, opts...)
	}))
	wipe.Store(true)
	if mustPlace(t, c); h.at(addressA).calls() > 0 {
		t.Error("the wiped member got the call")
	}
}

func TestTheOldClusterGetsTimeToBeRedialled(t *testing.T) {
	h := startGrown(t)
	// The others are out of reach until the wiped member has answered.
	var asked atomic.Int32
	c := h.useOnly(grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if address != addressA && asked.Load() == 0 {
			return nil, errors.New("no route to host")
		}
		return h.dial(ctx, address)
	}))
	wiped := h.restart(addressA, "new", countsQuestions(&asked))
	if mustPlace(t, c); wiped.calls() > 0 {
		t.Error("the wiped member got the call")
	}
}

func TestMovesToTheClusterThatReplacesTheOld(t *testing.T) {
	for name, replace := range map[string]func(*hosts){
		"all are wiped": func(h *hosts) {
			for _, address := range []string{addressA, addressB, addressC} {
				h.restart(address, "new").lists(addressA, addressB, addressC)
			}
		},
		"one that was never used is recovered": func(h *hosts) {
			h.at(addressA).server.Stop()
			h.at(addressB).server.Stop()
			h.restart(addressC, "new").lists(addressC)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFastTime(t, func(t *testing.T) {
				h := startGrown(t)
				c := h.useOnly()
				replace(h)
				mustPlace(t, c)

				// The old cluster is now the stranger.
				old := h.restart(addressA, "old")
				_, err := c.GetPod(patient(t), &v1.GetPodRequest{Stale: true})
				if !errors.Is(err, client.ErrMixedClusters) || old.calls() > 0 {
					t.Errorf("got %v after %d calls to a member of the old cluster", err, old.calls())
				}
			})
		})
	}
}

func TestAMemberWithNoClusterYetContradictsNobody(t *testing.T) {
	for _, given := range [][]string{{addressA, addressB}, {addressB, addressA}} {
		h := startGrown(t)
		blank := h.restart(addressA, "")
		c := h.connect(given)
		if mustPlace(t, c); blank.calls() > 0 {
			t.Errorf("%v: the call went to the member with no cluster", given)
		}

		blank.joins("old")
		h.at(addressB).server.Stop()
		h.at(addressC).server.Stop()
		mustPlace(t, c)
	}
}
