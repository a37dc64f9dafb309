//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/agent"
	agentoutput "github.com/schedd-project/schedd/internal/agent/output"
	"github.com/schedd-project/schedd/internal/agent/work"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	crowdArgument = "simulated-agents"
	// sightLabel has a value of its own on each pod that an agent is to see.
	sightLabel = "sight"
	// crowdBytes is the heap at which a crowd collects its garbage.
	crowdBytes = 2500 << 20
	// startingAtOnce is how many agents may be waiting for their first heartbeat.
	startingAtOnce = 240
)

// A crowd is the simulated agents of one process. They are `schedd agent` with a runner that runs nothing.
type crowd struct {
	Servers []string
	// Of all the agents, it has every Processes-th from Process on.
	Agents, Processes, Process int
	TTL                        time.Duration
	// Plain is for the release, which has no agent. Each is then a Go client with KeepNode and Follow.
	Plain bool
}

// A tally is what a crowd answers when it is sent a time.
type tally struct {
	// Beating counts the agents with an acknowledged heartbeat that was sent after that time.
	Beating int
	// The rest is since the last tally. LongestGap is from sending one acknowledged heartbeat to the answer to the next.
	LongestGap time.Duration
	// Seen has when each pod reached its agent, by its sightLabel.
	Seen map[string]time.Time
}

// A witness records what happens to the agents of a crowd.
type witness struct {
	mu       sync.Mutex
	lastSent map[string]time.Time // by node
	tally    tally
}

// runCrowdIfAsked does not return if this process was started as a crowd.
func runCrowdIfAsked() {
	if len(os.Args) != 3 || os.Args[1] != crowdArgument {
		return
	}
	var c crowd
	err := json.Unmarshal([]byte(os.Args[2]), &c)
	if err == nil {
		err = c.run()
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// run returns only after a failure.
func (c crowd) run() error {
	// The crowds share the cores with what they measure.
	runtime.GOMAXPROCS(1)
	// A collection holds up all of its agents for seconds, which they would blame on their members.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(crowdBytes)
	w := &witness{lastSent: map[string]time.Time{}, tally: tally{Seen: map[string]time.Time{}}}
	agents, ctx := errgroup.WithContext(context.Background())
	agents.Go(w.answer)
	starting, began := make(chan struct{}, max(1, startingAtOnce/c.Processes)), time.Now()
	for i := c.Process; i < c.Agents && ctx.Err() == nil; i += c.Processes {
		select {
		case starting <- struct{}{}:
		case <-ctx.Done():
		}
		name, started := nodeName(i), sync.OnceFunc(func() { <-starting })
		agents.Go(func() error {
			return c.runAgent(ctx, name, w, func(sent time.Time) {
				w.beat(name, sent)
				started()
			})
		})
		// This spreads the heartbeats evenly over their period.
		time.Sleep(time.Until(began.Add(c.TTL / 3 * time.Duration(i+1) / time.Duration(c.Agents))))
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func (c crowd) runAgent(ctx context.Context, name string, w *witness, beat func(sent time.Time)) error {
	own := client.WithDialOptions(grpc.WithContextDialer(c.dial))
	if c.Plain {
		return c.runPlain(ctx, name, own, beat)
	}
	config := agent.Config{
		Name: name, Servers: c.Servers, Address: "127.0.0.1", TTL: c.TTL, Namespaces: []string{"default"},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	return agent.RunWith(ctx, config, w, func(l work.Lease) { beat(time.Now().Add(l.From - work.Uptime())) }, own)
}

func (c crowd) runPlain(ctx context.Context, name string, own client.Option, beat func(sent time.Time)) error {
	noteBeats := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		sent := time.Now()
		err := call(ctx, method, request, reply, conn, opts...)
		if err == nil && method == v1.SchedulerService_Heartbeat_FullMethodName {
			beat(sent)
		}
		return err
	}
	cluster, err := client.New(c.Servers, own, client.WithDialOptions(grpc.WithUnaryInterceptor(noteBeats)))
	if err != nil {
		return err
	}
	defer cluster.Close()
	if _, err := cluster.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: name, Ttl: durationpb.New(c.TTL)}}}); err != nil {
		return err
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return cluster.KeepNode(ctx, name) })
	parts.Go(func() (err error) {
		for _, err = range cluster.Follow(ctx, &v1.WatchRequest{Node: name}) { //nolint:revive // only its end matters
		}
		return err
	})
	return parts.Wait()
}

// dial connects from the crowd's own loopback address, since one has only 28,000 ports for each member.
func (c crowd) dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{
		LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(1+c.Process))},
		// A port that was chosen before the destination is known could serve for no other.
		Control: func(_, _ string, conn syscall.RawConn) (err error) {
			return errors.Join(conn.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1) }), err)
		},
	}
	return dialer.DialContext(ctx, "tcp", address)
}

// answer writes a tally for each time that it reads.
func (w *witness) answer() error {
	questions, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var since time.Time
		if err := questions.Decode(&since); err != nil {
			return err
		}
		if err := answers.Encode(w.takeTally(since)); err != nil {
			return err
		}
	}
}

func (w *witness) takeTally(since time.Time) tally {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.tally
	w.tally = tally{Seen: map[string]time.Time{}}
	for _, sent := range w.lastSent {
		if sent.After(since) {
			taken.Beating++
		}
	}
	return taken
}

func (w *witness) beat(node string, sent time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last, found := w.lastSent[node]; found {
		w.tally.LongestGap = max(w.tally.LongestGap, time.Since(last))
	}
	w.lastSent[node] = sent
}

// Digest is the first that an agent asks of its runner about a pod. This one takes none as its kind.
func (w *witness) Digest(spec *v1.PodSpec) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tally.Seen[spec.GetLabels()[sightLabel]] = time.Now()
	return ""
}

func (*witness) Holder() string                             { return "simulated" }
func (*witness) Adopt(context.Context) ([]work.Work, error) { return nil, nil }
func (*witness) Close() error                               { return nil }

func (*witness) Start(context.Context, work.Order) (work.Work, error) {
	return nil, errors.ErrUnsupported
}

func (*witness) Output(context.Context, *v1.LogsRequest, io.Writer) error { return agentoutput.ErrNone }
