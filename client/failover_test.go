package client_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestGoesStraightToTheLeader(t *testing.T) {
	leader := startFake(t, answers(nil))
	follower := startFake(t, forwardsTo(leader.address))
	c := connect(t, []string{follower.address})
	placeUntil(t, c, func() bool { return leader.calls() > 0 })

	forwarded := follower.calls()
	for range 10 {
		mustPlace(t, c)
	}
	if n := follower.calls() - forwarded; n != 0 {
		t.Errorf("%d calls went through the follower after the leader was known", n)
	}

	if _, err := c.GetPod(patient(t), &v1.GetPodRequest{Stale: true}); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Status(patient(t), &v1.StatusRequest{}); err != nil {
		t.Fatal(err)
	}
	if n := follower.calls() - forwarded; n != 2 {
		t.Errorf("the given member got %d of a stale read and a Status, want both", n)
	}

	leader.server.Stop()
	mustPlace(t, c)
}

func TestFollowsTheLeaderAsItChanges(t *testing.T) {
	var handedOver atomic.Bool
	second := startFake(t, answers(nil))
	member := func(before script) *fake {
		return startFake(t, func(ctx context.Context, n int) error {
			if handedOver.Load() {
				return forwardsTo(second.address)(ctx, n)
			}
			return before(ctx, n)
		})
	}
	first := member(answers(nil))
	c := connect(t, []string{member(forwardsTo(first.address)).address})
	placeUntil(t, c, func() bool { return first.calls() > 0 })
	handedOver.Store(true)
	placeUntil(t, c, func() bool { return second.calls() > 0 })
}

func TestKeepsToTheGivenMemberIfTheLeaderIsNoUse(t *testing.T) {
	stranger := startFake(t, answers(nil))
	for name, leader := range map[string]string{
		"refuses connections":         "down:1",
		"never answers":               "silent:1",
		"is not an address":           "what?",
		"is another host's loopback":  "127.0.0.1:7070",
		"is another host's localhost": "localhost:7070",
	} {
		t.Run(name, func(t *testing.T) {
			follower := startFake(t, forwardsTo(leader))
			c := connect(t, []string{"remote:1"}, routes(map[string]string{
				"remote:1":       follower.address,
				"silent:1":       listen(t).Addr().String(),
				"what?":          stranger.address,
				"127.0.0.1:7070": stranger.address,
				"localhost:7070": stranger.address,
			}))
			for range 200 {
				mustPlace(t, c)
			}
			if follower.calls() != 200 {
				t.Errorf("the given member got %d of 200 calls", follower.calls())
			}
		})
	}
}

func TestFindsTheOneMemberThatWorks(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		cutOff, good := startFake(t, answers(errNoLeader)), startFake(t, answers(nil))
		c := connect(t, []string{"down:1", "silent:1", "cut-off:1", "good:1"}, routes(map[string]string{
			"silent:1": listen(t).Addr().String(), "cut-off:1": cutOff.address, "good:1": good.address,
		}))
		mustPlace(t, c)
		wasted := cutOff.calls()
		mustPlace(t, c)
		if cutOff.calls() != wasted {
			t.Error("went back to a member with no leader")
		}
	})
}

// listsAfter makes a member slow to name the others, and no slower at anything else.
func listsAfter(delay time.Duration) grpc.ServerOption {
	return grpc.UnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if info.FullMethod == v1.ClusterService_Status_FullMethodName {
			select {
			case <-time.After(delay):
			case <-ctx.Done():
			}
		}
		return handle(ctx, req)
	})
}

func TestUsesAMemberThatNeverNamesTheOthers(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		c := connect(t, []string{startFake(t, answers(nil), listsAfter(time.Hour)).address})
		// The question times out after 30 s, which must not pass this test.
		if err := place(within(t, 20*time.Second), c); err != nil {
			t.Error(err)
		}
	})
}

func TestStreamThatRunsOutOfTimeAwaitingTheMembers(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		c := connect(t, []string{startFake(t, answers(nil), listsAfter(time.Hour)).address})
		if _, err := c.Watch(within(t, 500*time.Millisecond), &v1.WatchRequest{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
	})
}

func TestOutlivesTheOneMemberItWasGiven(t *testing.T) {
	given, other := startFake(t, answers(nil), listsAfter(100*time.Millisecond)), startFake(t, answers(nil))
	given.lists(given.address, other.address)
	c := connect(t, []string{given.address})
	mustPlace(t, c)
	given.server.Stop()
	mustPlace(t, c)

	_, err := c.GetPod(within(t, 200*time.Millisecond), &v1.GetPodRequest{Stale: true})
	if err == nil || other.calls() != 1 {
		t.Errorf("the other member got %d calls, and a stale read %v; want only the write to move", other.calls(), err)
	}
}

