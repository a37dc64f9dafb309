package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
)

// These tests cover what Raft, bbolt and gRPC leave to their user, and no other
// test would miss.

// Raft takes an entry of any size, and sends several at a time.
func TestBatchesAreCappedByBytes(t *testing.T) {
	m := startAlone(t, Config{})
	first := m.raft.LastIndex() + 1
	release := m.holdState()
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

	for index := first; index <= m.raft.LastIndex(); index++ {
		var entry raft.Log
		must(t, m.data.log.GetLog(index, &entry))
		if len(entry.Data) > 2*raft.SuggestedMaxDataSize {
			t.Errorf("entry %d has %d bytes", index, len(entry.Data))
		}
	}
}

// A transport that wraps Raft's can turn pre-vote off without a word. A member
// would then come back from a partition with a higher term, and depose the leader.
func TestIsolatedFollowerKeepsItsTerm(t *testing.T) {
	t.Parallel()
	c := startTrio(t, Config{})
	_, followers := c.roles()
	m := followers[0]
	c.isolate(m)
	eventually(t, "it stands for election", func() bool { return m.raft.State() == raft.Candidate })
	term := m.raft.CurrentTerm()
	// Long enough for two more rounds. A slow machine can only hide the fault.
	time.Sleep(4 * DefaultElectionTimeout)
	if now := m.raft.CurrentTerm(); now != term {
		t.Errorf("its term went from %d to %d", term, now)
	}
}

// Raft's own transport takes only IP addresses.
func TestMembersByHostName(t *testing.T) {
	t.Parallel()
	c := newTrio(t, Config{})
	for _, m := range c.members {
		m.config.Listen = m.config.Peers[m.config.Name]
		m.config.Peers[m.config.Name] = strings.Replace(m.config.Listen, "127.0.0.1", "localhost", 1)
	}
	c.start()
	_, followers := c.roles()
	followers[0].place("p")
	followers[1].expectPods("p")
}

// The leader drops a queued call whose caller has left, so it must know the deadline.
func TestForwardedCallKeepsItsDeadline(t *testing.T) {
	t.Parallel()
	c := startTrio(t, steady)
	leader, followers := c.roles()
	release := leader.holdState()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	// The sequencer takes the first calls and waits for the state. The next stays queued.
	var queued *call
	var waits []func() error
	for queue := leader.sequencer.queue; queued == nil; {
		waits = append(waits, followers[0].placeAll(ctx, fmt.Sprint("p", len(waits))))
		leader.awaitQueued(len(waits))
		queue.mu.Lock()
		if len(queue.arrived) > 0 {
			queued = queue.arrived[0]
		}
		queue.mu.Unlock()
	}
	release()
	for _, wait := range waits {
		must(t, wait())
	}
	if deadline, ok := queued.ctx.Deadline(); !ok || time.Until(deadline) > 2*time.Hour {
		t.Errorf("at the leader its deadline is %v", deadline)
	}
}

// gRPC does not recover, so a panic would end the process.
func TestPanicInAHandlerCostsOnlyItsCall(t *testing.T) {
	m := startAlone(t, Config{})
	expectReason(t, m.callBuggy(), v1.ErrorReason_ERROR_REASON_INTERNAL)
	if !strings.Contains(m.logs.String(), "a bug") {
		t.Error("the log does not have the cause")
	}
}

// By default a server hangs up on a client that pings more than every five
// minutes. The clock here is a fake one.
func TestClientMayPingAsOftenAsGRPCLetsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Server{cfg: Config{}.withDefaults(), budget: newBudget(defaultAllowance), metrics: newMetrics()}
		s.setUpGRPC()
		defer s.grpc.Stop()
		listener := bufconn.Listen(1 << 16)
		go func() { _ = s.grpc.Serve(countingListener{listener, s.budget}) }()
		conn, err := grpc.NewClient("passthrough:///member",
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, PermitWithoutStream: true}))
		must(t, err)
		defer conn.Close()
		conn.Connect()
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		if conn.WaitForStateChange(ctx, connectivity.Ready) {
			t.Errorf("the connection is %v", conn.GetState())
		}
	})
}

// A countingListener does for gRPC what the port does.
type countingListener struct {
	net.Listener
	budget *budget
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return newClientConn(conn, nil, l.budget)
}

// Raft's futures have no deadline, and those that wait for the state machine when
// it shuts down never resolve. TestMain checks that nothing is left waiting.
func TestCloseWhileEntriesWaitToBeApplied(t *testing.T) {
	m := startAlone(t, Config{})
	release := m.holdState()
	data, err := raftfsm.Encode(&storagev1.Entry{}, 0)
	must(t, err)
	last := m.raft.LastIndex()
	m.raft.Apply(data, 0)
	eventually(t, "the entry is committed", func() bool { return m.raft.CommitIndex() > last })
	// Each asks for a barrier, which queues behind that entry, and gives up on it.
	for range 20 {
		ctx, cancel := context.WithCancel(t.Context())
		last = m.raft.LastIndex()
		go func() { _ = m.confirmLead(ctx, m.raft.CurrentTerm()) }()
		eventually(t, "the barrier is committed", func() bool { return m.raft.CommitIndex() > last })
		cancel()
	}

	// Late enough for Raft to have been stopped, if nothing waited for the entries.
	time.AfterFunc(500*time.Millisecond, release)
	m.shutDown()
}
