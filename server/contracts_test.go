package server

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/raftfsm"
)

// These tests cover what Raft, bbolt and gRPC leave to their user, and no other
// test would miss.

// Raft takes an entry of any size, and sends several at a time.
func TestBatchesAreCappedByBytes(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		first := m.lastIndex() + 1
		release := m.lockState()
		errs := make([]error, 40)
		var calls sync.WaitGroup
		for i, name := range names("p", len(errs)) {
			request := placeRequest(name)
			request.Pods[0].Spec.Annotations = map[string]string{name: strings.Repeat("x", 100<<10)}
			calls.Go(func() { _, errs[i] = m.Place(t.Context(), request) })
		}
		m.awaitQueued(len(errs))
		release()
		calls.Wait()
		must(t, errors.Join(errs...))

		for index := first; index <= m.lastIndex(); index++ {
			var entry raft.Log
			must(t, m.dir.Log.GetLog(index, &entry))
			if len(entry.Data) > 2*raft.SuggestedMaxDataSize {
				t.Errorf("entry %d has %d bytes", index, len(entry.Data))
			}
		}
	})
}

// A transport that wraps Raft's can turn pre-vote off without a word. A member
// would then come back from a partition with a higher term, and depose the leader.
func TestIsolatedFollowerKeepsItsTerm(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{})
		_, followers := c.roles()
		m := followers[0]
		c.isolate(m)
		eventually(t, "it stands for election", func() bool { return m.node.Leader().Name == "" })
		term := m.node.Term()
		time.Sleep(4 * DefaultElectionTimeout) // two more rounds
		if now := m.node.Term(); now != term {
			t.Errorf("its term went from %d to %d", term, now)
		}
	})
}

// Raft's own transport takes only IP addresses.
func TestMembersByHostName(t *testing.T) {
	onLoopback(t, func(t *world) {
		c := newTrio(t, Config{})
		for _, m := range c.members {
			m.config.Listen = m.config.Peers[m.config.Name]
			m.config.Peers[m.config.Name] = strings.Replace(m.config.Listen, "127.0.0.1", "localhost", 1)
		}
		c.start()
		_, followers := c.roles()
		followers[0].place("p")
		followers[1].expectPods("p")
	})
}

// The leader drops a queued call whose caller has left, so it must know the deadline.
func TestForwardedCallKeepsItsDeadline(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, steady)
		leader, followers := c.roles()
		leader.lockState()
		ctx, cancel := context.WithTimeout(t.Context(), steady.ElectionTimeout/4)
		defer cancel()
		wait := followers[0].placeAll(ctx, "p")
		leader.awaitQueued(1)
		c.isolate(followers[0]) // so that the leader cannot be told that the caller has left
		if open := leader.gauge("open_calls"); open != 1 {
			t.Fatalf("before the deadline the leader has %d calls", open)
		}
		if err := wait(); status.Code(err) != codes.DeadlineExceeded {
			t.Errorf("the call ended with %v", err)
		}
		synctest.Wait()
		if open := leader.gauge("open_calls"); open != 0 {
			t.Errorf("after the deadline the leader has %d calls", open)
		}
	})
}

// By default a server hangs up on a client that pings more than every five
// minutes.
func TestClientMayPingAsOftenAsGRPCLetsIt(t *testing.T) {
	simulate(t, func(t *world) {
		conn := startAlone(t, Config{}).connect(grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, PermitWithoutStream: true}))
		conn.Connect()
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		if conn.WaitForStateChange(ctx, connectivity.Ready) {
			t.Errorf("the connection is %v", conn.GetState())
		}
	})
}

// Raft's futures have no deadline, and those that wait for the state machine when
// it shuts down never resolve. synctest fails a test that leaves anything waiting.
func TestCloseWhileEntriesWaitToBeApplied(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		release := m.lockState()
		data, err := raftfsm.Encode(&storagev1.Entry{}, 0)
		must(t, err)
		// Each entry is committed and never applied, and whoever asked for it gives up.
		abandon := func(commit func(context.Context) error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			last := m.lastIndex()
			if err := commit(ctx); !errors.Is(err, context.DeadlineExceeded) || m.lastIndex() == last {
				t.Fatalf("the log ends at %d after %d, with %v", m.lastIndex(), last, err)
			}
		}
		abandon(func(ctx context.Context) error { return m.node.Append(ctx, data) })
		for range 20 {
			abandon(func(ctx context.Context) error { return m.node.Barrier(ctx, m.node.Term()) })
		}

		// Late enough for Raft to have been stopped, if nothing waited for the entries.
		time.AfterFunc(500*time.Millisecond, release)
		m.shutDown()
	})
}