func TestLearnsOfOthersFromAMemberWithNoLeader(t *testing.T) {
	cutOff, stranger := startFake(t, answers(errNoLeader)), startFake(t, answers(errDiffers))
	cutOff.lists("127.0.0.1:7070", "what?", "good:1")
	mustPlace(t, connect(t, []string{"cut-off:1"}, routes(map[string]string{
		"cut-off:1": cutOff.address, "good:1": startFake(t, answers(nil)).address,
		"127.0.0.1:7070": stranger.address, "what?": stranger.address,
	})))
}

// Keepalive ends a silent connection after 40 s, which must not pass these tests.
const beforeKeepalive = 30 * time.Second

// frozenLeader returns a client whose leader has just gone silent, and whose
// other member follows the script.
func frozenLeader(t *testing.T, then script) *client.Client {
	leader := startFake(t, answers(nil))
	relay := startRelay(t, leader.address)
	other := startFake(t, func(ctx context.Context, n int) error {
		if relay.frozen.Load() {
			return then(ctx, n)
		}
		return forwardsTo(relay.address)(ctx, n)
	})
	c := connect(t, []string{relay.address, other.address})
	placeUntil(t, c, func() bool { return leader.calls() > 0 })
	relay.frozen.Store(true)
	return c
}

func TestLeavesAHungMember(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		c := frozenLeader(t, answers(nil))
		if err := place(within(t, beforeKeepalive), c); err != nil {
			t.Error(err)
		}
	})
}

func TestLeavesAHungMemberThoughEveryDeadlineIsShort(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		c := frozenLeader(t, answers(nil))
		for ctx := within(t, beforeKeepalive); place(within(t, 300*time.Millisecond), c) != nil; {
			if ctx.Err() != nil {
				t.Fatal("the client still calls the hung member")
			}
		}
	})
}

func TestRefusalDoesNotSettleAWriteThatAHungMemberHolds(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		checkError(t, place(patient(t), frozenLeader(t, answers(errDiffers))), "unknown", codes.Unavailable)
	})
}

func TestWaitsForASlowCallOnALiveMember(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		f := startFake(t, func(context.Context, int) error {
			time.Sleep(4 * time.Second) // longer than it takes to leave a hung member
			return nil
		})
		mustPlace(t, connect(t, []string{f.address}))
		if f.calls() != 1 {
			t.Errorf("made %d attempts, want 1", f.calls())
		}
	})
}

func TestBacksOff(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		for _, answer := range []error{errOverloaded, errNoLeader} {
			f := startFake(t, answers(answer))
			err := place(within(t, time.Second), connect(t, []string{f.address}))
			// The shortest pauses are 5, 10, 20, 40, 80, 160, 250, 250 and 250 ms.
			if err == nil || f.calls() > 9 {
				t.Errorf("%v: made %d attempts in a second, and got %v", answer, f.calls(), err)
			}
		}
	})
}

func TestConnectTimeoutDoesNotLimitAnElection(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		const timeout = 2 * time.Second
		elected := time.Now().Add(timeout + time.Second)
		f := startFake(t, func(context.Context, int) error {
			if time.Now().Before(elected) {
				return errNoLeader
			}
			return nil
		})
		mustPlace(t, connect(t, []string{f.address}, client.WithConnectTimeout(timeout)))
	})
}

func TestWaitsForAMemberToComeUp(t *testing.T) {
	f := startFake(t, answers(nil))
	var dials atomic.Int32
	mustPlace(t, connect(t, []string{f.address}, client.WithDialOptions(grpc.WithContextDialer(
		func(ctx context.Context, address string) (net.Conn, error) {
			if dials.Add(1) <= 3 {
				return nil, errors.New("connection refused")
			}
			return dial(ctx, address)
		}))))
}

func TestCallOptionsAndMetadataPassThrough(t *testing.T) {
	f := startFake(t, func(ctx context.Context, _ int) error {
		return grpc.SetTrailer(ctx, metadata.MD{"echo": metadata.ValueFromIncomingContext(ctx, "say")})
	})
	var trailer metadata.MD
	ctx := metadata.AppendToOutgoingContext(patient(t), "say", "hello")
	if _, err := connect(t, []string{f.address}).Place(ctx, nil, grpc.Trailer(&trailer)); err != nil {
		t.Fatal(err)
	}
	if got := trailer.Get("echo"); len(got) != 1 || got[0] != "hello" {
		t.Errorf("trailer is %v", trailer)
	}
}

func TestStreamOpensOnAConnectedMember(t *testing.T) {
	network := routes(map[string]string{"good:1": startFake(t, streams(nil, &v1.WatchResponse{})).address})
	stream, err := connect(t, []string{"down:1", "good:1"}, network).Watch(patient(t), &v1.WatchRequest{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := stream.Recv(); err != nil {
		t.Error(err)
	}

	c := connect(t, []string{"down:1"}, network, client.WithConnectTimeout(time.Millisecond))
	_, err = c.Watch(patient(t), &v1.WatchRequest{})
	checkError(t, err, "unreachable", codes.Unavailable)
}
